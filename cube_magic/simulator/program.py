"""A kernel laid out flat, so that a group of units can stop anywhere and be taken up later.

Steps are in the order of the text. An op with regions is followed by those regions, by its `LATCH` if it is a
loop, and by its `JOIN`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op, Region, Value
from cube_magic.ir.ops import Effect, OpDef


class Seam(Enum):
    """The steps that are no op of their own."""

    LATCH = "latch"
    JOIN = "join"


@dataclass(slots=True)
class Construct:
    """Where the parts of an `if`, a block or a loop lie."""

    start: int
    depth: int
    """How many constructs enclose it."""
    regions: list[int] = field(default_factory=list)
    latch: int = 0
    join: int = 0
    patience: int = 0
    """The passes after which a loop lets others run, as it may be waiting for them; 0 if it cannot be."""


@dataclass(frozen=True, slots=True)
class Step:
    kind: OpDef | Seam
    op: Op
    last_use_of: list[Value] = field(default_factory=list)
    """Values that can be dropped after it, so that long unrolled code does not hold an array for every op."""


class Program:
    def __init__(self, kernel: KernelIR) -> None:
        self.steps: list[Step] = []
        self.constructs: dict[Op, Construct] = {}
        self.yields_to: dict[Op, Op] = {}
        self._last_user = {operand: op for op in kernel.walk() for operand in op.operands}
        self.used = self._last_user.keys()
        self._lay_out(kernel.body, 0)

    def _lay_out(self, region: Region, depth: int) -> None:
        defined: set[Value] = set()
        for op in region.ops:
            dying = [value for value in op.operands if value in defined and self._last_user[value] is op]
            self.steps.append(Step(op.kind, op, dying))
            defined.update(op.results)
            if op.regions:
                self._lay_out_construct(op, depth)

    def _lay_out_construct(self, op: Op, depth: int) -> None:
        construct = self.constructs[op] = Construct(len(self.steps) - 1, depth)
        for region in op.regions:
            construct.regions.append(len(self.steps))
            self.yields_to[region.terminator] = op
            self._lay_out(region, depth + 1)
        if op.kind in ops.LOOPS:
            construct.latch = len(self.steps)
            construct.patience = self._patience(op)
            self.steps.append(Step(Seam.LATCH, op))
        construct.join = len(self.steps)
        self.steps.append(Step(Seam.JOIN, op))

    def _patience(self, loop: Op) -> int:
        """Giving way splits the batch, so only a loop that looks like a spin does so eagerly."""
        reads = [
            op
            for op in loop.regions[0].walk()
            if Effect.READ in op.kind.effects and not self.used.isdisjoint(op.results)
        ]
        listens = any(op.kind.atomic for op in reads)
        if loop.kind is ops.FOR:
            return 256 if listens else 0
        return 2 if listens else 256 if reads else 0
