"""Tests an allocation by running it: buffers that were given the same bytes must never meet there."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from cube_magic.diagnostics import InternalError
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.types import Space
from cube_magic.simulator.batch import Mask
from cube_magic.simulator.checks.async_copies.bulk_shared import Hazard
from cube_magic.simulator.checks.async_copies.copy_async import EarlyAccess
from cube_magic.simulator.checks.cells import storages
from cube_magic.simulator.checks.races.detector import Race
from cube_magic.simulator.checks.shadow import Shadow
from cube_magic.simulator.machine import Machine
from cube_magic.simulator.memory import BatchAccess, padded


class BuffersCollide(InternalError):
    """Two buffers race on a byte of the arena, or one is read after the other has overwritten it."""


class ArenaGuard(Shadow):
    def __init__(self, kernel: KernelIR, arguments: Mapping[str, Any]) -> None:
        super().__init__(kernel, storages(kernel, arguments, one_arena=True), between_buffers=True)

    def begin(self, machine: Machine) -> None:
        super().begin(machine)
        self._last_writer = np.zeros(machine.batch.shape[0] * padded(machine.kernel.arena_size), np.int32)

    def _shared_write(self, access: BatchAccess) -> None:
        super()._shared_write(access)
        self._last_writer[self._contents.cells(access)] = self._machine.memory.blocks.index(access.block)

    def _early_access(self, early: EarlyAccess) -> None:
        access, copied = early.access, early.copied
        if copied.space is Space.SHARED and copied is not access.block:
            line, name = access.op.span.line, access.block.name
            raise BuffersCollide(
                f"line {line} uses `{name}` while a copy may still write `{copied.name}` there"
            )

    def _hazard(self, hazard: Hazard) -> None:
        access, bulk = hazard.access, hazard.bulk
        if bulk.block is not access.block:
            line, name = access.op.span.line, access.block.name
            raise BuffersCollide(
                f"line {line} uses `{name}` while `{bulk.op.kind}` may still touch `{bulk.block.name}` there"
            )

    def _shared_read(self, access: BatchAccess, unwritten: Mask | None) -> None:
        blocks, writers = self._machine.memory.blocks, self._last_writer[self._contents.cells(access)]
        lost = (writers != blocks.index(access.block)) & (True if unwritten is None else ~unwritten)
        if lost.any():
            line, name, other = access.op.span.line, access.block.name, blocks[writers[lost][0]].name
            raise BuffersCollide(f"line {line} reads `{name}` after `{other}` overwrote it")

    def _race(self, race: Race) -> None:
        earlier, access, name_of = race.earlier, race.access, self._clock.name_of
        raise BuffersCollide(
            f"{name_of(race.earlier_unit)} {earlier.mode.value} `{earlier.name}` at line "
            f"{earlier.span.line} while {name_of(race.unit)} {access.mode.value} `{access.block.name}` "
            f"at line {access.op.span.line}, at byte {access.block.address + race.offset} of the arena"
        )
