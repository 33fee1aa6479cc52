"""The math functions as series, for back ends that have no library of them, or a slow one.

A kernel gets one `define` for each function and type that it uses, so a series is compiled once however often it is
called. Each has C's results at the edges. Nothing inside one is denormal unless it is too small to matter.
"""

from __future__ import annotations

from collections.abc import Callable

from cube_magic.ir import ops
from cube_magic.ir.builder import Builder
from cube_magic.ir.nodes import KernelIR, Op, Region, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import Scalar
from cube_magic.lowering.math import exponential, trigonometric
from cube_magic.lowering.math.terms import Term

EXPANSIONS = exponential.EXPANSIONS | trigonometric.EXPANSIONS


def define_math(kernel: KernelIR, is_wanted: Callable[[OpDef, Scalar], bool]) -> None:
    """Defines the wanted functions that the kernel calls, and all that those call."""
    pending = [op for op in kernel.walk() if op.kind in EXPANSIONS and is_wanted(op.kind, op.result.scalar)]
    made: dict[tuple[OpDef, Scalar], Op] = {}
    for call in pending:
        if (key := (call.kind, call.result.scalar)) not in made:
            made[key] = _definition(call)
            pending += [op for op in made[key].regions[0].ops if op.kind in EXPANSIONS]
    kernel.preamble += tuple(made.values())


def _definition(call: Op) -> Op:
    out = Builder(Region(), call.span)
    define = Op(ops.DEFINE, (), [call.result.type], call.span, call.kind, [out.region])
    out.region.args = [Value(x.type, define, name) for x, name in zip(call.operands, "xy")]
    out.emit(ops.YIELD, [EXPANSIONS[call.kind](*(Term(out, x) for x in out.region.args)).value])
    return define
