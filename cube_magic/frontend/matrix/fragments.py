"""Matrices that a plane holds together, as the numbers that each unit has of them.

Every fragment has the layout of a tensor core's accumulator, so the result of one product can be the left side of
the next. Of each 8 x 8 block a unit holds two neighbours in a row: lane L has row L // 4, from column 2 * (L % 4).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from cube_magic.diagnostics import UnsupportedError
from cube_magic.frontend.numbers.positions import position
from cube_magic.frontend.numbers.promotion import Operand, alone, operand
from cube_magic.frontend.syntax import unsupported
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.protocol import rule
from cube_magic.frontend.trace.static_values import static_integer
from cube_magic.frontend.trace.values import Fragment, Number, View, describe
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.types import BF16, F16, F32, HALVES, INDEX, U16, U32, Scalar

BLOCK = 8
PLANE = 32
MAX_ELEMENTS = 256 * PLANE
"""A unit has 255 registers."""

Grid = list[list[Number]]
"""A unit's elements: a row for each block row, and in it two for each block."""

_PACKS = {F16: ops.PACK_F16, BF16: ops.PACK_BF16}


def require_full_size_planes(e: Emitter, what: str) -> None:
    if e.plane_dim != PLANE:
        raise UnsupportedError(
            e.span, f"{what} need planes of {PLANE} units, and this device has planes of {e.plane_dim}"
        )


def checked_shape(e: Emitter, shape: Any) -> tuple[int, int]:
    require_full_size_planes(e, "fragments")
    if position(e, "CUBE_DIM") % PLANE:
        raise e.error(
            f"fragments need whole planes of {PLANE} units, and here a cube has "
            f"{position(e, 'CUBE_DIM')} units"
        )
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise e.error("a fragment has two axes", "Give its shape as (rows, columns).")
    rows, columns = (static_integer(e, size, "a fragment's shape") for size in shape)
    if not all(size == 1 or (size > 0 and size % BLOCK == 0) for size in (rows, columns)):
        raise e.error(
            f"each axis of a fragment is a multiple of {BLOCK}, or 1, and this is {rows} x {columns}"
        )
    if rows * columns > MAX_ELEMENTS:
        raise e.error(
            f"a {rows} x {columns} fragment is over the limit of {MAX_ELEMENTS:,} elements, a plane's registers",
            "Share the matrix among more planes.",
        )
    return rows, columns


def grid_shape(held: tuple[int, int]) -> tuple[int, int]:
    rows, columns = held
    return max(1, rows // BLOCK), max(1, 2 * (columns // BLOCK))


def is_packed(dtype: Scalar, held: tuple[int, int]) -> bool:
    """Neighbours of 16 bits share a word, as the tensor cores take them."""
    return dtype in HALVES and held[1] > 1


def word_rows(fragment: Fragment) -> Grid:
    width = len(fragment.words) // grid_shape(fragment.held)[0]
    return [list(fragment.words[start : start + width]) for start in range(0, len(fragment.words), width)]


def elements(e: Emitter, fragment: Fragment) -> Grid:
    rows = word_rows(fragment)
    if not is_packed(fragment.dtype, fragment.held):
        return rows

    def half(word: Number, shift: int) -> Number:
        bits = e.compute(ops.SHR, word.value, Constant(U32, shift)) if shift else word.value
        return Number(e.compute(ops.BITCAST, e.cast(bits, U16), type=fragment.dtype), fragment.dtype)

    return [[half(word, shift) for word in row for shift in (0, 16)] for row in rows]


def from_elements(e: Emitter, grid: Grid, held: tuple[int, int], right: bool = False) -> Fragment:
    flat = [number for row in grid for number in row]
    dtype = flat[0].dtype
    if is_packed(dtype, held):
        flat = [Number(_pair(e, low.value, high.value), U32) for low, high in zip(flat[::2], flat[1::2])]
    return Fragment(dtype, held, tuple(flat), right)


def _pair(e: Emitter, low: Value, high: Value) -> Value:
    rounded = [half.op.operands[0] for half in (low, high) if half.op and half.op.kind is ops.CAST]
    if [value.type for value in rounded] == [F32, F32]:
        return e.compute(_PACKS[low.scalar], *rounded)
    low, high = (e.cast(e.compute(ops.BITCAST, half, type=U16), U32) for half in (low, high))
    return e.compute(ops.OR, low, e.compute(ops.SHL, high, Constant(U32, 16)))


@rule(Fragment, "by_element")
def by_element(
    e: Emitter, function: Callable[..., Operand], arguments: Sequence[Any], narrow: bool
) -> Fragment:
    """Applies a function of numbers. Scalars, single rows and single columns broadcast."""
    if any(isinstance(argument, View) for argument in arguments):
        raise e.error("a fragment cannot be combined with a buffer", unsupported.LOAD_A_FRAGMENT)
    fragments = [argument for argument in arguments if isinstance(argument, Fragment)]
    rows, columns = held = (max(f.held[0] for f in fragments), max(f.held[1] for f in fragments))
    right = fragments[0].right
    if any(f.right != right for f in fragments):
        raise e.error(
            "a fragment for the right side of `mma` is laid out differently, and only combines with its like"
        )
    if any(f.held[0] not in (1, rows) or f.held[1] not in (1, columns) for f in fragments):
        raise e.error(f"{' and '.join(map(describe, fragments))} have different shapes")
    grids: list[Any] = [elements(e, x) if isinstance(x, Fragment) else [[operand(e, x)]] for x in arguments]
    height, width = grid_shape(held)
    result = [
        [
            alone(e, function(e, *(grid[i % len(grid)][j % len(grid[0])] for grid in grids)))
            for j in range(width)
        ]
        for i in range(height)
    ]
    return from_elements(e, result, held, right)


@rule(Fragment, "__getitem__")
def part_of(e: Emitter, fragment: Fragment, index: Any) -> Fragment:
    """`fragment[a:b, c:d]`, in whole blocks."""
    cuts = [*index] if isinstance(index, tuple) else [index, slice(None)]
    if len(cuts) != 2 or not all(isinstance(cut, slice) and cut.step is None for cut in cuts):
        raise e.error(
            "a fragment's elements are spread over the plane, so it can only be cut in blocks, as in f[:, 16:32]",
            "To work on single elements, compare with f.rows and f.columns in a `select`.",
        )
    bounds = []
    for cut, size in zip(cuts[::-1] if fragment.right else cuts, fragment.held):
        start = 0 if cut.start is None else static_integer(e, cut.start, "a cut of a fragment")
        stop = size if cut.stop is None else static_integer(e, cut.stop, "a cut of a fragment")
        if not 0 <= start < stop <= size or start % BLOCK or (stop % BLOCK and stop != size):
            raise e.error(f"{start}:{stop} is not a range of whole blocks of {BLOCK} within {size}")
        bounds.append((start, stop))
    (top, bottom), (left, end) = bounds
    rows = word_rows(fragment)[top // BLOCK : max(1, bottom // BLOCK)]
    words = [
        word
        for row in rows
        for word in row[left * len(row) // fragment.held[1] : end * len(row) // fragment.held[1]]
    ]
    return replace(fragment, held=(bottom - top, end - left), words=tuple(words))


def lane_corner(e: Emitter) -> tuple[Value, Value]:
    """The row and the column, in any block, of the unit's first element."""
    lane, type = position(e, "UNIT_POS_PLANE").value, e.index_type
    pair = e.compute(ops.AND, lane, Constant(type, 3))
    return e.compute(ops.SHR, lane, Constant(type, 2)), e.multiply(pair, Constant(type, 2))


def steps(size: int, axis: int) -> list[int]:
    """How far from its corner a unit's elements are, along an axis of the held matrix."""
    return [start + k for start in range(0, size, BLOCK) for k in range(axis + 1)]


def coordinates(e: Emitter, fragment: Fragment, axis: int) -> Fragment:
    """Each element's row or column, as a fragment that broadcasts along the other axis."""
    axis ^= fragment.right
    size, corner = fragment.held[axis], lane_corner(e)[axis]
    places = [e.add(corner, Constant(e.index_type, step)) for step in steps(size, axis)]
    words = tuple(Number(place, INDEX) for place in (places if size > 1 else [Constant(e.index_type, 0)]))
    return Fragment(INDEX, (1, size) if axis else (size, 1), words, fragment.right)


_ATTRIBUTES: dict[str, Callable[[Emitter, Fragment], Any]] = {
    "shape": lambda e, fragment: fragment.shape,
    "dtype": lambda e, fragment: fragment.dtype,
    "T": lambda e, fragment: replace(fragment, right=not fragment.right),
    "rows": lambda e, fragment: coordinates(e, fragment, 0),
    "columns": lambda e, fragment: coordinates(e, fragment, 1),
}


@rule(Fragment, "__getattr__")
def _attribute(e: Emitter, fragment: Fragment, name: str) -> Any:
    if name not in _ATTRIBUTES:
        hint = (
            unsupported.REDUCE_BY_ROW if name in ("sum", "min", "max") else unsupported.attribute(name, "b")
        )
        raise e.error(f"{describe(fragment)} has no `.{name}`", hint or f"It has: {', '.join(_ATTRIBUTES)}.")
    return _ATTRIBUTES[name](e, fragment)


@rule(Fragment, "__bool__")
def _truth(e: Emitter, fragment: Fragment) -> NoReturn:
    raise e.error("a fragment is neither true nor false", "Choose by element: select(condition, a, b).")


@rule(Fragment, "__iter__")
def _items(e: Emitter, fragment: Fragment) -> NoReturn:
    raise e.error(f"{describe(fragment)} has no items to go through", unsupported.REDUCE_BY_ROW)
