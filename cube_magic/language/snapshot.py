"""Keys that change whenever a compile-time value changes in a way that a kernel could see."""

from __future__ import annotations

import dataclasses
import struct
from array import array
from collections import deque
from collections.abc import Hashable, Mapping
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_EXACT = (int, bool, str, bytes, type(None), range)


def fingerprint(value: Any) -> Hashable:
    """Tells apart what `==` merges: 1, 1.0 and True, or 0.0 and -0.0. Other objects stand for themselves."""
    return _key(value, None)


def contents(value: Any) -> Hashable:
    """As `fingerprint`, but it also looks at the attributes of ordinary objects."""
    return _key(value, set())


class _Identity:
    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def _key(value: Any, opened: set[int] | None) -> Hashable:
    kind: Any = type(value)
    if kind in _EXACT:
        return kind, value
    if kind is float:
        return kind, struct.pack("d", value)
    if isinstance(value, np.generic | np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, MethodType):
        return value.__func__, _key(value.__self__, opened)
    if opened is not None and not isinstance(value, tuple):
        if id(value) in opened:
            return _Identity(value)
        opened.add(id(value))
    parts = _parts(value, opened is not None)
    if parts is not None:
        return kind, tuple(_key(part, opened) for part in parts)
    # What hashes by identity may still overload `==`, as a tensor does.
    by_value = isinstance(value, Hashable) and hash(value) not in (id(value), object.__hash__(value))
    if not by_value:
        return _Identity(value)
    # Its `==` may pass over an attribute that a kernel reads.
    return kind, value, contents(value) if opened is None else None


def _parts(value: Any, attributes: bool) -> Any:
    if isinstance(value, tuple | list | deque | array | bytearray | set | frozenset):
        return value
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, type | ModuleType | Enum) or type(value).__module__.startswith("cube_magic."):
        return None
    if dataclasses.is_dataclass(value) and (attributes or value.__dataclass_params__.frozen):  # type: ignore[union-attr]
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if attributes and not isinstance(value, FunctionType):
        slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
        return [*getattr(value, "__dict__", {}).items(), *slots] or None
    return None
