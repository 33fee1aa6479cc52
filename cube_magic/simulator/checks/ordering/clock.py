"""The order that barriers give.

Every access has a time. A stamp holds a time above the number of the unit that made the access, and 0 stands
for no access. Units are numbered through the launch, and each cube starts a new plane, so a division gives
the plane or the cube.
"""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from cube_magic.simulator.batch import Batch, Lanes, Mask
from cube_magic.simulator.scheduler import Meeting

_UNIT_BITS = 34


class Apart(IntEnum):
    """The widest thing that two units do not share."""

    UNITS = 0
    PLANES = 1
    CUBES = 2


def stamp(time: int | Lanes, unit: Lanes) -> Lanes:
    return np.asarray(unit + (time << _UNIT_BITS))


def time_of(stamps: Lanes) -> Lanes:
    return stamps >> _UNIT_BITS


def unit_of(stamps: Lanes) -> Lanes:
    return stamps & ((1 << _UNIT_BITS) - 1)


class Clock:
    def __init__(self) -> None:
        self.now = 0

    def begin(self, batch: Batch) -> None:
        self.batch = batch
        self.plane_size = batch.plane_dim
        self.cube_size = batch.shape[1] + -batch.shape[1] % batch.plane_dim
        self.first_unit = batch.first * self.cube_size
        self.units = self.first_unit + batch.row * self.cube_size + batch.unit
        self.cube_met = np.zeros(batch.shape[0], np.int64)
        self.plane_met = np.zeros((batch.shape[0], self.cube_size // self.plane_size), np.int64)
        self.horizon = 0
        """Every cube that is still running has passed a barrier since this time."""

    def tick(self) -> int:
        self.now += 1
        return self.now

    def barrier(self, meeting: Meeting, present: Mask, live: Mask) -> None:
        """Units that have left are covered too: a barrier waits until they have."""
        batch, now = self.batch, self.tick()
        if meeting is Meeting.PLANE:
            np.copyto(self.plane_met, now, where=batch.by_plane(present).any(axis=2))
            return
        np.copyto(self.cube_met, now, where=present.any(axis=1))
        self.horizon = int(self.cube_met.min(where=live.any(axis=1), initial=now))

    def apart(self, one: Lanes, other: Lanes) -> Lanes:
        planes = one // self.plane_size != other // self.plane_size
        return np.asarray(planes.astype(np.int8) + (one // self.cube_size != other // self.cube_size))

    def nearest_unmet(self, units: Lanes, times: Lanes) -> Lanes:
        """For each unit, the least `Apart` of those with whom it has passed no barrier since its time."""
        own = units - self.first_unit
        by_plane = np.where(times < self.plane_met.ravel()[own // self.plane_size], Apart.PLANES, Apart.UNITS)
        return np.where(times < self.cube_met[own // self.cube_size], Apart.CUBES, by_plane)

    def unordered(self, stamps: Lanes, units: Lanes) -> Lanes:
        """The positions at which no barrier stands between the stamped access and what the unit does now."""
        at = np.flatnonzero((stamps != 0) & (unit_of(stamps) != units))
        stamps, units = stamps[at], units[at]
        apart, time, own = self.apart(unit_of(stamps), units), time_of(stamps), units - self.first_unit
        by_cube = (apart <= Apart.PLANES) & (time < self.cube_met[own // self.cube_size])
        by_plane = (apart == Apart.UNITS) & (time < self.plane_met.ravel()[own // self.plane_size])
        return at.compress(~(by_cube | by_plane))

    def name_of(self, unit: int) -> str:
        return self.batch.grid.name_of(*divmod(unit, self.cube_size))
