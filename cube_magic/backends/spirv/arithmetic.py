"""Elementwise ops on any of the types that the IR computes in."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from cube_magic.backends.spirv import integers
from cube_magic.backends.spirv.conversions import bitcast, cast
from cube_magic.backends.spirv.floats import exact, soft
from cube_magic.backends.spirv.floats.formats import scaled
from cube_magic.backends.spirv.function import routine
from cube_magic.backends.spirv.values import Val, select
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import F32, Scalar
from cube_magic.lowering.math import EXPANSIONS, define_math

_ON_FLOATS: dict[OpDef, Callable[..., Val]] = exact.RULES | {
    ops.NATIVE_ADD: operator.add,
    ops.NATIVE_SUB: operator.sub,
    ops.NATIVE_MUL: operator.mul,
    ops.NATIVE_DIV: soft.rough_quotient,
    # With the addend hidden, the driver cannot merge the products of two steps.
    ops.NATIVE_FMA: lambda a, b, c: a.f.glsl("Fma", a, b, *a.f.hidden(c)),
    ops.LDEXP: scaled,
}
_APPROXIMATE = {
    ops.EXP: "Exp",
    ops.EXP2: "Exp2",
    ops.LOG: "Log",
    ops.LOG2: "Log2",
    ops.SIN: "Sin",
    ops.COS: "Cos",
    ops.RSQRT: "InverseSqrt",
}
KINDS = [*integers.RULES, *_ON_FLOATS, *EXPANSIONS, ops.SELECT, ops.CAST, ops.BITCAST]


def expand_math(kernel: KernelIR) -> None:
    """Vulkan has math functions only for f32, loosely, and with no promise at the edges."""
    define_math(kernel, lambda kind, type: not (kernel.fast_math and type is F32 and kind in _APPROXIMATE))


def compute(kind: OpDef, *operands: Val) -> Val:
    x = operands[0]
    if x.f.may_approximate and x.type is F32 and kind in _APPROXIMATE:
        return x.f.glsl(_APPROXIMATE[kind], x)
    if kind in EXPANSIONS:
        return _defined(*operands, body=x.f.shader.definitions[kind, x.type])
    return (_ON_FLOATS if x.type.is_float else integers.RULES)[kind](*operands)


def elementwise(op: Op, *operands: Val) -> Val:
    if op.kind is ops.SELECT:
        return select(*operands)
    if op.kind is ops.CAST:
        return cast(operands[0], op.operands[0].scalar, op.result.scalar)
    return bitcast(operands[0], op.result.scalar) if op.kind is ops.BITCAST else compute(op.kind, *operands)


@routine
def _defined(*arguments: Val, body: Region) -> Val:
    f, found = arguments[0].f, dict(zip(body.args, arguments))
    for op in body.ops[:-1]:
        operands = (f.literal(x) if isinstance(x, Constant) else found[x] for x in op.operands)
        found[op.result] = elementwise(op, *operands)
    return found[body.terminator.operands[0]]


def neutral(kind: OpDef, type: Scalar) -> float:
    """The operand with which `add`, `mul`, `min` or `max` gives the other one."""
    if type.is_float:
        return {ops.ADD: -0.0, ops.MUL: 1.0}.get(kind, math.nan)
    return {ops.ADD: 0, ops.MUL: 1, ops.MIN: type.max, ops.MAX: type.min}[kind]
