"""The cubes that run together, and the shape of their values.

A value of a batch is an array with a row for each cube and a column for each unit. An axis along which it
does not vary may have length 1, so what is the same in every cube is computed once. A mask is such a value,
of bools.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.records import position_text

Lanes = NDArray[Any]
Mask = NDArray[Any]
Position = tuple[int, int, int]

EVERYONE: Mask = np.ones((1, 1), bool)
NOBODY: Mask = np.zeros((1, 1), bool)

_UNITS = 1 << 14
_CUBES = 1 << 9
_BYTES = 1 << 23


def unflatten(flat: Any, shape: Position) -> tuple[Any, Any, Any]:
    width, height, _ = shape
    return flat % width, flat // width % height, flat // (width * height)


def chosen_cubes(cube_count: Position, cubes: Iterable[int | Sequence[int]] | None) -> Sequence[int]:
    """Flat positions, in the order in which a launch would start them. None stands for all."""
    if cubes is None:
        return range(math.prod(cube_count))
    if isinstance(cubes, str) or not isinstance(cubes, Iterable):
        raise TypeError(f"`cubes` takes a list, such as `[0, 1, (7, 3)]` or `range(8)`, and got {cubes!r}")
    chosen = sorted({_flatten(cube, cube_count) for cube in cubes})
    if not chosen:
        raise ValueError("`cubes` is empty: name at least one cube to check")
    return chosen


def _flatten(cube: Any, cube_count: Position) -> int:
    position, limits = (cube, cube_count) if np.ndim(cube) else ((cube,), (math.prod(cube_count),))
    if not 0 < len(position) <= len(limits) or not all(0 <= index(p) < n for p, n in zip(position, limits)):
        raise ValueError(f"`cubes` names cube {cube}, which is not in a launch of {cube_count} cubes")
    return sum(index(p) * math.prod(limits[:axis]) for axis, p in enumerate(position))


@dataclass(frozen=True)
class Grid:
    """The cubes of a launch that are to run, by their flat positions."""

    kernel: KernelIR
    cube_count: Position
    cubes: Sequence[int]

    def batches(self) -> Iterator[Batch]:
        kernel = self.kernel
        shared = sum(op.attr.size for op in kernel.walk() if op.kind is ops.SHARED)
        local = sum(op.attr.size for op in kernel.walk() if op.kind is ops.LOCAL)
        size = max(1, min(_CUBES, _UNITS // kernel.units, _BYTES // (1 + shared + local * kernel.units)))
        for first in range(0, len(self.cubes), size):
            yield Batch(self, first, np.array(self.cubes[first : first + size], np.int64))

    def name_of(self, ordinal: int, unit: int) -> str:
        """`unit 3 of cube (1, 2)`, for the cube that is `ordinal`th to run."""
        cube = unflatten(self.cubes[ordinal], self.cube_count)
        return f"unit {position_text(unflatten(unit, self.kernel.cube_dim))} of cube {position_text(cube)}"


@dataclass(frozen=True, eq=False)
class Batch:
    grid: Grid
    first: int
    """How many cubes ran before these."""
    cubes: Lanes

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.cubes), self.grid.kernel.units

    @cached_property
    def plane_dim(self) -> int:
        return self.grid.kernel.plane_dim

    @cached_property
    def unit(self) -> Lanes:
        return np.arange(self.shape[1])[None, :]

    @cached_property
    def row(self) -> Lanes:
        return np.arange(self.shape[0])[:, None]

    def spread(self, value: Lanes) -> Lanes:
        return value if value.shape == self.shape else np.broadcast_to(value, self.shape)

    def pick(self, value: Lanes, mask: Mask) -> Lanes:
        """The value in each unit of the mask, in order of cube, then unit."""
        if mask.size == 1 and mask[0, 0]:
            return self.spread(value).ravel()
        return self.spread(value)[self.spread(mask)]

    def count(self, mask: Mask) -> int:
        rows, units = self.shape
        return int(np.count_nonzero(mask)) * (rows * units // mask.size)

    def first_of(self, mask: Mask) -> tuple[int, int]:
        """The row and the unit."""
        return divmod(int(self.spread(mask).argmax()), self.shape[1])

    def name_of(self, row: int, unit: int) -> str:
        return self.grid.name_of(self.first + row, unit)

    def by_plane(self, value: Lanes, rows: int | None = None) -> Lanes:
        """With axes for the cube, the plane and the lane. Lanes past the cube's last unit hold zero."""
        units = self.shape[1]
        value = np.broadcast_to(value, (rows or len(value), units))
        if missing := -units % self.plane_dim:
            value = np.concatenate([value, np.zeros((len(value), missing), value.dtype)], axis=1)
        return value.reshape(len(value), -1, self.plane_dim)

    def by_unit(self, value: Lanes) -> Lanes:
        """Undoes `by_plane`, and repeats what is given once for a plane."""
        value = np.broadcast_to(value, (*value.shape[:2], self.plane_dim))
        return value.reshape(len(value), -1)[:, : self.shape[1]]

    def whole_planes(self, mask: Mask) -> Mask:
        return mask if mask.shape[1] == 1 else self.by_unit(self.by_plane(mask).max(axis=2, keepdims=True))

    def whole_cubes(self, mask: Mask) -> Mask:
        return np.asarray(mask.any(axis=1, keepdims=True))
