"""An access taken cell by cell, as the checks compare it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from cube_magic.ir.types import Space
from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.checks.cells import Storage
from cube_magic.simulator.checks.ordering.clock import Clock
from cube_magic.simulator.memory import BatchAccess


class CellAccesses:
    """Flat arrays with an entry for each cell of each unit, made only if some check needs them."""

    def __init__(self, access: BatchAccess, storage: Storage, clock: Clock) -> None:
        self.access = access
        self.each = access.width // storage.cell_size
        """Cells for each unit."""
        self._storage = storage
        self._clock = clock
        self._word = np.dtype(f"u{min(storage.cell_size, 8)}")

    @cached_property
    def cells(self) -> Lanes:
        return self._storage.cells(self.access, self._clock.batch).ravel()

    @cached_property
    def units(self) -> Lanes:
        return np.repeat(self._pick(self._clock.units), self.each)

    @cached_property
    def offsets(self) -> Lanes:
        within = np.arange(0, self.access.width, self._storage.cell_size)
        return np.ravel(self._pick(self.access.offset)[:, None] + within)

    @cached_property
    def old_words(self) -> Lanes:
        """What memory holds now, with a row for each cell."""
        access, size = self.access, self._word.itemsize
        first = self._pick((access.block.origin + access.offset) // size)
        words = access.block.cells(self._word).take(first[:, None] + np.arange(access.width // size))
        return words.reshape(len(self.cells), -1)

    @cached_property
    def new_words(self) -> Lanes:
        """What a store puts there, likewise."""
        lanes = [self._pick(value) for value in self.access.values]
        return np.stack(lanes, axis=1).view(self._word).reshape(len(self.cells), -1)

    @cached_property
    def changes(self) -> Mask:
        """Where a store or a read would leave memory other than it was."""
        if not self.access.mode.writes:
            return np.zeros(len(self.cells), bool)
        return np.asarray((self.old_words != self.new_words).any(axis=1))

    @cached_property
    def changed_cells(self) -> Lanes:
        return self.cells[self.changes]

    def may_collide(self) -> bool:
        """Whether two of its units name one place. In shared memory, like cubes are looked at once."""
        access = self.access
        if access.block.space is Space.SHARED:
            places = np.where(access.mask, access.offset, -access.width * (1 + self._clock.batch.unit))
        else:
            places = self._pick(access.offset)
        return bool((np.diff(np.sort(places)) < access.width).any())

    def _pick(self, value: Lanes) -> Lanes:
        return self._clock.batch.pick(value, self.access.mask)
