"""Atomic operations on a place in global or shared memory."""

from __future__ import annotations

from typing import Any

from cube_magic.frontend.memory.addresses import address
from cube_magic.frontend.numbers.arithmetic import negate
from cube_magic.frontend.numbers.promotion import alone, convert, stored
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import Number, Place, View, describe
from cube_magic.ir import ops
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import HALVES, INTEGERS, NUMBERS, Scalar, Space
from cube_magic.language.intrinsics import NAMES

FUNCTIONS = [function for name, function in NAMES.items() if name.startswith("atomic_")]

_TAKES = {
    ops.ATOMIC_ADD: (NUMBERS + HALVES, "32- and 64-bit integers and all floats"),
    **dict.fromkeys((ops.ATOMIC_AND, ops.ATOMIC_OR, ops.ATOMIC_XOR), (INTEGERS, "32- and 64-bit integers")),
}


def _element(t: Tracer, kind: OpDef, place: Any) -> tuple[View, Scalar]:
    view = place.view if isinstance(place, Place) else place
    if not isinstance(view, View) or view.shape:
        raise t.error(
            f"an atomic works on one element of a buffer, not on {describe(place)}",
            "Name the element in the call itself, as in atomic_add(hist[b], 1).",
        )
    if view.space not in (Space.GLOBAL, Space.SHARED):
        raise t.error(f"`{view.name}` is {view.space} memory, and atomics are for global and shared memory")
    allowed, which = _TAKES.get(kind, (NUMBERS, "32- and 64-bit integers and floats"))
    if view.element not in allowed:
        raise t.error(f"this atomic works on {which}, and `{view.name}` holds {view.element}")
    return view, view.element.scalar


def _atomic(t: Tracer, kind: OpDef, place: Any, *values: Any) -> Number | None:
    view, type = _element(t, kind, place)
    operands = (*address(t, view), *(stored(t, value, type).value for value in values))
    op = t.emit(kind, operands, () if kind is ops.ATOMIC_STORE else (type,), view.unit)
    return Number(op.result, type) if op.results else None


def _register(kind: OpDef) -> None:
    @implements(NAMES[kind.name])
    def update(t: Tracer, place: Any, x: Any) -> Number | None:
        return _atomic(t, kind, place, x)


for _kind in ops.kinds(lambda kind: kind.atomic and kind.operands[-1].name == "value"):
    _register(_kind)


@implements(NAMES["atomic_sub"])
def atomic_sub(t: Tracer, place: Any, x: Any) -> Number | None:
    _, type = _element(t, ops.ATOMIC_ADD, place)
    negated = alone(t, negate(t, stored(t, x, type)))
    return _atomic(t, ops.ATOMIC_ADD, place, Number(convert(t, negated, type), type))


@implements(NAMES["atomic_load"])
def atomic_load(t: Tracer, place: Any) -> Number | None:
    return _atomic(t, ops.ATOMIC_LOAD, place)


@implements(NAMES["atomic_compare_exchange"])
def atomic_compare_exchange(t: Tracer, place: Any, expected: Any, new: Any) -> Number | None:
    return _atomic(t, ops.ATOMIC_COMPARE_EXCHANGE, place, expected, new)
