"""Declarations of shared and local memory."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from cube_magic.frontend.memory.addresses import BANK_BYTES
from cube_magic.frontend.memory.views import dense_view
from cube_magic.frontend.trace.limits import MAX_BUFFER_BYTES, MAX_LOCAL_BYTES, MAX_SHARED_BUFFERS
from cube_magic.frontend.trace.static_values import static_element, static_integer
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import View, describe
from cube_magic.ir import ops
from cube_magic.ir.memory import MAX_RANK, Buffer
from cube_magic.ir.types import WIDEST_ACCESS, Space
from cube_magic.language.intrinsics import NAMES
from cube_magic.language.types import element_of

MAX_ALIGN = 1024


@implements(NAMES["SharedMemory"])
def shared_memory(t: Tracer, dtype: Any, shape: Any = (), align: Any = None, swizzle: Any = False) -> View:
    buffer = _buffer(t, Space.SHARED, dtype, shape)
    if align is not None:
        align = static_integer(t, align, "`align`")
        if not 0 < align <= MAX_ALIGN or align.bit_count() != 1:
            raise t.error(f"`align` must be a power of two up to {MAX_ALIGN}, not {describe(align)}")
        buffer.align = max(buffer.align, align)
    if buffer.size > MAX_BUFFER_BYTES:
        raise t.error(
            f"this buffer needs {buffer.size:,} B of shared memory, and no GPU has more than a few hundred KiB"
        )
    if sum(space is Space.SHARED for space, _ in t.buffers) > MAX_SHARED_BUFFERS:
        raise t.error(
            f"the kernel declares more than the limit of {MAX_SHARED_BUFFERS} shared buffers",
            "Each unrolled pass and each call of a helper declares its own. Declare one, with one more axis.",
        )
    view = dense_view(t, t.value(ops.SHARED, type=Space.SHARED, attr=buffer), buffer.element, buffer.shape)
    return _swizzled(t, view, buffer) if static_integer(t, swizzle, "`swizzle`") else view


def _swizzled(t: Tracer, view: View, buffer: Buffer) -> View:
    row = buffer.shape[-1] * buffer.element.size if len(buffer.shape) > 1 else 0
    if row < 2 * WIDEST_ACCESS or row.bit_count() != 1 or buffer.element.size > WIDEST_ACCESS:
        raise t.error(
            f"a swizzled buffer has rows of 32, 64, 128, ... bytes and elements of at most {WIDEST_ACCESS}",
            "Give it two axes or more, and make the last one a power of two.",
        )
    buffer.align = max(buffer.align, BANK_BYTES)
    return replace(view, swizzled_row=row)


@implements(NAMES["LocalArray"])
def local_array(t: Tracer, dtype: Any, shape: Any) -> View:
    buffer = _buffer(t, Space.LOCAL, dtype, shape)
    total = sum(other.size for space, other in t.buffers if space is Space.LOCAL)
    if total > MAX_LOCAL_BYTES:
        raise t.error(
            f"local arrays need {total:,} B in each unit, over the limit of {MAX_LOCAL_BYTES:,} B",
            "Use shared memory, or a row of an array argument for each unit.",
        )
    return dense_view(t, t.value(ops.LOCAL, type=Space.LOCAL, attr=buffer), buffer.element, buffer.shape)


def _buffer(t: Tracer, space: Space, dtype: Any, shape: Any) -> Buffer:
    if element_of(dtype) is None and element_of(shape) is not None:
        raise t.error("the type comes first, then the shape", f"Write ({element_of(shape)}, shape).")
    element = static_element(t, dtype, "a buffer's type")
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    extents = tuple(static_integer(t, size, f"the shape of {space} memory") for size in sizes)
    if len(extents) > MAX_RANK:
        raise t.error(f"a buffer has at most {MAX_RANK} axes, not {len(extents)}")
    if not all(0 <= extent <= MAX_BUFFER_BYTES for extent in extents):
        wrong = next(extent for extent in extents if not 0 <= extent <= MAX_BUFFER_BYTES)
        raise t.error(f"an axis of {space} memory cannot have {describe(wrong)} as its length")
    buffer = Buffer(str(space), element, extents, element.align, t.span)
    t.buffers.append((space, buffer))
    return buffer
