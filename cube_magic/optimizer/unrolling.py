"""Unrolls the short constant loops that stand between a local array and indices known at compile time.

A loop is left alone if the array would stay in memory anyway: the back end's compiler knows best what to
unroll for speed.
"""

from __future__ import annotations

from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value, clone_region
from cube_magic.ir.rewrite import adopt_results, arrivals, constant_passes
from cube_magic.optimizer.known_indices import loops_behind
from cube_magic.optimizer.local_uses import local_array_uses
from cube_magic.optimizer.simplification import simplify

_MOST_ADDED_OPS = 30_000


def unroll_loops(kernel: KernelIR) -> None:
    """Goes round again for loops whose bounds were the counters of others."""
    unroller = _Unroller()
    while (wanted := _wanted_loops(kernel)) and unroller.unroll(kernel, wanted):
        simplify(kernel)


def _wanted_loops(kernel: KernelIR) -> set[Op]:
    arrays = local_array_uses(kernel)
    jumps = arrivals(kernel.body) if arrays else {}
    wanted: set[Op] = set()
    for uses in arrays.values():
        if all(use.kind.is_access for use in uses):
            wanted |= loops_behind([use.operand("offset") for use in uses], jumps) or set()
    return wanted


class _Unroller:
    def __init__(self) -> None:
        self.budget = _MOST_ADDED_OPS

    def unroll(self, kernel: KernelIR, wanted: set[Op]) -> bool:
        """Inner loops go first. Tells whether any was unrolled."""
        changed = False
        for loop in reversed([op for op in kernel.walk() if op in wanted]):
            passes = constant_passes(loop)
            if passes is None:
                continue
            cost = len(passes) * sum(1 for _ in loop.regions[0].walk())
            if cost <= self.budget:
                self.budget -= cost
                _turn_into_block(loop, passes)
                changed = True
        return changed


def _turn_into_block(loop: Op, passes: range) -> None:
    """The loop becomes a block, so `break` keeps its target. Each pass is a block that `continue` leaves."""
    (body,) = loop.regions
    counter, *carried = body.args
    values = loop.initial
    unrolled = []
    for number in passes:
        seeds = {counter: Constant(counter.scalar, number), **dict(zip(carried, values))}
        copy = clone_region(body, seeds, {})
        block = Op(ops.BLOCK, (), (), loop.span, regions=[copy])
        adopt_results(block, [Value(value.type, name=value.name) for value in carried])
        for jump in arrivals(copy)[loop]:
            if jump.kind is ops.CONTINUE:
                jump.kind, jump.attr = ops.BREAK, block
        unrolled.append(block)
        values = block.results
    loop.kind, loop.operands, loop.attr = ops.BLOCK, [], None
    loop.regions = (Region((), [*unrolled, Op(ops.YIELD, values, (), loop.span)]),)
