"""The one detector of change in compile-time values.

A snapshot remembers what was read of Python's objects. Compared after a call, it shows what the call changed; compared
at a launch, whether the compiled kernel is stale.
"""

from __future__ import annotations

import gc
import struct
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from enum import Enum
from functools import partial
from operator import is_
from types import CodeType, MethodType, ModuleType
from typing import Any

import numpy as np

from cube_magic.ir.types import VectorType
from cube_magic.language.trees import node_of

MISSING: Any = object()

_EXACT = (int, bool, str, bytes, type(None), range, VectorType)


def contents(value: Any) -> list[Any]:
    """All that an object holds directly, as the garbage collector sees it, and the numbers that it does not see."""
    if isinstance(value, type | ModuleType):
        return [*vars(value), *vars(value).values()]
    # First, since asking for the dict changes how Python keeps the attributes.
    attributes = getattr(value, "__dict__", {})
    if isinstance(value, dict):
        held = [*value, *dict.values(value)]  # The collector passes over keys that are strings.
    elif isinstance(value, np.ndarray):
        held = [value.dtype, value.shape, *(value.flat if value.dtype.hasobject else [value.tobytes()])]
    elif isinstance(value, array | bytearray | memoryview):
        held = [bytes(value)]
    else:
        held = gc.get_referents(value)
    return [*held, *attributes, *attributes.values()]


class Snapshot:
    """`hold` runs at each launch, so the usual case, a global that is still the same object, is one lookup."""

    def __init__(self) -> None:
        self._items: dict[Hashable, tuple[object, Any, Hashable, object]] = {}
        self._attributes: dict[Hashable, tuple[object, str, object]] = {}
        self._contents: dict[Hashable, tuple[object, list[Any]]] = {}

    def item(self, owner: dict[Any, Any] | type, key: Hashable) -> Any:
        """Of a dict, or of a class's own namespace. It may be MISSING."""
        mapping: Any = vars(owner) if isinstance(owner, type) else owner
        value = mapping.get(key, MISSING)
        self._items.setdefault((id(owner), key), (owner, mapping, key, value))
        return value

    def attribute(self, owner: object, name: str) -> Any:
        value = getattr(owner, name, MISSING)
        self._attributes.setdefault((id(owner), name), (owner, name, value))
        return value

    def contents(self, owner: object) -> list[Any]:
        held = contents(owner)
        self._contents.setdefault(id(owner), (owner, held))
        return held

    def hold(self) -> bool:
        for _, mapping, key, value in self._items.values():
            if (now := mapping.get(key, MISSING)) is not value and not _same(now, value):
                return False
        for owner, name, value in self._attributes.values():
            if (now := getattr(owner, name, MISSING)) is not value and not _same(now, value):
                return False
        return not self._contents or all(_same_contents(*entry) for entry in self._contents.values())

    def changed(self) -> Iterator[object]:
        """The objects that are not as they were."""
        for owner, mapping, key, value in self._items.values():
            if not _same(mapping.get(key, MISSING), value):
                yield owner
        for owner, name, value in self._attributes.values():
            if not _same(getattr(owner, name, MISSING), value):
                yield owner
        yield from (owner for owner, held in self._contents.values() if not _same_contents(owner, held))

    def owners(self) -> Iterator[object]:
        return (entry[0] for entries in self._tables() for entry in entries.values())

    def update(self, newer: Snapshot, wanted: Callable[[object], bool]) -> None:
        """Takes over what `newer` knows of the objects that are wanted."""
        for ours, theirs in zip(self._tables(), newer._tables()):
            ours.update({key: entry for key, entry in theirs.items() if wanted(entry[0])})

    def _tables(self) -> tuple[dict[Hashable, Any], ...]:
        return self._items, self._attributes, self._contents


def _same(a: object, b: object) -> bool:
    return a is b or fingerprint(a) == fingerprint(b)


def _same_contents(owner: object, held: list[Any]) -> bool:
    now = contents(owner)
    return len(now) == len(held) and (all(map(is_, now, held)) or all(map(_same, now, held)))


def fingerprint(value: Any, within: tuple[int, ...] = ()) -> Hashable:
    """A key that tells apart what `==` merges: 1, 1.0 and True, or 0.0 and -0.0.

    A container is known by its parts, and an object that does not hash by its value stands for itself.
    Tuning records are stored under the `repr` of these keys.
    """
    kind: Any = type(value)
    if kind in _EXACT:
        return kind, value
    if kind is float:
        return kind, struct.pack("d", value)
    if isinstance(value, np.generic | np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if id(value) in within or isinstance(value, CodeType):
        return _Identity(value)

    def by_parts(parts: Iterable[object]) -> tuple[Hashable, ...]:
        inside = (*within, id(value))
        return kind, tuple([fingerprint(part, inside) for part in parts])

    if (node := node_of(value)) and (layout := node.layout(value)) is not None:
        has_keys = isinstance(value, dict | MethodType | partial)
        return by_parts([layout, *node.parts(value)] if has_keys else node.parts(value))
    if kind in (set, frozenset):
        return by_parts(value)
    # What hashes by identity may still overload `==`, as a tensor does.
    if not isinstance(value, Hashable) or hash(value) in (id(value), object.__hash__(value)):
        return _Identity(value)
    # Its `==` may pass over an attribute that a kernel reads.
    slots = [getattr(value, name, None) for name in getattr(kind, "__slots__", ())]
    attributes = [] if isinstance(value, Enum) else [*getattr(value, "__dict__", {}).items(), *slots]
    return kind, value, by_parts(attributes) if attributes else (kind, value, None)


class _Identity:
    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)
