"""What a kernel can do with a buffer or a view, besides storing to it: its attributes, items and length."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from cube_magic.frontend.memory.access import item_of
from cube_magic.frontend.memory.barrier_objects import arrive, wait
from cube_magic.frontend.memory.views import extent_of, reshaped, retyped, size_of, transposed
from cube_magic.frontend.numbers.promotion import operand
from cube_magic.frontend.syntax import unsupported
from cube_magic.frontend.trace.protocol import rule
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import Indexed, Method, Place, View, describe
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant
from cube_magic.ir.types import Space
from cube_magic.language.types import Array, Tensor


def _strides(t: Tracer, view: View) -> tuple[Any, ...]:
    t.reads_strides |= view.space is Space.GLOBAL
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
    if shape is None or math.prod(shape) * _view.element.size != buffer.size:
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


@rule(View, "__getattr__")
def _attribute(t: Tracer, view: View, name: str) -> Any:
    attributes = _OF_BARRIERS if view.barriers else _OF_VIEWS
    if name not in attributes:
        hint = unsupported.attribute(name, "b") or f"It has: {', '.join(attributes)}."
        raise t.error(f"{describe(view)} has no `.{name}`", hint)
    return attributes[name](t, view)


@rule(View, "__len__")
def _length(t: Tracer, view: View) -> Any:
    if not view.shape:
        raise t.error(
            f"{describe(view)} has no axes, and so no length and no items", "Its number is its `.value`."
        )
    return extent_of(t, view.shape[0])


@rule(View, "as_indexed")
def _items(t: Tracer, view: View) -> Indexed:
    return Indexed(t.tick(), _length(t, view), lambda k: item_of(t, view, k))


rule(View, "__bool__")(operand)


@rule(View, "__call__")
def _call(t: Tracer, view: View, /, *args: Any, **kwargs: Any) -> NoReturn:
    raise t.error(f"{describe(view)} cannot be called", f"Index it with brackets: {view.name}[i].")


@rule(View, "stand_ins")
def _stand_ins(t: Tracer, view: View) -> list[type]:
    if view.space is Space.CONSTANT:
        raise t.error("the class of a row that is chosen at run time is not known", "Test the whole table.")
    return [np.ndarray, Tensor, *([Array] if len(view.shape) == 1 else [])]


@rule(View, "printed")
def _printed(t: Tracer, view: View, spec: str, spelling: str) -> NoReturn:
    raise t.error(f"{describe(view)} cannot be printed", f"Print its elements, as in {view.name}[0].")
