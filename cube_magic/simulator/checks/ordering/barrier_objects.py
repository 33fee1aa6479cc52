"""The order that barrier objects and named barriers give within a cube: a vector clock for each unit."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.checks.ordering.clock import Clock, time_of, unit_of
from cube_magic.simulator.hopper.state import Phases
from cube_magic.simulator.scheduler import Meeting

NEVER = np.iinfo(np.int32).max


@dataclass(eq=False, slots=True)
class _Phase:
    """Each array has a time for each unit of the cube."""

    told: Lanes
    """What its arrivals knew, as in `BarrierObjects.known`."""
    arrived_at: Lanes
    awaited_at: Lanes
    has_loads: bool = False


class BarrierObjects:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def begin(self) -> None:
        self.known = np.zeros((self._clock.batch.shape[0], *[self._clock.cube_size] * 2), np.int32)
        """By cube and unit: for each other unit, the time before which all that it did is ordered before this one."""
        self._phases: defaultdict[Phases, list[_Phase]] = defaultdict(lambda: [self._new_phase()])
        """The present one last, after the two before it."""

    def arrived(self, phases: Phases, units: Lanes) -> None:
        phase = self._phases[phases][-1]
        phase.told = np.maximum(phase.told, self._told_by(phases.row, units))
        phase.arrived_at[units] = self._clock.now

    def phase_ended(self, phases: Phases) -> None:
        recent = self._phases[phases]
        recent[-1].has_loads = bool(phases.loads)
        recent[:] = *recent[-2:], self._new_phase()

    def waited(self, phases: Phases, units: Lanes) -> None:
        if phases.number:
            phase, known = self._phases[phases][-2], self.known[phases.row]
            known[units] = np.maximum(known[units], phase.told)
            phase.awaited_at[units] = np.minimum(phase.awaited_at[units], self._clock.tick())

    def unsure_of_end(self, phases: Phases, number: int, units: Lanes) -> Lanes:
        """Those of the units that cannot know that one of the last two phases has ended."""
        if number < 0:
            return units[:0]
        phase = self._phases[phases][number - phases.number - 1]
        units = units[~self.know_of(phase.awaited_at, phases.row, units)]
        if phase.has_loads:
            return units
        unheard = self.known[phases.row, units] < phase.arrived_at
        unheard[np.arange(len(units)), units] = False
        return units.compress(unheard.any(axis=1))

    def know_of(self, awaited_at: Lanes, row: int, units: Lanes) -> Mask:
        """Whether each has waited itself, or has heard from a unit after that one's wait."""
        knows: Mask = awaited_at[units] < NEVER
        knows[~knows] = (self.known[row, units[~knows]] > awaited_at).any(axis=1)
        return knows

    def no_waits(self) -> Lanes:
        return np.full(self._clock.cube_size, NEVER, np.int32)

    def barrier(self, meeting: Meeting, present: Mask) -> None:
        batch = self._clock.batch
        if meeting is Meeting.CUBE:
            self.known[batch.spread(present).any(axis=1)] = self._clock.tick()
            return
        for row, plane in np.argwhere(batch.by_plane(present, batch.shape[0]).any(axis=2)):
            units = plane * batch.plane_dim + np.arange(batch.plane_dim)
            self.known[row, units] = self._told_by(row, units)

    def covers(self, stamps: Lanes, units: Lanes) -> Mask:
        """Whether each unit knows that the stamped access is done."""
        size, first = self._clock.cube_size, self._clock.first_unit
        (row, unit), (other_row, other) = (np.divmod(each - first, size) for each in (units, unit_of(stamps)))
        return np.asarray((row == other_row) & (self.known[row, unit, other] > time_of(stamps)))

    def _told_by(self, row: int, units: Lanes) -> Lanes:
        told: Lanes = self.known[row, units].max(axis=0)
        told[units] = self._clock.tick()
        return told

    def _new_phase(self) -> _Phase:
        told, arrived_at = np.zeros((2, self._clock.cube_size), np.int32)
        return _Phase(told, arrived_at, self.no_waits())
