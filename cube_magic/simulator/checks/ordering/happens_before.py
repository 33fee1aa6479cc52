"""All that can put one unit's access before another's: barriers, barrier objects, and fences with atomics."""

from __future__ import annotations

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR
from cube_magic.simulator.batch import Batch, Lanes, Mask
from cube_magic.simulator.checks.ordering.barrier_objects import BarrierObjects
from cube_magic.simulator.checks.ordering.clock import Clock
from cube_magic.simulator.checks.ordering.release_acquire import ReleaseAcquire
from cube_magic.simulator.hopper.state import Phases
from cube_magic.simulator.scheduler import Meeting


class HappensBefore:
    """Vector clocks are costly, so each kind is kept only for a kernel that has its ops."""

    def __init__(self, kernel: KernelIR) -> None:
        kinds = {op.kind for op in kernel.walk()}
        self.clock = Clock()
        self.is_hopper = any(kind.hopper for kind in kinds)
        self.barrier_objects = BarrierObjects(self.clock)
        self.atomics = ReleaseAcquire(self.clock) if kinds & {ops.FENCE, ops.ATOMIC_STORE} else None
        self._beyond_barriers = [
            each for each in (self.is_hopper and self.barrier_objects, self.atomics) if each
        ]

    @property
    def has_only_barriers(self) -> bool:
        return not self._beyond_barriers

    def begin(self, batch: Batch) -> None:
        self.clock.begin(batch)
        for each in self._beyond_barriers:
            each.begin()

    def barrier(self, meeting: Meeting, present: Mask, live: Mask) -> None:
        self.clock.barrier(meeting, present, live)
        for each in self._beyond_barriers:
            each.barrier(meeting, present)

    def fence(self, mask: Mask) -> None:
        assert self.atomics
        self.clock.tick()
        self.atomics.fence(mask)

    def arrived(self, phases: Phases, units: Lanes) -> None:
        for each in self._beyond_barriers:
            each.arrived(phases, units)

    def phase_ended(self, phases: Phases) -> None:
        for each in self._beyond_barriers:
            each.phase_ended(phases)

    def waited(self, phases: Phases, units: Lanes) -> None:
        for each in self._beyond_barriers:
            each.waited(phases, units)

    def told(self, stamps: Lanes, units: Lanes) -> Mask:
        """Which units have been told that the stamped access is done."""
        told = self.barrier_objects.covers(stamps, units) if self.is_hopper else np.zeros(len(units), bool)
        if atomics := self.atomics:
            told[~told] = atomics.covers(atomics.acquired, stamps[~told], units[~told])
        return told

    def lack_a_fence(self, stamps: Lanes, units: Lanes) -> bool:
        """Whether all have heard it from an atomic, so that a fence after that would order them."""
        return bool(self.atomics and self.atomics.covers(self.atomics.heard, stamps, units).all())
