"""Hopper's barrier objects, bulk copies, roles and products."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from cube_magic.frontend.builtins.buffers import shared_memory
from cube_magic.frontend.matrix.boxes import box_of, require_multiple
from cube_magic.frontend.matrix.fragments import PLANE, checked_shape, require_full_size_planes, word_rows
from cube_magic.frontend.memory.barrier_objects import barrier_address
from cube_magic.frontend.memory.views import require
from cube_magic.frontend.numbers.arithmetic import in_bounds
from cube_magic.frontend.numbers.positions import position
from cube_magic.frontend.numbers.promotion import convert, integer
from cube_magic.frontend.trace.static_values import static_integer
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import Fragment, Number, View, describe
from cube_magic.ir import ops
from cube_magic.ir.attributes import Box, Check, Fault
from cube_magic.ir.hopper import (
    GROUP,
    MOST_REGISTERS,
    NAMED_BARRIERS,
    PRODUCT_ROWS,
    PRODUCT_STEP,
    REGISTER_STEP,
    SWIZZLE_ROWS,
)
from cube_magic.ir.nodes import FALSE, Constant, Value
from cube_magic.ir.types import F32, HALVES, I32, I64, U64, WIDEST_ACCESS, Space
from cube_magic.language.intrinsics import NAMES

_MOST_ARRIVALS = (1 << 20) - 1
_MOST_BARRIERS = 1024
_LONGEST_SIDE = 256
_MOST_AXES = 5
_FEWEST_REGISTERS = 24
_MOST_PENDING = 7
_PLANE_ROWS = PRODUCT_ROWS * PLANE // GROUP

# --- Barriers and roles


@implements(NAMES["SharedBarrier"])
def shared_barrier(t: Tracer, arrivals: Any, shape: Any = ()) -> View:
    count = static_integer(t, arrivals, "the number of arrivals")
    if not 0 < count <= _MOST_ARRIVALS:
        raise t.error(f"a phase takes from 1 to {_MOST_ARRIVALS:,} arrivals, not {describe(count)}")
    view = shared_memory(t, U64, shape)
    assert view.buffer is not None
    if not 0 < view.buffer.length <= _MOST_BARRIERS:
        raise t.error(
            f"one declaration makes from 1 to {_MOST_BARRIERS:,} barriers, not {view.buffer.length:,}"
        )
    t.emit(ops.BARRIER_INIT, [view.reference], attr=(count, view.buffer.length))
    t.emit(ops.BARRIER)
    return replace(view, barriers=True)


@implements(NAMES["sync_named"])
def sync_named(t: Tracer, number: Any, units: Any, wait: Any = True) -> None:
    count, most = static_integer(t, units, "the number of units"), position(t, "CUBE_DIM")
    if not 0 < count <= most or count % PLANE or most % PLANE:
        raise t.error(f"a named barrier is for whole planes of a cube, not for {count} of its {most} units")
    name = convert(t, integer(t, number, "a barrier's number"), I64)
    exists = in_bounds(t, t.add(name, Constant(I64, -1)), Constant(I64, NAMED_BARRIERS - 1))
    message = f"a named barrier has a number from 1 to {NAMED_BARRIERS - 1}, not {{}}"
    if exists == FALSE and isinstance(name, Constant):
        raise t.error(message.format(name.number))
    guard = t.check(exists, Check(Fault.VIEW, "", message), name)
    kind = ops.NAMED_SYNC if static_integer(t, wait, "`wait`") else ops.NAMED_ARRIVE
    t.emit(kind, [t.cast(name, I32), guard], attr=count)


@implements(NAMES["set_registers"])
def set_registers(t: Tracer, count: Any) -> None:
    _require_groups(t, "set_registers")
    registers = static_integer(t, count, "the number of registers")
    if registers not in range(_FEWEST_REGISTERS, MOST_REGISTERS + 1, REGISTER_STEP):
        raise t.error(
            f"a unit has from {_FEWEST_REGISTERS} to {MOST_REGISTERS} registers, in steps of {REGISTER_STEP}, "
            f"so not {registers}"
        )
    t.emit(ops.SET_REGISTERS, attr=registers)


def _require_groups(t: Tracer, name: str) -> None:
    require_full_size_planes(t, f"the groups of `{name}`")
    if (units := position(t, "CUBE_DIM")) % GROUP:
        raise t.error(f"`{name}` needs a cube of whole groups of {GROUP} units, and this one has {units}")


# --- Box copies


@implements(NAMES["copy_tile"])
def copy_tile(t: Tracer, to: Any, source: Any, corner: Any, barrier: Any = None) -> None:
    stores = isinstance(to, View) and to.space is Space.GLOBAL
    array, view = (to, source) if stores else (source, to)
    box, (reference, offset, guard) = box_of(t, view, "a box")
    _check_copy(t, box, array)
    coordinates, inside = _corner(t, array, corner, stores)
    operands = [reference, offset, t.both(guard, inside), array.reference]
    if stores and barrier is not None:
        raise t.error("a copy to an array takes no barrier", "Use `copy_commit()` and `copy_wait()`.")
    if stores:
        t.emit(ops.TILE_STORE, [*operands, *coordinates], attr=box)
    else:
        t.emit(ops.TILE_LOAD, [*operands, *barrier_address(t, barrier), *coordinates], attr=box)


def _check_copy(t: Tracer, box: Box, array: Any) -> None:
    if not isinstance(array, View) or not _is_whole_argument(array):
        raise t.error(
            "`copy_tile` copies between shared memory and a whole array argument, as it was passed",
            "Choose the place with the corner, as in copy_tile(box, x, (head, row, 0), barrier).",
        )
    if array.element is not box.element:
        raise t.error(f"a copy cannot convert between {array.element} and {box.element}")
    if not 1 + (box.rows > 1) <= len(array.shape) <= _MOST_AXES:
        raise t.error(
            f"a box's array has at most {_MOST_AXES} axes, and at least 2 unless the box is one row; "
            f"`{array.name}` has {len(array.shape)}"
        )
    if box.transposed:
        raise t.error("`copy_tile` cannot transpose", "Copy the box as it is, and use its `.T` afterwards.")
    if max(box.rows, box.columns) > _LONGEST_SIDE or box.row_bytes % WIDEST_ACCESS:
        raise t.error(
            f"a panel has at most {_LONGEST_SIDE} rows and columns, and rows of a multiple of {WIDEST_ACCESS} "
            f"bytes; this is {box.rows} x {box.columns} of {box.element}"
        )


def _is_whole_argument(view: View) -> bool:
    op = view.reference.op
    if op is None or op.kind is not ops.ARRAY or view.sliced:
        return False
    return (len(view.shape), view.element) == (op.attr.rank, op.attr.element)


def _corner(t: Tracer, array: View, corner: Any, stores: bool) -> tuple[list[Value], Value]:
    """Its indices, and whether the copy engine takes them."""
    indices = corner if isinstance(corner, tuple | list) else (corner,)
    if len(indices) != len(array.shape):
        raise t.error(f"the corner needs an index for each of the {len(array.shape)} axes of `{array.name}`")
    coordinates = [_coordinate(t, index) for index in indices]
    step = WIDEST_ACCESS // array.element.size
    message = f"a box must start on a column of `{array.name}` that is a multiple of {step}"
    array = require_multiple(t, array, coordinates[-1], step, message)
    for index in coordinates if stores and t.checks != "none" else ():
        message = f"a box cannot be stored from index {{}} of `{array.name}`, which is negative"
        array = require(t, array, t.compute(ops.GE, index, Constant(I32, 0)), message, index)
    return coordinates, array.valid


def _coordinate(t: Tracer, index: Any) -> Value:
    """One that needs more than 32 bits lies outside any array, and must not wrap round into it."""
    x = integer(t, index, "a corner")
    if isinstance(x, Number) and x.value.type is I32:
        return x.value
    limit = I32.max + 1 - WIDEST_ACCESS
    above = t.compute(ops.MAX, convert(t, x, I64), Constant(I64, -limit))
    return t.cast(t.compute(ops.MIN, above, Constant(I64, limit)), I32)


# --- Products


@implements(NAMES["wgmma"])
def wgmma(t: Tracer, a: Any, b: Any, acc: Any = None) -> Fragment:
    _require_groups(t, "wgmma")
    right, right_address = _side(t, b, "`b`")
    (depth, columns), boxes = right.shape, [right]
    if isinstance(a, Fragment):
        type, shape, left = a.dtype, (a.shape[0] * GROUP // PLANE, a.shape[1]), _left_words(t, a)
    else:
        box, address = _side(t, a, "`a`")
        type, shape, left, boxes = box.element, box.shape, list(address), [right, box]
    if type is not right.element or type not in HALVES:
        raise t.error(f"`wgmma` multiplies f16 by f16 or bf16 by bf16, not {type} by {right.element}")
    if shape != (PRODUCT_ROWS, depth) or depth % PRODUCT_STEP or columns > _LONGEST_SIDE:
        raise t.error(
            f"`wgmma` multiplies {PRODUCT_ROWS} x K by K x N, with K a multiple of {PRODUCT_STEP} and N at most "
            f"{_LONGEST_SIDE}, and this is {shape[0]} x {shape[1]} by {depth} x {columns}"
        )
    held = checked_shape(t, (_PLANE_ROWS, columns))
    operands = [*right_address, *left, *_sums(t, acc, held)]
    op = t.emit(ops.WGMMA, operands, (F32,) * (columns // 2), tuple(boxes))
    return Fragment(F32, held, tuple(Number(value, F32) for value in op.results))


def _side(t: Tracer, view: Any, name: str) -> tuple[Box, tuple[Value, Value, Value]]:
    box, address = box_of(t, view, name)
    if not box.swizzled or box.rows % SWIZZLE_ROWS:
        raise t.error(
            f"{name} must be a multiple of {SWIZZLE_ROWS} rows of a swizzled buffer",
            "Declare it with swizzle=True.",
        )
    return box, address


def _left_words(t: Tracer, a: Fragment) -> list[Value]:
    if a.right or a.held[0] != _PLANE_ROWS or a.held[1] % PRODUCT_STEP:
        raise t.error(
            f"as a fragment, `a` is a left side of the plane's {_PLANE_ROWS} rows and a multiple of "
            f"{PRODUCT_STEP} columns, not {describe(a)}"
        )
    upper, lower = word_rows(a)
    return [word.value for pair in zip(upper, lower) for word in pair]


def _sums(t: Tracer, acc: Any, held: tuple[int, int]) -> list[Value]:
    if acc is None:
        return []
    if not isinstance(acc, Fragment) or (acc.dtype, acc.held, acc.right) != (F32, held, False):
        raise t.error(f"`acc` must be the plane's {held[0]} x {held[1]} fragment of f32, not {describe(acc)}")
    return [word.value for word in acc.words]


@implements(NAMES["wgmma_wait"])
def wgmma_wait(t: Tracer, result: Any = None, pending: Any = 0) -> Fragment | None:
    _require_groups(t, "wgmma_wait")
    count = static_integer(t, pending, "the number of products that may be pending")
    if not 0 <= count <= _MOST_PENDING:
        raise t.error(f"from 0 to {_MOST_PENDING} products may be pending, not {describe(count)}")
    if result is None:
        t.emit(ops.WGMMA_WAIT, attr=count)
        return None
    if not isinstance(result, Fragment) or result.dtype is not F32:
        raise t.error(
            f"`wgmma_wait` takes the result of `wgmma`, not {describe(result)}",
            "To wait for all but the newest few, write wgmma_wait(pending=1).",
        )
    op = t.emit(ops.WGMMA_WAIT, [word.value for word in result.words], (F32,) * len(result.words), count)
    return replace(result, words=tuple(Number(value, F32) for value in op.results))
