"""Divides memory into cells, the largest pieces that no access splits: a check by cell is exact by byte."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cube_magic.ir import ops
from cube_magic.ir.hopper import BARRIER_BYTES
from cube_magic.ir.memory import ArrayParam, Buffer
from cube_magic.ir.nodes import Access, KernelIR, Op, Value
from cube_magic.ir.types import WIDEST_ACCESS, Space
from cube_magic.simulator.batch import Batch, Lanes
from cube_magic.simulator.memory import BatchAccess, Block, Owner

_NAMING = {ops.ARRAY: Space.GLOBAL, ops.SHARED: Space.SHARED}
_PAGE_BITS = 10
_PAGE = 1 << _PAGE_BITS


@dataclass(eq=False)
class Storage:
    """Bytes that are numbered as one: arguments that overlap, or a batch's shared buffer or arena."""

    cell_size: int
    low: int = 0
    high: int = 0
    """With `low`, the addresses that overlapping arguments span."""
    read: bool = False
    written: bool = False
    plain: bool = False
    """Some access to it is not an atomic."""

    @property
    def can_race(self) -> bool:
        return self.written and self.plain

    def cells(self, access: BatchAccess, batch: Batch) -> Lanes:
        """Those that each unit of the access covers, with a row for each unit."""
        block = access.block
        start = block.origin if block.space is Space.SHARED else block.address - self.low
        first = batch.pick((start + access.offset) >> (self.cell_size.bit_length() - 1), access.mask)
        count = access.width // self.cell_size
        return first[:, None] if count == 1 else first[:, None] + np.arange(count)

    def length(self, block: Block) -> int:
        return (
            len(block.data) if block.space is Space.SHARED else self.high - self.low
        ) // self.cell_size + 1


def storages(kernel: KernelIR, arguments: Mapping[str, Any], one_arena: bool = False) -> dict[Owner, Storage]:
    naming = [op for op in kernel.walk() if op.kind in _NAMING]
    arrays = [op.attr for op in naming if isinstance(op.attr, ArrayParam)]
    buffers = [op.attr for op in naming if isinstance(op.attr, Buffer)]
    arena = Storage(WIDEST_ACCESS)
    found = _overlapping(arrays, arguments) | {
        b: arena if one_arena else Storage(WIDEST_ACCESS) for b in buffers
    }
    for op in kernel.walk():
        for access in op.accesses:
            width = _width(access)
            for owner in _candidates(access.reference, naming):
                found[owner].cell_size = min(found[owner].cell_size, width & -width)
                found[owner].written |= access.writes
                found[owner].read |= access.reads and not (access.writes and op.kind.atomic)
                found[owner].plain |= not op.kind.atomic
    return found


def _width(access: Access) -> int:
    """A box is whole pieces in shared memory, and an array's edge may cut it at any element."""
    op = access.op
    if extent := access.extent:
        return extent.size
    if op.kind is ops.BARRIER_INIT:
        return BARRIER_BYTES
    if not op.kind.hopper:
        return 1
    return WIDEST_ACCESS if access.is_shared else int(op.attr.element.size)


def _candidates(reference: Value, naming: list[Op]) -> list[Owner]:
    if reference.op is not None and reference.op.kind in _NAMING:
        return [reference.op.attr]
    return [op.attr for op in naming if _NAMING[op.kind] is reference.type]


def _overlapping(arrays: list[ArrayParam], arguments: Mapping[str, Any]) -> dict[Owner, Storage]:
    found: dict[Owner, Storage] = {}
    storage = Storage(WIDEST_ACCESS)
    for array in sorted(arrays, key=lambda array: byte_bounds(arguments[array.name])):
        low, high = byte_bounds(arguments[array.name])
        if low >= storage.high:
            storage = Storage(WIDEST_ACCESS, low - low % WIDEST_ACCESS)
        storage.high = max(storage.high, high)
        found[array] = storage
    return found


class SparseArray:
    """Zeros of 64 bits that take room only in the pages where something was put."""

    def __init__(self, length: int) -> None:
        self._pages = np.zeros((length >> _PAGE_BITS) + 1, np.int64)
        self._data = np.zeros(_PAGE, np.int64)
        self._used = _PAGE

    def __bool__(self) -> bool:
        return self._used > _PAGE

    def __getitem__(self, index: Lanes) -> Lanes:
        return self._data.take(self._pages.take(index >> _PAGE_BITS) + (index & (_PAGE - 1)))

    def __setitem__(self, index: Lanes, values: Lanes | int) -> None:
        page = index >> _PAGE_BITS
        start = self._pages.take(page)
        if not start.all():
            self._add(np.unique(page[start == 0]))
            start = self._pages.take(page)
        self._data[start + (index & (_PAGE - 1))] = values

    def _add(self, pages: Lanes) -> None:
        self._pages[pages] = self._used + _PAGE * np.arange(len(pages))
        self._used += _PAGE * len(pages)
        if self._used > len(self._data):
            # The system gives zeros no room until they are written, and few steps keep the copies small.
            whole = (len(self._pages) + 1) * _PAGE
            old, self._data = (
                self._data,
                np.zeros(whole if 8 * self._used > whole else 2 * self._used, np.int64),
            )
            self._data[: len(old)] = old
