"""What Python would find for `value.name`, told without running any of the user's code."""

from __future__ import annotations

from enum import Enum, auto
from types import FunctionType, MemberDescriptorType, ModuleType, WrapperDescriptorType
from typing import Any

from cube_magic.frontend.host.origins import from_library, impurity, is_array, is_users_class
from cube_magic.language.function import CubeFunction
from cube_magic.language.snapshot import MISSING, Snapshot

ABOUT_THE_SHAPE = ("shape", "size", "ndim", "dtype")

_METHODS = (FunctionType, CubeFunction, staticmethod, classmethod)


class Found(Enum):
    STORED = auto()
    """It is safe to ask for, now and at each launch. It may be missing."""
    UNKNOWN = auto()


def class_member(snapshot: Snapshot, kind: type, name: str, after: type | None = None) -> Any:
    """As it stands in the first class that has it, or MISSING. The user's classes are watched."""
    bases = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__
    for base in bases:
        member = snapshot.item(base, name) if is_users_class(base) else vars(base).get(name, MISSING)
        if member is not MISSING:
            return member
    return MISSING


def look_up(snapshot: Snapshot, value: Any, name: str) -> Any:
    """A `Found`, a property, or a method as it would be bound. What decided that is watched."""
    if isinstance(value, ModuleType) or (is_array(value) and name in ABOUT_THE_SHAPE):
        return Found.STORED
    kind = type(value)
    if not _has_pythons_lookup(kind):
        return Found.UNKNOWN
    member = class_member(snapshot, kind, name)
    if isinstance(value, type):
        is_own = member is MISSING and is_users_class(value)
        return _bound(class_member(snapshot, value, name), None, value) if is_own else Found.UNKNOWN
    if isinstance(member, property):
        return member
    attributes = getattr(value, "__dict__", {})
    if name in attributes and not hasattr(type(member), "__set__"):
        return Found.STORED
    if member is MISSING:
        is_an_item = isinstance(value, dict) and name in value
        return Found.STORED if is_an_item or not hasattr(kind, "__getattr__") else Found.UNKNOWN
    if isinstance(member, _METHODS) and hasattr(value, "__dict__"):
        snapshot.item(attributes, name)  # An attribute would hide it.
    return _bound(member, value, kind)


def _bound(member: Any, instance: object, kind: type) -> Any:
    if isinstance(member, _METHODS):
        return member.__get__(instance, kind)
    is_computed = hasattr(type(member), "__get__") and not isinstance(member, MemberDescriptorType)
    return Found.UNKNOWN if is_computed or member is MISSING else Found.STORED


def _has_pythons_lookup(kind: type) -> bool:
    return isinstance(kind.__getattribute__, WrapperDescriptorType) and not any(
        from_library(base) and impurity(base) for base in kind.__mro__
    )
