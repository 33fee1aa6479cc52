"""Barriers and plane ops. The last operand of a plane op is the mask of the lanes that take part."""

from __future__ import annotations

from cube_magic.backends.cuda.rules.reports import report_before_waiting
from cube_magic.backends.cuda.syntax import Expr, call, infix
from cube_magic.backends.cuda.writer import Rule, Writer
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Op
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import I32, U32
from cube_magic.lowering.plane_masks import FULL_MASK

_FIRST_WITH_REDUX = 80

_CALLS = {
    ops.PLANE_SUM: "plane_reduce<Sum>",
    ops.PLANE_PROD: "plane_reduce<Product>",
    ops.PLANE_MIN: "plane_reduce<Least>",
    ops.PLANE_MAX: "plane_reduce<Greatest>",
    ops.PLANE_INCLUSIVE_SUM: "plane_inclusive_sum",
    ops.PLANE_EXCLUSIVE_SUM: "plane_scan",
    ops.PLANE_ALL: "__all_sync",
    ops.PLANE_ANY: "__any_sync",
    ops.PLANE_BALLOT: "__ballot_sync",
    ops.PLANE_MASK: "__ballot_sync",
    ops.PLANE_ELECT: "plane_elect",
    ops.PLANE_BARRIER: "__syncwarp",
}
# One instruction, for 32-bit integers under any mask.
_REDUX = {
    ops.PLANE_SUM: "__reduce_add_sync",
    ops.PLANE_MIN: "__reduce_min_sync",
    ops.PLANE_MAX: "__reduce_max_sync",
}
# The intrinsic, and how the source lane follows from the unit's own.
_SHUFFLES = {
    ops.PLANE_SHUFFLE: ("__shfl_sync", ""),
    ops.PLANE_SHUFFLE_XOR: ("__shfl_xor_sync", "^"),
    ops.PLANE_SHUFFLE_UP: ("__shfl_up_sync", "-"),
    ops.PLANE_SHUFFLE_DOWN: ("__shfl_down_sync", "+"),
}


def _mask(w: Writer, op: Op) -> Expr:
    mask = op.operand("mask")
    return Expr("FULL_MASK") if mask == FULL_MASK else w[mask]


def _plane_op(w: Writer, op: Op) -> Expr:
    report_before_waiting(w)
    function, operands = _CALLS[op.kind], [w[operand] for operand in op.operands[:-1]]
    if op.kind in _REDUX and op.result.type in (I32, U32) and w.plan.target.capability >= _FIRST_WITH_REDUX:
        function = _REDUX[op.kind]
    if op.kind is ops.PLANE_EXCLUSIVE_SUM:
        operands.append(w[Constant(op.result.scalar, 0)])
    return call(function, _mask(w, op), *operands)


def _shuffle(w: Writer, op: Op) -> Expr:
    """The intrinsics take a lane modulo 32, and give anything for a lane that is missing."""
    report_before_waiting(w)
    value, lane, mask = op.operands
    intrinsic, operator = _SHUFFLES[op.kind]
    if mask == FULL_MASK and isinstance(lane, Constant) and 0 <= lane.number < 32:
        return call(intrinsic, _mask(w, op), w[value], w[lane])
    source = infix(call("lane_id"), operator, w[lane]) if operator else w[lane]
    return call("plane_shuffle", _mask(w, op), w[value], source)


def _barrier(w: Writer, op: Op) -> Expr:
    """`__syncthreads` needs all lanes of a plane to arrive together; `__barrier_sync` counts each unit."""
    report_before_waiting(w)
    return Expr("__syncthreads()" if op.kind is ops.ALIGNED_BARRIER else "__barrier_sync(0)")


RULES: dict[OpDef, Rule] = {
    **dict.fromkeys(_CALLS, _plane_op),
    **dict.fromkeys(_SHUFFLES, _shuffle),
    ops.BARRIER: _barrier,
    ops.ALIGNED_BARRIER: _barrier,
    ops.FENCE: lambda w, op: Expr("__threadfence()"),
    ops.UNIFORM: lambda w, op: w.define(op.result, w[op.operands[0]]),
}
