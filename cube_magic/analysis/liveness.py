"""Which SSA values a later op may still use."""

from __future__ import annotations

from cube_magic.analysis.flow import Block, unit_flow
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op, Value


class Liveness:
    """Over one unit's paths.

    An op with regions uses its operands on the way in, and its results begin in the block that follows it.
    """

    def __init__(self, kernel: KernelIR) -> None:
        self.flow = unit_flow(kernel)
        self._live_out: dict[Block, set[Value]] = {block: set() for block in self.flow.blocks}
        self._live_in = {block: _used_from_outside(block) for block in self.flow.blocks}
        self._solve()

    def live_out(self, block: Block) -> frozenset[Value]:
        return frozenset(self._live_out[block])

    def _solve(self) -> None:
        defined = {block: set(_defined_in(block)) for block in self.flow.blocks}
        pending = [(block, set(live)) for block, live in self._live_in.items()]
        while pending:
            block, values = pending.pop()
            for earlier in block.predecessors:
                self._live_out[earlier] |= values
                if new := values - defined[earlier] - self._live_in[earlier]:
                    self._live_in[earlier] |= new
                    pending.append((earlier, new))


def _defined_in(block: Block) -> list[Value]:
    return [*block.args, *(result for op in block.ops if not op.regions for result in op.results)]


def _used_from_outside(block: Block) -> set[Value]:
    live: set[Value] = set()
    for op in reversed(block.ops):
        live.difference_update(op.results)
        live.update(value for value in _uses(op) if not isinstance(value, Constant))
    return live.difference(block.args)


def _uses(op: Op) -> list[Value]:
    if op.kind is ops.CONTINUE and op.attr.kind is ops.FOR:
        counter, (_, stop, step) = op.attr.regions[0].args[0], op.attr.operands[:3]
        return [*op.operands, counter, stop, step]
    return op.operands
