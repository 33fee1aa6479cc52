"""Launchers for matrix products and attention. Each picks the best kernel that the device can run."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cube_magic import cdiv
from cube_magic.ir.types import F32, F64, HALVES, WIDEST_ACCESS, Scalar
from cube_magic.kernels import hopper
from cube_magic.kernels.arrays import FLOATS, Operand
from cube_magic.kernels.destination import Destination
from cube_magic.kernels.device.attention import attention_by_rows, attention_on_tensor_cores
from cube_magic.kernels.device.common import copy_padded
from cube_magic.kernels.device.matmul import Tiling, matmul_in_registers, matmul_on_tensor_cores
from cube_magic.kernels.streaming import UNITS, power_of_two_from
from cube_magic.runtime.errors import ArgumentTypeError, ArgumentValueError, without_our_frames
from cube_magic.targets import FIRST_TO_MULTIPLY

TENSOR_TILINGS = (
    Tiling(128, 256, 64, 4, (64, 64)),
    Tiling(128, 128, 32, 4, (64, 64)),
    Tiling(64, 64, 32, 3, (32, 32)),
)
REGISTER_TILINGS = {
    F32: (Tiling(128, 128, 16, 3, (16, 8)), Tiling(64, 64, 8, 2, (4, 4))),
    F64: (Tiling(64, 64, 8, 2, (4, 4)),),
}
"""The fastest on a large product first. The last fits anywhere."""

DEEPEST_ON_TENSOR_CORES = 128


def _has_tensor_cores(to: Destination, type: Scalar) -> bool:
    targets = (to.device.stands_in_for,) if to.device.stands_in_for else to.targets
    oldest = min((target.capability for target in targets), default=0)
    return oldest >= FIRST_TO_MULTIPLY.get(type.name, math.inf)


def _padded(a: Operand, shape: tuple[int, ...], type: Scalar) -> Operand:
    """A stack of matrices with this shape and type, and rows of whole aligned pieces. A copy only if it must be."""
    if (a.shape, a.type) == (shape, type) and a.widest() * type.size == WIDEST_ACCESS:
        return a
    return Operand(_copied(a, shape, type))


def _copied(a: Operand, shape: tuple[int, ...], type: Scalar) -> Any:
    copy = a.new(shape, type)
    source, target = (x if len(shape) == 3 else x.reshape((1, *x.shape)) for x in (a.array, copy))
    copy_padded[cdiv(math.prod(shape), UNITS), UNITS](source, target)
    return copy


def _whole_pieces(length: int, type: Scalar) -> int:
    piece = WIDEST_ACCESS // type.size
    return int(cdiv(length, piece)) * piece


def _same_type(**arrays: Any) -> list[Operand]:
    operands = [Operand(array, name, FLOATS) for name, array in arrays.items()]
    if len({operand.type for operand in operands}) > 1:
        types = ", ".join(f"`{name}` holds {operand.type}" for name, operand in zip(arrays, operands))
        raise ArgumentTypeError(f"the arrays must hold one type, but {types}")
    return operands


@without_our_frames
def matmul(a: Any, b: Any) -> Any:
    """a @ b, for two matrices of one float type. Sums are kept in f32, or in f64 for f64.

    >>> kernels.matmul(np.float32([[1, 2]]), np.float32([[3], [4]])).tolist()
    [[11.0]]
    """
    left, right = _same_type(a=a, b=b)
    left.require_axes(2)
    right.require_axes(2)
    (m, k), n = left.shape, right.shape[1]
    if right.shape[0] != k:
        raise ArgumentValueError(
            f"a matrix of shape {left.shape} cannot be multiplied by one of shape {right.shape}"
        )
    if not (m and n and k):
        return left.like(left.new((m, n), zeroed=True))
    to = Destination.of(left, right)
    on_tensor_cores = _has_tensor_cores(to, left.type)
    type = left.type if on_tensor_cores or left.type is F64 else F32
    depth, width = _whole_pieces(k, type), _whole_pieces(n, type)
    x, y = _padded(left, (m, depth), type), _padded(right, (k, width), type)
    out = left.new((m, width), type)
    launch = hopper.matmul if on_tensor_cores and hopper.takes(to, x, y) else _matmul_in_tiles
    launch(to, x, y, out)
    return left.like(out if (width, type) == (n, left.type) else _copied(Operand(out), (m, n), left.type))


def _matmul_in_tiles(to: Destination, a: Operand, b: Operand, out: Any) -> None:
    m, (k, n), on_tensor_cores = a.shape[0], b.shape, a.type in HALVES
    tiling = _best_tiling(to, a, n, TENSOR_TILINGS if on_tensor_cores else REGISTER_TILINGS[a.type])
    kernel, units = (matmul_on_tensor_cores, 32) if on_tensor_cores else (matmul_in_registers, 1)
    inside = not (m % tiling.rows or n % tiling.columns or k % tiling.depth)
    cubes = cdiv(m, tiling.rows) * cdiv(n, tiling.columns)
    kernel[cubes, tiling.workers * units](a.array, b.array, out, tiling, inside)


def _best_tiling(to: Destination, a: Operand, columns: int, tilings: tuple[Tiling, ...]) -> Tiling:
    """A large tile only pays on a GPU that has room for it, and on a product with tiles for all its multiprocessors."""
    room = min((target.max_shared_per_cube for target in to.targets), default=0)
    for tiling in tilings[:-1]:
        stages = tiling.stages * tiling.depth * (tiling.rows + tiling.columns) * a.type.size
        if stages <= room and a.shape[0] * columns >= 64 * tiling.rows * tiling.columns:
            return tiling
    return tilings[-1]


@without_our_frames
def attention(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    """softmax(q @ k.T / sqrt(depth)) @ v over the last two axes. With `causal`, query i sees the keys up to i.

    >>> q = k = np.zeros((2, 4), np.float32)
    >>> kernels.attention(q, k, np.float32([[2], [4]]), causal=True).tolist()
    [[2.0], [3.0]]
    """
    operands = queries, keys, values = _same_type(q=q, k=k, v=v)
    for operand in operands:
        operand.require_axes(2, or_more=True)
    if not isinstance(causal, int | np.bool_):
        raise ArgumentTypeError(
            f"`causal` must be True or False, not {type(causal).__name__}. `attention` takes no mask and no scale"
        )
    *batch, count, depth = queries.shape
    length, width = values.shape[-2:]
    if keys.shape != (*batch, length, depth) or values.shape[:-2] != tuple(batch):
        raise ArgumentValueError(
            "the shapes must be (..., queries, depth), (..., keys, depth) and (..., keys, width), "
            f"not {queries.shape}, {keys.shape} and {values.shape}"
        )
    shape, heads = (*batch, count, width), math.prod(batch)
    if not (all(shape) and length):
        return queries.like(queries.new(shape, zeroed=True))
    stacks = [operand.reshaped(heads, *operand.shape[-2:]) for operand in operands]
    to, scale = Destination.of(*operands), max(1, depth) ** -0.5
    if _has_tensor_cores(to, queries.type) and depth > 0 and max(depth, width) <= DEEPEST_ON_TENSOR_CORES:
        out = _attention_on_tensor_cores(to, stacks, scale, bool(causal))
    else:
        out, units = queries.new((heads, count, width)), min(32, to.device.backend.plane_dim)
        arrays = [stack.array for stack in stacks]
        attention_by_rows[heads * count, units](*arrays, out, scale, bool(causal), cdiv(width, units))
    return queries.like(out.reshape(shape))


def _attention_on_tensor_cores(to: Destination, stacks: list[Operand], scale: float, causal: bool) -> Any:
    type = stacks[0].type
    q, k, v = (_padded(x, (*x.shape[:2], _whole_pieces(x.shape[2], type)), type) for x in stacks)
    heads, count, _ = q.shape
    out = q.new((heads, count, v.shape[2]))
    launch = hopper.attention if hopper.takes(to, q, k, v) else _attention_in_tiles
    launch(q, k, v, out, scale, causal)
    width = stacks[2].shape[2]
    return out if width == v.shape[2] else _copied(Operand(out), (heads, count, width), type)


def _attention_in_tiles(q: Operand, k: Operand, v: Operand, out: Any, scale: float, causal: bool) -> None:
    heads, count, _ = q.shape
    depth = max(32, power_of_two_from(max(q.shape[2], v.shape[2])))
    queries, keys, units = 128 if count > 64 else 64, 32, 128
    inside = count % queries == k.shape[1] % keys == 0 and q.shape[2] == v.shape[2] == depth
    attention_on_tensor_cores[heads * cdiv(count, queries), units](
        q.array, k.array, v.array, out, scale, causal, depth, queries, keys, inside
    )
