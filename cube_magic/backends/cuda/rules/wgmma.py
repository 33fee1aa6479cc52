"""A product of four planes, as one `asm` from its fence to its commit, so that no move comes between them."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from cube_magic.backends.cuda.syntax import Expr, call, choice, infix
from cube_magic.backends.cuda.writer import Rule, Writer
from cube_magic.ir import ops
from cube_magic.ir.attributes import Box
from cube_magic.ir.hopper import PRODUCT_STEP, SWIZZLE_ROWS, boxes_of, registers_of
from cube_magic.ir.nodes import TRUE, Op, Value
from cube_magic.ir.ops import OpDef

_SWIZZLE_OF_ROW = {128: 1, 64: 2, 32: 3}
_GRAIN = 16
"""A descriptor counts in so many bytes."""
_WORDS_IN_STEP = 4
_LINE_WIDTH = 104


def _runs_along_rows(tile: Box, is_right: bool) -> bool:
    """Whether the product's depth is contiguous: PTX's K-major."""
    return tile.transposed == is_right


def _descriptor(w: Writer, tile: Box, address: Sequence[Value], is_right: bool) -> Expr:
    """Where the guard is false it names the buffer's start, since all the units must go on together."""
    reference, offset, guard = address
    leading = _GRAIN if _runs_along_rows(tile, is_right) else tile.panel_stride
    layout = _SWIZZLE_OF_ROW[tile.row_bytes] << 62
    layout |= SWIZZLE_ROWS * tile.row_bytes // _GRAIN << 32 | leading // _GRAIN << 16
    start = w[offset] if guard == TRUE else choice(w[guard], w[offset], Expr("0"))
    return call("matrix_descriptor", infix(call("shared_address", w[reference]), "+", start), f"{layout:#x}")


def _advance(tile: Box, is_right: bool, depth: int) -> int:
    """What a descriptor grows by, from the tile's start to a depth."""
    if not _runs_along_rows(tile, is_right):
        return depth * tile.row_bytes // _GRAIN
    panel, column = divmod(depth, tile.columns)
    return (panel * tile.panel_stride + column * tile.element.size) // _GRAIN


def _instructions(op: Op) -> Iterator[str]:
    """The operands are the sums, B's descriptor, and A's descriptor or words."""
    right, count, adds = op.attr[0], len(op.results), bool(registers_of(op)[1])
    (depth, columns), type = right.shape, right.element
    sides = [("b", right, True), *(("a", tile, False) for tile in op.attr[1:])]
    transposes = ", ".join(
        str(int(not _runs_along_rows(tile, is_right))) for _, tile, is_right in sides[::-1]
    )
    half = count // 2
    sums = ", ".join(f"%{row + pair + k}" for pair in range(0, half, 2) for row in (0, half) for k in (0, 1))
    yield "{ .reg .b64 a, b; .reg .b32 low, high; wgmma.fence.sync.aligned;"
    for step in range(depth // PRODUCT_STEP):
        for place, (name, tile, is_right) in enumerate(sides):
            advance = _advance(tile, is_right, step * PRODUCT_STEP)
            moved = f"mov.b64 {{low, high}}, %{count + place}; add.u32 low, low, {advance};"
            yield f"{moved} mov.b64 {name}, {{low, high}};"
        words = ", ".join(f"%{count + 1 + _WORDS_IN_STEP * step + k}" for k in range(_WORDS_IN_STEP))
        yield (
            f"wgmma.mma_async.sync.aligned.m64n{columns}k{PRODUCT_STEP}.f32.{type}.{type} {{{sums}}}, "
            f"{'a' if len(sides) == 2 else f'{{{words}}}'}, b, {int(adds or step > 0)}, 1, 1, {transposes};"
        )
    yield "wgmma.commit_group.sync.aligned; }"


def _product(w: Writer, op: Op) -> None:
    words, sums = registers_of(op)
    descriptors = [_descriptor(w, *side, is_right=not place) for place, side in enumerate(boxes_of(op))]
    name = _gather(w, op, sums)
    w.statement("asm volatile(")
    with w.indented():
        for instruction in _instructions(op):
            for piece in textwrap.wrap(instruction, _LINE_WIDTH):
                w.line(f'"{piece} "')
        mode = "+f" if sums else "=f"
        _list(w, ": ", (f'"{mode}"({name}.lane[{lane}])' for lane in range(len(op.results))))
        inputs = [*(f'"l"({each})' for each in descriptors), *(f'"r"({w[word]})' for word in words)]
        _list(w, ": ", inputs, ' : "memory");')


def _wait(w: Writer, op: Op) -> None:
    w.statement(f"wgmma_wait<{op.attr}>();")
    if op.results:
        name = _gather(w, op, op.operands)
        w.line(f"{name} = waited_for({name});")


def _gather(w: Writer, op: Op, values: Sequence[Value]) -> Expr:
    """A variable whose lanes are the op's results, and start as the values."""
    name = w.plan.names.fresh(op.results[0].name or "sums")
    w.statement(f"Vector<f32, {len(op.results)}> {name}{' = {{' if values else ';'}")
    if values:
        with w.indented():
            _list(w, "", (w[value].text for value in values), "}};")
    for lane, result in enumerate(op.results):
        w[result] = Expr(f"{name}.lane[{lane}]")
    return Expr(name)


def _list(w: Writer, before: str, items: Iterable[str], after: str = "") -> None:
    text = before + ", ".join(items) + after
    for row in textwrap.wrap(text, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False):
        w.line(row)


RULES: dict[OpDef, Rule] = {ops.WGMMA: _product, ops.WGMMA_WAIT: _wait}
