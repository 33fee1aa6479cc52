"""Which cells of shared memory have been written in the present lifetime of their buffer."""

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
class _Lifetime:
    born: Lanes
    """When each unit last passed the declaration or a `free()`."""
    written: Lanes
    """For each cell, the birth of the lifetime in which it was last written."""
    complete: bool = False
    reads: int = 0
    """Cells looked up since the last look at the whole, which waits until it costs no more than they did."""


class Contents:
    def __init__(self, storages: dict[Owner, Storage], clock: Clock) -> None:
        self._storages = storages
        self._clock = clock

    def begin(self, machine: Machine) -> None:
        self._machine = machine
        self._lifetimes: dict[Block, _Lifetime] = {}
        self._births: dict[Place, int] = {}

    def new_lifetime(self, block: Block) -> None:
        """A lifetime begins when the first unit gets here: those that lag must not undo its writes."""
        strand = self._machine.strand
        if not self._machine.scheduler.out_of_order:
            self._births = {place: time for place, time in self._births.items() if place >= strand.place}
        born = self._births.setdefault(strand.place, self._clock.tick())
        if block not in self._lifetimes:
            cells = len(block.data) // self._storages[block.owner].cell_size
            self._lifetimes[block] = _Lifetime(np.zeros((1, 1), np.int32), np.zeros(cells, np.int32))
        lifetime = self._lifetimes[block]
        lifetime.born, lifetime.complete = np.where(strand.mask, born, lifetime.born), False

    def write(self, access: BatchAccess) -> None:
        lifetime = self._lifetimes[access.block]
        if not lifetime.complete:
            lifetime.written[self.cells(access)] = self._clock.batch.pick(lifetime.born, access.mask)[:, None]

    def unwritten(self, access: BatchAccess) -> Mask | None:
        """By unit and cell, as in `cells`; or None if all were written."""
        lifetime, batch = self._lifetimes[access.block], self._clock.batch
        if lifetime.complete:
            return None
        cells = self.cells(access)
        lifetime.reads += cells.size
        if lifetime.reads >= len(lifetime.written):
            lifetime.reads, lifetime.complete = 0, self._is_complete(access.block, lifetime)
        missing = lifetime.written.take(cells) < batch.pick(lifetime.born, access.mask)[:, None]
        return missing if missing.any() else None

    def cells(self, access: BatchAccess) -> Lanes:
        return self._storages[access.block.owner].cells(access, self._clock.batch)

    def _is_complete(self, block: Block, lifetime: _Lifetime) -> bool:
        size = self._storages[block.owner].cell_size
        rows = lifetime.written.reshape(self._clock.batch.shape[0], -1)
        return bool(
            rows[:, block.address // size : (block.address + block.high) // size].min() >= lifetime.born.max()
        )
