"""The bytes behind references, and accesses to them.

A reference is the number of a `Block`. Arguments are reached in place, so they alias as they would on a
device.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from cube_magic.ir import ops
from cube_magic.ir.memory import ArrayParam, Buffer, Table
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.rewrite import lanes_moved
from cube_magic.ir.types import U32, WIDEST_ACCESS, Scalar, Space, VectorType
from cube_magic.simulator.batch import NOBODY, Batch, Lanes, Mask

Owner = ArrayParam | Buffer | Table

POISON = np.uint16(0xFFF7)
"""What fresh shared memory holds: a NaN of every float type, and an integer that nobody uses as a marker."""


@dataclass(eq=False)
class Block:
    """One argument, table or buffer. Offsets count bytes from its element [0, ..., 0]."""

    name: str
    space: Space
    owner: Owner
    data: Lanes
    """Bytes that hold it, and perhaps more."""
    origin: Lanes
    """Where in `data` each unit finds offset 0."""
    address: int
    """Of offset 0: in the process for an argument, in the arena for a shared buffer."""
    low: int
    high: int
    item_size: int
    axes: tuple[tuple[int, int], ...]
    """Each axis's length, and its stride in bytes."""

    def cells(self, dtype: np.dtype[Any]) -> Lanes:
        """`data` in aligned cells: the one that starts at byte `b` is number `b // itemsize`."""
        skip = (int(self.origin[0, 0]) - self.address) % dtype.itemsize
        whole = (len(self.data) - skip) // dtype.itemsize * dtype.itemsize
        return self.data[skip : skip + whole].view(dtype)

    def outside(self, offset: Lanes, width: int) -> Mask:
        beyond = (offset < self.low) | (offset > self.high - width)
        if not self._has_gaps:
            return beyond
        return beyond | self._in_gap(offset) | self._in_gap(offset + (width - 1))

    def element_at(self, offset: int) -> str:
        """As the user would write it: `tile[3, 4]`."""
        indices, _ = self._split(offset)
        return f"{self.name}[{', '.join(map(str, indices))}]" if self.axes else f"{self.name}.value"

    @cached_property
    def _widest_first(self) -> list[int]:
        moving = [axis for axis, (length, stride) in enumerate(self.axes) if length > 1 and stride]
        return sorted(moving, key=lambda axis: -abs(self.axes[axis][1]))

    @cached_property
    def _has_gaps(self) -> bool:
        """Whether it skips bytes, as `a[::2]` does. Axes that interleave are taken to cover their span."""
        covered, gaps = self.item_size, False
        for length, stride in (self.axes[axis] for axis in reversed(self._widest_first)):
            if abs(stride) < covered:
                return False
            gaps |= abs(stride) > covered
            covered += (length - 1) * abs(stride)
        return gaps

    def _split(self, offset: Any) -> tuple[list[Any], Any]:
        """The indices of the nearest element that starts at or before a byte, and the bytes in between."""
        indices: list[Any] = [0] * len(self.axes)
        rest = offset - self.low
        for axis in self._widest_first:
            length, stride = self.axes[axis]
            steps = np.minimum(rest // abs(stride), length - 1)
            rest = rest - steps * abs(stride)
            indices[axis] = steps if stride > 0 else length - 1 - steps
        return indices, rest

    def _in_gap(self, offset: Lanes) -> Mask:
        return np.asarray(self._split(offset)[1] >= self.item_size)


def _array_block(name: str, space: Space, owner: Owner, array: Lanes, vector: bool = False) -> Block:
    address = array.ctypes.data
    low, high = byte_bounds(array) if array.size else (address, address)
    lowest = array[(*(slice(-1, None) if stride < 0 else slice(1) for stride in array.strides), None)]
    data = as_strided(lowest.reshape(-1).view(np.uint8), (high - low,), (1,))
    axes = tuple(zip(array.shape, array.strides))
    item_size = array.itemsize * (array.shape[-1] if vector else 1)
    origin = np.full((1, 1), address - low)
    bounds = low - address, high - address
    return Block(name, space, owner, data, origin, address, *bounds, item_size, axes[:-1] if vector else axes)


def _buffer_block(buffer: Buffer, space: Space, rows: Lanes, row: Lanes, offset: int, size: int) -> Block:
    """`rows` has one row of bytes for each cube or unit, and `row` says which is whose."""
    axes: list[tuple[int, int]] = []
    stride = buffer.element.size
    for length in reversed(buffer.shape):
        axes.insert(0, (length, stride))
        stride *= length
    origin = row * rows.shape[1] + offset
    data = rows.reshape(-1)
    return Block(buffer.name, space, buffer, data, origin, offset, 0, size, buffer.element.size, tuple(axes))


def padded(size: int) -> int:
    return size + -size % WIDEST_ACCESS


def _poisoned(rows: int, size: int) -> Lanes:
    return np.full((rows, padded(size) // POISON.itemsize), POISON).view(np.uint8)


class Memory:
    """The blocks of one batch, made as the kernel names them."""

    def __init__(self, kernel: KernelIR, batch: Batch, arguments: Mapping[str, Any]) -> None:
        self._kernel = kernel
        self._batch = batch
        self._arguments = arguments
        self._arena = _poisoned(batch.shape[0], kernel.arena_size)
        self._numbers: dict[Owner, int] = {}
        self.blocks: list[Block] = []

    def reference(self, op: Op) -> Lanes:
        """The result of an op that names an argument, a table or a buffer."""
        if op.attr not in self._numbers:
            self._numbers[op.attr] = len(self.blocks)
            self.blocks.append(self._block(op))
        return np.full((1, 1), self._numbers[op.attr], np.int32)

    def referents(self, reference: Lanes, mask: Mask) -> list[tuple[Block, Mask]]:
        if reference.size == 1:
            return [(self.blocks[reference[0, 0]], mask)]
        numbers = np.unique(self._batch.pick(reference, mask))
        return [(self.blocks[number], mask & (reference == number)) for number in numbers]

    def _block(self, op: Op) -> Block:
        owner, batch = op.attr, self._batch
        cubes, units = batch.shape
        if op.kind is ops.ARRAY:
            vector = isinstance(owner.element, VectorType)
            return _array_block(owner.name, Space.GLOBAL, owner, self._arguments[owner.name], vector)
        if op.kind is ops.TABLE:
            numbers = np.frombuffer(owner.data, owner.element.dtype)
            return _array_block(op.result.name or "table", Space.CONSTANT, owner, numbers)
        if op.kind is ops.LOCAL:
            rows = np.zeros((cubes * units, padded(owner.size)), np.uint8)
            return _buffer_block(owner, Space.LOCAL, rows, batch.row * units + batch.unit, 0, owner.size)
        if not self._kernel.offsets:
            return _buffer_block(owner, Space.SHARED, _poisoned(cubes, owner.size), batch.row, 0, owner.size)
        offset = self._kernel.offsets[owner]
        size = min(owner.size, self._kernel.arena_size - offset)
        return _buffer_block(owner, Space.SHARED, self._arena, batch.row, offset, size)


class Mode(Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC_READ = "atomically reads"
    ATOMIC_WRITE = "atomically updates"

    @property
    def writes(self) -> bool:
        return self is Mode.WRITE or self is Mode.ATOMIC_WRITE

    @property
    def is_atomic(self) -> bool:
        return self is Mode.ATOMIC_READ or self is Mode.ATOMIC_WRITE


def moved_by(op: Op) -> tuple[Scalar, int]:
    """The type that an access moves, and how many of it. What is only copied counts as words."""
    if not op.kind.is_access:
        extent = op.accesses[0].extent
        assert extent is not None
        return U32, extent.size // U32.size
    values = lanes_moved(op)
    return values[0].scalar, len(values)


@dataclass(eq=False, slots=True)
class BatchAccess:
    """One op's access to one block, by the units of `mask`."""

    op: Op
    mode: Mode
    block: Block
    offset: Lanes
    mask: Mask
    scalar: Scalar
    lanes: int
    values: Sequence[Lanes]
    """What is stored, or an atomic's operands."""

    @property
    def width(self) -> int:
        return self.lanes * self.scalar.size

    @property
    def cell(self) -> Lanes:
        """Where each unit's first lane lies in `block.cells`."""
        shift = self.scalar.size.bit_length() - 1
        return np.asarray((self.block.origin + self.offset) >> shift)

    def misaligned(self, unit: int) -> Mask:
        align = min(self.width & -self.width, WIDEST_ACCESS)
        if unit % align == 0 and self.block.address % align == 0:
            return NOBODY
        return np.asarray((self.offset + self.block.address) & (align - 1) != 0)

    def load(self) -> list[Lanes]:
        """Units outside the mask get any value."""
        # Poison, or a view, may leave any byte where a bool is read.
        is_bool = self.scalar.dtype.kind == "b"
        block = self.block
        cells = block.cells(np.dtype(np.uint8) if is_bool else self.scalar.dtype)
        if block.space is Space.SHARED and len(self.offset) == 1:
            rows, column = (
                cells.reshape(len(block.origin), -1),
                (block.address + self.offset[0]) // cells.itemsize,
            )
            lanes = [rows.take(column + lane, axis=1, mode="clip") for lane in range(self.lanes)]
        else:
            cell = self.cell
            lanes = [cells[lane:].take(cell, mode="clip") for lane in range(self.lanes)]
        return [lane != 0 for lane in lanes] if is_bool else lanes

    def store(self, batch: Batch) -> None:
        cells, cell = self.block.cells(self.scalar.dtype), batch.pick(self.cell, self.mask)
        for lane, value in enumerate(self.values):
            cells[lane:][cell] = batch.pick(value, self.mask)
