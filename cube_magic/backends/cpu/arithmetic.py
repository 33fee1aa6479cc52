"""One rule for each elementwise op. A rule takes scalars or vectors alike, and is defined for every input."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from cube_magic.backends.cpu.conversions import convert
from cube_magic.backends.cpu.llvm import BIT, DOUBLE, FLOAT, INT32, INT64, Function, Reg, Ty, zero
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import BF16, F16, F32, Scalar
from cube_magic.lowering.math import EXPANSIONS, define_math

Rule = Callable[..., Reg]
"""(function, the operands' type, *operands)"""


def _instruction(on_integers: str, on_floats: str = "") -> Rule:
    return lambda f, type, a, b: f.op(on_floats if type.is_float else on_integers, a, b)


def _comparison(signed: str, unsigned: str, ordered: str) -> Rule:
    return lambda f, t, a, b: f.compare(ordered if t.is_float else signed if t.is_signed else unsigned, a, b)


def _intrinsic(name: str, *flags: Reg) -> Rule:
    return lambda f, type, *operands: f.intrinsic(name, *operands, *flags)


def _negate(f: Function, type: Scalar, x: Reg) -> Reg:
    return f.pure(x.type, f"fneg {x}") if type.is_float else f.op("sub", zero(x.type), x)


def _absolute(f: Function, type: Scalar, x: Reg) -> Reg:
    if type.is_float:
        return f.intrinsic("fabs", x)
    return f.intrinsic("abs", x, zero(BIT)) if type.is_signed else x


def _extreme(name: str, beats: str, on_tie: str) -> Rule:
    """Ignores a NaN. Equal floats differ only as 0.0 and -0.0 do, so `on_tie` of their bits decides."""

    def rule(f: Function, type: Scalar, a: Reg, b: Reg) -> Reg:
        if not type.is_float:
            return f.intrinsic(("s" if type.is_signed else "u") + name, a, b)
        best = f.select(f.compare("uno", b, b), a, f.select(f.compare(beats, a, b), a, b))
        tied = f.bitcast(f.op(on_tie, f.bits_of(a), f.bits_of(b)), a.type)
        return f.select(f.compare("oeq", a, b), tied, best)

    return rule


def _multiply_high(f: Function, type: Scalar, a: Reg, b: Reg) -> Reg:
    wide_a, wide_b = (f.resize(x, Ty(f"i{2 * type.bits}"), signed=type.is_signed) for x in (a, b))
    return f.resize(f.op("lshr", f.op("mul", wide_a, wide_b), type.bits), a.type.times(0))


def _floor_divide(f: Function, type: Scalar, a: Reg, b: Reg) -> Reg:
    """The machine traps on a divisor of 0, and on the least integer over -1."""
    nonzero = f.compare("ne", b, 0)
    if not type.is_signed:
        return f.select(nonzero, _divide_unsigned(f, a, b), 0)
    # With a positive divisor, floor(a / b) is ~(~a / b) for a negative a.
    negative = f.compare("slt", b, 0)
    size = f.intrinsic("abs", b, zero(BIT))
    below = f.select(negative, f.compare("sgt", a, 0), f.compare("slt", a, 0))
    flip = f.resize(below, a.type.times(0), signed=True)
    dividend = f.op("xor", f.select(negative, f.op("sub", zero(a.type), a), a), flip)
    return f.select(nonzero, f.op("xor", _divide_unsigned(f, dividend, size), flip), 0)


def _divide_unsigned(f: Function, a: Reg, b: Reg) -> Reg:
    return f.op("udiv", a, f.intrinsic("umax", b, 1))


def _modulo(f: Function, type: Scalar, a: Reg, b: Reg) -> Reg:
    left = f.op("sub", a, f.op("mul", _floor_divide(f, type, a, b), b))
    return f.select(f.compare("ne", b, 0), left, 0)


def divide_as_floats(f: Function, kind: OpDef, type: Scalar, a: Reg, b: Reg) -> Reg:
    """Any division of 32-bit vectors. No host has one, and an f64 quotient rounds too little to err."""
    nonzero = f.compare("ne", b, 0)
    x, y = (f.cast("sitofp" if type.is_signed else "uitofp", v, DOUBLE) for v in (a, f.select(nonzero, b, 1)))
    # Next to this number an f64's last place is 1, so the sum's low bits are the integer, wrapped.
    shifted = f.op("fadd", f.intrinsic("floor", f.op("fdiv", x, y)), 1.5 * 2.0**52)
    quotient = f.resize(f.cast("bitcast", shifted, INT64), a.type.times(0))
    result = quotient if kind in (ops.FLOOR_DIV, ops.QUOTIENT) else f.op("sub", a, f.op("mul", quotient, b))
    return f.select(nonzero, result, 0)


def _shift(f: Function, type: Scalar, name: str, x: Reg, count: Reg) -> Reg:
    if name == "ashr":
        return f.op(name, x, f.intrinsic("umin", count, type.bits - 1))
    return f.select(f.compare("ult", count, type.bits), f.op(name, x, count), 0)


def _scale(f: Function, type: Scalar, x: Reg, exponent: Reg) -> Reg:
    """In two steps, since 2 ** exponent itself may overflow or be denormal."""
    format, half = np.finfo(type.dtype), f.op("ashr", exponent, 1)
    for step in half, f.op("sub", exponent, half):
        biased = f.resize(f.op("add", step, format.maxexp - 1), Ty(f"i{type.bits}"))
        x = f.op("fmul", x, f.bitcast(f.op("shl", biased, format.nmant), x.type))
    return x


def _pack(half: Scalar) -> Rule:
    def rule(f: Function, type: Scalar, *floats: Reg) -> Reg:
        low, high = (f.resize(convert(f, x, type, half), INT32) for x in floats)
        return f.op("or", low, f.op("shl", high, 16))

    return rule


def _c_library(name: str) -> Rule:
    return lambda f, t, *operands: f.call_external(name + "f" * (t.size == 4), operands[0].type, *operands)


def _hypotenuse(f: Function, type: Scalar, a: Reg, b: Reg) -> Reg:
    """Windows has no `hypotf`."""
    wide = f.call_external("hypot", DOUBLE, f.cast("fpext", a, DOUBLE), f.cast("fpext", b, DOUBLE))
    return f.cast("fptrunc", wide, FLOAT if type.size == 4 else DOUBLE)


DIVISIONS = frozenset({ops.FLOOR_DIV, ops.MOD, ops.QUOTIENT, ops.REMAINDER})

C_LIBRARY = frozenset({*EXPANSIONS, ops.FMOD} - {ops.RSQRT})
"""Their rules call the C library that Python itself is linked with, and so take only scalars."""

RULES: dict[OpDef, Rule] = {
    **{kind: _c_library(kind.name) for kind in C_LIBRARY},
    ops.HYPOT: _hypotenuse,
    ops.ADD: _instruction("add", "fadd contract"),
    ops.SUB: _instruction("sub", "fsub contract"),
    ops.MUL: _instruction("mul", "fmul contract"),
    ops.DIV: _instruction("", "fdiv"),
    ops.NEG: _negate,
    ops.ABS: _absolute,
    ops.MIN: _extreme("min", "olt", "or"),
    ops.MAX: _extreme("max", "ogt", "and"),
    ops.FMA: _intrinsic("fma"),
    ops.MUL_HI: _multiply_high,
    ops.FLOOR_DIV: _floor_divide,
    ops.MOD: _modulo,
    ops.QUOTIENT: lambda f, type, a, b: _divide_unsigned(f, a, b),
    ops.REMAINDER: lambda f, type, a, b: f.op("urem", a, f.intrinsic("umax", b, 1)),
    ops.AND: _instruction("and"),
    ops.OR: _instruction("or"),
    ops.XOR: _instruction("xor"),
    ops.NOT: lambda f, type, x: f.op("xor", x, -1),
    ops.SHL: lambda f, type, x, count: _shift(f, type, "shl", x, count),
    ops.SHR: lambda f, type, x, count: _shift(f, type, "ashr" if type.is_signed else "lshr", x, count),
    ops.COUNT_ONES: _intrinsic("ctpop"),
    ops.REVERSE_BITS: _intrinsic("bitreverse"),
    ops.LEADING_ZEROS: _intrinsic("ctlz", zero(BIT)),
    ops.TRAILING_ZEROS: _intrinsic("cttz", zero(BIT)),
    ops.EQ: _comparison("eq", "eq", "oeq"),
    ops.NE: _comparison("ne", "ne", "une"),
    ops.LT: _comparison("slt", "ult", "olt"),
    ops.LE: _comparison("sle", "ule", "ole"),
    ops.GT: _comparison("sgt", "ugt", "ogt"),
    ops.GE: _comparison("sge", "uge", "oge"),
    ops.IN_BOUNDS: _comparison("ult", "ult", ""),
    ops.SELECT: lambda f, type, condition, a, b: f.select(condition, a, b),
    ops.PACK_F16: _pack(F16),
    ops.PACK_BF16: _pack(BF16),
    ops.SQRT: _intrinsic("sqrt"),
    ops.FLOOR: _intrinsic("floor"),
    ops.CEIL: _intrinsic("ceil"),
    ops.TRUNC: _intrinsic("trunc"),
    ops.RINT: _intrinsic("rint"),
    ops.COPYSIGN: _intrinsic("copysign"),
    ops.NATIVE_ADD: _instruction("", "fadd"),
    ops.NATIVE_SUB: _instruction("", "fsub"),
    ops.NATIVE_MUL: _instruction("", "fmul"),
    ops.NATIVE_DIV: _instruction("", "fdiv"),
    ops.NATIVE_FMA: _intrinsic("fmuladd"),
    ops.LDEXP: _scale,
}

_COMMONEST = frozenset({ops.EXP, ops.EXP2, ops.LOG, ops.LOG2, ops.TANH})


def expand_vector_math(kernel: KernelIR) -> None:
    """A plane computes a series all at once, where the C library takes a call for each lane."""
    define_math(kernel, lambda kind, type: kind not in C_LIBRARY or (type is F32 and kind in _COMMONEST))
