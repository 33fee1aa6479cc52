"""The watcher behind `check`: it hands each event to the checks, and turns faults into findings."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from cube_magic.diagnostics import (
    KernelAssertionError,
    KernelFault,
    KernelIndexError,
    KernelZeroDivisionError,
    Span,
)
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.simulator.atomics import bits_of
from cube_magic.simulator.batch import Grid, Lanes, Mask
from cube_magic.simulator.checks.async_copies import messages as bulk_messages
from cube_magic.simulator.checks.async_copies.bulk_global import BulkGlobal, Clash, Copy
from cube_magic.simulator.checks.async_copies.bulk_shared import Hazard
from cube_magic.simulator.checks.async_copies.copy_async import EarlyAccess
from cube_magic.simulator.checks.cell_accesses import CellAccesses
from cube_magic.simulator.checks.cells import storages
from cube_magic.simulator.checks.findings import finding, line_of
from cube_magic.simulator.checks.ordering.clock import Apart
from cube_magic.simulator.checks.progress import Progress
from cube_magic.simulator.checks.races import messages as race_messages
from cube_magic.simulator.checks.races.detector import Race
from cube_magic.simulator.checks.shadow import Shadow
from cube_magic.simulator.checks.traffic.meter import TrafficMeter
from cube_magic.simulator.hopper.state import BulkOp, Phases
from cube_magic.simulator.machine import Deadlock, Machine
from cube_magic.simulator.memory import BatchAccess, Block
from cube_magic.simulator.report import Finding, Kind, Report
from cube_magic.simulator.scheduler import Meeting, Place

_KINDS: dict[type[KernelFault], Kind] = {
    KernelIndexError: "out-of-bounds",
    KernelZeroDivisionError: "division-by-zero",
    KernelAssertionError: "assertion",
    KernelFault: "divergent-barrier",
}

_PASSES_AFTER_A_FAULT = 2048


class CutShort(Exception):
    """A loop may have no way out."""


def _race_key(one: Span, other: Span) -> Hashable:
    return "race", frozenset({line_of(one), line_of(other)})


class Checker(Shadow):
    def __init__(self, grid: Grid, arguments: Mapping[str, Any], progress: Progress) -> None:
        super().__init__(grid.kernel, storages(grid.kernel, arguments), between_buffers=False)
        self._grid = grid
        self._progress = progress
        self._traffic = TrafficMeter(grid.kernel)
        self._bulk_global = BulkGlobal(self._storages, self._order)
        self._faulted = False
        self._cubes_begun = 0

    def report(self) -> Report:
        grid, notes = self._grid, list(self._findings.notes)
        total = math.prod(grid.cube_count)
        if self._cubes_begun < total:
            notes.append(
                f"Only {self._cubes_begun:,} of {total:,} cubes ran. "
                "The others wrote no output, and races with them are not found."
            )
        sizes = total, self._cubes_begun, grid.kernel.units
        return Report(grid.kernel.name, *sizes, self._findings.all(), self._traffic.all(), notes)

    def begin(self, machine: Machine) -> None:
        super().begin(machine)
        self._uniforms: dict[Place, tuple[Lanes, Lanes]] = {}
        """For each cube, the first unit to reach a `uniform` or else -1, and its value."""
        self._cubes_begun += machine.batch.shape[0]
        self._progress.update(machine.batch, machine.kernel.span.line)

    def access(self, access: BatchAccess) -> None:
        super().access(access)
        self._compare_with_bulk_copies(access)
        self._traffic.access(access, self._batch)

    def copy_issued(self, access: BatchAccess) -> None:
        super().copy_issued(access)
        self._compare_with_bulk_copies(access)
        self._traffic.access(access, self._batch)

    def bulk_began(self, bulk: BulkOp) -> None:
        super().bulk_began(bulk)
        array, offsets = bulk.array, bulk.offsets
        if array and offsets is not None and offsets.size and self._storages[array.owner].written:
            self._bulk_copy(bulk, array, offsets)

    def arrived(self, phases: Phases, units: Lanes) -> None:
        self._require_phase(phases, phases.number, units)
        super().arrived(phases, units)

    def waited(self, phases: Phases, units: Lanes) -> None:
        if self._machine.op.kind is ops.BARRIER_WAIT:
            self._require_phase(phases, phases.number - 1, units)
        super().waited(phases, units)

    def deadlock(self, error: Deadlock, waits: Sequence[Op]) -> None:
        self._add_deadlock(error, tuple(op.span for op in waits))

    def spinning(self, error: Deadlock) -> None:
        assert error.span is not None
        if self._faulted:
            self._stop_after_fault(error.span)
        self._add_deadlock(error, (error.span,))
        raise CutShort

    def end(self) -> None:
        for load, end in self._bulk_shared.unawaited():
            key = ("unawaited", line_of(load.op.span))
            self._findings.add(key, 1, partial(bulk_messages.describe_unawaited, load, end))

    def barrier(self, op: Op, meeting: Meeting, present: Mask, absent: Mask) -> None:
        super().barrier(op, meeting, present, absent)
        if absent.any():
            key = ("barrier", line_of(op.span))
            self._findings.add(key, self._batch.count(absent), lambda: self._divergence(op, present, absent))

    def uniform(self, op: Op, value: Lanes) -> None:
        """Units that have drifted apart come here in turns, and are all held to the first."""
        batch, strand = self._batch, self._machine.strand
        mask, value = batch.spread(strand.mask), batch.spread(value)
        leader = np.where(mask.any(axis=1), mask.argmax(axis=1), -1)[:, None]
        first = leader, np.take_along_axis(value, leader, axis=1)
        known = self._uniforms.pop(strand.place, first)
        leader, agreed = (np.where(known[0] >= 0, old, new) for old, new in zip(known, first))
        if self._machine.scheduler.out_of_order:
            self._uniforms[strand.place] = leader, agreed
        differs = mask & (bits_of(value) != bits_of(agreed))
        if not differs.any():
            return
        row, unit = batch.first_of(differs)
        what = (
            f"the value given to `uniform` is {agreed[row, 0]} in {batch.name_of(row, int(leader[row, 0]))}, "
            f"but {value[row, unit]} in {batch.name_of(row, unit)}"
        )
        hint = "The compiler relies on it to prove barriers and to let buffers share bytes"
        found = finding("divergent-barrier", "", (op.span,), what, hint)
        self._findings.add(("uniform", line_of(op.span)), batch.count(differs), lambda: found)

    def loop_pass(self, op: Op) -> None:
        self._progress.update(self._batch, op.span.line)

    def poll(self, op: Op) -> None:
        """Faulted units go on, so that a fault neither hides nor causes findings; but not for ever."""
        if self._faulted and self._machine.strand.path[-1] >= _PASSES_AFTER_A_FAULT:
            self._stop_after_fault(op.span)

    def fault(self, error: KernelFault, buffer: str, units: Mask) -> None:
        assert error.span is not None
        self._faulted = True
        found = finding(_KINDS[type(error)], buffer, (error.span,), error.message, error.hint.rstrip("."))
        self._findings.add((found.kind, buffer, line_of(error.span)), self._batch.count(units), lambda: found)

    def _race(self, race: Race) -> None:
        describe = partial(race_messages.describe, race, self._clock, self._machine)
        self._add_race(race.earlier.span, race.access, race.count, describe, gravity=race.apart)

    def _early_access(self, early: EarlyAccess) -> None:
        describe = partial(race_messages.describe_early_access, early, self._clock)
        self._add_race(early.copy.span, early.access, early.count, describe)

    def _hazard(self, hazard: Hazard) -> None:
        describe = partial(bulk_messages.describe_hazard, hazard, self._batch)
        self._add_race(hazard.bulk.op.span, hazard.access, hazard.count, describe)

    def _add_race(
        self,
        earlier: Span,
        access: BatchAccess,
        count: int,
        describe: Callable[[], Finding],
        gravity: int = len(Apart),
    ) -> None:
        """A missing wait is graver than any missing barrier, which would not fix it."""
        self._findings.add(_race_key(earlier, access.op.span), count, describe, access.block.name, gravity)

    def _stop_after_fault(self, loop: Span) -> NoReturn:
        self._findings.note(
            f"After a fault, the loop at line {loop.line} ran on, so the check stopped there."
        )
        raise CutShort

    def _add_deadlock(self, error: Deadlock, spans: tuple[Span, ...]) -> None:
        found = finding("deadlock", "", spans, error.message, error.hint)
        self._findings.add(("deadlock", *map(line_of, spans)), 1, lambda: found)

    def _require_phase(self, phases: Phases, number: int, units: Lanes) -> None:
        """An arrival or a wait belongs to that phase only by luck, unless it follows the end of the one before."""
        if len(unsure := self._order.barrier_objects.unsure_of_end(phases, number - 1, units)):
            op, who = self._machine.op, self._batch.name_of(phases.row, int(unsure[0]))
            describe = partial(bulk_messages.describe_loose_phase, op, who, phases, number)
            self._findings.add(("phase", line_of(op.span)), len(unsure), describe)

    def _bulk_copy(self, bulk: BulkOp, array: Block, offsets: Lanes) -> None:
        """Its end in an array is compared with ordinary accesses row by row, and with other boxes as a whole."""
        stores = not bulk.writes
        for start in offsets[:, 0].tolist() if self._races.has_seen(array) or self._machine.copies else ():
            row = self._on_behalf(bulk, array, start, offsets.shape[1] * array.item_size, stores)
            self._start(row)
            self._races.access(row, record=False)
        within = np.arange(0, array.item_size, self._storages[array.owner].cell_size)
        offsets = np.add.outer(offsets, within).ravel()
        units = np.full(len(offsets), self._clock.units[bulk.row, bulk.unit])
        self._clashes(self._bulk_global.clashes(bulk.op, array, offsets, units, stores))
        awaited_at = self._bulk_shared.awaited_at(bulk)
        self._bulk_global.add(Copy(bulk.op, self._batch.first + bulk.row, awaited_at), array, offsets)

    def _compare_with_bulk_copies(self, access: BatchAccess) -> None:
        block = access.block
        if self._bulk_global.watches(block):
            touches = CellAccesses(access, self._storages[block.owner], self._clock)
            self._clashes(
                self._bulk_global.clashes(
                    access.op, block, touches.offsets, touches.units, access.mode.writes
                )
            )

    def _clashes(self, clashes: Iterable[Clash]) -> None:
        for clash in clashes:
            key = _race_key(clash.copy.op.span, clash.op.span)
            self._findings.add(key, clash.count, partial(bulk_messages.describe_clash, clash, self._clock))

    def _shared_read(self, access: BatchAccess, unwritten: Mask | None) -> None:
        if unwritten is None:
            return
        block, span, batch = access.block, access.op.span, self._batch

        def describe() -> Finding:
            index, cell = divmod(int(unwritten.argmax()), unwritten.shape[1])
            unit, offset = (
                int(batch.pick(x, access.mask)[index]) for x in (self._clock.units, access.offset)
            )
            element = block.element_at(offset + cell * self._storages[block.owner].cell_size)
            what = (
                f"{self._clock.name_of(unit)} {access.mode.value} `{element}`, "
                "which nothing has written since the buffer was declared or freed"
            )
            hint = "Shared memory does not start as zeros: write it first, or do not read that far"
            return finding("uninitialized", block.name, (span,), what, hint)

        self._findings.add(
            ("unwritten", block.name, line_of(span)), int(unwritten.any(axis=1).sum()), describe
        )

    def _divergence(self, op: Op, present: Mask, absent: Mask) -> Finding:
        batch = self._batch
        row, missing = batch.first_of(absent)
        name, scope = ("sync_cube", "cube") if op.kind is ops.BARRIER else ("sync_plane", "plane")
        near = batch.row == row
        if op.kind is ops.PLANE_BARRIER:
            near = near & (batch.unit // batch.plane_dim == missing // batch.plane_dim)
        what = (
            f"{batch.name_of(*batch.first_of(present & near))} waits at `{name}()` on line {op.span.line}, "
            f"but {batch.name_of(row, missing)} does not reach it in the same iteration"
        )
        hint = f"Move it to where the whole {scope} reaches it, or let the other units `return` before it"
        return finding("divergent-barrier", "", (op.span,), what, hint)
