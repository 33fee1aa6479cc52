"""Barriers, and what the units of a plane compute together."""

from __future__ import annotations

from typing import Any

from cube_magic.frontend.numbers.arithmetic import by_lane, maximum, minimum
from cube_magic.frontend.numbers.promotion import Operand, alone, convert, integer
from cube_magic.frontend.python.special_methods import is_true
from cube_magic.frontend.syntax.unsupported import REDUCE_BY_ROW
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import Fragment, Number, is_static
from cube_magic.ir import ops
from cube_magic.ir.nodes import Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import BOOL, I32, U64, Scalar
from cube_magic.language.intrinsics import NAMES
from cube_magic.language.types import widened

_FAR = 1 << 16


def _barrier(name: str, kind: OpDef) -> None:
    @implements(NAMES[name])
    def barrier(t: Tracer) -> None:
        t.emit(kind)


_barrier("sync_cube", ops.BARRIER)
_barrier("sync_plane", ops.PLANE_BARRIER)
_barrier("fence", ops.FENCE)


@implements(NAMES["uniform"])
def uniform(t: Tracer, x: Any) -> Any:
    def promise(e: Emitter, x: Operand) -> Operand:
        assert isinstance(x, Number)
        return Number(e.value(ops.UNIFORM, x.value, type=x.value.type), x.type, x.literal, x.guessed)

    return x if is_static(x) else by_lane(t, promise, x, narrow=False)


def _across_plane(t: Tracer, kind: OpDef, x: Any, *extra: Value, widen: bool) -> Any:
    if isinstance(x, Fragment):
        raise t.error("a fragment is already spread over the plane", REDUCE_BY_ROW)

    def scalar(e: Emitter, x: Operand) -> Number:
        x = alone(e, x)
        wide = widened(x.type)
        operand = convert(e, x, wide)
        result = Number(e.value(kind, operand, *extra, type=operand.type), wide, guessed=x.guessed)
        return result if widen or wide is x.type else Number(convert(e, result, x.type), x.type)

    return by_lane(t, scalar, x, narrow=False)


def _reduction(kind: OpDef, *, widen: bool) -> None:
    @implements(NAMES[kind.name])
    def reduction(t: Tracer, x: Any) -> Any:
        return _across_plane(t, kind, x, widen=widen)


for _kind in (ops.PLANE_SUM, ops.PLANE_PROD, ops.PLANE_INCLUSIVE_SUM, ops.PLANE_EXCLUSIVE_SUM):
    _reduction(_kind, widen=True)
for _kind in (ops.PLANE_MIN, ops.PLANE_MAX):
    _reduction(_kind, widen=False)


def _shuffle(name: str, kind: OpDef) -> None:
    @implements(NAMES[name])
    def shuffle(t: Tracer, x: Any, lane: Any) -> Any:
        return _across_plane(t, kind, x, _lane(t, integer(t, lane, "a lane")), widen=False)


def _lane(t: Tracer, lane: int | Number) -> Value:
    """As an i32. A number too large for one stays outside any plane."""
    if isinstance(lane, int):
        return convert(t, max(-_FAR, min(lane, _FAR)), I32)
    if lane.value.scalar.size < 4 or lane.value.type is I32:
        return convert(t, lane, I32)
    near = minimum(t, lane, _FAR)
    return convert(t, maximum(t, near, -_FAR) if lane.type.is_signed else near, I32)


_shuffle("plane_broadcast", ops.PLANE_SHUFFLE)
for _kind in (ops.PLANE_SHUFFLE, ops.PLANE_SHUFFLE_XOR, ops.PLANE_SHUFFLE_UP, ops.PLANE_SHUFFLE_DOWN):
    _shuffle(_kind.name, _kind)


def _vote(kind: OpDef, result: Scalar) -> None:
    @implements(NAMES[kind.name])
    def vote(t: Tracer, condition: Any) -> Number:
        return Number(t.value(kind, is_true(t, condition), type=result), result)


_vote(ops.PLANE_ALL, BOOL)
_vote(ops.PLANE_ANY, BOOL)
_vote(ops.PLANE_BALLOT, U64)


@implements(NAMES["plane_elect"])
def plane_elect(t: Tracer) -> Number:
    return Number(t.value(ops.PLANE_ELECT, type=BOOL), BOOL)
