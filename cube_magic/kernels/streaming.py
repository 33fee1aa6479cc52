"""Launchers for the kernels that memory bounds."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from cube_magic import cdiv
from cube_magic.ir.types import F32, F64, I64, U8, U64, Kind, Scalar
from cube_magic.kernels.arrays import FLOATS, Operand
from cube_magic.kernels.destination import Destination
from cube_magic.kernels.device import blur as blurs
from cube_magic.kernels.device import cumsum as scans
from cube_magic.kernels.device import histogram as histograms
from cube_magic.kernels.device import layer_norm as norms
from cube_magic.kernels.device import softmax as softmaxes
from cube_magic.kernels.device import sort as sorts
from cube_magic.kernels.device import sum as sums
from cube_magic.kernels.device import transpose as transposes
from cube_magic.runtime.errors import ArgumentValueError, without_our_frames

UNITS = 256
MOST_HELD = 32
"""Elements of a row in one unit's registers."""
SCAN_TILE_BYTES = 32 * 1024
MOST_HISTOGRAM_CUBES = 256
SORT_TILE = 2048
BLUR_TILE = (32, 64)


class Plan(NamedTuple):
    transpose_tile: int = 64
    transpose_units: int = UNITS
    most_partial_sums: int = 8192
    loads_in_flight: int = 8


def plan_for(to: Destination) -> Plan:
    """As measured on one H200, where Vulkan does best with fewer cubes and fewer loads in each unit."""
    return Plan(32, 128, 1024, 2) if to.device.prefers_few_cubes else Plan()


def power_of_two_from(n: int) -> int:
    return 1 << max(0, n - 1).bit_length()


def _as_rows(a: Operand) -> Operand:
    a.require_axes(1, or_more=True)
    return a.reshaped(math.prod(a.shape[:-1]), a.shape[-1])


@without_our_frames
def transpose(a: Any) -> Any:
    """The transpose of a matrix, as a new contiguous array.

    >>> kernels.transpose(np.array([[1, 2, 3], [4, 5, 6]])).tolist()
    [[1, 4], [2, 5], [3, 6]]
    """
    src = Operand(a, "a")
    src.require_axes(2)
    rows, columns = src.shape
    out = src.new((columns, rows))
    width = min(4, src.widest(), Operand(out).widest())
    plan = plan_for(Destination.of(src))
    tile = plan.transpose_tile if src.type.size <= 4 else 32
    cubes = cdiv(rows, tile) * cdiv(columns, tile)
    transposes.transpose[cubes, plan.transpose_units](src.array, out, width, tile)
    return src.like(out)


def _row_plan(columns: int, width: int) -> tuple[int, int, bool]:
    """Units for a row, pieces that each holds in registers, and whether those are exactly the row."""
    pieces, most = power_of_two_from(cdiv(columns, width)), min(8, MOST_HELD // width)
    units = max(32, min(512, pieces // 4))
    held = max(1, min(most, pieces // units))
    return units, held, units * held * width == columns


@without_our_frames
def softmax(a: Any) -> Any:
    """The softmax along the last axis.

    >>> kernels.softmax(np.float32([7, 7, 7, 7])).tolist()
    [0.25, 0.25, 0.25, 0.25]
    """
    given = Operand(a, "a", FLOATS)
    x = _as_rows(given)
    out = x.new(x.shape)
    if all(x.shape):
        width = min(x.widest(), Operand(out).widest())
        units, *plan = _row_plan(x.shape[1], width)
        softmaxes.softmax[x.shape[0], units](x.array, out, width, *plan)
    return given.like(out.reshape(given.shape))


@without_our_frames
def layer_norm(a: Any, weight: Any, bias: Any, eps: float = 1e-5) -> Any:
    """(a - mean) / sqrt(variance + eps) * weight + bias, along the last axis.

    >>> weight, bias = np.float32([2, 2]), np.float32([10, 10])
    >>> kernels.layer_norm(np.float32([1, 3]), weight, bias, eps=0).tolist()
    [8.0, 12.0]
    """
    given = Operand(a, "a", FLOATS)
    x = _as_rows(given)
    scales, shifts = Operand(weight, "weight", FLOATS), Operand(bias, "bias", FLOATS)
    if not scales.shape == shifts.shape == x.shape[1:]:
        raise ArgumentValueError(
            f"`weight` and `bias` must have the shape {x.shape[1:]}, not {scales.shape} and {shifts.shape}"
        )
    out = x.new(x.shape)
    if all(x.shape):
        width = min(each.widest() for each in (x, scales, shifts, Operand(out)))
        units, *plan = _row_plan(x.shape[1], width)
        norms.layer_norm[x.shape[0], units](x.array, scales.array, shifts.array, out, eps, width, *plan)
    return given.like(out.reshape(given.shape))


def _types_of_sum(x: Operand) -> tuple[Scalar, Scalar]:
    """That of the running total, and that of the result, as the array's own library has it."""
    if x.type.is_float:
        return F64 if x.type is F64 else F32, x.type
    is_unsigned = x.type is U64 if x.view.library == "torch" else x.type.kind is Kind.UNSIGNED
    return (U64, U64) if is_unsigned else (I64, I64)


@without_our_frames
def sum(a: Any) -> Any:
    """The sum of all the elements, as an array with no axes.

    >>> int(kernels.sum(np.arange(101)))
    5050
    """
    given = Operand(a, "a")
    x = given.reshaped(math.prod(given.shape))
    total, result = _types_of_sum(x)
    source, width = x.array, min(4, x.widest(whole_rows=False))
    plan = plan_for(Destination.of(x))
    cubes = min(plan.most_partial_sums, cdiv(x.shape[0], plan.loads_in_flight * width * UNITS))
    if cubes > 1:
        source = x.new((cubes,), total)
        sums.partial_sums[cubes, UNITS](x.array, source, total, width, plan.loads_in_flight)
        width = Operand(source).widest(whole_rows=False)
    out = x.new((1,), result)
    sums.partial_sums[1, UNITS](source, out, total, width, plan.loads_in_flight)
    return given.like_if_it_fits(out.reshape(()))


@without_our_frames
def cumsum(a: Any) -> Any:
    """The running sum of all the elements in order, as a 1-D array.

    >>> kernels.cumsum(np.array([1, 2, 3])).tolist()
    [1, 3, 6]
    """
    given = Operand(a, "a")
    x = given.reshaped(math.prod(given.shape))
    total, result = _types_of_sum(x)
    out = x.new(x.shape, result)
    width = min(4, x.widest(whole_rows=False), Operand(out).widest(whole_rows=False))
    held = min(8, SCAN_TILE_BYTES // (UNITS * width * total.size))
    tiles = cdiv(x.shape[0], UNITS * held * width)
    board = x.new((tiles + 1, total.size // 4), I64, zeroed=True)
    scans.cumsum[tiles, UNITS](x.array, out, board, total, width, held)
    return given.like_if_it_fits(out)


@without_our_frames
def histogram(a: Any) -> Any:
    """How often each of the 256 values stands in an array of u8.

    >>> kernels.histogram(np.uint8([0, 2, 2]))[:4].tolist()
    [1, 0, 2, 0]
    """
    given = Operand(a, "a", (U8,))
    x = given.reshaped(math.prod(given.shape))
    out, width, units = x.new((histograms.BINS,), I64, zeroed=True), x.widest(whole_rows=False), 1024
    cubes = min(MOST_HISTOGRAM_CUBES, cdiv(x.shape[0], 8 * width * units))
    histograms.histogram[cubes, units](x.array, out, width)
    return given.like_if_it_fits(out)


@without_our_frames
def sort(a: Any) -> tuple[Any, Any]:
    """The values in rising order along the last axis, and where each came from. It is stable, and NaNs go last.

    >>> values, places = kernels.sort(np.array([30, 10, 20]))
    >>> values.tolist(), places.tolist()
    ([10, 20, 30], [1, 2, 0])
    """
    given = Operand(a, "a")
    x = _as_rows(given)
    rows, columns = x.shape
    if columns >= 1 << 31:
        raise ArgumentValueError(f"`sort` takes rows of under 2**31 elements, not {columns:,}")
    values, places = x.new(x.shape), x.new(x.shape, I64)
    run = max(32, min(SORT_TILE, power_of_two_from(columns)))
    held = min(16, run // 32)
    sorts.sort_tiles[rows * cdiv(columns, run), run // held](x.array, values, places, held)
    while run < columns:
        merged = x.new(x.shape), x.new(x.shape, I64)
        sorts.merge_runs[cdiv(rows * columns, UNITS), UNITS](values, places, *merged, run)
        (values, places), run = merged, 2 * run
    return given.like(values.reshape(given.shape)), given.like(places.reshape(given.shape))


@without_our_frames
def blur(image: Any) -> Any:
    """The 3 x 3 mean, three times over, with mirrored edges: `scipy.ndimage.uniform_filter(image, 3)` thrice.

    >>> image = np.zeros((9, 9), np.float32)
    >>> image[4, 4] = 9**3
    >>> kernels.blur(image)[4].round().tolist()
    [0.0, 7.0, 21.0, 42.0, 49.0, 42.0, 21.0, 7.0, 0.0]
    """
    src = Operand(image, "image", FLOATS)
    src.require_axes(2)
    out = src.new(src.shape)
    rows, columns = BLUR_TILE if src.type.size <= 4 else (BLUR_TILE[0] // 2, BLUR_TILE[1])
    blurs.blur[cdiv(src.shape[0], rows) * cdiv(src.shape[1], columns), UNITS](src.array, out, rows, columns)
    return src.like(out)
