"""Finds accesses to shared memory that a bulk copy or a product has not done with.

An op is over for the units that waited for it, and for those that have heard from one of them since.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.simulator.batch import Lanes
from cube_magic.simulator.checks.cells import Storage
from cube_magic.simulator.checks.ordering.barrier_objects import NEVER, BarrierObjects
from cube_magic.simulator.checks.ordering.clock import Clock
from cube_magic.simulator.hopper.state import BulkOp, Phases
from cube_magic.simulator.memory import BatchAccess, Block, Owner


@dataclass(frozen=True)
class Hazard:
    bulk: BulkOp
    access: BatchAccess
    unit: int
    offset: int
    count: int
    was_awaited: bool
    """Some unit has waited for the op, though this one cannot know."""


@dataclass(eq=False, slots=True)
class _Watched:
    bulk: BulkOp
    awaited_at: Lanes
    """By unit."""
    lifetime: int
    """How many lifetimes of its buffer the unit had seen begin when it started."""


class BulkShared:
    """For one batch."""

    def __init__(self, storages: dict[Owner, Storage], clock: Clock, barrier_objects: BarrierObjects) -> None:
        self._storages = storages
        self._clock = clock
        self._barrier_objects = barrier_objects
        self._in_flight: defaultdict[Storage, defaultdict[int, dict[BulkOp, _Watched]]]
        self._in_flight = defaultdict(lambda: defaultdict(dict))
        self._signalled: defaultdict[Phases, list[_Watched]] = defaultdict(list)
        self._unawaited: dict[BulkOp, _Watched] = {}
        self._lifetimes: dict[Block, tuple[Lanes, Op]] = {}

    def hazards(self, access: BatchAccess) -> Iterator[Hazard]:
        batch, block = self._clock.batch, access.block
        cubes = self._in_flight[self._storages[block.owner]]
        for row in np.flatnonzero(batch.spread(access.mask).any(axis=1)).tolist() if cubes else ():
            units = np.flatnonzero(batch.spread(access.mask)[row])
            places = batch.spread(access.offset)[row, units] + block.address
            low, high = int(places.min()), int(places.max()) + access.width
            for bulk, watched in cubes[row].items():
                for start in _starts(bulk) if bulk.writes or access.mode.writes else ():
                    if start < high and low < start + bulk.size:
                        hit = np.flatnonzero((places < start + bulk.size) & (start < places + access.width))
                        is_over = self._barrier_objects.know_of(watched.awaited_at, row, units[hit])
                        if len(early := hit[~is_over]):
                            offset = max(start, int(places[early[0]])) - block.address
                            was_awaited = bool(watched.awaited_at.min() < NEVER)
                            yield Hazard(bulk, access, int(units[early[0]]), offset, len(early), was_awaited)

    def began(self, bulk: BulkOp) -> None:
        """It stands in for those that cannot outlast it: all that it overwrites, and its unit's like reads."""
        bulk_ops = self._of_cube(bulk)
        for old in list(bulk_ops):
            same_reader = not old.writes and (old.unit, old.op.kind) == (bulk.unit, bulk.op.kind)
            if (bulk.writes or same_reader) and _covers(bulk, old):
                del bulk_ops[old]
        lifetime = self._lifetimes[bulk.block][0][bulk.row, bulk.unit]
        bulk_ops[bulk] = _Watched(bulk, self._barrier_objects.no_waits(), lifetime)
        if bulk.op.kind is ops.TILE_LOAD:
            self._unawaited[bulk] = bulk_ops[bulk]

    def awaited_at(self, bulk: BulkOp) -> Lanes:
        """By unit. The array is kept up to date."""
        return self._of_cube(bulk)[bulk].awaited_at

    def ended(self, bulk: BulkOp, units: Lanes) -> None:
        if watched := self._of_cube(bulk).get(bulk):
            watched.awaited_at[units] = np.minimum(watched.awaited_at[units], self._clock.tick())

    def phase_ended(self, phases: Phases) -> None:
        self._signalled[phases] += [self._unawaited[bulk] for bulk in phases.loads]

    def waited(self, phases: Phases, units: Lanes) -> None:
        loads = self._signalled[phases]
        for watched in loads:
            bulk = watched.bulk
            self.ended(bulk, units)
            if self._lifetimes[bulk.block][0][bulk.row, units].min() <= watched.lifetime:
                self._unawaited.pop(bulk, None)
        loads[:] = [watched for watched in loads if watched.bulk in self._of_cube(watched.bulk)]

    def new_lifetime(self, block: Block, op: Op, mask: Lanes) -> None:
        counts = self._lifetimes[block][0] if block in self._lifetimes else 0
        self._lifetimes[block] = counts + self._clock.batch.spread(mask), op

    def unawaited(self) -> Iterator[tuple[BulkOp, Op | None]]:
        """At the end: the loads that nobody waited for in time, each with the op that ended its buffer's lifetime."""
        for bulk, watched in self._unawaited.items():
            counts, last = self._lifetimes[bulk.block]
            yield bulk, last if counts[bulk.row].max() > watched.lifetime else None

    def _of_cube(self, bulk: BulkOp) -> dict[BulkOp, _Watched]:
        return self._in_flight[self._storages[bulk.block.owner]][bulk.row]


def _starts(bulk: BulkOp) -> list[int]:
    return [bulk.block.address + start for start in bulk.starts]


def _covers(new: BulkOp, old: BulkOp) -> bool:
    return all(any(a <= b and b + old.size <= a + new.size for a in _starts(new)) for b in _starts(old))
