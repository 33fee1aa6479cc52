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


_PYTHONS_OWN_NOTES = frozenset(
    {"__annotations__", "__annotations_cache__", "__slotnames__", "__warningregistry__"}
)
"""Python adds these to a class or a module when it first needs them."""

Names = frozenset[str] | None


def contents(value: Any, names: Names = None) -> list[Any]:
    """All that an object holds directly, as the garbage collector sees it, and the numbers that it does not see.

    With `names`, only those of its attributes, and the special ones.
    """
    if names is not None or isinstance(value, type | ModuleType):
        attributes = vars(value)
        wanted = [x for x in attributes if names is None or x in names or x.endswith("__")]
        wanted = [x for x in wanted if x not in _PYTHONS_OWN_NOTES]
        return [type(value), *wanted, *map(attributes.get, wanted)]
    # First, since asking for the dict changes how Python keeps the attributes.
    attributes = getattr(value, "__dict__", {})
    if isinstance(value, dict):
        held = [*value, *dict.values(value)]  # The collector passes over keys that are strings.
    elif isinstance(value, np.ndarray):
        plain, mask = np.asarray(value), np.asarray(attributes.get("_mask", False))
        held = [plain.dtype, plain.shape, mask.tobytes()]
        held += plain.flat if plain.dtype.hasobject else [plain.tobytes()]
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
        self._contents: dict[Hashable, tuple[object, Names, list[Any]]] = {}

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

    def contents(self, owner: object, names: Names = None) -> list[Any]:
        held = contents(owner, names)
        self._contents.setdefault(id(owner), (owner, names, held))
        return held

    def hold(self) -> bool:
        for _, mapping, key, value in self._items.values():
            if (now := mapping.get(key, MISSING)) is not value and not _same(now, value):
                return False
        for owner, name, value in self._attributes.values():
            if (now := getattr(owner, name, MISSING)) is not value and not _same(now, value):
                return False
        return not self._contents or all(_same_contents(*entry) for entry in self._contents.values())

    def test_as_text(self, constant: Callable[[object], str]) -> str:
        """`hold()` for generated code, with its loops unrolled. `constant` gives a name to an object."""
        missing, hold = constant(MISSING), f"{constant(self.hold)}()"
        lookups = [
            *((f"{constant(owner)}.get(", key, value) for _, owner, key, value in self._items.values()),
            *(
                (f"getattr({constant(owner)}, ", name, value)
                for owner, name, value in self._attributes.values()
            ),
        ]
        tests = [f"{call}{constant(key)}, {missing}) is {constant(value)}" for call, key, value in lookups]
        return hold if self._contents or not tests else f"({' and '.join(tests)} or {hold})"

    def changed(self) -> Iterator[object]:
        """The objects that are not as they were."""
        for owner, mapping, key, value in self._items.values():
            if not _same(mapping.get(key, MISSING), value):
                yield owner
        for owner, name, value in self._attributes.values():
            if not _same(getattr(owner, name, MISSING), value):
                yield owner
        yield from (entry[0] for entry in self._contents.values() if not _same_contents(*entry))

    def owners(self) -> Iterator[object]:
        tables = self._items.values(), self._attributes.values(), self._contents.values()
        return (entry[0] for table in tables for entry in table)

    def update(self, newer: Snapshot, wanted: Callable[[object], bool]) -> None:
        """Takes over what `newer` knows of the objects that are wanted."""
        self._items.update({key: entry for key, entry in newer._items.items() if wanted(entry[0])})
        self._attributes.update({key: entry for key, entry in newer._attributes.items() if wanted(entry[0])})
        for key, (owner, names, held) in newer._contents.items():
            if names is not None and key in self._contents:
                earlier = self._contents[key][1]
                names = None if earlier is None else names | earlier
                held = contents(owner, names)
            if wanted(owner):
                self._contents[key] = owner, names, held


def _same(a: object, b: object) -> bool:
    # A method is bound anew each time, and a launch asks for it.
    return a is b or (type(a) is type(b) is MethodType and a == b) or fingerprint(a) == fingerprint(b)


def _same_contents(owner: object, names: Names, held: list[Any]) -> bool:
    now = contents(owner, names)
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
    if kind is np.ndarray or isinstance(value, np.generic):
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
    if not _hashes_by_value(value):
        return _Identity(value)
    # Its `==` may pass over an attribute that a kernel reads.
    slots = [getattr(value, name, None) for name in getattr(kind, "__slots__", ())]
    attributes = [] if isinstance(value, Enum) else [*getattr(value, "__dict__", {}).items(), *slots]
    return kind, value, by_parts(attributes) if attributes else (kind, value, None)


def _hashes_by_value(value: object) -> bool:
    """What hashes by identity may still overload `==`, as a tensor does."""
    try:
        return hash(value) not in (id(value), object.__hash__(value))
    except TypeError:
        return False


class _Identity:
    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)
