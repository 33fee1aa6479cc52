"""Basic blocks derived from the structured IR, and the one solver that runs over them.

`unit_flow` has the paths that one unit can take. `cube_flow` adds those of a cube in lockstep: it runs both
arms of a divergent `if`, and after a divergent jump it goes on with the units that stayed. So whatever any
units do between two proved barriers lies on one path of it, with no proved barrier in between.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from cube_magic.analysis.divergence import Divergence, Rejoin
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op, Region, Value
from cube_magic.ir.rewrite import constant_passes

EVERYTHING = -1
"""The bitset with every member."""


@dataclass(eq=False, slots=True)
class Block:
    """Ops that run one after another. An op with regions ends the block from which they are entered."""

    args: Sequence[Value] = ()
    """The values that jumps to this block define."""
    ops: list[Op] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)
    predecessors: list[Block] = field(default_factory=list)


class Flow:
    """The blocks that can be reached, in the order of the text. The first is the entry."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks

    def walk(self) -> Iterator[Op]:
        for block in self.blocks:
            yield from block.ops

    def only(self, kept: Container[Op]) -> Flow:
        """The same paths through fewer ops, and so quicker to solve."""
        copies = {block: Block(block.args, [op for op in block.ops if op in kept]) for block in self.blocks}
        for block, copy in copies.items():
            copy.successors = [copies[other] for other in block.successors]
            copy.predecessors = [copies[other] for other in block.predecessors]
        return Flow(list(copies.values()))

    def spread(
        self, gen: Mapping[Op, int], kill: Mapping[Op, int], *, backward: bool = False
    ) -> dict[Op, int]:
        """The bits that arrive at each op along some path. An op clears its `kill`, then sets its `gen`."""
        return self.solve(lambda op, bits: bits & ~kill.get(op, 0) | gen.get(op, 0), backward=backward)

    def solve(self, transfer: Callable[[Op, int], int], *, backward: bool = False) -> dict[Op, int]:
        """As `spread`, for any `transfer` under which more bits before an op mean no fewer after it."""
        blocks = self.blocks[::-1] if backward else self.blocks
        arriving: dict[Op, int] = {}
        entering = dict.fromkeys(blocks, 0)
        stale = set(blocks)
        while stale:
            for block in filter(stale.__contains__, blocks):
                stale.remove(block)
                bits = entering[block]
                for op in reversed(block.ops) if backward else block.ops:
                    arriving[op] = bits
                    bits = transfer(op, bits)
                for other in block.predecessors if backward else block.successors:
                    if bits & ~entering[other]:
                        entering[other] |= bits
                        stale.add(other)
        return arriving

    def reachable(self, start: Op, stops: Callable[[Op], bool], *, backward: bool = False) -> Iterator[Op]:
        """The ops that paths from `start` meet, nearest first. A path ends at an op that `stops`."""
        step = -1 if backward else 1
        first = next(block for block in self.blocks if start in block.ops)
        in_order = first.ops[::step]
        queue = [(first, in_order[in_order.index(start) + 1 :])]
        seen: set[Block] = set()
        for block, rest in queue:
            for op in rest:
                yield op
                if stops(op):
                    break
            else:
                for other in block.predecessors if backward else block.successors:
                    if other not in seen:
                        seen.add(other)
                        queue.append((other, other.ops[::step]))


def unit_flow(kernel: KernelIR) -> Flow:
    return _Builder(None, False).build(kernel)


def cube_flow(kernel: KernelIR, divergence: Divergence, *, else_first: bool = False) -> Flow:
    return _Builder(divergence, else_first).build(kernel)


def _link(source: Block | None, target: Block) -> None:
    if source is not None and target not in source.successors:
        source.successors.append(target)
        target.predecessors.append(source)


def _link_back(latch: Block, head: Block) -> None:
    _link(latch, head)


class _Builder:
    """Each method takes the block in which an op stands, and gives the block that follows it."""

    def __init__(self, divergence: Divergence | None, else_first: bool) -> None:
        self._divergence = divergence
        self._else_first = else_first
        self._blocks: list[Block] = []
        self._places: dict[Rejoin, Block] = {}

    def build(self, kernel: KernelIR) -> Flow:
        self._region(kernel.body, Block())
        return Flow(self._blocks)

    def _region(self, region: Region, block: Block) -> Block | None:
        """The block from which the region yields, if it does."""
        self._blocks.append(block)
        for op in region.ops:
            block.ops.append(op)
            if op.regions:
                rule = (
                    self._branch if op.kind is ops.IF else self._block if op.kind is ops.BLOCK else self._loop
                )
                after = self._places[op] = Block(op.results)
                rule(op, block, after)
                if not after.predecessors:
                    return None
                self._blocks.append(block := after)
        if region.terminator.kind is ops.YIELD:
            return block
        self._jump(region.terminator, block)
        return None

    def _enter(self, region: Region, source: Block, start: Block | None = None) -> Block | None:
        start = start or Block(region.args)
        _link(source, start)
        return self._region(region, start)

    def _block(self, op: Op, source: Block, after: Block) -> None:
        _link(self._enter(op.regions[0], source), after)

    def _branch(self, op: Op, source: Block, after: Block) -> None:
        if self._divergence and op in self._divergence.divergent:
            self._both_arms(op, source, after, self._divergence.leaving_arm.get(op))
        else:
            for arm in op.regions:
                _link(self._enter(arm, source), after)

    def _both_arms(self, op: Op, source: Block, after: Block, leaving: int | None) -> None:
        # Units that leave run first: a barrier in the other arm waits for them to have left.
        first = int(self._else_first) if leaving is None else leaving
        second = self._places[op] = Block()
        end = self._enter(op.regions[first], source)
        _link(end, second)
        _link(end, after)
        self._places[op] = after
        _link(self._enter(op.regions[1 - first], source, second), after)

    def _loop(self, op: Op, source: Block, after: Block) -> None:
        (body,) = op.regions
        head = Block(body.args)
        latch = self._places[body] = Block()
        self._enter(body, source, head)
        if op.kind is ops.FOR and not constant_passes(op):
            _link(source, after)
        if latch.predecessors:
            self._blocks.append(latch)
            _link_back(latch, head)
            if op.kind is ops.FOR:
                _link(latch, after)

    def _jump(self, op: Op, source: Block) -> None:
        if op.kind is not ops.RETURN:
            _link(source, self._places[op.attr if op.kind is ops.BREAK else op.attr.regions[0]])
        for place in self._resumes(op):
            _link(source, self._places[place])

    def _resumes(self, jump: Op) -> Sequence[Rejoin]:
        return self._divergence.resumes[jump] if self._divergence else ()
