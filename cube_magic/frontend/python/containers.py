"""Tuples, lists and dicts that hold run-time values, or that meet them."""

from __future__ import annotations

import ast
import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

from cube_magic.frontend.host.evaluation import by_python, in_python
from cube_magic.frontend.memory.access import item_of_sequence
from cube_magic.frontend.numbers.promotion import boolean, known_integer
from cube_magic.frontend.python.iteration import each
from cube_magic.frontend.python.operators import COMPARISONS, compare, equal, method_name, within_limits
from cube_magic.frontend.python.special_methods import is_true
from cube_magic.frontend.trace.protocol import rule
from cube_magic.frontend.trace.static_values import not_known, static_key
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import Number, is_static
from cube_magic.ir import ops
from cube_magic.ir.nodes import FALSE, TRUE, Value
from cube_magic.language.snapshot import MISSING
from cube_magic.language.trees import DICT_VIEWS, parts_of

Items = tuple[Any, ...] | list[Any]

rule((tuple, list, dict), "__getitem__")(item_of_sequence)


@rule((tuple, list, dict, *DICT_VIEWS), "__len__")
def _length(t: Tracer, container: Any) -> int:
    return len(parts_of(container))


@rule((tuple, list, dict, *DICT_VIEWS), "__iter__")
def _items(t: Tracer, container: Any) -> Iterator[Any]:
    """A list is read as it is when each item's turn comes."""
    return iter(container if isinstance(container, tuple | list) else tuple(container))


@rule((list, dict), "__setitem__")
def _set_item(t: Tracer, container: Any, index: Any, value: Any) -> None:
    t.allow_change(container)
    if not is_static(index):
        raise not_known(t, index, "the index of a list item that changes", "Or use LocalArray(T, n).")
    value = list(each(t, value)) if isinstance(index, slice) else value
    in_python(t, operator.setitem, container, index, value)


@rule((tuple, list, dict, set, frozenset, *DICT_VIEWS), "__contains__")
def _contains(t: Tracer, container: Any, item: Any) -> Any:
    candidates = (
        sorted(container, key=repr) if isinstance(container, set | frozenset) else _items(t, container)
    )
    return boolean(
        reduce(t.either, (equal(t, candidate, item) for candidate in each(t, [*candidates])), FALSE)
    )


def _same_kind(a: Items, b: object) -> bool:
    return isinstance(b, tuple if isinstance(a, tuple) else list)


@rule((tuple, list), "__add__")
def _concatenated(t: Tracer, a: Items, b: Any) -> Any:
    if not _same_kind(a, b):
        return NotImplemented
    return t.own(in_python(t, operator.add, *within_limits(t, operator.add, (parts_of(a), parts_of(b)))))


@rule((tuple, list), "__mul__", "__rmul__")
def _repeated(t: Tracer, items: Items, count: Any) -> Any:
    if (known := known_integer(count)) is not None:
        return t.own(operator.mul(*within_limits(t, operator.mul, (parts_of(items), known))))
    if isinstance(count, Number):
        raise not_known(t, count, "a sequence's length", "For arithmetic by lane, use a Vector.")
    return NotImplemented


@rule(dict, "__or__")
def _merged(t: Tracer, a: dict[Any, Any], b: Any) -> Any:
    return t.own({**a, **b}) if isinstance(b, dict) else NotImplemented


@rule(list, "__iadd__")
def _extended(t: Tracer, items: list[Any], more: Any) -> list[Any]:
    t.allow_change(items)
    items[:] = _concatenated(t, items, list(each(t, more)))
    return items


@rule(list, "__imul__")
def _repeated_in_place(t: Tracer, items: list[Any], count: Any) -> Any:
    t.allow_change(items)
    if (repeated := _repeated(t, items, count)) is NotImplemented:
        return repeated
    items[:] = repeated
    return items


@rule(dict, "__ior__")
def _updated(t: Tracer, items: dict[Any, Any], more: Any) -> dict[Any, Any]:
    t.allow_change(items)
    items.update(as_dict(t, more))
    return items


def as_dict(t: Tracer, pairs: Any) -> Any:
    if isinstance(pairs, dict):
        return dict(pairs)
    if is_static(pairs) and type(pairs) not in (tuple, list):
        return by_python(t, dict, pairs)
    rows = [tuple(each(t, pair)) for pair in each(t, pairs)]
    static_key(t, [row[:1] for row in rows])
    return in_python(t, dict, rows)


def compare_in_order(t: Tracer, kind: type[ast.AST], left: Sequence[Any], right: Sequence[Any]) -> Value:
    """The first items that differ decide, or else the lengths."""
    if kind is ast.NotEq:
        return t.compute(ops.NOT, compare_in_order(t, ast.Eq, left, right))
    result = is_true(t, compare(t, kind, len(left), len(right)))
    if kind is ast.Eq and result == FALSE:
        return FALSE
    for a, b in reversed([*zip(left, right)]):
        same = equal(t, a, b)
        if kind is ast.Eq:
            result = t.both(same, result)
        elif same != TRUE:
            result = t.select(same, result, is_true(t, compare(t, kind, a, b)))
    return result


def _compared(kind: type[ast.AST], t: Tracer, a: Items, b: Any) -> Any:
    return (
        boolean(compare_in_order(t, kind, parts_of(a), parts_of(b))) if _same_kind(a, b) else NotImplemented
    )


for _kind in COMPARISONS:
    rule((tuple, list), method_name(_kind))(partial(_compared, _kind))


@rule(dict, "__eq__")
def _same_items(t: Tracer, a: dict[Any, Any], b: Any) -> Any:
    if not isinstance(b, dict):
        return NotImplemented
    return a.keys() == b.keys() and boolean(compare_in_order(t, ast.Eq, [*a.values()], [b[key] for key in a]))


@rule(DICT_VIEWS, "__eq__")
def _same_view(t: Tracer, view: Any, other: Any) -> Any:
    raise not_known(
        t, (view, other), "each item of a dict's view that is compared", "Compare the dicts, or lists."
    )


_READING = frozenset({"copy", "get", "keys", "values", "items"})
_CHANGING = frozenset(
    {"append", "extend", "insert", "pop", "popitem", "clear", "reverse", "update", "setdefault"}
)
"""These two are the methods that only move items about. Any other looks at them, which only Python can do."""
_TAKE_A_KEY = frozenset({"get", "insert", "pop", "setdefault"})


def moves_items(method: Any) -> bool:
    return isinstance(method.__self__, list | dict) and (
        method.__name__ in _READING or method.__name__ in _CHANGING
    )


def call_method(t: Tracer, method: Any, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
    container, name = method.__self__, method.__name__
    if name in _CHANGING:
        t.allow_change(container)
    if name in _TAKE_A_KEY:
        static_key(t, args[:1])
    if name == "get" and type(container) is dict and t.objects.is_outside(container) and len(args) in (1, 2):
        item = in_python(t, t.objects.reads.item, container, args[0])
        t.objects.note_outside(item)
        return [*args, None][1] if item is MISSING else t.objects.read_whole(item)
    t.objects.read_whole(container)
    if name in ("extend", "update") and len(args) == 1:
        args = [list(each(t, args[0])) if name == "extend" else as_dict(t, args[0])]
    result = in_python(t, method, *args, **kwargs)
    return t.own(result) if name == "copy" else result
