"""The cells that asynchronous copies may be touching, from their issue to their wait."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cube_magic.ir.nodes import Op
from cube_magic.ir.types import Space
from cube_magic.simulator.batch import Lanes
from cube_magic.simulator.checks.cells import SparseArray, Storage
from cube_magic.simulator.checks.ordering.clock import Clock, stamp, time_of, unit_of
from cube_magic.simulator.memory import BatchAccess, Block, Owner


@dataclass(frozen=True)
class EarlyAccess:
    """An access to bytes that a copy has not done with."""

    copy: Op
    copied: Block
    copying_unit: int
    access: BatchAccess
    unit: int
    offset: int
    count: int


class CopiesInFlight:
    """For one batch. A cell holds a stamp whose time is the number of the copy's op and block."""

    def __init__(self, storages: dict[Owner, Storage], clock: Clock) -> None:
        self._storages = storages
        self._clock = clock
        self._numbers: dict[tuple[Op, Block], int] = {}
        self._cells: dict[Storage, SparseArray] = {}

    def issue(self, access: BatchAccess) -> None:
        storage = self._storages[access.block.owner]
        if storage.written:
            if storage not in self._cells:
                self._cells[storage] = SparseArray(storage.length(access.block))
            self._cells[storage][storage.cells(access, self._clock.batch)] = self._stamps(access)

    def land(self, access: BatchAccess, still_flying: Iterable[BatchAccess]) -> None:
        storage = self._storages[access.block.owner]
        if storage.written:
            cells, held = storage.cells(access, self._clock.batch), self._cells[storage]
            held[cells[held[cells] == self._stamps(access)]] = 0
            if not access.mode.writes:  # Other copies may share its source.
                for other in still_flying:
                    if self._storages[other.block.owner] is storage:
                        self.issue(other)

    def early_accesses(self, access: BatchAccess) -> list[EarlyAccess]:
        """Copies write shared memory, and only read global memory."""
        storage, batch = self._storages[access.block.owner], self._clock.batch
        if storage not in self._cells or not (access.block.space is Space.SHARED or access.mode.writes):
            return []
        stamps = self._cells[storage][storage.cells(access, batch)]
        if not stamps.any():
            return []
        units, offsets = (batch.pick(lanes, access.mask) for lanes in (self._clock.units, access.offset))
        found = []
        for (op, block), number in self._numbers.items():
            if (hit := time_of(stamps) == number).any():
                at, cell = np.argwhere(hit)[0]
                offset, count = int(offsets[at] + cell * storage.cell_size), int(hit.any(axis=1).sum())
                copier = int(unit_of(stamps)[at, cell])
                found.append(EarlyAccess(op, block, copier, access, int(units[at]), offset, count))
        return found

    def _stamps(self, access: BatchAccess) -> Lanes:
        number = self._numbers.setdefault((access.op, access.block), len(self._numbers) + 1)
        return stamp(number, self._clock.batch.pick(self._clock.units, access.mask))[:, None]
