"""Views of buffers: indexing, slicing, reshaping and retyping, each with its checks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cube_magic.frontend.numbers.arithmetic import in_bounds
from cube_magic.frontend.numbers.promotion import alone, convert, fits, integer, known_integer
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.static_values import static_element, static_integer
from cube_magic.frontend.trace.values import Number, View, describe
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check, Fault
from cube_magic.ir.memory import MAX_RANK, ArrayParam
from cube_magic.ir.nodes import FALSE, TRUE, Constant, Value
from cube_magic.ir.types import I32, I64, WIDEST_ACCESS, Element, Scalar, Space, VectorType

_SAME_VALUE_DEPTH = 4


def dense_view(e: Emitter, reference: Value, element: Element, shape: Sequence[int]) -> View:
    """The whole of a shared, local or constant buffer."""
    zero = Constant(I32, 0)
    strides = tuple(Constant(I32, math.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    extents = tuple(Constant(I32, extent) for extent in shape)
    return View(reference, element, element.size, zero, extents, strides, TRUE, zero, e.memory_of(reference))


def argument_view(e: Emitter, param: ArrayParam) -> View:
    index = e.index_type

    def metadata(kind: ops.OpDef, axis: int) -> Value:
        return e.value(kind, type=index, attr=(param, axis))

    reference = e.value(ops.ARRAY, type=Space.GLOBAL, attr=param)
    reference.name = param.name
    shape = tuple(metadata(ops.EXTENT, axis) for axis in range(param.rank))
    strides = tuple(
        Constant(index, 1) if param.unit_stride and axis == param.rank - 1 else metadata(ops.STRIDE, axis)
        for axis in range(param.rank)
    )
    zero = Constant(index, 0)
    misalignment = zero if param.aligned else e.value(ops.MISALIGNMENT, type=index, attr=param)
    memory = e.memory_of(reference) if param.overlap is None else Constant(I32, -1 - param.overlap)
    return View(
        reference, param.element, param.element.size, zero, shape, strides, TRUE, misalignment, memory
    )


def extent_of(e: Emitter, extent: Value) -> int | Number:
    """A length as a kernel sees it: a compile-time value if it can be."""
    return int(extent.number) if isinstance(extent, Constant) else e.index(extent)


def size_of(e: Emitter, view: View) -> Value:
    return e.product(view.shape, view.offset.scalar)


def indexed(e: Emitter, view: View, index: Any) -> View:
    """`view[index]`, which has no axes left if it is one element."""
    indices = index if isinstance(index, tuple) else (index,)
    if len(indices) > len(view.shape):
        hint = "Its number is its `.value`." if not view.shape else "A vector's lane is b[i][k]."
        raise e.error(
            f"`{view.name}` has {_axes(len(view.shape))}, but {len(indices)} indices are given",
            hint if not view.shape or isinstance(view.element, VectorType) else "",
        )
    checked = e.checks == "all" or (e.checks == "default" and view.checked) or any(map(_is_negative, indices))
    offset, valid, inside = view.offset, view.valid, TRUE
    details: list[Value] = []
    kept: list[tuple[Value, Value]] = []
    for item, extent, stride in zip(indices, view.shape, view.strides):
        if isinstance(item, slice):
            start, length, step, ok = _slice(e, view, item, extent, checked)
            valid = e.both(valid, ok)
            kept.append((length, e.multiply(stride, step)))
        else:
            exact, start = _position(e, item, extent.scalar)
            if checked:
                inside = e.both(inside, _below(e, exact, extent))
                details += (exact, extent)
        offset = e.add(offset, e.multiply(start, stride))
    valid = e.both(valid, e.check(inside, Check(Fault.INDEX, view.name), *details))
    sliced = view.sliced or bool(kept)
    kept += zip(view.shape[len(indices) :], view.strides[len(indices) :])
    shape, strides = zip(*kept) if kept else ((), ())
    return View(
        view.reference,
        view.element,
        view.unit,
        offset,
        shape,
        strides,
        valid,
        view.misalignment,
        view.memory,
        view.checked,
        sliced,
        view.swizzled_row,
        view.barriers,
    )


def _is_negative(item: Any) -> bool:
    """`b[-1]` is known to be out of bounds, so it is checked even where nothing else is."""
    parts = (item.start, item.stop) if isinstance(item, slice) else (item,)
    return any((known_integer(part) or 0) < 0 for part in parts)


def _axes(count: int) -> str:
    return "1 axis" if count == 1 else f"{count} axes"


def _position(e: Emitter, item: Any, type: Scalar) -> tuple[Value, Value]:
    """An index with its true value, and as an offset's type."""
    if item is None or item is Ellipsis:
        raise e.error(
            f"`{'None' if item is None else '...'}` cannot be an index", "Give each axis a number or a slice."
        )
    if isinstance(item, list | View):
        raise e.error(f"{describe(item)} cannot be an index", "Gather in a loop, one element at a time.")
    x = integer(e, item, "an index")
    if isinstance(x, Number):
        return x.value, convert(e, x, type)
    exact = Constant(type, x) if fits(e, x, type) else alone(e, x).value
    return exact, Constant(type, x)


def _below(e: Emitter, index: Value, extent: Value) -> Value:
    wide = index.scalar if index.scalar.size > extent.scalar.size else extent.scalar
    return in_bounds(e, e.cast(index, wide), e.cast(extent, wide))


def _slice(
    e: Emitter, view: View, item: slice, extent: Value, checked: bool
) -> tuple[Value, Value, Value, Value]:
    """The start, the length, the step, and whether they are in bounds."""
    type = extent.scalar
    zero, one = Constant(type, 0), Constant(type, 1)
    step = 1 if item.step is None else static_integer(e, item.step, "a slice's step")
    if not 0 < step <= I32.max:
        raise e.error("a slice's step must be positive", "To go backwards, loop over `reversed(b)`.")
    low, start = (zero, zero) if item.start is None else _position(e, item.start, type)
    high, stop = (extent, extent) if item.stop is None else _position(e, item.stop, type)
    ok: Value = TRUE
    if checked:
        for bound, given in ((low, item.start), (high, item.stop)):
            ok = ok if given is None else e.both(ok, _below(e, bound, e.add(extent, one)))
        ok = e.check(ok, Check(Fault.SLICE, view.name), low, high, extent)
    if (known := _known_difference(stop, start)) is not None:
        return start, Constant(type, len(range(0, known, step))), Constant(type, step), ok
    length = e.select(ok, e.compute(ops.MAX, e.compute(ops.SUB, stop, start), zero), zero)
    if step > 1:
        length = e.add(e.compute(ops.FLOOR_DIV, e.compute(ops.SUB, length, one), Constant(type, step)), one)
    return start, length, Constant(type, step), ok


def _known_difference(a: Value, b: Value) -> int | None:
    """So that `x[i : i + 4]` and `x[4 * i : 4 * (i + 1)]` have a compile-time length."""
    (base_a, scale_a, shift_a), (base_b, scale_b, shift_b) = _affine(a), _affine(b)
    if base_a is None or base_b is None:
        return shift_a - shift_b if base_a is base_b else None
    return shift_a - shift_b if scale_a == scale_b and _same(base_a, base_b, _SAME_VALUE_DEPTH) else None


def _affine(value: Value, depth: int = _SAME_VALUE_DEPTH) -> tuple[Value | None, int, int]:
    """(base, scale, shift) such that the value is base * scale + shift."""
    if isinstance(value, Constant):
        return None, 0, int(value.number)
    op = value.op
    if depth and op and op.kind is ops.CAST and op.operands[0].scalar.is_signed and value.scalar.size >= 4:
        return _affine(op.operands[0], depth - 1)
    if depth and op and op.kind in (ops.ADD, ops.SUB, ops.MUL):
        left, right = (
            op.operands if op.kind is ops.SUB else sorted(op.operands, key=lambda x: isinstance(x, Constant))
        )
        if isinstance(right, Constant):
            (base, scale, shift), by = _affine(left, depth - 1), int(right.number)
            if op.kind is ops.MUL:
                return base, scale * by, shift * by
            return base, scale, shift + (by if op.kind is ops.ADD else -by)
    return value, 1, 0


def _same(a: Value, b: Value, depth: int) -> bool:
    if a == b:
        return True
    if not (depth and a.op and b.op and a.op.kind is b.op.kind and a.op.kind.evaluate and a.type is b.type):
        return False
    return all(_same(x, y, depth - 1) for x, y in zip(a.op.operands, b.op.operands))


def require(e: Emitter, view: View, condition: Value, message: str, *details: Value) -> View:
    """The view, valid only where the condition holds. `message` is a template for the details."""
    if condition == FALSE and all(isinstance(detail, Constant) for detail in details):
        raise e.error(message.format(*(detail.number for detail in details if isinstance(detail, Constant))))
    return replace(
        view, valid=e.both(view.valid, e.check(condition, Check(Fault.VIEW, view.name, message), *details))
    )


def reshaped(e: Emitter, view: View, *shape: Any) -> View:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
    inferred = [axis for axis, size in enumerate(sizes) if known_integer(size) == -1]
    if len(sizes) > MAX_RANK or len(inferred) > 1:
        raise e.error(f"a shape has at most {MAX_RANK} axes, and at most one of them is -1")
    type = view.offset.scalar
    size = e.cast(size_of(e, view), I64)
    extents = [convert(e, integer(e, extent, "a shape"), I64) for extent in sizes]
    for axis in inferred:
        others = e.product(extents[:axis] + extents[axis + 1 :], I64)
        extents[axis] = e.compute(ops.FLOOR_DIV, size, others)
    sound = e.both(e.compute(ops.EQ, e.product(extents, I64), size), _product_fits(e, extents, type))
    message = (
        f"`{view.name}` has {{}} elements, so it cannot take the shape ({', '.join(['{}'] * len(extents))})"
    )
    view = require(e, view, sound, message, size, *extents)
    even, step = _evenly_spaced(e, view)
    view = require(
        e, view, even, f"`{view.name}` cannot be reshaped, since its rows do not follow one another"
    )
    new_shape = [e.cast(extent, type) for extent in extents]
    strides = [e.product([step, *new_shape[axis + 1 :]], type) for axis in range(len(new_shape))]
    return replace(view, shape=tuple(new_shape), strides=tuple(strides), sliced=True)


def _product_fits(e: Emitter, extents: Sequence[Value], type: Scalar) -> Value:
    """Whether no extent is negative, and no product of the first ones is too large for the type, or wraps."""
    fits: Value = TRUE
    product: Value = Constant(I64, 1)
    for position, extent in enumerate(extents):
        fits = e.both(fits, in_bounds(e, extent, Constant(I64, type.max)))
        if position and type is I64:
            fits = e.both(fits, e.compute(ops.EQ, e.compute(ops.MUL_HI, product, extent), Constant(I64, 0)))
        product = e.multiply(product, extent)
        if 0 < position < len(extents) - 1:
            fits = e.both(fits, in_bounds(e, product, Constant(I64, type.max)))
    return fits


def _evenly_spaced(e: Emitter, view: View) -> tuple[Value, Value]:
    """Whether one stride steps through all the elements in order, and that stride."""
    type = view.offset.scalar
    one = Constant(type, 1)
    if len(view.shape) < 2:
        return TRUE, view.strides[0] if view.strides else one
    step = view.strides[0]
    for extent, stride in zip(view.shape[1:], view.strides[1:]):
        step = e.select(e.compute(ops.GT, extent, one), stride, step)
    even: Value = TRUE
    expected = step
    for extent, stride in zip(reversed(view.shape), reversed(view.strides)):
        even = e.both(even, e.either(e.compute(ops.EQ, extent, one), e.compute(ops.EQ, stride, expected)))
        expected = e.multiply(expected, extent)
    return e.either(even, e.compute(ops.EQ, size_of(e, view), Constant(type, 0))), step


def retyped(e: Emitter, view: View, type: Any) -> View:
    element = static_element(e, type, "the type of a view")
    old, new = view.element.size, element.size
    if view.swizzled_row and new > WIDEST_ACCESS:
        raise e.error(
            f"a swizzle moves pieces of {WIDEST_ACCESS} bytes, so `{view.name}` cannot be viewed as {element}"
        )
    e.alignments.append((view.reference, element.align))
    if old == new:
        return replace(view, element=element)
    if not view.shape:
        raise e.error(f"one {view.element} cannot be viewed as {element}, which has another size")
    view = _in_units_of(e, view, min(view.unit, new))
    index = view.offset.scalar
    *rows, length = view.shape
    *row_strides, stride = view.strides
    cannot = f"`{view.name}` cannot be viewed as {element}"
    dense = e.compute(ops.EQ, stride, Constant(index, old // view.unit))
    dense = e.either(dense, e.compute(ops.LE, length, Constant(index, 1)))
    view = require(e, view, dense, f"{cannot}: its last axis is not contiguous")
    if new < old:
        length = e.multiply(length, Constant(index, old // new))
    else:
        message = f"{cannot}: its last axis has {{}} elements, which is not a multiple of {new // old}"
        view = require(e, view, divides(e, new // old, length), message, length)
        length = e.compute(ops.SHR, length, Constant(index, (new // old).bit_length() - 1))
        view = require_alignment(e, view, min(new, WIDEST_ACCESS), cannot)
    strides = (*row_strides, Constant(index, new // view.unit))
    return replace(view, element=element, shape=(*rows, length), strides=strides, sliced=True)


def require_alignment(e: Emitter, view: View, align: int, cannot: str) -> View:
    if view.element.size >= align:
        return view
    index = view.offset.scalar
    unit = Constant(index, view.unit)
    aligned = divides(e, align, e.add(view.misalignment, e.multiply(view.offset, unit)))
    for extent, stride in zip(view.shape[:-1], view.strides):
        single = e.compute(ops.LE, extent, Constant(index, 1))
        aligned = e.both(aligned, e.either(divides(e, align // view.unit, stride), single))
    return require(e, view, aligned, f"{cannot}: its address and strides lack the alignment of {align} bytes")


def divides(e: Emitter, power_of_two: int, value: Value) -> Value:
    low_bits = e.compute(ops.AND, value, Constant(value.scalar, power_of_two - 1))
    return e.compute(ops.EQ, low_bits, Constant(value.scalar, 0))


def _in_units_of(e: Emitter, view: View, unit: int) -> View:
    factor = Constant(view.offset.scalar, view.unit // unit)
    strides = tuple(e.multiply(stride, factor) for stride in view.strides)
    return replace(view, unit=unit, offset=e.multiply(view.offset, factor), strides=strides)


def transposed(view: View) -> View:
    return replace(view, shape=view.shape[::-1], strides=view.strides[::-1], sliced=True)


def lanes_view(e: Emitter, view: View) -> View:
    """The lanes of one vector element, as a 1-D buffer."""
    scalar, index = view.element.scalar, view.offset.scalar
    view = _in_units_of(e, view, min(view.unit, scalar.size))
    step = Constant(index, scalar.size // view.unit)
    return replace(view, element=scalar, shape=(Constant(index, view.element.lanes),), strides=(step,))
