"""Moves what is the same in every pass of a loop to just before the loop.

Only ops at the top level of a loop's body move. One under an `if` may seldom run, and its guard bounds it.
"""

from __future__ import annotations

from functools import cached_property

from cube_magic.ir import ops
from cube_magic.ir.builder import Builder
from cube_magic.ir.nodes import TRUE, Constant, KernelIR, Op, Region, Value
from cube_magic.ir.rewrite import constant_passes, is_total, regions_of
from cube_magic.optimizer.aliasing import Aliasing, Location, is_plain_load

_LEAVING = frozenset({ops.BREAK, ops.CONTINUE, ops.RETURN, ops.POLL})


def hoist_invariants(kernel: KernelIR) -> None:
    """Inner loops go first, so an op can rise through several."""
    aliasing = Aliasing(kernel)
    for region in reversed(list(regions_of(kernel))):
        original, region.ops = region.ops, []
        for op in original:
            if op.kind in ops.LOOPS:
                _Hoister(op, Builder(region, op.span), aliasing).hoist()
            region.ops.append(op)


class _Hoister:
    def __init__(self, loop: Op, before: Builder, aliasing: Aliasing) -> None:
        self.loop = loop
        self.before = before
        self.aliasing = aliasing
        self.varying: set[Op | None] = {loop}

    def hoist(self) -> None:
        body: Region = self.loop.regions[0]
        kept = []
        always_runs = True
        for op in body.ops:
            if is_plain_load(op):
                moves = always_runs and self.guard_for_moving(op)
            else:
                moves = self.are_invariant(op.operands) and is_total(op)
            if moves:
                self.before.region.ops.append(op)
            else:
                kept.append(op)
                self.varying.add(op)
                always_runs = always_runs and not _may_leave(op)
        body.ops = kept

    def are_invariant(self, values: list[Value]) -> bool:
        return self.varying.isdisjoint([value.op for value in values])

    def guard_for_moving(self, load: Op) -> bool:
        """If a load can move, guards it so that it touches nothing when the loop makes no pass."""
        reference, offset, guard, *rest = load.operands
        if guard.op and guard.op.kind is ops.CHECK:
            guard = guard.op.operands[0]
        if not self.are_invariant([reference, offset, guard, *rest]):
            return False
        if load.kind.effects and not self.disturbed.isdisjoint(self.aliasing.watched_by(load)):
            return False
        if self.makes_a_pass is None:
            return False
        load.operands[2] = (
            guard if self.makes_a_pass is TRUE else self.before.value(ops.AND, guard, self.makes_a_pass)
        )
        return True

    @cached_property
    def disturbed(self) -> set[Location]:
        return self.aliasing.disturbed_inside(self.loop)

    @cached_property
    def makes_a_pass(self) -> Value | None:
        if self.loop.kind is ops.LOOP or constant_passes(self.loop):
            return TRUE
        start, stop, step = self.loop.operands[:3]
        if not (isinstance(step, Constant) and step.number):
            return None
        return self.before.value(ops.LT if step.number > 0 else ops.GT, start, stop)


def _may_leave(op: Op) -> bool:
    """Whether a unit might skip the rest of the pass. Jumps that stay inside `op` are counted too."""
    return op.kind in _LEAVING or any(
        inner.kind in _LEAVING for region in op.regions for inner in region.walk()
    )
