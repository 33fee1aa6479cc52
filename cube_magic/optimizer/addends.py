"""(x + a) + b -> x + (a + b), for integers and constant a and b. NVRTC's time is quadratic in such a chain.

It comes after the ranges have been used, since a guard on `x + a` may say nothing about `x`, if that wraps.
"""

from __future__ import annotations

from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op


def merge_addends(kernel: KernelIR) -> None:
    for op in kernel.walk():
        outer = _addend(op)
        source = op.operands[0].op if outer is not None else None
        if source is None or outer is None or (inner := _addend(source)) is None:
            continue
        total = Constant(op.result.scalar, inner + outer)
        cannot_wrap = op.attr and source.attr and total.number == inner + outer
        op.kind, op.operands, op.attr = ops.ADD, [source.operands[0], total], cannot_wrap or None


def _addend(op: Op) -> int | None:
    """The constant that an op adds to an integer, if that is what it does."""
    if op.kind is not ops.ADD and op.kind is not ops.SUB:
        return None
    constant = op.operands[1]
    if not (isinstance(constant, Constant) and constant.scalar.is_integer):
        return None
    return int(constant.number if op.kind is ops.ADD else -constant.number)
