"""Gives each plane op one more operand, its last: a u32 with a bit for each lane that takes part.

Hardware tells only which lanes happen to run together. So the mask starts as the lanes that exist, and a
ballot narrows it wherever a plane may part. Where a plane cannot part, the mask stays a constant.
A ballot counts no lane that has left the kernel, which is how the others learn of a `return`.
"""

from __future__ import annotations

from collections.abc import Iterable

from cube_magic.analysis.uniformity import Uniformity
from cube_magic.ir import ops
from cube_magic.ir.builder import Builder, flat_position
from cube_magic.ir.nodes import TRUE, Constant, KernelIR, Op, Region, Value
from cube_magic.ir.types import U32, integer_type
from cube_magic.lowering.jumps import add_result, contain, jumps_in, merge_continues
from cube_magic.lowering.splits import Splits

FULL_MASK = Constant(U32, 0xFFFF_FFFF)


def mask_planes(kernel: KernelIR) -> None:
    if not any(op.kind.among is ops.Among.PLANE for op in kernel.walk()):
        return
    start = Builder(Region(), kernel.span)
    _Masks(Splits(Uniformity(kernel))).through(kernel.body, _existing_lanes(start, kernel))
    kernel.body.ops[:0] = start.region.ops


class _Masks:
    def __init__(self, splits: Splits) -> None:
        self.splits = splits
        self.carrying: set[Op] = set()
        """The loops whose last carried value is the mask."""

    def through(self, region: Region, mask: Value) -> None:
        """`mask` holds the lanes that enter the region together."""
        last_reader = max((at for at, op in enumerate(region.ops) if self.reads_mask([op])), default=-1)
        pending, rest = region.ops[: last_reader + 1][::-1], region.ops[last_reader + 1 :]
        region.ops = []
        while pending:
            op = pending.pop()
            if pending and self.needs_flags(op):
                pending += reversed(contain(op))
            else:
                mask = self.visit(op, Builder(region, op.span), mask, is_last=not pending)
        region.ops += rest

    def visit(self, op: Op, out: Builder, mask: Value, *, is_last: bool) -> Value:
        """Appends the op and the ballots it needs. Returns the mask after it, unless it is the last."""
        leaving = {} if is_last else self.splits.leaving(op)
        loses_lanes = any(leaving.values())
        staying = self.staying_arm(op) if loses_lanes else None
        after = self.arm_mask(op, staying, out, mask) if staying else mask
        if op.kind.among is ops.Among.PLANE:
            op.operands.append(mask)
        elif op.kind is ops.CONTINUE and op.attr in self.carrying:
            op.operands[-1] = self.pass_mask(op.attr, out, mask, is_first=False)
        for region in op.regions:
            if self.reads_mask(region.ops):
                self.through(region, after if region is staying else self.entry_mask(op, region, out, mask))
        out.region.ops.append(op)
        return _ballot(out, TRUE, mask) if loses_lanes and not staying else after

    def reads_mask(self, some: Iterable[Op]) -> bool:
        return any(
            op.kind.among is ops.Among.PLANE
            or (op.kind is ops.CONTINUE and op.attr in self.carrying)
            or any(self.reads_mask(region.ops) for region in op.regions)
            for op in some
        )

    def needs_flags(self, op: Op) -> bool:
        """Whether the lanes that come out of `op` cannot tell which others jumped away."""
        leaving = self.splits.leaving(op)
        jumps_away = any(splits and jump.kind is not ops.RETURN for jump, splits in leaving.items())
        return jumps_away and self.staying_arm(op) is None

    def staying_arm(self, op: Op) -> Region | None:
        """The arm of a branch that keeps its lanes together, if all lanes of the other arm jump away."""
        arms = [arm for arm in op.regions if op.kind is ops.IF and arm.terminator.kind is ops.YIELD]
        if len(arms) != 1 or any(any(self.splits.leaving(inner).values()) for inner in arms[0].ops):
            return None
        return arms[0]

    def entry_mask(self, op: Op, region: Region, out: Builder, mask: Value) -> Value:
        if op.kind is ops.IF:
            return self.arm_mask(op, region, out, mask)
        return self.loop_mask(op, out, mask) if op.kind in ops.LOOPS else mask

    def arm_mask(self, branch: Op, arm: Region, out: Builder, mask: Value) -> Value:
        if not self.splits.at(branch):
            return mask
        (condition,) = branch.operands
        return _ballot(out, condition if arm is branch.regions[0] else out.value(ops.NOT, condition), mask)

    def loop_mask(self, loop: Op, out: Builder, mask: Value) -> Value:
        jumps = self.splits.inside(loop)
        continues = [jump for jump in jumps_in(loop) if jump.kind is ops.CONTINUE and jump.attr is loop]
        if len(continues) > 1 and any(jumps[jump] for jump in continues):
            merge_continues(loop)
            jumps = self.splits.inside(loop)
        if not self.splits.at(loop) and not any(jumps.values()):
            return mask
        add_result(loop, self.pass_mask(loop, out, mask, is_first=True), "mask")
        self.carrying.add(loop)
        return loop.carried[-1]

    def pass_mask(self, loop: Op, out: Builder, mask: Value, *, is_first: bool) -> Value:
        """Those of the lanes in `mask` that make the loop's first pass, or its next one."""
        return _ballot(out, _makes_pass(out, loop, is_first), mask) if self.splits.at(loop) else mask


def _ballot(out: Builder, condition: Value, mask: Value) -> Value:
    narrowed = out.value(ops.PLANE_MASK, condition, mask, type=U32)
    narrowed.name = "mask"
    return narrowed


def _makes_pass(out: Builder, loop: Op, is_first: bool) -> Value:
    start, stop, step = loop.operands[:3]
    counter = loop.regions[0].args[0]
    zero, unsigned = Constant(step.scalar, 0), integer_type(step.scalar.bits, signed=False)

    def distance(low: Value, high: Value) -> Value:
        return out.value(ops.CAST, out.value(ops.SUB, high, low), type=unsigned)

    def counting(up: bool) -> Value:
        if is_first:
            return out.value(ops.LT if up else ops.GT, start, stop)
        if up:
            return out.value(ops.GT, distance(counter, stop), out.value(ops.CAST, step, type=unsigned))
        return out.value(ops.GT, distance(stop, counter), distance(step, zero))

    if isinstance(step, Constant) and step.number:
        return counting(up=step.number > 0)
    down = out.value(ops.AND, out.value(ops.LT, step, zero), counting(up=False))
    return out.value(ops.SELECT, out.value(ops.GT, step, zero), counting(up=True), down)


def _existing_lanes(out: Builder, kernel: KernelIR) -> Value:
    whole_planes, spare = divmod(kernel.units, kernel.plane_dim)
    last_plane = Constant(U32, (1 << spare) - 1)
    if not spare or not whole_planes:
        return last_plane if spare else FULL_MASK
    first_spare = Constant(kernel.index_type, kernel.units - spare)
    in_whole_plane = out.value(ops.LT, flat_position(out, kernel), first_spare)
    mask = out.value(ops.SELECT, in_whole_plane, FULL_MASK, last_plane)
    mask.name = "mask"
    return mask
