"""What each unit of a batch last stored in each cell, to tell when it only reads that back."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cube_magic.simulator.batch import Lanes
from cube_magic.simulator.checks.cell_accesses import CellAccesses
from cube_magic.simulator.checks.cells import SparseArray, Storage
from cube_magic.simulator.checks.ordering.clock import Clock
from cube_magic.simulator.memory import BatchAccess

_LONGEST_BACKLOG = 32


class _Run(NamedTuple):
    """Stores in order of their keys, each of which names a cell and a unit."""

    keys: Lanes
    times: Lanes
    words: Lanes


def _merged(runs: list[_Run]) -> _Run:
    """The last store for each key."""
    whole = _Run(*map(np.concatenate, zip(*runs)))
    order = np.argsort(whole.keys, kind="stable")
    last = order[np.diff(whole.keys[order], append=-1) != 0]
    return _Run(*(column[last] for column in whole))


class OwnStores:
    """Each run is under half as long as the one before, so both adding and finding take few steps."""

    def __init__(self, storage: Storage, length: int, clock: Clock) -> None:
        self.time = 0
        """Of the latest store."""
        self._storage = storage
        self._clock = clock
        self._backlog: list[tuple[int, BatchAccess]] = []
        self._runs: list[_Run] = []
        self._changed_at = SparseArray(length)

    def add(self, access: BatchAccess) -> None:
        self.time = self._clock.now
        self._backlog.append((self.time, access))
        if len(self._backlog) > _LONGEST_BACKLOG:
            self._catch_up()

    def outdate(self, cells: Lanes) -> None:
        """A store changes them now. Earlier stores no longer count, even if their value comes back."""
        self._changed_at[cells] = self._clock.now

    def stored_at(self, read: CellAccesses) -> Lanes:
        """For each unit, when it stored all that it now reads, or else 0."""
        self._catch_up()
        keys = self._keys(read)
        times = np.zeros(len(keys), np.int32)
        for run in self._runs:
            found = np.searchsorted(run.keys, keys).clip(max=len(run.keys) - 1)
            if (at := np.flatnonzero(run.keys[found] == keys)).size:
                times[at] = run.times[found[at]] * (run.words[found[at]] == read.old_words[at]).all(axis=1)
        if self._changed_at:
            times[times < self._changed_at[read.cells]] = 0
        return np.asarray(times.reshape(-1, read.each).min(axis=1))

    def _catch_up(self) -> None:
        if not self._backlog:
            return
        fresh = [
            self._run(time, CellAccesses(store, self._storage, self._clock)) for time, store in self._backlog
        ]
        self._backlog.clear()
        while self._runs and len(self._runs[-1].keys) <= 2 * sum(len(run.keys) for run in fresh):
            fresh.insert(0, self._runs.pop())
        self._runs.append(_merged(fresh))

    def _run(self, time: int, store: CellAccesses) -> _Run:
        return _Run(self._keys(store), np.full(len(store.cells), time, np.int32), store.new_words)

    def _keys(self, touches: CellAccesses) -> Lanes:
        clock = self._clock
        return np.asarray(touches.cells * clock.plane_met.size * clock.plane_size + touches.units)
