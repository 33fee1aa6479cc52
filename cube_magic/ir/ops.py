"""The table of ops. The verifier, the optimizer, the simulator and each back end read these rows.

Every op is total unless its row says otherwise: integers wrap, and nothing traps. What the language calls
a fault is an explicit `check`, whose result guards the access that would have gone wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from cube_magic.ir import numerics
from cube_magic.ir.attributes import Box, Check
from cube_magic.ir.memory import ArrayParam, Buffer, ScalarParam, Table
from cube_magic.ir.rows import OPS, Among, Effect, OpDef, Operand, Result, Typing, Use, address
from cube_magic.ir.types import (
    BF16,
    BOOL,
    F16,
    F32,
    FLOATS,
    I32,
    INTEGERS,
    NUMBERS,
    SCALARS,
    U32,
    U64,
    Scalar,
    Space,
    Type,
    convert,
)

__all__ = ["OPS", "Among", "Effect", "OpDef"]


def kinds(which: Callable[[OpDef], object]) -> list[OpDef]:
    """For a table that gives several ops one rule."""
    return [kind for kind in OPS.values() if which(kind)]


def _many(name: str, types: Sequence[Type] | None = None, use: Use = Use.NONE) -> Operand:
    return Operand(name, types, many=True, use=use)


def same(arity: int, allowed: Sequence[Scalar], result: Scalar | None = None) -> Typing:
    """All operands have one of the allowed types, and so has the result unless it is given."""

    def typing(types: Sequence[Type]) -> Type | None:
        if len(types) != arity or types[0] not in allowed or any(t is not types[0] for t in types):
            return None
        return result or types[0]

    return typing


def _choice(types: Sequence[Type]) -> Type | None:
    return types[1] if len(types) == 3 and types[0] is BOOL and types[1] is types[2] else None


def _scaling(types: Sequence[Type]) -> Type | None:
    return types[0] if len(types) == 2 and types[0] in FLOATS and types[1] is I32 else None


_BITS = (BOOL, *INTEGERS)

# --- Arithmetic. An integer `add`, `sub`, `mul`, `neg` or `shl` has the attribute True once it is proved not to wrap.
ADD = OpDef("add", same(2, NUMBERS), np.add, commutative=True, attribute=bool | None)
SUB = OpDef("sub", same(2, NUMBERS), np.subtract, attribute=bool | None)
MUL = OpDef("mul", same(2, NUMBERS), np.multiply, commutative=True, attribute=bool | None)
NEG = OpDef("neg", same(1, NUMBERS), np.negative, attribute=bool | None)
ABS = OpDef("abs", same(1, NUMBERS), np.abs)
MIN = OpDef("min", same(2, NUMBERS), numerics.minimum, commutative=True)
MAX = OpDef("max", same(2, NUMBERS), numerics.maximum, commutative=True)
DIV = OpDef("div", same(2, FLOATS), np.divide)
FMA = OpDef("fma", same(3, FLOATS), numerics.fused_multiply_add)
MUL_HI = OpDef("mul_hi", same(2, INTEGERS), numerics.multiply_high, commutative=True)
# As in Python, but a zero divisor gives 0.
FLOOR_DIV = OpDef("floor_div", same(2, INTEGERS), np.floor_divide)
MOD = OpDef("mod", same(2, INTEGERS), np.remainder)
# The machine's own division, for a dividend that is not negative and a divisor that is positive.
QUOTIENT = OpDef("quotient", same(2, INTEGERS), np.floor_divide, partial=True)
REMAINDER = OpDef("remainder", same(2, INTEGERS), np.remainder, partial=True)

# --- Bits and logic. A shift by a count outside the width gives 0, or the sign.
AND = OpDef("and", same(2, _BITS), np.bitwise_and, commutative=True)
OR = OpDef("or", same(2, _BITS), np.bitwise_or, commutative=True)
XOR = OpDef("xor", same(2, _BITS), np.bitwise_xor, commutative=True)
NOT = OpDef("not", same(1, _BITS), np.invert)
SHL = OpDef("shl", same(2, INTEGERS), numerics.shift_left, attribute=bool | None)
SHR = OpDef("shr", same(2, INTEGERS), numerics.shift_right)
COUNT_ONES = OpDef("count_ones", same(1, INTEGERS), numerics.count_ones)
REVERSE_BITS = OpDef("reverse_bits", same(1, INTEGERS), numerics.reverse_bits)
LEADING_ZEROS = OpDef("leading_zeros", same(1, INTEGERS), numerics.leading_zeros)
TRAILING_ZEROS = OpDef("trailing_zeros", same(1, INTEGERS), numerics.trailing_zeros)

# --- Comparisons and choice.
EQ = OpDef("eq", same(2, (BOOL, *NUMBERS), BOOL), np.equal, commutative=True)
NE = OpDef("ne", same(2, (BOOL, *NUMBERS), BOOL), np.not_equal, commutative=True)
LT = OpDef("lt", same(2, NUMBERS, BOOL), np.less)
LE = OpDef("le", same(2, NUMBERS, BOOL), np.less_equal)
GT = OpDef("gt", same(2, NUMBERS, BOOL), np.greater)
GE = OpDef("ge", same(2, NUMBERS, BOOL), np.greater_equal)
# 0 <= index < length, as one unsigned comparison: a length is never negative.
IN_BOUNDS = OpDef("in_bounds", same(2, INTEGERS, BOOL), numerics.in_bounds)
# (condition, if true, if false), of any scalar type or of references.
SELECT = OpDef("select", _choice, np.where)

# --- Conversions. `cast` joins any two scalars, except that f16 and bf16 go only to f32 and come only from
# f32 or f64. `bitcast` joins two of one size, bool aside.
CAST = OpDef("cast", evaluate=convert, operands=(Operand("x", SCALARS),), results=None)
BITCAST = OpDef("bitcast", evaluate=lambda x, to: x.view(to.dtype), operands=CAST.operands, results=None)
# Two f32, each cast to the 16-bit type, as the low and the high half of a u32.
PACK_F16 = OpDef("pack_f16", same(2, (F32,), U32), lambda low, high: numerics.pack_halves(low, high, F16))
PACK_BF16 = OpDef("pack_bf16", same(2, (F32,), U32), lambda low, high: numerics.pack_halves(low, high, BF16))

# --- Math, with C's results at the edges. Those up to `fmod` are exact; the rest are good to a few last places.
SQRT = OpDef("sqrt", same(1, FLOATS), np.sqrt)
FLOOR = OpDef("floor", same(1, FLOATS), np.floor)
CEIL = OpDef("ceil", same(1, FLOATS), np.ceil)
TRUNC = OpDef("trunc", same(1, FLOATS), np.trunc)
RINT = OpDef("rint", same(1, FLOATS), np.rint)
COPYSIGN = OpDef("copysign", same(2, FLOATS), np.copysign)
FMOD = OpDef("fmod", same(2, FLOATS), np.fmod)
RSQRT = OpDef("rsqrt", same(1, FLOATS), numerics.reciprocal_sqrt)
POW = OpDef("pow", same(2, FLOATS), np.power)
HYPOT = OpDef("hypot", same(2, FLOATS), np.hypot)
EXP = OpDef("exp", same(1, FLOATS), np.exp)
EXP2 = OpDef("exp2", same(1, FLOATS), np.exp2)
EXPM1 = OpDef("expm1", same(1, FLOATS), np.expm1)
LOG = OpDef("log", same(1, FLOATS), np.log)
LOG2 = OpDef("log2", same(1, FLOATS), np.log2)
LOG10 = OpDef("log10", same(1, FLOATS), np.log10)
LOG1P = OpDef("log1p", same(1, FLOATS), np.log1p)
ERF = OpDef("erf", same(1, FLOATS), numerics.erf)
SIN = OpDef("sin", same(1, FLOATS), np.sin)
COS = OpDef("cos", same(1, FLOATS), np.cos)
TAN = OpDef("tan", same(1, FLOATS), np.tan)
ASIN = OpDef("asin", same(1, FLOATS), np.arcsin)
ACOS = OpDef("acos", same(1, FLOATS), np.arccos)
ATAN = OpDef("atan", same(1, FLOATS), np.arctan)
ATAN2 = OpDef("atan2", same(2, FLOATS), np.arctan2)
SINH = OpDef("sinh", same(1, FLOATS), np.sinh)
COSH = OpDef("cosh", same(1, FLOATS), np.cosh)
TANH = OpDef("tanh", same(1, FLOATS), np.tanh)
ASINH = OpDef("asinh", same(1, FLOATS), np.arcsinh)
ACOSH = OpDef("acosh", same(1, FLOATS), np.arccosh)
ATANH = OpDef("atanh", same(1, FLOATS), np.arctanh)

# --- Inputs: no operands, and the same result wherever they stand. All but `scalar` and the references have
# the kernel's index type.
_input = partial(OpDef, results=None)
UNIT_POS = _input("unit_pos", attribute=int, result=Result.VARYING)  # along that axis
CUBE_POS = _input("cube_pos", attribute=int)
CUBE_COUNT = _input("cube_count", attribute=int)
SCALAR = _input("scalar", attribute=ScalarParam)
ARRAY = OpDef("array", results=(Space.GLOBAL,), attribute=ArrayParam)  # its element [0, ..., 0]
EXTENT = _input("extent", attribute=tuple[ArrayParam, int])
STRIDE = _input("stride", attribute=tuple[ArrayParam, int])  # in elements, and of any sign
MISALIGNMENT = _input("misalignment", attribute=ArrayParam)  # its address modulo WIDEST_ACCESS
TABLE = OpDef("table", results=(Space.CONSTANT,), attribute=Table)

# --- Buffers. Each pass over a declaration starts new contents: unset if shared, zeros if local.
_SHARED, _GLOBAL = (Space.SHARED,), (Space.GLOBAL,)
SHARED = OpDef("shared", results=_SHARED, attribute=Buffer, also=Effect.LIFETIME)
LOCAL = OpDef("local", results=(Space.LOCAL,), attribute=Buffer, also=Effect.LIFETIME)
FREE = OpDef("free", operands=(Operand("buffer", _SHARED),), also=Effect.LIFETIME, pinned=True)


# --- Accesses. The attribute is the offset's unit in bytes, so the address is reference + offset * unit. Where the
# guard is false results are 0. A load has one result for each lane, and a store one value.
def _measure_lanes(access: Any) -> tuple[int, int]:
    lanes = access.operands[3:] or access.results
    return access.attr, lanes[0].scalar.size * len(lanes)


def _access(name: str, spaces: Sequence[Space], use: Use, *values: Operand, **row: Any) -> OpDef:
    operands = (*address("reference", spaces, use, _measure_lanes), *values)
    row.setdefault("results", None)
    return OpDef(name, operands=operands, attribute=int, partial=True, **row)


LOAD = _access("load", tuple(Space), Use.READ)
STORE = _access("store", (*_GLOBAL, *_SHARED, Space.LOCAL), Use.WRITE, _many("values", SCALARS))
# A load from a table, or from an argument that the kernel never writes, under any name.
LOAD_READ_ONLY = _access("load_read_only", (Space.GLOBAL, Space.CONSTANT), Use.READ_CONSTANT)


def _atomic(name: str, values: str = "value", use: Use = Use.UPDATE) -> OpDef:
    operands = map(Operand, values.split())
    return _access(
        name, _GLOBAL + _SHARED, use, *operands, also=Effect.SYNC, result=Result.VARYING, atomic=True
    )


# On NUMBERS, bitwise ones on INTEGERS, and `atomic_add` on HALVES too. All but the store give the old value.
# The load acquires and the store releases; the others are relaxed. A float `min` or `max` is as MIN and MAX.
ATOMIC_ADD = _atomic("atomic_add")
ATOMIC_MIN = _atomic("atomic_min")
ATOMIC_MAX = _atomic("atomic_max")
ATOMIC_AND = _atomic("atomic_and")
ATOMIC_OR = _atomic("atomic_or")
ATOMIC_XOR = _atomic("atomic_xor")
ATOMIC_EXCHANGE = _atomic("atomic_exchange")
ATOMIC_COMPARE_EXCHANGE = _atomic("atomic_compare_exchange", "expected new")  # It compares bits.
ATOMIC_LOAD = _atomic("atomic_load", "", Use.READ)
ATOMIC_STORE = _atomic("atomic_store", use=Use.WRITE)

# --- Asynchronous copies. The attribute is (the first offset's unit, the second's, the size). 4, 8 or 16 aligned
# bytes go to shared memory at some time before the wait that completes the copy. A false first guard copies nothing,
# and a false second one zeros.
COPY_ASYNC = OpDef(
    "copy_async",
    operands=(
        *address("to", _SHARED, Use.WRITE, lambda copy: copy.attr[::2]),
        *address("source", _GLOBAL, Use.READ, lambda copy: copy.attr[1:]),
    ),
    attribute=tuple[int, int, int],
    partial=True,
)
# Makes one group, perhaps empty, of the unit's copies since its last commit.
COPY_COMMIT = OpDef("copy_commit", also=Effect.SYNC)
# Completes all the unit's groups but the newest few, whose number is the attribute. Other units need a barrier too.
COPY_WAIT = OpDef("copy_wait", attribute=int, also=Effect.SYNC)

# --- Variables, which only live until `promote_slots`. A slot is never loaded before it is stored.
SLOT = OpDef("slot", results=None, also=Effect.LIFETIME)
SLOT_LOAD = OpDef("slot_load", operands=(Operand("slot", use=Use.READ),), results=None)
SLOT_STORE = OpDef("slot_store", operands=(Operand("slot", use=Use.WRITE), Operand("value")))

# --- Working together.
# `mask_planes` gives each op of a plane this last operand, with a bit for each lane that takes part.
_MASK = _many("mask", (U32,))
# Waits for every unit of the cube that has not left, or of the plane. The attribute is True if the compiler
# added it.
BARRIER = OpDef("barrier", attribute=bool | None, flag="added", also=Effect.SYNC, among=Among.CUBE)
PLANE_BARRIER = OpDef(
    "plane_barrier",
    operands=(_MASK,),
    attribute=bool | None,
    flag="added",
    also=Effect.SYNC,
    among=Among.PLANE,
)
FENCE = OpDef("fence", also=Effect.SYNC)
# Gives its operand, which the user says is the same in every unit that is here.
UNIFORM = OpDef("uniform", operands=(Operand("x"),), results=None, result=Result.UNIFORM, pinned=True)


# Plane ops span the units of the plane that exist and took the same branches in the same pass.
# The order in which floats are combined is the back end's.
def _of_plane(name: str, operands: Sequence[Operand] = (Operand("x", NUMBERS),), **row: Any) -> OpDef:
    row = {"results": None, "result": Result.PER_PLANE} | row
    return OpDef(name, operands=(*operands, _MASK), among=Among.PLANE, **row)


_CONDITION = (Operand("condition", (BOOL,)),)
PLANE_SUM = _of_plane("plane_sum")
PLANE_PROD = _of_plane("plane_prod")
PLANE_MIN = _of_plane("plane_min")
PLANE_MAX = _of_plane("plane_max")
PLANE_INCLUSIVE_SUM = _of_plane("plane_inclusive_sum", result=Result.VARYING)
PLANE_EXCLUSIVE_SUM = _of_plane("plane_exclusive_sum", result=Result.VARYING)
PLANE_ALL = _of_plane("plane_all", operands=_CONDITION, results=(BOOL,))
PLANE_ANY = _of_plane("plane_any", operands=_CONDITION, results=(BOOL,))
PLANE_BALLOT = _of_plane("plane_ballot", operands=_CONDITION, results=(U64,))
# True in the lowest lane that takes part.
PLANE_ELECT = _of_plane("plane_elect", operands=(), results=(BOOL,), result=Result.VARYING)
# The source lane is `lane`, own ^ it, own - it or own + it. If that lane does not take part, or lies outside the
# plane, the result is the unit's own value.
_shuffle = partial(
    _of_plane, operands=(Operand("x", NUMBERS), Operand("lane", (I32,))), result=Result.LIKE_FIRST
)
PLANE_SHUFFLE = _shuffle("plane_shuffle")
PLANE_SHUFFLE_XOR = _shuffle("plane_shuffle_xor")
PLANE_SHUFFLE_UP = _shuffle("plane_shuffle_up")
PLANE_SHUFFLE_DOWN = _shuffle("plane_shuffle_down")

# --- Matrices. In an 8 x 8 block, lane L holds the two elements of row L // 4 from column 2 * (L % 4). A pair of
# 16-bit elements is one u32, with the first in its low half.
_OF_WHOLE_PLANE: dict[str, Any] = {"among": Among.WHOLE_PLANE, "result": Result.VARYING}
# As a load of 16 bytes: lane L names row L % 8 of block L // 8, of 16-bit elements. The results are the lane's pair
# of each block, or of each block's transpose. If some guard is false they may be anything.
LOAD_MATRICES = _access("load_matrices", _SHARED, Use.READ, results=(U32,) * 4, **_OF_WHOLE_PLANE)
LOAD_MATRICES_TRANSPOSED = _access(
    "load_matrices_transposed", _SHARED, Use.READ, results=(U32,) * 4, **_OF_WHOLE_PLANE
)
# (a0 to a3, b0, b1, c0 to c3) -> A @ B + C, in PTX's `mma.sync` layout. C is two blocks, rows 0-7
# then 8-15. The attribute is the type of A and B. For f16 and bf16, A is 16 x 16 in four u32: the blocks at
# (0, 0), (8, 0), (0, 8), (8, 8); and B's transpose is 8 x 16 in two. For f32, which stands for tf32, A is 16 x 8
# in four f32: (row L // 4, column L % 4), then 8 rows on, then both 4 columns on; and B's transpose is 8 x 8 in
# two, likewise. Products are exact; the order and the rounding of the sums are the back end's.
MMA = OpDef("mma", operands=(_many("words"),), results=(F32,) * 4, attribute=Scalar, **_OF_WHOLE_PLANE)

# --- Hopper. The offset of a barrier object counts barriers, and that of a box bytes.
_hopper = partial(OpDef, also=Effect.SYNC, hopper=True)
_BARRIER_OBJECT = address("barrier", _SHARED, Use.NONE)
# The attribute is (arrivals in a phase, barriers). Each starts in phase 0. A `barrier` follows.
BARRIER_INIT = _hopper(
    "barrier_init",
    operands=(Operand("barrier", _SHARED, use=Use.WRITE),),
    attribute=tuple[int, int],
    pinned=True,
)
# The last arrival of a phase ends it. It releases, and a wait acquires.
BARRIER_ARRIVE = _hopper("barrier_arrive", operands=_BARRIER_OBJECT, partial=True)
# Waits while the present phase has that parity.
BARRIER_WAIT = _hopper("barrier_wait", operands=(*_BARRIER_OBJECT, Operand("parity", (I32,))), partial=True)
# The attribute is the count of units that meet; `named_arrive` goes on.
_named = partial(
    _hopper,
    operands=(Operand("number", (I32,)), Operand("guard", (BOOL,))),
    attribute=int,
    among=Among.WHOLE_PLANE,
)
NAMED_SYNC = _named("named_sync")
NAMED_ARRIVE = _named("named_arrive")
# Gives registers back to the cube, or waits until the cube has them. The attribute is the count.
SET_REGISTERS = _hopper("set_registers", attribute=int, among=Among.GROUP)


def _tile_copy(name: str, box: Use, array: Use, *barrier: Operand) -> OpDef:
    operands = (
        *address("box", _SHARED, box),
        Operand("array", _GLOBAL, use=array),
        *barrier,
        _many("corner", (I32,)),
    )
    return _hopper(name, operands=operands, attribute=Box, partial=True)


# Outside the array it copies zeros. It arrives once it has landed, or at once if the box's guard is false.
TILE_LOAD = _tile_copy("tile_load", Use.WRITE, Use.READ, *_BARRIER_OBJECT)
# It joins the unit's next group of copies, whose wait completes it, though not as another `tile_store` sees it.
# It writes inside the array only.
TILE_STORE = _tile_copy("tile_store", Use.READ, Use.WRITE)
# A @ B + C. After B come the address of A or its u32 words as for `mma`, then C or nothing. The attribute has B's box,
# then A's if any. A plane holds 16 of the 64 rows: a unit's pairs of the upper 8, then those of the lower. Until
# a wait gives the results back, only jumps and another `wgmma`, as its C, may take them.
WGMMA = _hopper(
    "wgmma",
    operands=(*address("b", _SHARED, Use.READ), _many("a_and_c", use=Use.READ)),
    results=None,
    attribute=tuple[Box, ...],
    result=Result.VARYING,
    among=Among.GROUP,
    partial=True,
)
# Gives its operands. Completes all the plane's products but the newest few, whose number is the attribute.
WGMMA_WAIT = _hopper(
    "wgmma_wait", operands=(_many("sums", (F32,)),), results=None, attribute=int, among=Among.GROUP
)
# Orders the unit's ordinary accesses before those of Hopper's engines. The attribute is shared memory, or global
# for both.
PROXY_FENCE = _hopper("proxy_fence", attribute=Space)

# --- Reports to the host; see records.py.
# Gives the condition. Where that is false the launch faults, and the unit goes on.
CHECK = OpDef(
    "check",
    operands=(*_CONDITION, _many("details", [type for type in SCALARS if type.is_integer])),
    results=(BOOL,),
    attribute=Check,
    also=Effect.REPORT,
    result=Result.LIKE_FIRST,
)
# Opens each pass of a `while` loop. A unit that has faulted leaves the kernel here, and so, sooner or later,
# does every other unit of a launch that has faulted. Analyses may take it to do nothing.
POLL = OpDef("poll", also=Effect.REPORT)
# The attribute is a `str.format` template for the values.
PRINT = OpDef("print", operands=(_many("values", SCALARS),), attribute=str, also=Effect.REPORT)

# --- Control flow. Every region ends in a terminator, and has no other.
# A then and an else region, each of which yields the results unless it jumps away.
IF = OpDef("if", operands=_CONDITION, results=None, regions=2)
# Its region yields the results, unless a `break` gives them. An inlined helper with early returns. The attribute
# is True for a section, at whose end the lanes that entered it wait for each other.
BLOCK = OpDef("block", results=None, attribute=bool | None, flag="section", regions=1)
# A loop has one list of carried values: its initial operands, its region's arguments, its results, and
# the operands of each `continue` and `break` that names it. Its region never yields.
LOOP = OpDef("loop", operands=(_many("initial"),), results=None, regions=1)
# Its region takes the counter before the carried values. It counts as Python's `range` does, in i32 or i64, without
# overflow; with a step of 0 it makes no pass. Its attribute is True once it is proved that the step is positive, or
# a negative constant, and that adding it cannot overflow.
FOR = OpDef(
    "for",
    operands=(*map(Operand, ("start", "stop", "step")), _many("initial")),
    results=None,
    attribute=bool | None,
    regions=1,
)

_jump = partial(OpDef, operands=(_many("values"),), also=Effect.JUMP)
YIELD = _jump("yield")
CONTINUE = _jump("continue", attribute=object)  # the enclosing `loop` or `for` op
BREAK = _jump("break", attribute=object)  # the enclosing `loop`, `for` or `block` op
RETURN = _jump("return", operands=())  # The unit leaves the kernel.

# --- What only lowerings make.
_lowered = partial(OpDef, lowered=True)
# A barrier that whole planes reach together.
ALIGNED_BARRIER = _lowered("aligned_barrier", also=Effect.SYNC, among=Among.CUBE)
# A ballot, as a mask.
PLANE_MASK = _of_plane("plane_mask", operands=_CONDITION, results=(U32,), lowered=True)
# A reference that nothing will use.
NULL = _lowered("null", results=None)
# The machine's own arithmetic, which may flush denormals, and is never rearranged. The quotient is right to a few
# last places, for numbers of moderate size. The `fma` may round twice.
NATIVE_ADD = _lowered("native_add", same(2, FLOATS), np.add)
NATIVE_SUB = _lowered("native_sub", same(2, FLOATS), np.subtract)
NATIVE_MUL = _lowered("native_mul", same(2, FLOATS), np.multiply)
NATIVE_DIV = _lowered("native_div", same(2, FLOATS), np.divide)
NATIVE_FMA = _lowered("native_fma", same(3, FLOATS), numerics.fused_multiply_add)
# x * 2 ** n, for an x from 1/2 to 2 and an |n| of at most 1.5 times the type's greatest exponent, or for a NaN.
LDEXP = _lowered("ldexp", _scaling, np.ldexp, partial=True)
# The last two stand in a kernel's preamble, and use no value from outside their regions.
# The host runs it before a launch, and passes its results as the kernel's last parameters.
HOST = _lowered("host", results=None, regions=1)
# How to compute the op that its attribute names, on operands of its arguments' types. It is straight-line code.
DEFINE = _lowered("define", results=None, attribute=OpDef, regions=1)

# --- Ops that differ in little, and so share their rules.
LOOPS = frozenset({LOOP, FOR})
MATRIX_LOADS = frozenset({LOAD_MATRICES, LOAD_MATRICES_TRANSPOSED})
MATRIX_OPS = MATRIX_LOADS | {MMA}
NAMED_OPS = frozenset({NAMED_SYNC, NAMED_ARRIVE})
TILE_COPIES = frozenset({TILE_LOAD, TILE_STORE})
