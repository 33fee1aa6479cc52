"""Who has touched each cell, from one line in one way.

Four stamps a cell are enough to find any race that barriers leave: the last access, and the last one before
it by another unit of its plane, by another plane of its cube, and by another cube. If those are all ordered
before a unit by barriers, so are the rest. Fences and atomics can order those four and leave out a fifth, so
where a kernel has them the displaced stamps are kept as well, up to a limit.

An access of one value may be excused where an earlier one of another is not. So before a store changes a cell, its
four stamps are copied, and the copies stand for all that came before the change.
"""

from __future__ import annotations

import numpy as np

from cube_magic.ir import ops
from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.checks.cells import SparseArray, Storage
from cube_magic.simulator.checks.ordering.clock import Apart, Clock, stamp, time_of, unit_of
from cube_magic.simulator.memory import BatchAccess
from cube_magic.simulator.scheduler import Place

_LONGEST_BACKLOG = 128
_LARGEST_CROWD = 1 << 20


class History:
    def __init__(
        self,
        access: BatchAccess,
        excused_from: Apart | None,
        storage: Storage,
        clock: Clock,
        keeps_crowd: bool,
    ) -> None:
        self.span, self.mode, self.name = access.op.span, access.mode, access.block.name
        self.owner = access.block.owner
        self.is_copy = access.op.kind is ops.COPY_ASYNC
        self.excused_from = excused_from
        """How far apart another unit must be for its store of the same value to be no race. None if it always is."""
        self.place: Place = ()
        self.time = 0
        self.overflowed = False
        self._storage = storage
        self._clock = clock
        self._length = storage.length(access.block)
        self._layers: list[SparseArray] = []
        self._outdated: list[SparseArray] = []
        self._backlog: list[tuple[int, BatchAccess]] = []
        self._crowd = [np.empty((2, 0), np.int64)] if keeps_crowd else None
        self._crowd_size = 0

    def add(self, access: BatchAccess, place: Place, lazily: bool) -> None:
        """Most shared accesses are behind a barrier before anyone asks, and so are never entered."""
        if lazily and self.time < self._clock.horizon:
            self._backlog.clear()
        self.place, self.time = place, self._clock.now
        self._backlog.append((self.time, access))
        if not lazily or len(self._backlog) > _LONGEST_BACKLOG:
            self._catch_up()

    def stamps(self, cells: Lanes) -> list[Lanes]:
        self._catch_up()
        return [layer[cells] for layer in self._layers if layer]

    def outdated_stamps(self, cells: Lanes) -> list[Lanes]:
        return [layer[cells] for layer in self._outdated if layer]

    def outdate(self, cells: Lanes) -> None:
        """A store is about to change them."""
        self._catch_up()
        if (cells := cells[self._layers[0][cells] != 0]).size:
            self._outdated = self._outdated or [SparseArray(self._length) for _ in self._layers]
            for layer, copy in zip(self._layers, self._outdated):
                if layer:
                    copy[cells] = layer[cells]

    def is_outdated(self, cells: Lanes, stamps: Lanes) -> Mask:
        """Whether each cell has changed since its stamp."""
        return time_of(stamps) <= (time_of(self._outdated[0][cells]) if self._outdated else 0)

    def crowd(self, cells: Lanes, forget: bool) -> tuple[Lanes, Lanes]:
        """Every displaced stamp of the cells, and for each the position of its cell in `cells`."""
        if self._crowd is None:
            return cells[:0], cells[:0]
        whole = np.concatenate(self._crowd, axis=1)
        relevant = np.isin(whole[0], cells)
        known, stamps = whole[:, relevant]
        order = np.argsort(known)
        low, high = (np.searchsorted(known, cells, side, order) for side in ("left", "right"))
        counts = high - low
        if counts.sum() > _LARGEST_CROWD:
            self.overflowed, self._crowd = True, None
            return cells[:0], cells[:0]
        self._crowd = [whole[:, ~relevant] if forget else whole]
        self._crowd_size = self._crowd[0].shape[1]
        positions = np.repeat(np.arange(len(cells)), counts)
        return stamps[order[np.arange(len(positions)) + (high - counts.cumsum())[positions]]], positions

    def _catch_up(self) -> None:
        batch = self._clock.batch
        self._layers = self._layers or [SparseArray(self._length) for _ in range(1 + len(Apart))]
        last = self._layers[0]
        for time, access in self._backlog:
            covered = self._storage.cells(access, batch)
            stamps = np.repeat(stamp(time, batch.pick(self._clock.units, access.mask)), covered.shape[1])
            cells = covered.ravel()
            before = last[cells]
            last[cells] = stamps
            winners = unit_of(last[cells])
            self._displace(cells, before, winners)
            self._displace(cells, stamps, winners)
        self._backlog.clear()

    def _displace(self, cells: Lanes, stamps: Lanes, winners: Lanes) -> None:
        at = np.flatnonzero((stamps != 0) & (unit_of(stamps) != winners))
        if not at.size:
            return
        cells, stamps = cells[at], stamps[at]
        apart = self._clock.apart(unit_of(stamps), winners[at])
        for level in Apart:
            self._layers[1 + level][cells[apart == level]] = stamps[apart == level]
        if self._crowd is not None:
            self._crowd.append(np.stack([cells, stamps]))
            self._crowd_size += len(cells)
            if self._crowd_size > _LARGEST_CROWD:
                self.overflowed, self._crowd = True, None
