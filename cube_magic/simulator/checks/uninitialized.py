"""Which cells of shared memory have been written in the present life of their buffer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.checks.cells import Storage
from cube_magic.simulator.checks.ordering.clock import Clock
from cube_magic.simulator.machine import Machine
from cube_magic.simulator.memory import BatchAccess, Block, Owner
from cube_magic.simulator.scheduler import Place


@dataclass(eq=False)
class _Life:
    born: Lanes
    """When each unit last passed the declaration or a `free()`."""
    written: Lanes
    """For each cell, the birth of the life in which it was last written."""
    complete: bool = False
    reads: int = 0
    """Cells looked up since the last look at the whole, which waits until it costs no more than they did."""


class Contents:
    def __init__(self, storages: dict[Owner, Storage], clock: Clock) -> None:
        self._storages = storages
        self._clock = clock

    def begin(self, machine: Machine) -> None:
        self._machine = machine
        self._lives: dict[Block, _Life] = {}
        self._births: dict[Place, int] = {}

    def new_life(self, block: Block) -> None:
        """A life begins when the first unit gets here: those that lag must not undo its writes."""
        strand = self._machine.strand
        if not self._machine.scheduler.out_of_order:
            self._births = {place: time for place, time in self._births.items() if place >= strand.place}
        born = self._births.setdefault(strand.place, self._clock.tick())
        if block not in self._lives:
            cells = len(block.data) // self._storages[block.owner].cell_size
            self._lives[block] = _Life(np.zeros((1, 1), np.int32), np.zeros(cells, np.int32))
        life = self._lives[block]
        life.born, life.complete = np.where(strand.mask, born, life.born), False

    def write(self, access: BatchAccess) -> None:
        life = self._lives[access.block]
        if not life.complete:
            life.written[self.cells(access)] = self._clock.batch.pick(life.born, access.mask)[:, None]

    def unwritten(self, access: BatchAccess) -> Mask | None:
        """By unit and cell, as in `cells`; or None if all were written."""
        life, batch = self._lives[access.block], self._clock.batch
        if life.complete:
            return None
        cells = self.cells(access)
        life.reads += cells.size
        if life.reads >= len(life.written):
            life.reads, life.complete = 0, self._is_complete(access.block, life)
        missing = life.written.take(cells) < batch.pick(life.born, access.mask)[:, None]
        return missing if missing.any() else None

    def cells(self, access: BatchAccess) -> Lanes:
        return self._storages[access.block.owner].cells(access, self._clock.batch)

    def _is_complete(self, block: Block, life: _Life) -> bool:
        size = self._storages[block.owner].cell_size
        rows = life.written.reshape(self._clock.batch.shape[0], -1)
        return bool(
            rows[:, block.address // size : (block.address + block.high) // size].min() >= life.born.max()
        )
