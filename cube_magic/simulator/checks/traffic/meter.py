"""Counts each line's accesses to shared and global memory, and what they cost."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.types import WIDEST_ACCESS, Space
from cube_magic.simulator.batch import Batch, Lanes, Mask
from cube_magic.simulator.checks.findings import line_of
from cube_magic.simulator.checks.traffic import banks, padding
from cube_magic.simulator.memory import BatchAccess, Mode, Owner
from cube_magic.simulator.report import BankMap, LaneAccess, Traffic

_REMEMBERED_PATTERNS = 1024
_NAMES: dict[Mode, Literal["read", "write", "atomic"]] = {
    Mode.READ: "read",
    Mode.WRITE: "write",
    Mode.ATOMIC_READ: "atomic",
    Mode.ATOMIC_WRITE: "atomic",
}


@dataclass(frozen=True, slots=True)
class _Cost:
    requests: int
    transactions: int
    least: int
    ways: int = 1
    worst: int = 0
    """The request that has those ways."""


@dataclass(slots=True)
class _Tally:
    first: Traffic
    owner: Owner
    accesses: int = 0
    requests: int = 0
    transactions: int = 0
    least: int = 0
    ways: int = 1
    bank_map: BankMap | None = None

    def traffic(self, hint: str) -> Traffic:
        first, counts = self.first, (self.accesses, self.requests, self.transactions, self.least)
        return Traffic(
            first.span, first.buffer, first.space, first.access, *counts, self.ways, self.bank_map, hint
        )


class TrafficMeter:
    def __init__(self, kernel: KernelIR) -> None:
        self._has_boxes = any(op.kind.hopper for op in kernel.walk())
        self._tallies: dict[Hashable, _Tally] = {}
        self._patterns: dict[Hashable, _Cost] = {}

    def access(self, access: BatchAccess, batch: Batch) -> None:
        """An access wider than an instruction counts as several, which all cost alike."""
        tally, cost = self._tally(access), self._cost(access, batch)
        repeats = batch.shape[0] // _rows(access) * -(-access.width // WIDEST_ACCESS)
        tally.accesses += batch.count(access.mask)
        tally.requests += repeats * cost.requests
        tally.transactions += repeats * cost.transactions
        tally.least += repeats * cost.least
        if access.block.space is Space.SHARED and (tally.bank_map is None or cost.ways > tally.ways):
            tally.ways, tally.bank_map = cost.ways, _bank_map(access, batch, cost.worst)

    def all(self) -> list[Traffic]:
        tallies = self._tallies.values()
        cures = {owner: self._cure(owner) for owner in {tally.owner for tally in tallies if tally.ways > 1}}
        rows = (tally.traffic(cures[tally.owner] if tally.ways > 1 else "") for tally in tallies)
        return sorted(rows, key=lambda row: row.line)

    def _cure(self, buffer: Owner) -> str:
        assert isinstance(buffer, Buffer)
        if self._has_boxes or "swizzle" in buffer.span.text:  # the rows of these cannot be padded
            return padding.REARRANGE
        return padding.cure(
            buffer, [t.bank_map for t in self._tallies.values() if t.owner is buffer and t.bank_map]
        )

    def _tally(self, access: BatchAccess) -> _Tally:
        block, span, name = access.block, access.op.span, _NAMES[access.mode]
        key = (line_of(span), block.owner, name)
        if key not in self._tallies:
            shared = block.space is Space.SHARED
            self._tallies[key] = _Tally(
                Traffic(span, block.name, "shared" if shared else "global", name, 0, 0, 0, 0), block.owner
            )
        return self._tallies[key]

    def _cost(self, access: BatchAccess, batch: Batch) -> _Cost:
        if access.block.space is Space.GLOBAL:
            return _global_cost(access, batch)
        if _rows(access) > 1:
            return _shared_cost(access, batch)
        pattern = (access.offset.tobytes(), access.mask.tobytes(), access.width, _may_pair(access))
        if pattern not in self._patterns:
            if len(self._patterns) >= _REMEMBERED_PATTERNS:
                self._patterns.clear()
            self._patterns[pattern] = _shared_cost(access, batch)
        return self._patterns[pattern]


def _rows(access: BatchAccess) -> int:
    """1 if every cube does the same."""
    return max(len(access.offset), len(access.mask))


def _may_pair(access: BatchAccess) -> bool:
    """A matrix load takes the eight rows of one block in each phase, whatever they are."""
    return access.mode is Mode.READ and access.op.kind not in ops.MATRIX_LOADS


def _requests(access: BatchAccess, batch: Batch) -> tuple[Lanes, Mask, int]:
    offset, mask = (
        batch.by_plane(x, _rows(access)).reshape(-1, batch.plane_dim) for x in (access.offset, access.mask)
    )
    return offset, mask, min(access.width, WIDEST_ACCESS)


def _global_cost(access: BatchAccess, batch: Batch) -> _Cost:
    """A device's allocations start a sector, so of an argument's address only the misalignment counts."""
    offset, mask, width = _requests(access, batch)
    made = np.flatnonzero(mask.any(axis=1))
    touched, least = banks.sectors(offset[made] + access.block.address % WIDEST_ACCESS, mask[made], width)
    return _Cost(len(made), touched, least)


def _shared_cost(access: BatchAccess, batch: Batch) -> _Cost:
    offset, mask, width = _requests(access, batch)
    ways = banks.ways(offset, mask, width, banks.phases(offset, mask, width, _may_pair(access)))
    worst = ways.max(axis=1)
    counts = np.count_nonzero(worst), ways.sum(), np.count_nonzero(ways), worst.max(), worst.argmax()
    return _Cost(*map(int, counts))


def _bank_map(access: BatchAccess, batch: Batch, request: int) -> BankMap:
    offset, mask, width = _requests(access, batch)
    row, plane = divmod(request, len(offset) // _rows(access))
    phase = banks.phases(offset, mask, width, _may_pair(access))[request].tolist()
    lanes = tuple(
        LaneAccess(lane, at, access.block.element_at(at), phase[lane])
        for lane, at in enumerate(offset[request].tolist())
        if mask[request, lane]
    )
    return BankMap(int(batch.cubes[row]), plane, width, lanes)
