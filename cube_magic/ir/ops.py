"""The table of ops. The verifier, the optimizer, the simulator and each back end read these rows.

Every op is total unless its row says otherwise: integers wrap, and nothing traps. What the language calls
a fault is an explicit `check`, whose result guards the access that would have gone wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

import numpy as np

from cube_magic.ir import numerics
from cube_magic.ir.types import BF16, BOOL, F16, F32, FLOATS, INTEGERS, NUMBERS, U32, Scalar, Type


class Effect(Flag):
    NONE = 0
    READ = auto()
    WRITE = auto()
    SYNC = auto()
    """Orders memory between units: no access moves across it."""
    REPORT = auto()
    """Tells the host something, or stops on what was told."""
    LIFETIME = auto()
    """Starts or ends the contents of a buffer."""
    JUMP = auto()


Typing = Callable[[Sequence[Type]], Type | None]
"""From the operands' types to the result's, or to None if the op does not take them."""


@dataclass(frozen=True, eq=False, repr=False)
class OpDef:
    name: str
    typing: Typing | None = None
    """Set for elementwise ops whose result follows from their operands."""
    evaluate: Callable[..., Any] | None = None
    """An elementwise op's meaning on NumPy arrays. `cast` and `bitcast` also get the result's type."""
    effects: Effect = Effect.NONE
    convergent: bool = False
    """It depends on which units run it together, so it never moves across control flow."""
    partial: bool = False
    """It is defined only for the operands it was proved to get: it must not run where it would not have."""
    commutative: bool = False

    def __post_init__(self) -> None:
        OPS[self.name] = self

    def __repr__(self) -> str:
        return self.name


OPS: dict[str, OpDef] = {}


def same(arity: int, allowed: Sequence[Scalar], result: Scalar | None = None) -> Typing:
    """All operands have one of the allowed types, and so has the result unless it is given."""

    def typing(types: Sequence[Type]) -> Type | None:
        if len(types) != arity or types[0] not in allowed or any(t is not types[0] for t in types):
            return None
        return result or types[0]

    return typing


def _choice(types: Sequence[Type]) -> Type | None:
    return types[1] if len(types) == 3 and types[0] is BOOL and types[1] is types[2] else None


_BITS = (BOOL, *INTEGERS)

# --- Arithmetic. An integer `add`, `sub`, `mul`, `neg` or `shl` has the attribute True once it is proved not to wrap.
ADD = OpDef("add", same(2, NUMBERS), np.add, commutative=True)
SUB = OpDef("sub", same(2, NUMBERS), np.subtract)
MUL = OpDef("mul", same(2, NUMBERS), np.multiply, commutative=True)
NEG = OpDef("neg", same(1, NUMBERS), np.negative)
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
SHL = OpDef("shl", same(2, INTEGERS), numerics.shift_left)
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
CAST = OpDef("cast", evaluate=numerics.convert)
BITCAST = OpDef("bitcast", evaluate=lambda x, to: x.view(to.dtype))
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
UNIT_POS = OpDef("unit_pos")  # attribute: the axis, 0 to 2
CUBE_POS = OpDef("cube_pos")  # attribute: the axis
CUBE_COUNT = OpDef("cube_count")  # attribute: the axis
SCALAR = OpDef("scalar")  # attribute: a ScalarParam
ARRAY = OpDef("array")  # attribute: an ArrayParam; a global reference to its element [0, ..., 0]
EXTENT = OpDef("extent")  # attribute: (ArrayParam, axis)
STRIDE = OpDef("stride")  # attribute: (ArrayParam, axis); in elements, and of any sign
MISALIGNMENT = OpDef("misalignment")  # attribute: an ArrayParam; its address modulo WIDEST_ACCESS
TABLE = OpDef("table")  # attribute: a Table; a constant reference

# --- Buffers. Each pass over a declaration starts new contents: unset if shared, zeros if local.
SHARED = OpDef("shared", effects=Effect.LIFETIME)  # attribute: a Buffer; a shared reference
LOCAL = OpDef("local", effects=Effect.LIFETIME | Effect.WRITE)  # attribute: a Buffer; a local reference
FREE = OpDef("free", effects=Effect.LIFETIME, convergent=True)  # (reference)

# --- Accesses: (reference, offset, guard, *values). The attribute is the offset's unit in bytes, so the address
# is reference + offset * unit. An offset is i32, or of the index type in global memory, where it may be negative.
# Where the guard is false nothing is touched and results are 0. Where it is true the access is in bounds and
# aligned to its size or to WIDEST_ACCESS. A load has one result for each lane, and a store one value.
LOAD = OpDef("load", effects=Effect.READ, partial=True)
STORE = OpDef("store", effects=Effect.WRITE, partial=True)
# A load from a table, or from an argument that the kernel never writes, under any name.
LOAD_READ_ONLY = OpDef("load_read_only", partial=True)


def _atomic(name: str, effects: Effect = Effect.READ | Effect.WRITE) -> OpDef:
    return OpDef(name, effects=effects | Effect.SYNC, partial=True)


# On NUMBERS, bitwise ones on INTEGERS, and `atomic_add` on HALVES too. All but the store give the old value.
# The load acquires and the store releases; the others are relaxed. A float `min` or `max` is as MIN and MAX.
ATOMIC_ADD = _atomic("atomic_add")
ATOMIC_MIN = _atomic("atomic_min")
ATOMIC_MAX = _atomic("atomic_max")
ATOMIC_AND = _atomic("atomic_and")
ATOMIC_OR = _atomic("atomic_or")
ATOMIC_XOR = _atomic("atomic_xor")
ATOMIC_EXCHANGE = _atomic("atomic_exchange")
ATOMIC_COMPARE_EXCHANGE = _atomic("atomic_compare_exchange")  # values: expected, new; compares bits
ATOMIC_LOAD = _atomic("atomic_load", Effect.READ)
ATOMIC_STORE = _atomic("atomic_store", Effect.WRITE)

ATOMICS = frozenset(kind for name, kind in OPS.items() if name.startswith("atomic_"))

# --- Asynchronous copies: (shared reference, offset, guard, global reference, offset, guard), with the attribute
# (the first offset's unit, the second's, the size). 4, 8 or 16 aligned bytes go to shared memory at some time
# before the wait that completes the copy. A false first guard copies nothing, and a false second one zeros.
COPY_ASYNC = OpDef("copy_async", effects=Effect.READ | Effect.WRITE, partial=True)
# Makes one group, perhaps empty, of the unit's copies since its last commit.
COPY_COMMIT = OpDef("copy_commit", effects=Effect.SYNC)
# Completes all the unit's groups but the newest few, whose number is the attribute. Other units need a barrier too.
COPY_WAIT = OpDef("copy_wait", effects=Effect.SYNC | Effect.WRITE)

# --- Variables, which only live until mem2reg. A slot is never loaded before it is stored.
SLOT = OpDef("slot", effects=Effect.LIFETIME)
SLOT_LOAD = OpDef("slot_load", effects=Effect.READ)  # (slot)
SLOT_STORE = OpDef("slot_store", effects=Effect.WRITE)  # (slot, value)

# --- Working together.
# Waits for every unit of the cube that has not left, or of the plane. The attribute is True if the compiler
# added it.
BARRIER = OpDef("barrier", effects=Effect.SYNC, convergent=True)
PLANE_BARRIER = OpDef("plane_barrier", effects=Effect.SYNC, convergent=True)
FENCE = OpDef("fence", effects=Effect.SYNC)
# Gives its operand, which the user says is the same in every unit that is here.
UNIFORM = OpDef("uniform", convergent=True)

# Plane ops span the units of the plane that exist and took the same branches in the same pass.
# Reductions and scans take one of NUMBERS; the order in which floats are combined is the back end's.
PLANE_SUM = OpDef("plane_sum", convergent=True)
PLANE_PROD = OpDef("plane_prod", convergent=True)
PLANE_MIN = OpDef("plane_min", convergent=True)
PLANE_MAX = OpDef("plane_max", convergent=True)
PLANE_INCLUSIVE_SUM = OpDef("plane_inclusive_sum", convergent=True)
PLANE_EXCLUSIVE_SUM = OpDef("plane_exclusive_sum", convergent=True)
PLANE_ALL = OpDef("plane_all", convergent=True)  # (bool) -> bool
PLANE_ANY = OpDef("plane_any", convergent=True)  # (bool) -> bool
PLANE_BALLOT = OpDef("plane_ballot", convergent=True)  # (bool) -> u64
PLANE_ELECT = OpDef("plane_elect", convergent=True)  # () -> bool, true in the lowest lane that takes part
# (one of NUMBERS, i32). The source lane is the i32, own ^ it, own - it or own + it. If that lane does not
# take part, or lies outside the plane, the result is the unit's own value.
PLANE_SHUFFLE = OpDef("plane_shuffle", convergent=True)
PLANE_SHUFFLE_XOR = OpDef("plane_shuffle_xor", convergent=True)
PLANE_SHUFFLE_UP = OpDef("plane_shuffle_up", convergent=True)
PLANE_SHUFFLE_DOWN = OpDef("plane_shuffle_down", convergent=True)

PLANE_OPS = frozenset(kind for name, kind in OPS.items() if name.startswith("plane_"))

# --- Matrices. All 32 units of a whole plane run these together. In an 8 x 8 block, lane L holds the two elements
# of row L // 4 from column 2 * (L % 4). A pair of 16-bit elements is one u32, with the first in its low half.
# (shared reference, offset, guard), as a load of 16 bytes: lane L names row L % 8 of block L // 8, of 16-bit
# elements. The four u32 results are the lane's pair of each block, or of each block's transpose. If some
# guard is false they may be anything.
LOAD_MATRICES = OpDef("load_matrices", effects=Effect.READ, convergent=True, partial=True)
LOAD_MATRICES_TRANSPOSED = OpDef(
    "load_matrices_transposed", effects=Effect.READ, convergent=True, partial=True
)
# (a0 to a3, b0, b1, c0 to c3) -> the four f32 of A @ B + C, in PTX's `mma.sync` layout. C is two blocks, rows 0-7
# then 8-15. The attribute is the type of A and B. For f16 and bf16, A is 16 x 16 in four u32: the blocks at
# (0, 0), (8, 0), (0, 8), (8, 8); and B's transpose is 8 x 16 in two. For f32, which stands for tf32, A is 16 x 8
# in four f32: (row L // 4, column L % 4), then 8 rows on, then both 4 columns on; and B's transpose is 8 x 8 in
# two, likewise. Products are exact; the order and the rounding of the sums are the back end's.
MMA = OpDef("mma", convergent=True)

MATRIX_LOADS = frozenset({LOAD_MATRICES, LOAD_MATRICES_TRANSPOSED})
MATRIX_OPS = MATRIX_LOADS | {MMA}
ACCESSES = ATOMICS | {LOAD, STORE, LOAD_READ_ONLY} | MATRIX_LOADS

# --- Hopper; hopper.py has the attributes. A barrier object is (shared reference, offset in barriers, guard).
# (reference), with the attribute (arrivals in a phase, barriers). Each starts in phase 0. A `barrier` follows.
BARRIER_INIT = OpDef("barrier_init", effects=Effect.SYNC | Effect.WRITE, convergent=True)
# (barrier). The last arrival of a phase ends it. It releases, and a wait acquires.
BARRIER_ARRIVE = OpDef("barrier_arrive", effects=Effect.SYNC, partial=True)
# (barrier, i32 parity). Waits while the present phase has that parity.
BARRIER_WAIT = OpDef("barrier_wait", effects=Effect.SYNC, partial=True)
# (i32 number, guard), by whole planes. The attribute is the count of units that meet; `named_arrive` goes on.
NAMED_SYNC = OpDef("named_sync", effects=Effect.SYNC, convergent=True)
NAMED_ARRIVE = OpDef("named_arrive", effects=Effect.SYNC, convergent=True)
# By a group. It gives registers back to the cube, or waits until the cube has them. The attribute is the count.
SET_REGISTERS = OpDef("set_registers", effects=Effect.SYNC, convergent=True)
# A tile is (shared reference, offset in bytes, guard), and a Tile in the attribute. A corner is an i32 for each axis.
# (tile, `array`, barrier, *corner). Outside the array it copies zeros. It arrives once it has landed, or at once
# if the tile's guard is false.
TILE_LOAD = OpDef("tile_load", effects=Effect.READ | Effect.WRITE | Effect.SYNC, partial=True)
# (tile, `array`, *corner). It joins the unit's next group of copies, whose wait completes it, though not
# as another `tile_store` sees it. It writes inside the array only.
TILE_STORE = OpDef("tile_store", effects=Effect.READ | Effect.WRITE | Effect.SYNC, partial=True)
# (tile B, tile A or its u32 words as for `mma`, C or nothing) -> A @ B + C, by a group. The attribute has B's Tile,
# then A's if any. A plane holds 16 of the 64 rows: a unit's pairs of the upper 8, then those of the lower. Until
# a wait gives the results back, only jumps and another `wgmma`, as its C, may take them.
WGMMA = OpDef("wgmma", effects=Effect.READ | Effect.SYNC, convergent=True, partial=True)
# (*results) -> the same. Completes all the plane's products but the newest few, whose number is the attribute.
WGMMA_WAIT = OpDef("wgmma_wait", effects=Effect.SYNC, convergent=True)
# Orders the unit's ordinary accesses before TILE_OPS. The attribute is shared memory, or global for both.
PROXY_FENCE = OpDef("proxy_fence", effects=Effect.SYNC)

TILE_COPIES = frozenset({TILE_LOAD, TILE_STORE})
TILE_OPS = TILE_COPIES | {WGMMA}
GROUP_OPS = frozenset({WGMMA, WGMMA_WAIT, SET_REGISTERS})
NAMED_OPS = frozenset({NAMED_SYNC, NAMED_ARRIVE})
HOPPER_OPS = TILE_OPS | GROUP_OPS | NAMED_OPS | {BARRIER_INIT, BARRIER_ARRIVE, BARRIER_WAIT, PROXY_FENCE}

# --- Reports to the host; see records.py.
# (condition, *integer details) -> the condition. Where that is false the launch faults, and the unit goes on.
CHECK = OpDef("check", effects=Effect.REPORT)  # attribute: a Check
# Opens each pass of a `while` loop. A unit that has faulted leaves the kernel here, and so, sooner or later,
# does every other unit of a launch that has faulted. Analyses may take it to do nothing.
POLL = OpDef("poll", effects=Effect.REPORT)
PRINT = OpDef("print", effects=Effect.REPORT)  # attribute: a `str.format` template for the operands

# --- Control flow. Every region ends in a terminator, and has no other.
# (condition) with a then and an else region, each of which yields the results unless it jumps away.
IF = OpDef("if")
# One region, which yields the results, unless a `break` gives them. An inlined helper with early returns.
BLOCK = OpDef("block")
# A loop has one list of carried values: its initial operands, its region's arguments, its results, and
# the operands of each `continue` and `break` that names it. Its region never yields.
LOOP = OpDef("loop")
# (start, stop, step, *initial), whose region takes the counter before the carried values. It counts as
# Python's `range` does, in i32 or i64, without overflow; with a step of 0 it makes no pass. Its attribute is True
# once it is proved that the step is positive, or a negative constant, and that adding it cannot overflow.
FOR = OpDef("for")

YIELD = OpDef("yield", effects=Effect.JUMP)
CONTINUE = OpDef("continue", effects=Effect.JUMP)  # attribute: the enclosing `loop` or `for` op
BREAK = OpDef("break", effects=Effect.JUMP)  # attribute: the enclosing `loop`, `for` or `block` op
RETURN = OpDef("return", effects=Effect.JUMP)  # the unit leaves the kernel

LOOPS = frozenset({LOOP, FOR})
TERMINATORS = frozenset({YIELD, CONTINUE, BREAK, RETURN})
