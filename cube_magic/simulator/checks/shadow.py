"""What both checking watchers keep beside a launch: its order, its accesses, and what is written."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.nodes import Kernel, Op
from cube_magic.ir.types import U8, Space
from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.checks.cells import Storage
from cube_magic.simulator.checks.contents import Contents
from cube_magic.simulator.checks.findings import Findings
from cube_magic.simulator.checks.flights import Flights, Overtaking
from cube_magic.simulator.checks.order import Order
from cube_magic.simulator.checks.races import Race, Races
from cube_magic.simulator.checks.stages import Hazard, Stages
from cube_magic.simulator.hopper.state import Flight, Phases
from cube_magic.simulator.machine import Machine, Watcher
from cube_magic.simulator.memory import Access, Block, Mode, Owner
from cube_magic.simulator.scheduler import Meeting


class Shadow(Watcher, ABC):
    def __init__(self, kernel: Kernel, storages: dict[Owner, Storage], between_buffers: bool) -> None:
        self._storages = storages
        self._order = Order(kernel)
        self._clock = self._order.clock
        self._findings = Findings()
        shadow = weakref.proxy(self)  # a cycle would keep the arrays alive
        self._races = Races(
            storages, self._order, self._findings, lambda race: shadow._race(race), between_buffers
        )
        self._contents = Contents(storages, self._clock)

    @abstractmethod
    def _race(self, race: Race) -> None:
        pass

    @abstractmethod
    def _overtaken(self, overtaking: Overtaking) -> None:
        pass

    @abstractmethod
    def _hazard(self, hazard: Hazard) -> None:
        pass

    @abstractmethod
    def _shared_read(self, access: Access, unwritten: Mask | None) -> None:
        """`unwritten` is as `Contents.unwritten` gives it."""

    def begin(self, machine: Machine) -> None:
        self._machine, self._batch = machine, machine.batch
        self._order.begin(machine.batch)
        self._races.begin(machine)
        self._contents.begin(machine)
        self._flights = Flights(self._storages, self._clock)
        self._stages = Stages(self._storages, self._clock, self._order.handovers)

    def access(self, access: Access) -> None:
        self._start(access)
        if self._order.signals and access.mode.is_atomic:
            result_is_used = not self._machine.program.used.isdisjoint(access.op.results)
            self._order.signals.atomic(access, result_is_used, self._storages[access.block.owner].can_race)
        self._races.access(access)
        if access.block.space is Space.SHARED and self._uses_old_contents(access):
            self._shared_read(access, self._contents.unwritten(access))
        self._finish(access)

    def copy_issued(self, access: Access) -> None:
        """It counts as written already, so that reading too soon is one finding and not two."""
        self._start(access)
        self._races.access(access, record=False)
        self._flights.issue(access)
        self._finish(access)

    def copy_landed(self, access: Access) -> None:
        self._clock.tick()
        self._flights.land(access, (other for _, other in self._machine.copies))
        self._races.access(access, compare=False)
        self._finish(access)

    def flight_began(self, flight: Flight) -> None:
        """As for a copy, it is compared with the past now. The future is compared with it by `Stages`."""
        for start in flight.starts:
            access = self._on_behalf(flight, flight.block, start, flight.size, flight.writes)
            self._start(access)
            self._races.access(access, record=False)
            if not flight.writes:
                self._shared_read(access, self._contents.unwritten(access))
            self._finish(access)
        self._stages.began(flight)

    def flight_ended(self, flight: Flight, units: Lanes) -> None:
        self._stages.ended(flight, units)

    def arrived(self, phases: Phases, units: Lanes) -> None:
        self._order.arrived(phases, units)

    def phase_ended(self, phases: Phases) -> None:
        self._order.phase_ended(phases)
        self._stages.phase_ended(phases)

    def waited(self, phases: Phases, units: Lanes) -> None:
        self._order.waited(phases, units)
        self._stages.waited(phases, units)

    def new_life(self, block: Block) -> None:
        self._contents.new_life(block)
        if self._order.is_hopper:
            self._stages.new_life(block, self._machine.op, self._machine.strand.mask)

    def fence(self) -> None:
        self._order.fence(self._machine.strand.mask)

    def barrier(self, op: Op, meeting: Meeting, present: Mask, absent: Mask) -> None:
        self._order.barrier(meeting, present, self._machine.scheduler.live)

    def _on_behalf(self, flight: Flight, block: Block, start: int, size: int, writes: bool) -> Access:
        """A stretch of a flight, as one wide access by its unit."""
        mask = (self._batch.row == flight.row) & (self._batch.unit == flight.unit)
        mode = Mode.WRITE if writes else Mode.READ
        return Access(flight.op, mode, block, np.full((1, 1), start), mask, U8, size, ())

    def _start(self, access: Access) -> None:
        self._clock.tick()
        for overtaking in self._flights.overtaken(access):
            self._overtaken(overtaking)
        for hazard in self._stages.hazards(access) if self._order.is_hopper else ():
            self._hazard(hazard)

    def _finish(self, access: Access) -> None:
        if access.block.space is Space.SHARED and access.mode.writes:
            self._shared_write(access)

    def _shared_write(self, access: Access) -> None:
        self._contents.write(access)

    def _uses_old_contents(self, access: Access) -> bool:
        if access.op.kind is ops.ATOMIC_EXCHANGE:
            return access.op.result in self._machine.program.used
        return access.mode is not Mode.WRITE and access.op.kind is not ops.ATOMIC_STORE
