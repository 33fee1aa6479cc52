"""Matrix loads and products. Each is one helper function, so a kernel may have hundreds."""

from __future__ import annotations

from collections.abc import Sequence

from cube_magic.backends.cpu.addresses import address_of
from cube_magic.backends.cpu.conversions import convert
from cube_magic.backends.cpu.emitter import Emitter, Rule
from cube_magic.backends.cpu.llvm import INT16, INT32, Function, Reg, zero
from cube_magic.backends.cpu.plane import Lanes, Plane
from cube_magic.backends.cpu.vector_shapes import LANES
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.ir.types import F32, U32, Scalar

_BLOCKS = 4
_ROW = INT32.times(4)
_BLOCK = INT16.times(64)


def _load(e: Emitter, op: Op) -> list[Lanes]:
    """The lanes' rows, end to end, are the four results."""
    address = address_of(e, op, U32.size)

    def body(plane: Plane, base: Reg, index: Lanes) -> Reg:
        f, read = plane.f, plane.reader(index)
        f.return_if(plane.none(plane.mask), lambda: zero(INT32.times(_BLOCKS * LANES)))
        rows = f.variable(INT32.times(_BLOCKS * LANES), 0)
        with plane.each_lane() as lane:
            row = f.load(_ROW, f.offset(base, read(lane), address.unit))
            f.store(row, f.offset(rows.address, lane, _ROW.size))
        if op.kind is ops.LOAD_MATRICES_TRANSPOSED:
            with f.counted(_BLOCKS) as number:
                block = f.offset(rows.address, number, _BLOCK.size)
                f.store(f.shuffle(f.load(_BLOCK, block), [at % 8 * 8 + at // 8 for at in range(64)]), block)
        return f.get(rows)

    index = e.from_vector(address.index.type, e.vector(address.index))
    words = e.outlined(
        f"{op.kind}.{address.unit}", body, address.base, index, mask=e.where(e[op.operands[2]])
    )
    return [e.from_vector(U32, block) for block in e.f.split(words, _BLOCKS)]


def _multiply(e: Emitter, op: Op) -> list[Lanes]:
    def body(plane: Plane, *operands: Reg) -> Reg:
        f = plane.f
        a, b, c = operands[:4], operands[4:6], operands[6:]
        sums = [f.variable(vector.type, vector) for vector in c]
        by_depth = f.variable(a[0].type.times(6 * LANES))
        for at, vector in enumerate((a[0], a[1], b[0], a[2], a[3], b[1])):
            f.store(vector, f.offset(by_depth.address, at * vector.type.size))
        with f.counted(2 if op.attr is F32 else 4) as step:
            start = f.offset(by_depth.address, f.op("and", step, 1), 3 * a[0].type.size)
            words = [f.load(a[0].type, f.offset(start, at * a[0].type.size)) for at in range(3)]
            factors = [_as_floats(f, word, op.attr, f.op("lshr", step, 1)) for word in words]
            for variable, total in zip(sums, _add_products(f, factors, [f.get(v) for v in sums])):
                f.set(variable, total)
        return f.concatenate([f.get(variable) for variable in sums])

    sums = e.outlined(f"mma.{op.attr}", body, *(e.vector(value) for value in e.all(op.operands)))
    return [e.from_vector(F32, vector) for vector in e.f.split(sums, 4)]


def _as_floats(f: Function, words: Reg, type: Scalar, half: Reg) -> Reg:
    if type is F32:
        return words
    return convert(f, f.resize(f.op("lshr", words, f.splat(f.op("mul", half, 16), LANES)), INT16), type, F32)


def _add_products(f: Function, factors: Sequence[Reg], sums: Sequence[Reg]) -> Sequence[Reg]:
    """Each factor is 8 x 4 in lane order, the last being transposed."""
    upper, lower, right = factors
    for k in range(4):
        rows = [f.shuffle(left, [lane // 4 * 4 + k for lane in range(LANES)]) for left in (upper, lower)]
        columns = [
            f.shuffle(right, [(lane % 4 * 2 + odd) * 4 + k for lane in range(LANES)]) for odd in (0, 1)
        ]
        sums = [
            f.intrinsic("fmuladd", rows[at // 2], columns[at % 2], total) for at, total in enumerate(sums)
        ]
    return sums


RULES: dict[ops.OpDef, Rule] = {**dict.fromkeys(ops.MATRIX_LOADS, _load), ops.MMA: _multiply}
