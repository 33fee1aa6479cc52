"""What Hopper's ops keep between steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from cube_magic.ir.nodes import Op
from cube_magic.ir.rows import Use
from cube_magic.simulator.batch import Batch, Lanes, Mask
from cube_magic.simulator.memory import Block


@dataclass(eq=False, slots=True)
class BulkOp:
    """Byte ranges of one cube's shared memory, which the hardware touches on a unit's behalf until a wait."""

    op: Op
    row: int
    unit: int
    block: Block
    starts: tuple[int, ...]
    size: int
    """Of each range."""
    array: Block | None = None
    """A copy's other end."""
    offsets: Lanes | None = None
    """Of the elements there that it touches, with a row for each of the box's."""
    land: Callable[[], None] | None = None

    @property
    def writes(self) -> bool:
        """Its shared memory, which is its first operand."""
        return self.op.kind.operands[0].use is Use.WRITE

    def finish(self) -> None:
        if self.land:
            self.land()
        self.land = self.offsets = None


@dataclass(eq=False, slots=True)
class Phases:
    """One barrier object or named barrier, of one cube."""

    name: str
    row: int
    needed: int
    buffer: str = ""
    arrived: int = 0
    number: int = 0
    """Of the present phase."""
    loads: list[BulkOp] = field(default_factory=list)
    """Those that count towards it."""
    due: list[BulkOp] = field(default_factory=list)
    """Those of past phases, which land once somebody waits."""
    waiting: list[int] = field(default_factory=list)
    """At a named barrier, the first unit of each plane that waits for the present phase."""


class HopperState:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.barriers: dict[tuple[Block | None, int, int], Phases] = {}
        """By buffer, or None for the named ones; then by cube and number."""
        self.tickets: dict[tuple[int, int], int] = {}
        """By cube and first unit: the phase in which a plane that waits at a named barrier arrived."""
        self.spare_registers: defaultdict[int, int] = defaultdict(int)
        self.stores: defaultdict[tuple[int, int], list[tuple[int, BulkOp]]] = defaultdict(list)
        """By cube and unit, each with its group."""
        self.products: defaultdict[tuple[int, int], list[list[BulkOp]]] = defaultdict(list)
        """By cube and first unit of a plane: what each unfinished product reads."""
        self.runs: dict[Op, Lanes] = {}
        """How often each unit has run an op that is for a whole group."""

    def each(self, mask: Mask, *values: Lanes, every: int = 1) -> Iterator[list[int]]:
        """The cube, the unit and its values, for each unit of the mask whose number is a multiple of `every`."""
        batch = self._batch
        mask = mask if every == 1 else mask & (batch.unit % every == 0)
        columns = [batch.pick(lanes, mask) for lanes in (batch.row, batch.unit, *values)]
        yield from np.stack(columns, axis=1).tolist()
