"""Python's operators, on whatever their operands are: compile-time values, numbers, vectors or containers."""

from __future__ import annotations

import ast
import dataclasses
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from cube_magic.frontend import arithmetic, unsupported
from cube_magic.frontend.arithmetic import ScalarFunction, by_lane
from cube_magic.frontend.comparisons import comparison
from cube_magic.frontend.host import hand_over, in_python, too_many
from cube_magic.frontend.inlining import inline, special_method
from cube_magic.frontend.iteration import as_indexed, each, search
from cube_magic.frontend.known import not_known
from cube_magic.frontend.limits import MAX_LITERAL_BITS, MAX_UNROLL
from cube_magic.frontend.numbers import boolean, is_float, known_integer, operand, operand_of, truth
from cube_magic.frontend.origins import module_of
from cube_magic.frontend.tracer import Tracer
from cube_magic.frontend.values import (
    Fragment,
    Lanes,
    Number,
    Range,
    RunTime,
    Text,
    View,
    describe,
    is_record,
    is_static,
)
from cube_magic.ir import ops
from cube_magic.ir.nodes import FALSE, TRUE, Value
from cube_magic.ir.types import BOOL, Element, Scalar, VectorType
from cube_magic.language import TYPE_NAMES
from cube_magic.language.types import element_of

Operator = tuple[Callable[..., Any], ScalarFunction | None]
"""What Python does, and what the device does."""

OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: (operator.add, arithmetic.add),
    ast.Sub: (operator.sub, arithmetic.subtract),
    ast.Mult: (operator.mul, arithmetic.multiply),
    ast.Div: (operator.truediv, arithmetic.divide),
    ast.FloorDiv: (operator.floordiv, arithmetic.floor_divide),
    ast.Mod: (operator.mod, arithmetic.modulo),
    ast.Pow: (operator.pow, arithmetic.power),
    ast.LShift: (operator.lshift, arithmetic.shift_left),
    ast.RShift: (operator.rshift, arithmetic.shift_right),
    ast.BitAnd: (operator.and_, arithmetic.bit_and),
    ast.BitOr: (operator.or_, arithmetic.bit_or),
    ast.BitXor: (operator.xor, arithmetic.bit_xor),
    ast.MatMult: (operator.matmul, None),
    ast.USub: (operator.neg, arithmetic.negate),
    ast.UAdd: (operator.pos, arithmetic.plus),
    ast.Invert: (operator.invert, arithmetic.invert),
    ast.Eq: (operator.eq, comparison(ops.EQ)),
    ast.NotEq: (operator.ne, comparison(ops.NE)),
    ast.Lt: (operator.lt, comparison(ops.LT)),
    ast.LtE: (operator.le, comparison(ops.LE)),
    ast.Gt: (operator.gt, comparison(ops.GT)),
    ast.GtE: (operator.ge, comparison(ops.GE)),
}


_REFLECTED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_SEQUENCES = (tuple, list, str, bytes)


def apply(t: Tracer, kind: type[ast.AST], *operands: Any) -> Any:
    python, device = OPERATORS[kind]
    t.look_through(operands)
    if kind is ast.Invert and isinstance(operands[0], bool):
        return not operands[0]
    if all(map(is_static, operands)):
        hand_over(t, operands)
        return _in_python(t, python, operands)
    if device is not None and is_numeric(*operands):
        return by_lane(t, device, *operands)
    name = python.__name__.rstrip("_")
    for method, order in ((name, operands), (_REFLECTED.get(name, f"r{name}"), operands[::-1])):
        if (function := special_method(t, order[0], f"__{method}__")) is not None:
            return inline(t, function, list(order), {})
    if issubclass(kind, ast.cmpop) and (rows := _compared_parts(kind, *operands)) is not None:
        return boolean(_compare_in_order(t, kind, *rows))
    if isinstance(operands[0], str):
        raise t.error("a string cannot be combined with run-time values", "To print them, use an f-string.")
    if any(isinstance(x, tuple | list) for x in operands) and kind in (ast.Add, ast.Mult):
        operands = tuple(x if (n := known_integer(x)) is None else n for x in operands)
        if any(isinstance(x, Number) for x in operands) and kind is ast.Mult:
            hint = "For arithmetic by lane, use a Vector."
            raise not_known(
                t, next(x for x in operands if isinstance(x, Number)), "a sequence's length", hint
            )
        if not any(isinstance(x, RunTime) for x in operands):
            return _in_python(t, python, operands)
    if kind is ast.BitOr and all(isinstance(x, dict) for x in operands):
        return _in_python(t, python, operands)
    if device is None:
        raise t.error(*unsupported.syntax(kind()))
    if {type(x) for x in operands} == {Fragment, View}:
        raise t.error("a fragment cannot be combined with a buffer", unsupported.LOAD_A_FRAGMENT)
    return by_lane(t, device, *operands)


def _in_python(t: Tracer, python: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
    """Refuses first what would take Python for ever."""
    match python, operands:
        case (operator.pow, (int(base), int(exponent))) if abs(base) > 1:
            bits = (base.bit_length() - 1) * exponent
        case (operator.lshift, (int(base), int(count))) if base:
            bits = base.bit_length() + count
        case (operator.mul, (int(a), int(b))):
            bits = a.bit_length() + b.bit_length()
        case (operator.mul, (a, b)):
            bits, (items, n) = 0, (a, b) if isinstance(a, _SEQUENCES) else (b, a)
            if isinstance(items, _SEQUENCES) and len(items) * (known_integer(n) or 0) > MAX_UNROLL:
                raise too_many(t)
        case (operator.add, (a, b)) if isinstance(a, _SEQUENCES) and isinstance(b, _SEQUENCES):
            bits = 0
            if len(a) + len(b) > MAX_UNROLL:
                raise too_many(t)
        case _:
            bits = 0
    if bits > MAX_LITERAL_BITS:
        raise t.error(f"this integer would be over the limit of {MAX_LITERAL_BITS:,} bits")
    return t.own(in_python(t, python, *operands))


def in_place(t: Tracer, kind: type[ast.AST], old: Any, change: Any) -> Any:
    """`old += change` and its like, which change a list or an array for all that hold it."""
    name = f"__i{OPERATORS[kind][0].__name__.rstrip('_')}__"
    if (method := special_method(t, old, name)) is not None:
        return inline(t, method, [old, change], {})
    if isinstance(old, RunTime) or not hasattr(type(old), name):
        return apply(t, kind, old, change)
    t.allow_change(old)
    change = list(each(t, change)) if isinstance(old, list) and kind is ast.Add else change
    apply(t, kind, old, change)  # For its errors and its limits.
    return in_python(t, getattr(old, name), change)


def is_true(t: Tracer, value: Any) -> Value:
    """`truth`, also of what has to be asked for it."""
    if isinstance(value, Range):
        value = as_indexed(t, value).length
    elif not isinstance(value, Number | bool):
        method = special_method(t, value, "__bool__") or special_method(t, value, "__len__")
        if method is not None and not is_static(value):
            value = inline(t, method, [value], {})
        elif method is not None:
            hand_over(t, [value])
    return truth(t, value)


def compare(t: Tracer, kind: type[ast.AST], a: Any, b: Any) -> Any:
    has_own = kind is ast.NotEq and (is_numeric(a, b) or any(special_method(t, x, "__ne__") for x in (a, b)))
    if kind in (ast.NotEq, ast.IsNot, ast.NotIn) and not has_own:
        opposite = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}[kind]
        return boolean(t.compute(ops.NOT, truth(t, compare(t, opposite, a, b))))
    if kind is ast.In:
        return _contains(t, b, a)
    if kind in (ast.Is, ast.Eq) and any(isinstance(x, Scalar | VectorType) for x in (a, b)):
        return _type_named(t, a) == _type_named(t, b)
    if kind is ast.Is:
        return _is(t, a, b)
    if any(isinstance(x, Text) for x in (a, b)) and any(isinstance(x, str) for x in (a, b)):
        raise t.error(
            "an f-string with run-time values can only be printed", "Compare the numbers themselves."
        )
    if kind is ast.Eq and any(x is None or isinstance(x, str) for x in (a, b)) and not is_static((a, b)):
        return False if not any(special_method(t, x, "__eq__") for x in (a, b)) else apply(t, kind, a, b)
    return apply(t, kind, a, b)


def is_numeric(*operands: Any) -> bool:
    return all(isinstance(x, Lanes | Fragment) or operand_of(x) is not None for x in operands)


def _type_named(t: Tracer, name: Any) -> Element | None:
    """What a type is compared with, which NumPy lets be a string."""
    if name is int or name is float:
        kind = "integer" if name is int else "floating"
        raise t.error(
            f"`{name.__name__}` is no one type here, so a type cannot be compared with it",
            f"Name the type, as in x.dtype == f64, or write np.issubdtype(x.dtype, np.{kind}).",
        )
    if module_of(name).partition(".")[0] in unsupported.FOREIGN_PACKAGES:
        raise t.error(
            f"`{name}` belongs to another compiler, so a type cannot be compared with it",
            "Name the language's type, as in x.dtype == f32.",
        )
    if isinstance(name, str):
        with suppress(TypeError, ValueError, SyntaxError):
            return element_of(TYPE_NAMES.get(name) or np.dtype(name))
    return element_of(name)


def _is(t: Tracer, a: Any, b: Any) -> Any:
    a, b = (b, a) if isinstance(b, RunTime) else (a, b)
    if isinstance(a, Number) and isinstance(b, bool):
        return a.type is BOOL and apply(t, ast.Eq, a, b)
    if isinstance(a, Number | Lanes | View) and b is not None:
        raise t.error("`is` cannot tell run-time values apart", "Compare numbers with `==`.")
    return a is b


def _compared_parts(kind: type[ast.AST], a: Any, b: Any) -> tuple[Sequence[Any], Sequence[Any]] | None:
    """The two rows of items by which Python would compare sequences or dataclasses."""
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        # A list never equals a tuple.
        return ([isinstance(a, list), *a], [isinstance(b, list), *b]) if kind is ast.Eq else (a, b)
    if is_record(a) and type(a) is type(b):
        options = a.__dataclass_params__
        if options.eq if kind is ast.Eq else options.order:
            names = [field.name for field in dataclasses.fields(a) if field.compare]
            return [getattr(a, name) for name in names], [getattr(b, name) for name in names]
    return None


def _compare_in_order(t: Tracer, kind: type[ast.AST], left: Sequence[Any], right: Sequence[Any]) -> Value:
    """The first items that differ decide, or else the lengths."""
    result = truth(t, apply(t, kind, len(left), len(right)))
    if kind is ast.Eq and result == FALSE:
        return FALSE
    for a, b in reversed([*zip(left, right)]):
        same = _equal(t, a, b)
        if kind is ast.Eq:
            result = t.both(same, result)
        elif same != TRUE:
            result = t.select(same, result, truth(t, compare(t, kind, a, b)))
    return result


def _equal(t: Tracer, a: Any, b: Any) -> Value:
    return truth(t, compare(t, ast.Eq, a, b))


def _contains(t: Tracer, container: Any, item: Any) -> Any:
    method = special_method(t, container, "__contains__")
    if method is not None and not is_static((container, item)):
        return boolean(is_true(t, inline(t, method, [container, item], {})))
    by_item = isinstance(item, Scalar | VectorType) or isinstance(container, tuple | list | RunTime)
    if is_static(item) and (method is not None or not by_item):
        hand_over(t, [container] if is_static(container) else [])
        return in_python(t, operator.contains, container, item)
    if isinstance(container, range | Range) and known_integer(container.step) == 1:
        if is_float(operand(t, item)):
            raise t.error(f"{describe(item)} cannot be looked for in a range", "Write low <= x < high.")
        bounds = (apply(t, ast.GtE, item, container.start), apply(t, ast.Lt, item, container.stop))
        return boolean(t.both(*(truth(t, bound) for bound in bounds)))
    if isinstance(container, RunTime):
        return search(t, container, lambda candidate: _equal(t, item, candidate))
    candidates = sorted(container, key=repr) if isinstance(container, set | frozenset) else container
    return boolean(reduce(t.either, (_equal(t, item, candidate) for candidate in each(t, candidates)), FALSE))
