"""Views as the boxes that Hopper's copy engine and tensor cores take."""

from __future__ import annotations

from typing import Any

from cube_magic.frontend.memory.addresses import BANK_BYTES, known_factor
from cube_magic.frontend.memory.views import divides, require, transposed
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.values import View, describe
from cube_magic.ir.attributes import Box
from cube_magic.ir.hopper import SWIZZLE_ROWS
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.types import Scalar, Space

_PANELS_HINT = "Keep a wider matrix as panels: (4, 64, 64) is 64 rows of 256 columns."


def box_of(e: Emitter, view: Any, what: str) -> tuple[Box, tuple[Value, Value, Value]]:
    """The box, and its reference, its offset in bytes and its guard."""
    if not isinstance(view, View) or view.space is not Space.SHARED or view.barriers:
        raise e.error(f"{what} must be a view of shared memory, not {describe(view)}")
    if not isinstance(view.element, Scalar) or not 1 <= len(view.shape) <= 3:
        raise e.error(f"{what} must hold numbers, in one row, a matrix or a stack of panels", _PANELS_HINT)
    size = view.element.size
    strides = [int(stride.number) * view.unit for stride in view.strides if isinstance(stride, Constant)]
    if not view.static_shape or not all(view.static_shape) or len(strides) < len(view.shape):
        raise e.error(
            f"the shape and strides of {what} must be known at compile time, and it cannot be empty"
        )
    is_transposed = strides[-1] != size == strides[0]
    if is_transposed:
        view, strides = transposed(view), strides[::-1]
    panels, rows, columns = (1, 1, *(view.static_shape or ()))[-3:]
    panel_stride, row_stride, stride = (0, 0, *strides)[-3:]
    row = columns * size
    if stride != size or (rows > 1 and row_stride != row) or view.swizzled_row not in (0, row):
        raise e.error(f"{what} must be whole rows of `{view.name}` that follow one another", _PANELS_HINT)
    if view.swizzled_row > BANK_BYTES:
        raise e.error(f"Hopper swizzles rows of up to {BANK_BYTES} bytes, and these have {row}", _PANELS_HINT)
    align = max(BANK_BYTES, SWIZZLE_ROWS * view.swizzled_row)
    panel_stride *= panels > 1
    box = Box(view.element, panels, rows, columns, panel_stride, bool(view.swizzled_row), is_transposed)
    e.alignments.append((view.reference, align))
    offset = e.multiply(view.offset, Constant(view.offset.scalar, view.unit))
    message = f"{what} must start on a multiple of {align} bytes of `{view.name}`"
    if panel_stride % align:
        raise e.error(f"each panel of {message}, and they are {panel_stride} bytes apart")
    return box, (view.reference, offset, require_multiple(e, view, offset, align, message).valid)


def require_multiple(e: Emitter, view: View, value: Value, factor: int, message: str) -> View:
    if known_factor(value) % factor == 0:
        return view
    return require(e, view, divides(e, factor, value), f"{message}, not on {{}}", value)
