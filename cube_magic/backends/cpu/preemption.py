"""Which loops can run for long, and in which a plane should let the others of its cube run."""

from __future__ import annotations

import math
from dataclasses import dataclass

from cube_magic.backends.cpu.shape_analysis import ShapeAnalysis
from cube_magic.backends.cpu.vector_shapes import LANES
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region
from cube_magic.ir.types import Space
from cube_magic.lowering.sections import may_spin, with_holders

_SHORT = 1 << 14


def work(region: Region) -> float:
    """At most so many ops run in one pass through it. Infinite where that hangs on a run-time value."""
    return sum(1 + _nested_work(op) if op.regions else 1 for op in region.ops)


def _nested_work(op: Op) -> float:
    passes = _most_passes(op) if op.kind in ops.LOOPS else 1
    return passes and passes * sum(map(work, op.regions))


def _most_passes(loop: Op) -> float:
    if loop.kind is ops.LOOP:
        return math.inf
    start, stop, step = loop.operands[:3]
    if not isinstance(stop, Constant) or not isinstance(step, Constant):
        return math.inf
    if isinstance(start, Constant):
        first = start.number
    elif start.op and start.op.kind is ops.UNIT_POS and step.number > 0:
        first = 0
    else:
        return math.inf
    return max(0, math.ceil((stop.number - first) / step.number)) if step.number else 0


def is_short(loop: Op) -> bool:
    """Whether it ends so soon that it need not look for an interrupt."""
    return _nested_work(loop) <= _SHORT


@dataclass(frozen=True)
class Waits:
    barriers: bool
    spinning: frozenset[Op]
    """Loops that may wait for another unit, and so let the other planes run, and the other lanes of their own."""
    around_splits: frozenset[Op]
    """These, and the ops that hold them."""
    striding: frozenset[Op]
    """Loops that take a plane far through global memory. Planes that keep in step there read it in order."""

    @property
    def yields(self) -> bool:
        return bool(self.spinning or self.striding)

    @staticmethod
    def of(kernel: KernelIR, analysis: ShapeAnalysis) -> Waits:
        every_op = list(kernel.walk())
        spinning = frozenset(filter(may_spin, every_op))
        barriers = any(op.kind is ops.BARRIER for op in every_op)
        striding = frozenset(op for op in every_op if kernel.units > LANES and _strides(op, analysis))
        return Waits(barriers, spinning, frozenset(with_holders(kernel, spinning)), striding)


def _strides(op: Op, analysis: ShapeAnalysis) -> bool:
    """As in `for i in range(ABSOLUTE_POS, n, CUBE_COUNT * CUBE_DIM)`, and the like with `while`."""
    if op.kind not in ops.LOOPS or is_short(op):
        return False
    body = list(op.regions[0].walk())
    moving = {value for value in op.regions[0].args if analysis.shape(value).step}
    for inner in body:
        if inner.kind.evaluate and not moving.isdisjoint(inner.operands):
            moving.add(inner.result)
    extents = (
        access.extent for inner in body for access in inner.accesses if access.reference.type is Space.GLOBAL
    )
    in_step = any(inner.kind is ops.BARRIER for inner in body)
    return not in_step and any(extent and extent.offset in moving for extent in extents)
