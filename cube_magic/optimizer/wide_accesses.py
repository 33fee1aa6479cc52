"""Splits a load or store of a vector that is wider than one instruction can move."""

from __future__ import annotations

import math

from cube_magic.ir import ops
from cube_magic.ir.builder import Builder
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region
from cube_magic.ir.rewrite import adopt_results, expand, lanes_moved
from cube_magic.ir.types import WIDEST_ACCESS, Space


def split_wide_accesses(kernel: KernelIR) -> None:
    expand(
        kernel,
        lambda op: _pieces(op, kernel) if op.kind in (ops.LOAD, ops.LOAD_READ_ONLY, ops.STORE) else None,
    )


def _pieces(op: Op, kernel: KernelIR) -> list[Op] | None:
    reference, offset, guard, *values = op.operands
    lanes = lanes_moved(op)
    per_piece = WIDEST_ACCESS // lanes[0].scalar.size
    if len(lanes) <= per_piece:
        return None
    build = Builder(Region(), op.span)
    if reference.type is Space.GLOBAL and offset.type is not kernel.index_type:
        offset = build.value(ops.CAST, offset, type=kernel.index_type)
    unit = math.gcd(op.attr, WIDEST_ACCESS)
    start = build.value(ops.MUL, offset, Constant(offset.scalar, op.attr // unit))
    for piece, first in enumerate(range(0, len(lanes), per_piece)):
        place = build.value(ops.ADD, start, Constant(offset.scalar, piece * WIDEST_ACCESS // unit))
        access = build.emit(op.kind, [reference, place, guard, *values[first : first + per_piece]], attr=unit)
        adopt_results(access, op.results[first : first + per_piece])
    return build.region.ops
