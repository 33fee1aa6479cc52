"""Moves fragments between views and registers, with the widest accesses that are sure to be aligned."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from cube_magic.frontend.matrix.fragments import (
    BLOCK,
    by_element,
    checked_shape,
    elements,
    from_elements,
    grid_shape,
    is_packed,
    lane_corner,
    steps,
)
from cube_magic.frontend.memory.addresses import address, known_factor
from cube_magic.frontend.memory.views import extent_of, require, require_alignment, transposed
from cube_magic.frontend.numbers.positions import position
from cube_magic.frontend.numbers.promotion import stored
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.protocol import rule
from cube_magic.frontend.trace.values import Fragment, Number, View, describe
from cube_magic.ir import ops
from cube_magic.ir.nodes import TRUE, Constant, Value
from cube_magic.ir.types import HALVES, I32, U32, WIDEST_ACCESS, Scalar, Space

_TILE = 2 * BLOCK
"""One matrix load brings four blocks."""


def load_fragment(e: Emitter, view: View, right: bool) -> Fragment:
    view = transposed(view) if right else view
    held = checked_shape(e, [extent_of(e, extent) for extent in view.shape])
    scalar = _scalar_of(e, view)
    in_tiles = view.space is Space.SHARED and scalar in HALVES and not any(size % _TILE for size in held)
    if isinstance(view.offset, Constant) and view.offset.number * view.unit % WIDEST_ACCESS:
        in_tiles = False
    if in_tiles and _has_aligned_rows(view, WIDEST_ACCESS):
        return Fragment(scalar, held, _load_tiles(e, view, held, right, ops.LOAD_MATRICES), right)
    if in_tiles and _has_aligned_rows(transposed(view), WIDEST_ACCESS):
        return Fragment(scalar, held, _load_tiles(e, view, held, right, ops.LOAD_MATRICES_TRANSPOSED), right)
    run = _run_length(e, view, held)
    types = (U32,) if run == 2 and is_packed(scalar, held) else (scalar,) * run
    loads = [e.emit(ops.LOAD, address(e, place), types, view.unit) for place in _places(e, view, held, run)]
    numbers = [Number(result, result.scalar) for load in loads for result in load.results]
    if types == (U32,):
        return Fragment(scalar, held, tuple(numbers), right)
    return from_elements(e, [numbers], held, right)


@rule(Fragment, "store_in")
def store_fragment(e: Emitter, fragment: Fragment, view: View) -> None:
    scalar = _scalar_of(e, view)
    if len(view.shape) != 2:
        raise e.error(
            f"{describe(fragment)} is stored in a view with two axes, and `{view.name}` has {len(view.shape)}"
        )
    for extent, size in zip(view.shape, fragment.shape):
        message = f"{describe(fragment)} cannot be stored along an axis of {{}} in `{view.name}`"
        view = require(e, view, e.compute(ops.EQ, extent, Constant(extent.scalar, size)), message, extent)
    view, held = transposed(view) if fragment.right else view, fragment.held
    if fragment.dtype is not scalar:
        fragment = by_element(e, lambda e, x: stored(e, x, scalar), [fragment], narrow=False)
    view = replace(view, valid=e.both(view.valid, _is_first_holder(e, held)))
    run = _run_length(e, view, held)
    as_words = run == 2 and is_packed(scalar, held)
    values = [
        x.value for x in (fragment.words if as_words else [x for row in elements(e, fragment) for x in row])
    ]
    count = 1 if as_words else run
    for k, place in enumerate(_places(e, view, held, run)):
        e.emit(ops.STORE, (*address(e, place), *values[k * count : (k + 1) * count]), attr=view.unit)


def _scalar_of(e: Emitter, view: View) -> Scalar:
    if not isinstance(view.element, Scalar) or view.space is Space.LOCAL:
        raise e.error(
            f"a fragment moves to and from numbers in shared or global memory, and `{view.name}` is "
            f"{view.space} memory of {view.element}"
        )
    return view.element


def _is_first_holder(e: Emitter, held: tuple[int, int]) -> Value:
    """Several units hold each element of a single row or column. One is enough to store it."""
    corner = lane_corner(e)
    first = TRUE
    for size, start in zip(held, corner):
        first = e.both(first, e.compute(ops.EQ, start, Constant(start.scalar, 0))) if size == 1 else first
    return first


def _has_aligned_rows(view: View, align: int) -> bool:
    between_rows, along_row = view.strides
    contiguous = along_row == Constant(along_row.scalar, view.element.size // view.unit)
    return contiguous and known_factor(between_rows) * view.unit % align == 0


def _run_length(e: Emitter, view: View, held: tuple[int, int]) -> int:
    """2 if a unit's two neighbours can move in one access."""
    pair = 2 * view.element.size
    starts_aligned = (
        known_factor(view.offset) * view.unit % pair == 0 == known_factor(view.misalignment) % pair
    )
    if held[1] == 1 or not (starts_aligned and _has_aligned_rows(view, pair)):
        return 1
    e.alignments.append((view.reference, pair))
    return 2


def _moved(e: Emitter, view: View, *distances: Value | int) -> View:
    offset, type = view.offset, view.offset.scalar
    for distance, stride in zip(distances, view.strides):
        count = Constant(type, distance) if isinstance(distance, int) else e.cast(distance, type)
        offset = e.add(offset, e.multiply(count, stride))
    return replace(view, offset=offset)


def _places(e: Emitter, view: View, held: tuple[int, int], run: int) -> Iterator[View]:
    corner = _moved(e, view, *(start if size > 1 else 0 for size, start in zip(held, lane_corner(e))))
    for row in steps(held[0], 0):
        for column in steps(held[1], 1)[: grid_shape(held)[1] : run]:
            yield _moved(e, corner, row, column)


def _load_tiles(
    e: Emitter, view: View, held: tuple[int, int], right: bool, kind: ops.OpDef
) -> tuple[Number, ...]:
    """Each load gives a tile's four blocks in the order that `mma` wants its registers, so that none is moved."""
    stored_across = kind is ops.LOAD_MATRICES_TRANSPOSED
    e.alignments.append((view.reference, WIDEST_ACCESS))
    if known_factor(view.offset) * view.unit % WIDEST_ACCESS:
        cannot = f"a fragment cannot be loaded from this part of `{view.name}`"
        as_stored = transposed(view) if stored_across else view
        view = replace(view, valid=require_alignment(e, as_stored, WIDEST_ACCESS, cannot).valid)
    lane = e.cast(position(e, "UNIT_POS_PLANE").value, I32)

    def lane_bits(mask: int) -> Value:
        return e.compute(ops.AND, lane, Constant(I32, mask))

    fast, slow = lane_bits(8), e.compute(ops.SHR, lane_bits(16), Constant(I32, 1))
    start = [slow, fast] if right else [fast, slow]
    start[stored_across] = e.add(start[stored_across], lane_bits(7))
    order = [(a, b) if right else (b, a) for a in (0, BLOCK) for b in (0, BLOCK)]
    corner = _moved(e, view, *start)
    blocks: dict[tuple[int, int], Value] = {}
    for row in range(0, held[0], _TILE):
        for left in range(0, held[1], _TILE):
            load = e.emit(kind, address(e, _moved(e, corner, row, left)), (U32,) * 4, view.unit)
            blocks.update(zip([(row + down, left + across) for down, across in order], load.results))
    return tuple(Number(blocks[place], U32) for place in sorted(blocks))
