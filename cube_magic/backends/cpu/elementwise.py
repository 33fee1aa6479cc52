"""Applies an elementwise op to a plane in the cheapest way that its operands' shapes allow."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from cube_magic.backends.cpu import vector_shapes
from cube_magic.backends.cpu.arithmetic import C_LIBRARY, DIVISIONS, RULES, divide_as_floats
from cube_magic.backends.cpu.conversions import convert
from cube_magic.backends.cpu.llvm import INT32, INT64, Function, Reg, constant, zero
from cube_magic.backends.cpu.plane import Lanes, Plane, machine_type
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Region, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import BOOL, HALVES, Scalar
from cube_magic.lowering.math import EXPANSIONS

ELEMENTWISE = frozenset({*RULES, *EXPANSIONS, ops.CAST, ops.BITCAST})

_LONGEST_INLINED = 8
_LOGIC = frozenset({ops.AND, ops.OR, ops.XOR, ops.NOT})
_MIRRORED = {ops.GT: ops.LT, ops.LT: ops.GT, ops.LE: ops.GE, ops.GE: ops.LE, ops.EQ: ops.EQ, ops.NE: ops.NE}


def apply(plane: Plane, kind: OpDef, *operands: Lanes | int, to: Scalar | None = None) -> Lanes:
    """An integer stands for a constant of the type of the operand before it. `to` is for conversions."""
    values: list[Lanes] = []
    for operand in operands:
        values.append(operand if isinstance(operand, Lanes) else Lanes.of_number(values[-1].type, operand))
    source, divisor = values[0].type, values[-1].shape.number or 0
    if kind in DIVISIONS and 0 < divisor <= 1 << 30 and divisor.bit_count() == 1:
        if kind in (ops.MOD, ops.REMAINDER):
            return apply(plane, ops.AND, values[0], divisor - 1)
        return apply(plane, ops.SHR, values[0], divisor.bit_length() - 1)
    result = to or (kind.typing and kind.typing([value.type for value in values]))
    assert isinstance(result, Scalar), (kind, values)
    shape = vector_shapes.of_result(kind, [value.shape for value in values], source, result)
    if shape.is_varying:
        return _apply_varying(plane, kind, values, result)
    if _starts_at_zero(kind, values, shape):
        return Lanes(result, shape, (zero(machine_type(result)),) * shape.rows)
    rows = zip(*(plane.bases(value, shape.width) for value in values))
    return Lanes(result, shape, tuple(_compute(plane, kind, source, result, *row) for row in rows))


def _starts_at_zero(kind: OpDef, values: Sequence[Lanes], shape: vector_shapes.Shape) -> bool:
    """`UNIT_POS % 16`, say. Knowing it here lets rows share their loads."""
    period = (values[-1].shape.number or 0) + 1 if kind is ops.AND else 0
    return period > 1 and (1 << values[0].shape.narrowed(shape.width).zeros) % period == 0


def _compute(plane: Plane, kind: OpDef, source: Scalar, result: Scalar, *operands: Reg) -> Reg:
    f = plane.f
    if kind is ops.CAST:
        return convert(f, operands[0], source, result)
    if kind is ops.BITCAST:
        return f.cast("bitcast", operands[0], machine_type(result))
    if body := plane.definitions.get((kind, source)):
        return _inline(plane, body, operands)
    return RULES[kind](f, source, *operands)


def _inline(plane: Plane, body: Region, arguments: Sequence[Reg]) -> Reg:
    found, width = dict(zip(body.args, arguments)), arguments[0].type.width

    def register(value: Value) -> Reg:
        if not isinstance(value, Constant):
            return found[value]
        return constant(machine_type(value.scalar).times(width), value.number)

    for op in body.ops[:-1]:
        operands = map(register, op.operands)
        found[op.result] = _compute(plane, op.kind, op.operands[0].scalar, op.result.scalar, *operands)
    return found[body.terminator.operands[0]]


def _apply_varying(plane: Plane, kind: OpDef, values: Sequence[Lanes], result: Scalar) -> Lanes:
    source = values[0].type
    if result is BOOL and (bits := _as_bits(plane, kind, values)):
        return Lanes.of_bits(bits)
    if kind is ops.SELECT and values[0].shape.is_uniform:
        chosen = plane.f.select(values[0].parts[0], plane.vector(values[1]), plane.vector(values[2]))
        return plane.from_vector(result, chosen)

    def together(plane: Plane, *values: Lanes) -> Reg:
        vectors = [plane.vector(value) for value in values]
        if kind in DIVISIONS and values[1].shape.number is None:
            return divide_as_floats(plane.f, kind, source, *vectors)
        return _compute(plane, kind, source, result, *vectors)

    def one_by_one(plane: Plane, *values: Lanes) -> Reg:
        return plane.map_lanes(machine_type(result), partial(_compute, plane, kind, source, result), values)

    body = plane.definitions.get((kind, source))
    if not body and _has_no_vector_code(kind, values):
        return plane.from_vector(result, plane.outlined(kind.name, one_by_one, *values))
    if len(body.ops) > _LONGEST_INLINED if body else _is_bulky(kind, values, result):
        vectors = [plane.from_vector(source, plane.vector(value)) for value in values]
        return plane.from_vector(result, plane.outlined(f"{kind}.{result}", together, *vectors))
    return plane.from_vector(result, together(plane, *values))


def _has_no_vector_code(kind: OpDef, values: Sequence[Lanes]) -> bool:
    source = values[0].type
    if kind in DIVISIONS:
        return source.bits == 64
    return kind in C_LIBRARY or (kind is ops.MUL_HI and source.bits == 64)


def _is_bulky(kind: OpDef, values: Sequence[Lanes], result: Scalar) -> bool:
    source = values[0].type
    if kind is ops.CAST:
        integer = source if result.is_float else result
        return result in HALVES or (source.is_float != result.is_float and integer.bits == 64)
    return kind in (ops.PACK_F16, ops.PACK_BF16) or (kind in DIVISIONS and values[1].shape.number is None)


def _as_bits(plane: Plane, kind: OpDef, values: Sequence[Lanes]) -> Reg | None:
    """A varying condition that scalar code can work out."""
    if kind is ops.SELECT:
        return plane.blend(*map(plane.bits, values))
    if kind in _LOGIC:
        return RULES[kind](plane.f, BOOL, *map(plane.bits, values))
    if kind in _MIRRORED and values[0].shape.is_flat:
        kind, values = _MIRRORED[kind], values[::-1]
    if kind not in _IN_A_ROW or values[0].shape.step != 1 or not values[1].shape.is_flat:
        return None
    x, other = values
    rule, negated = _IN_A_ROW[kind]
    if rule is not _lane_equal and not x.shape.stays_in_block():
        return None
    f, width = plane.f, min(x.shape.width, other.shape.width)
    signed = x.type.is_signed and kind is not ops.IN_BOUNDS
    rows = [rule(f, *row, width, signed) for row in zip(plane.bases(x, width), plane.bases(other, width))]
    bits = reduce(partial(f.op, "or"), (f.op("shl", row, n * width) for n, row in enumerate(rows)))
    return f.op("xor", bits, -1) if negated else bits


def _lane_equal(f: Function, base: Reg, other: Reg, width: int, signed: bool) -> Reg:
    lane = f.op("sub", other, base)
    return f.select(f.compare("ult", lane, width), f.op("shl", constant(INT32, 1), f.resize(lane, INT32)), 0)


def _lanes_below(f: Function, base: Reg, limit: Reg, width: int, signed: bool) -> Reg:
    room = f.op("sub", f.intrinsic("smax" if signed else "umax", limit, base), base)
    count = f.resize(f.intrinsic("umin", room, width), INT64)
    return f.resize(f.op("sub", f.op("shl", constant(INT64, 1), count), 1), INT32)


def _lanes_up_to(f: Function, base: Reg, limit: Reg, width: int, signed: bool) -> Reg:
    return f.op("or", _lanes_below(f, base, limit, width, signed), _lane_equal(f, base, limit, width, signed))


# For a row that counts up by one, against one number: what gives the lanes' bits, and whether to invert them.
_IN_A_ROW = {
    ops.EQ: (_lane_equal, False),
    ops.NE: (_lane_equal, True),
    ops.LT: (_lanes_below, False),
    ops.IN_BOUNDS: (_lanes_below, False),
    ops.GE: (_lanes_below, True),
    ops.LE: (_lanes_up_to, False),
    ops.GT: (_lanes_up_to, True),
}
