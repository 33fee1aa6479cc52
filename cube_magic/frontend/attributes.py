"""Attributes of buffers, numbers and Python objects."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cube_magic.frontend import unsupported
from cube_magic.frontend.access import fetch
from cube_magic.frontend.barriers import arrive, wait
from cube_magic.frontend.fragments import coordinates
from cube_magic.frontend.host import from_outside, in_python
from cube_magic.frontend.inlining import inline
from cube_magic.frontend.numbers import alone
from cube_magic.frontend.origins import from_library
from cube_magic.frontend.tracer import Tracer
from cube_magic.frontend.values import (
    Fragment,
    Lanes,
    Method,
    Number,
    Place,
    RunTime,
    View,
    describe,
    is_static,
)
from cube_magic.frontend.views import extent_of, reshaped, retyped, size_of, transposed
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant
from cube_magic.ir.types import Scalar, Space
from cube_magic.language.function import CubeFunction


def _strides(t: Tracer, view: View) -> tuple[Any, ...]:
    per_element = Constant(view.offset.scalar, view.element.size // view.unit)
    strides = [
        s if per_element.number == 1 else t.compute(ops.FLOOR_DIV, s, per_element) for s in view.strides
    ]
    # An argument's last stride is a constant only in some specialisations, and its type must not vary with that.
    return tuple(t.index(s) if view.space is Space.GLOBAL else extent_of(t, s) for s in strides)


def _value(t: Tracer, view: View) -> Place:
    if view.shape:
        raise t.error(f"`{view.name}` has axes, so it has no one `.value`", f"Index it: {view.name}[i].")
    return Place(view)


def _free(t: Tracer, _view: View) -> None:
    buffer, shape = _view.buffer, _view.static_shape
    if _view.space is not Space.SHARED:
        raise t.error(f"only shared memory can be freed, and `{_view.name}` is {_view.space} memory")
    if buffer is None:
        raise t.error(f"`{_view.name}` is chosen at run time, and `free()` must know which buffer it frees")
    if shape is None or int(np.prod(shape)) * _view.element.size != buffer.size:
        raise t.error(
            f"this is only a part of `{buffer.name}`", f"Free the whole buffer: {buffer.name}.free()"
        )
    t.emit(ops.FREE, [_view.reference])


def _reshape(t: Tracer, _view: View, *shape: Any) -> View:
    return reshaped(t, _view, *shape)


def _retype(t: Tracer, _view: View, type: Any) -> View:
    return retyped(t, _view, type)


_OF_VIEWS: dict[str, Callable[[Tracer, View], Any]] = {
    "shape": lambda t, view: tuple(extent_of(t, extent) for extent in view.shape),
    "ndim": lambda t, view: len(view.shape),
    "size": lambda t, view: extent_of(t, size_of(t, view)),
    "dtype": lambda t, view: view.element,
    "strides": _strides,
    "value": _value,
    "T": lambda t, view: transposed(view),
    "unchecked": lambda t, view: replace(view, checked=False),
    "reshape": lambda t, view: Method(_reshape, view),
    "view": lambda t, view: Method(_retype, view),
    "free": lambda t, view: Method(_free, view),
}

_OF_BARRIERS: dict[str, Callable[[Tracer, View], Any]] = {
    "shape": _OF_VIEWS["shape"],
    "arrive": lambda t, view: Method(arrive, view),
    "wait": lambda t, view: Method(wait, view),
}

_OF_FRAGMENTS: dict[str, Callable[[Tracer, Fragment], Any]] = {
    "shape": lambda t, fragment: fragment.shape,
    "dtype": lambda t, fragment: fragment.dtype,
    "T": lambda t, fragment: replace(fragment, right=not fragment.right),
    "rows": lambda t, fragment: coordinates(t, fragment, 0),
    "columns": lambda t, fragment: coordinates(t, fragment, 1),
}


_OF_NUMPYS_DTYPES = ("kind", "itemsize", "type", "char")


def _attributes_of(owner: View | Fragment) -> dict[str, Any]:
    return _OF_FRAGMENTS if isinstance(owner, Fragment) else _OF_BARRIERS if owner.barriers else _OF_VIEWS


def locate_attribute(t: Tracer, owner: Any, name: str) -> Any:
    """`owner.name`, but a Place for the `.value` of a buffer."""
    owner = fetch(t, owner)
    if isinstance(owner, View | Fragment):
        attributes = _attributes_of(owner)
        if name not in attributes:
            hint = unsupported.attribute(name, "b") or f"It has: {', '.join(attributes)}."
            if isinstance(owner, Fragment) and name in ("sum", "min", "max"):
                hint = unsupported.REDUCE_BY_ROW
            raise t.error(f"{describe(owner)} has no `.{name}`", hint)
        return attributes[name](t, owner)
    if isinstance(owner, Number | Lanes) and name == "dtype":
        return owner.dtype
    if isinstance(owner, RunTime):
        hint = (
            "Its lanes are v[0], v[1], ..." if isinstance(owner, Lanes) else unsupported.attribute(name, "x")
        )
        raise t.error(f"{describe(owner)} has no `.{name}`", hint)
    if isinstance(owner, Scalar) and name in _OF_NUMPYS_DTYPES:
        return getattr(t.stored_as(owner).dtype, name)
    t.look_through(owner)
    if not is_static(owner):
        member = inspect.getattr_static(type(owner), name, None)
        if isinstance(member, property) and isinstance(member.fget, FunctionType | CubeFunction):
            return inline(t, member.fget, [owner], {})
        value = in_python(t, getattr, owner, name)
        if member is not None:
            t.dependencies.read_attribute(type(owner), name, getattr(type(owner), name))
        return value
    if isinstance(owner, int | float) and name == "dtype" and not isinstance(owner, np.generic):
        return alone(t, owner).dtype
    value = in_python(t, getattr, owner, name)
    if from_library(owner) and not isinstance(owner, ModuleType) and not hasattr(owner, "__dict__"):
        return value
    t.dependencies.read_attribute(owner, name, value)
    return value if isinstance(value, MethodType) else from_outside(t, value, t.span.text)
