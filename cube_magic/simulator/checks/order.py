"""All that can put one unit's access before another's: barriers, barrier objects, and fences with atomics."""

from __future__ import annotations

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.nodes import Kernel
from cube_magic.simulator.batch import Batch, Lanes, Mask
from cube_magic.simulator.checks.clock import Clock
from cube_magic.simulator.checks.handovers import Handovers
from cube_magic.simulator.checks.signals import Signals
from cube_magic.simulator.hopper.state import Phases
from cube_magic.simulator.scheduler import Meeting


class Order:
    """Vector clocks are costly, so each kind is kept only for a kernel that has its ops."""

    def __init__(self, kernel: Kernel) -> None:
        kinds = {op.kind for op in kernel.walk()}
        self.clock = Clock()
        self.is_hopper = any(kind.hopper for kind in kinds)
        self.handovers = Handovers(self.clock)
        self.signals = Signals(self.clock) if kinds & {ops.FENCE, ops.ATOMIC_STORE} else None
        self._beyond_barriers = [each for each in (self.is_hopper and self.handovers, self.signals) if each]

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
        assert self.signals
        self.clock.tick()
        self.signals.fence(mask)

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
        told = self.handovers.covers(stamps, units) if self.is_hopper else np.zeros(len(units), bool)
        if signals := self.signals:
            told[~told] = signals.covers(signals.acquired, stamps[~told], units[~told])
        return told

    def lack_a_fence(self, stamps: Lanes, units: Lanes) -> bool:
        """Whether all have heard it from an atomic, so that a fence after that would order them."""
        return bool(self.signals and self.signals.covers(self.signals.heard, stamps, units).all())
