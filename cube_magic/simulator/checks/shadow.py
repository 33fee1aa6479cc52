"""What both checking watchers keep beside a launch: its order, its accesses, and what is written."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.types import U8, Space
from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.checks.async_copies.bulk_shared import BulkShared, Hazard
from cube_magic.simulator.checks.async_copies.copy_async import CopiesInFlight, EarlyAccess
from cube_magic.simulator.checks.cells import Storage
from cube_magic.simulator.checks.findings import Findings
from cube_magic.simulator.checks.ordering.happens_before import HappensBefore
from cube_magic.simulator.checks.races.detector import Race, Races
from cube_magic.simulator.checks.uninitialized import Contents
from cube_magic.simulator.hopper.state import BulkOp, Phases
from cube_magic.simulator.machine import Machine, Watcher
from cube_magic.simulator.memory import BatchAccess, Block, Mode, Owner
from cube_magic.simulator.scheduler import Meeting


class Shadow(Watcher, ABC):
    def __init__(self, kernel: KernelIR, storages: dict[Owner, Storage], between_buffers: bool) -> None:
        self._storages = storages
        self._order = HappensBefore(kernel)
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
    def _early_access(self, early: EarlyAccess) -> None:
        pass

    @abstractmethod
    def _hazard(self, hazard: Hazard) -> None:
        pass

    @abstractmethod
    def _shared_read(self, access: BatchAccess, unwritten: Mask | None) -> None:
        """`unwritten` is as `Contents.unwritten` gives it."""

    def begin(self, machine: Machine) -> None:
        self._machine, self._batch = machine, machine.batch
        self._order.begin(machine.batch)
        self._races.begin(machine)
        self._contents.begin(machine)
        self._in_flight = CopiesInFlight(self._storages, self._clock)
        self._bulk_shared = BulkShared(self._storages, self._clock, self._order.barrier_objects)

    def access(self, access: BatchAccess) -> None:
        self._start(access)
        if self._order.atomics and access.mode.is_atomic:
            result_is_used = not self._machine.program.used.isdisjoint(access.op.results)
            self._order.atomics.atomic(access, result_is_used, self._storages[access.block.owner].can_race)
        self._races.access(access)
        if access.block.space is Space.SHARED and self._uses_old_contents(access):
            self._shared_read(access, self._contents.unwritten(access))
        self._finish(access)

    def copy_issued(self, access: BatchAccess) -> None:
        """It counts as written already, so that reading too soon is one finding and not two."""
        self._start(access)
        self._races.access(access, record=False)
        self._in_flight.issue(access)
        self._finish(access)

    def copy_landed(self, access: BatchAccess) -> None:
        self._clock.tick()
        self._in_flight.land(access, (other for _, other in self._machine.copies))
        self._races.access(access, compare=False)
        self._finish(access)

    def bulk_began(self, bulk: BulkOp) -> None:
        """As for a copy, it is compared with the past now. The future is compared with it by `BulkShared`."""
        for start in bulk.starts:
            access = self._on_behalf(bulk, bulk.block, start, bulk.size, bulk.writes)
            self._start(access)
            self._races.access(access, record=False)
            if not bulk.writes:
                self._shared_read(access, self._contents.unwritten(access))
            self._finish(access)
        self._bulk_shared.began(bulk)

    def bulk_ended(self, bulk: BulkOp, units: Lanes) -> None:
        self._bulk_shared.ended(bulk, units)

    def arrived(self, phases: Phases, units: Lanes) -> None:
        self._order.arrived(phases, units)

    def phase_ended(self, phases: Phases) -> None:
        self._order.phase_ended(phases)
        self._bulk_shared.phase_ended(phases)

    def waited(self, phases: Phases, units: Lanes) -> None:
        self._order.waited(phases, units)
        self._bulk_shared.waited(phases, units)

    def new_lifetime(self, block: Block) -> None:
        self._contents.new_lifetime(block)
        if self._order.is_hopper:
            self._bulk_shared.new_lifetime(block, self._machine.op, self._machine.strand.mask)

    def fence(self) -> None:
        self._order.fence(self._machine.strand.mask)

    def barrier(self, op: Op, meeting: Meeting, present: Mask, absent: Mask) -> None:
        self._order.barrier(meeting, present, self._machine.scheduler.live)

    def _on_behalf(self, bulk: BulkOp, block: Block, start: int, size: int, writes: bool) -> BatchAccess:
        """A range of bytes of a bulk op, as one wide access by its unit."""
        mask = (self._batch.row == bulk.row) & (self._batch.unit == bulk.unit)
        mode = Mode.WRITE if writes else Mode.READ
        return BatchAccess(bulk.op, mode, block, np.full((1, 1), start), mask, U8, size, ())

    def _start(self, access: BatchAccess) -> None:
        self._clock.tick()
        for early in self._in_flight.early_accesses(access):
            self._early_access(early)
        for hazard in self._bulk_shared.hazards(access) if self._order.is_hopper else ():
            self._hazard(hazard)

    def _finish(self, access: BatchAccess) -> None:
        if access.block.space is Space.SHARED and access.mode.writes:
            self._shared_write(access)

    def _shared_write(self, access: BatchAccess) -> None:
        self._contents.write(access)

    def _uses_old_contents(self, access: BatchAccess) -> bool:
        if access.op.kind is ops.ATOMIC_EXCHANGE:
            return access.op.result in self._machine.program.used
        return access.mode is not Mode.WRITE and access.op.kind.reads
