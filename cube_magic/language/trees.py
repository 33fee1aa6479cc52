"""The one table of what a value holds, and of how to make another like it round other parts.

A container is a node of a tree, and anything else is a leaf. Joins, the search for run-time values and the keys of
compile-time values all go through these rows.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from types import MethodType
from typing import Any, NamedTuple

from cube_magic.ir.types import Scalar, VectorType

_ATOMS = frozenset({int, float, bool, complex, str, bytes, type(None), range, Scalar, VectorType})

DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


class Node(NamedTuple):
    parts: Callable[[Any], Sequence[Any]]
    layout: Callable[[Any], object]
    """All there is to a value besides its parts, or None if a copy could not stand for it."""
    rebuilt: Callable[[Any, list[Any]], Any]
    mutable: bool = False


def is_atom(value: object) -> bool:
    """It cannot change, and holds nothing."""
    return type(value) in _ATOMS


def attributes_of(record: Any) -> list[str]:
    """A dataclass's fields, and whatever `__post_init__` added."""
    fields = (field.name for field in dataclasses.fields(record))
    return [*dict.fromkeys([*fields, *getattr(record, "__dict__", ())])]


def _record_parts(record: Any) -> list[Any]:
    return [getattr(record, name, None) for name in attributes_of(record)]


def _rebuilt_record(model: Any, parts: list[Any]) -> Any:
    record = object.__new__(type(model))
    for name, part in zip(attributes_of(model), parts):
        object.__setattr__(record, name, part)
    return record


def _rebuilt_partial(model: partial[Any], parts: list[Any]) -> partial[Any]:
    function, *values = parts
    return partial(
        function, *values[: len(model.args)], **dict(zip(model.keywords, values[len(model.args) :]))
    )


_FROZEN_RECORD = Node(_record_parts, lambda record: (type(record), *attributes_of(record)), _rebuilt_record)
_RECORD = _FROZEN_RECORD._replace(layout=lambda record: None, mutable=True)

NODES: dict[type, Node] = {
    tuple: Node(
        lambda items: tuple.__getitem__(items, slice(None)),
        lambda items: None if getattr(items, "__dict__", None) else (type(items), tuple.__len__(items)),
        lambda model, parts: tuple.__new__(type(model), parts),
    ),
    list: Node(
        list.copy,
        lambda items: (list, len(items)) if type(items) is list else None,
        lambda model, parts: parts,
        mutable=True,
    ),
    dict: Node(
        lambda items: [*dict.values(items)],
        lambda items: (dict, *items) if type(items) is dict else None,
        lambda model, parts: dict(zip(model, parts)),
        mutable=True,
    ),
    **dict.fromkeys(DICT_VIEWS, Node(list, lambda view: None, lambda model, parts: model, mutable=True)),
    slice: Node(lambda cut: (cut.start, cut.stop, cut.step), type, lambda model, parts: slice(*parts)),
    MethodType: Node(
        lambda method: (method.__self__,),
        lambda method: (MethodType, method.__func__),
        lambda model, parts: MethodType(model.__func__, *parts),
    ),
    partial: Node(
        lambda bound: (bound.func, *bound.args, *bound.keywords.values()),
        lambda bound: (partial, len(bound.args), *bound.keywords) if type(bound) is partial else None,
        _rebuilt_partial,
    ),
}
"""A row covers the subclasses too. Dataclasses need none."""


def node_of(value: Any) -> Node | None:
    return None if type(value) in _ATOMS else _node_of_class(value.__class__)


@lru_cache(maxsize=1024)
def _node_of_class(kind: Any) -> Node | None:
    if found := next((NODES[base] for base in kind.__mro__ if base in NODES), None):
        return found
    if options := getattr(kind, "__dataclass_params__", None):
        return _FROZEN_RECORD if options.frozen else _RECORD
    return None


def parts_of(value: object) -> Sequence[Any]:
    return node.parts(value) if (node := node_of(value)) else ()


def layout_of(value: object) -> object:
    return node.layout(value) if (node := node_of(value)) else None


def rebuilt(model: object, parts: list[Any]) -> Any:
    node = node_of(model)
    assert node is not None
    return node.rebuilt(model, parts)


def is_mutable(value: object) -> bool:
    """Of a container itself, whatever it holds."""
    return (node := node_of(value)) is not None and node.mutable


def is_frozen(value: object) -> bool:
    """It is atoms all the way down, in containers that cannot change."""
    node = node_of(value)
    return is_atom(value) or (
        node is not None and not node.mutable and all(map(is_frozen, node.parts(value)))
    )
