"""Finds accesses to shared memory that a tile copy or a product has not done with.

A flight is over for the units that waited for it, and for those that have heard from one of them since.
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
from cube_magic.simulator.checks.clock import Clock
from cube_magic.simulator.checks.handovers import NEVER, Handovers
from cube_magic.simulator.hopper.state import Flight, Phases
from cube_magic.simulator.memory import Access, Block, Owner


@dataclass(frozen=True)
class Hazard:
    flight: Flight
    access: Access
    unit: int
    offset: int
    count: int
    was_awaited: bool
    """Some unit has waited for the flight, though this one cannot know."""


@dataclass(eq=False, slots=True)
class _Watched:
    flight: Flight
    awaited_at: Lanes
    """By unit."""
    life: int
    """How many lives of its buffer the unit had seen begin when it started."""


class Stages:
    """For one batch."""

    def __init__(self, storages: dict[Owner, Storage], clock: Clock, handovers: Handovers) -> None:
        self._storages = storages
        self._clock = clock
        self._handovers = handovers
        self._flights: defaultdict[Storage, defaultdict[int, dict[Flight, _Watched]]]
        self._flights = defaultdict(lambda: defaultdict(dict))
        self._signalled: defaultdict[Phases, list[_Watched]] = defaultdict(list)
        self._unawaited: dict[Flight, _Watched] = {}
        self._lives: dict[Block, tuple[Lanes, Op]] = {}

    def hazards(self, access: Access) -> Iterator[Hazard]:
        batch, block = self._clock.batch, access.block
        cubes = self._flights[self._storages[block.owner]]
        for row in np.flatnonzero(batch.spread(access.mask).any(axis=1)).tolist() if cubes else ():
            units = np.flatnonzero(batch.spread(access.mask)[row])
            places = batch.spread(access.offset)[row, units] + block.address
            low, high = int(places.min()), int(places.max()) + access.width
            for flight, watched in cubes[row].items():
                for start in _starts(flight) if flight.writes or access.mode.writes else ():
                    if start < high and low < start + flight.size:
                        hit = np.flatnonzero((places < start + flight.size) & (start < places + access.width))
                        is_over = self._handovers.know_of(watched.awaited_at, row, units[hit])
                        if len(early := hit[~is_over]):
                            offset = max(start, int(places[early[0]])) - block.address
                            was_awaited = bool(watched.awaited_at.min() < NEVER)
                            yield Hazard(
                                flight, access, int(units[early[0]]), offset, len(early), was_awaited
                            )

    def began(self, flight: Flight) -> None:
        """It stands in for those that cannot outlast it: all that it overwrites, and its unit's like reads."""
        flights = self._of_cube(flight)
        for old in list(flights):
            same_reader = not old.writes and (old.unit, old.op.kind) == (flight.unit, flight.op.kind)
            if (flight.writes or same_reader) and _covers(flight, old):
                del flights[old]
        life = self._lives[flight.block][0][flight.row, flight.unit]
        flights[flight] = _Watched(flight, self._handovers.no_waits(), life)
        if flight.op.kind is ops.TILE_LOAD:
            self._unawaited[flight] = flights[flight]

    def awaited_at(self, flight: Flight) -> Lanes:
        """By unit. The array is kept up to date."""
        return self._of_cube(flight)[flight].awaited_at

    def ended(self, flight: Flight, units: Lanes) -> None:
        if watched := self._of_cube(flight).get(flight):
            watched.awaited_at[units] = np.minimum(watched.awaited_at[units], self._clock.tick())

    def phase_ended(self, phases: Phases) -> None:
        self._signalled[phases] += [self._unawaited[flight] for flight in phases.loads]

    def waited(self, phases: Phases, units: Lanes) -> None:
        loads = self._signalled[phases]
        for watched in loads:
            flight = watched.flight
            self.ended(flight, units)
            if self._lives[flight.block][0][flight.row, units].min() <= watched.life:
                self._unawaited.pop(flight, None)
        loads[:] = [watched for watched in loads if watched.flight in self._of_cube(watched.flight)]

    def new_life(self, block: Block, op: Op, mask: Lanes) -> None:
        counts = self._lives[block][0] if block in self._lives else 0
        self._lives[block] = counts + self._clock.batch.spread(mask), op

    def unawaited(self) -> Iterator[tuple[Flight, Op | None]]:
        """At the end: the loads that nobody waited for in time, each with the op that ended its buffer's life."""
        for flight, watched in self._unawaited.items():
            counts, last = self._lives[flight.block]
            yield flight, last if counts[flight.row].max() > watched.life else None

    def _of_cube(self, flight: Flight) -> dict[Flight, _Watched]:
        return self._flights[self._storages[flight.block.owner]][flight.row]


def _starts(flight: Flight) -> list[int]:
    return [flight.block.address + start for start in flight.starts]


def _covers(new: Flight, old: Flight) -> bool:
    return all(any(a <= b and b + old.size <= a + new.size for a in _starts(new)) for b in _starts(old))
