"""Plane ops. The lanes that take part are those of the mask, so these are right under any branch."""

from __future__ import annotations

import math
from collections.abc import Callable

from cube_magic.backends.cpu.arithmetic import RULES as ARITHMETIC
from cube_magic.backends.cpu.elementwise import apply
from cube_magic.backends.cpu.emitter import Emitter, Rule
from cube_magic.backends.cpu.llvm import INT32, INT64, Reg, constant, zero
from cube_magic.backends.cpu.plane import LANE_NUMBER, Lanes, Plane, machine_type
from cube_magic.backends.cpu.vector_shapes import LANES
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import BOOL, U64, Scalar

_NEUTRAL: dict[OpDef, Callable[[Scalar], float]] = {
    ops.ADD: lambda type: -0.0,
    ops.MUL: lambda type: 1,
    ops.MIN: lambda type: math.nan if type.is_float else type.max,
    ops.MAX: lambda type: math.nan if type.is_float else type.min,
}


def _with_neutral_elsewhere(plane: Plane, combine: OpDef, value: Lanes) -> tuple[Reg, Reg]:
    vector = plane.vector(value)
    neutral = constant(vector.type, _NEUTRAL[combine](value.type))
    return plane.blend(plane.mask, vector, neutral), neutral


def _reduction(combine: OpDef) -> Rule:
    def rule(e: Emitter, op: Op) -> Lanes:
        value = e[op.operands[0]]
        vector, _ = _with_neutral_elsewhere(e, combine, value)
        while vector.type.width > 1:
            vector = ARITHMETIC[combine](e.f, value.type, *e.f.split(vector, 2))
        return Lanes.uniform(value.type, e.f.extract(vector, 0))

    return rule


def _scan(e: Emitter, op: Op) -> Lanes:
    def body(plane: Plane, value: Lanes) -> Reg:
        f = plane.f
        vector, neutral = _with_neutral_elsewhere(plane, ops.ADD, value)

        def moved_up(vector: Reg, distance: int, filler: Reg) -> Reg:
            return f.shuffle(filler, range(LANES - distance, 2 * LANES - distance), vector)

        if op.kind is ops.PLANE_EXCLUSIVE_SUM:
            vector = moved_up(vector, 1, zero(vector.type))
        for distance in (1, 2, 4, 8, 16):
            vector = ARITHMETIC[ops.ADD](f, value.type, vector, moved_up(vector, distance, neutral))
        return vector

    return e.from_vector(op.result.scalar, e.outlined(op.kind.name, body, e[op.operands[0]]))


# The source lane of each shuffle, from a lane's own number and the operand: on numbers, and as an op.
_SOURCES: dict[OpDef, tuple[Callable[[int, int], int], OpDef | None]] = {
    ops.PLANE_SHUFFLE: (lambda own, given: given, None),
    ops.PLANE_SHUFFLE_XOR: (lambda own, given: own ^ given, ops.XOR),
    ops.PLANE_SHUFFLE_UP: (lambda own, given: own - given, ops.SUB),
    ops.PLANE_SHUFFLE_DOWN: (lambda own, given: own + given, ops.ADD),
}


def _shuffle(e: Emitter, op: Op) -> Lanes:
    value, given = e.all(op.operands)
    on_numbers, as_op = _SOURCES[op.kind]
    if given.shape.number is not None:
        sources = [on_numbers(lane, given.shape.number) for lane in range(LANES)]
        return e.from_vector(value.type, _permuted(e, e.vector(value), sources))
    source = apply(e, as_op, LANE_NUMBER, given) if as_op else given
    vector = e.from_vector(value.type, e.vector(value))
    return e.from_vector(value.type, e.outlined("shuffle", _picked, vector, source))


def _permuted(plane: Plane, vector: Reg, sources: list[int]) -> Reg:
    f = plane.f
    sources = [source if 0 <= source < LANES else own for own, source in enumerate(sources)]
    return f.select(f.shuffle(plane.spread(plane.mask), sources), f.shuffle(vector, sources), vector)


def _picked(plane: Plane, value: Lanes, source: Lanes) -> Reg:
    f, read = plane.f, plane.reader(value)

    def takes_part(lane: Reg) -> Reg:
        running = plane.lane(Lanes.of_bits(plane.mask), f.op("and", lane, LANES - 1))
        return f.op("and", running, f.compare("ult", lane, LANES))

    if source.shape.is_uniform:
        picked = f.splat(read(f.op("and", source.parts[0], LANES - 1)), LANES)
        return f.select(takes_part(source.parts[0]), picked, value.parts[0])
    return plane.map_lanes(
        machine_type(value.type),
        lambda lane, own: read(f.select(takes_part(lane), lane, own)),
        [source, LANE_NUMBER],
    )


def _elect(e: Emitter, op: Op) -> Lanes:
    return Lanes.of_bits(e.f.op("and", e.mask, e.f.op("sub", zero(INT32), e.mask)))


RULES: dict[OpDef, Rule] = {
    ops.PLANE_SUM: _reduction(ops.ADD),
    ops.PLANE_PROD: _reduction(ops.MUL),
    ops.PLANE_MIN: _reduction(ops.MIN),
    ops.PLANE_MAX: _reduction(ops.MAX),
    ops.PLANE_INCLUSIVE_SUM: _scan,
    ops.PLANE_EXCLUSIVE_SUM: _scan,
    ops.PLANE_ALL: lambda e, op: Lanes.uniform(BOOL, e.none(e.unless(e[op.operands[0]]))),
    ops.PLANE_ANY: lambda e, op: Lanes.uniform(BOOL, e.any(e.where(e[op.operands[0]]))),
    ops.PLANE_BALLOT: lambda e, op: Lanes.uniform(U64, e.f.resize(e.where(e[op.operands[0]]), INT64)),
    ops.PLANE_ELECT: _elect,
    **dict.fromkeys(_SOURCES, _shuffle),
    ops.PLANE_BARRIER: lambda e, op: None,
    ops.BARRIER: lambda e, op: e.schedule.wait_at_barrier(),
    # Not made a scalar: a kernel that is wrong about it must still stay within what its checks proved.
    ops.UNIFORM: lambda e, op: e[op.operands[0]],
}
