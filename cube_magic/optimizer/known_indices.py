"""Finds whether values would be known at compile time, were the short constant loops unrolled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cube_magic.ir import ops
from cube_magic.ir.nodes import Op, Value
from cube_magic.ir.rewrite import constant_passes
from cube_magic.ir.types import Space

MOST_PASSES = 128
"""The longest loop that counts as short."""


def loops_behind(values: Sequence[Value], arrivals: Mapping[Op, list[Op]]) -> set[Op] | None:
    """The loops to unroll for all of `values` to become constants, or None if that would not do it."""
    loops = set()
    seen = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        op = value.op
        if op is None or value in seen:
            continue
        seen.add(value)
        if not _folds(op):
            return None
        pending += _sources(value, op, arrivals[op]) if op.regions else op.operands
        if op.kind is ops.FOR:
            loops.add(op)
    return loops


def _folds(op: Op) -> bool:
    """Whether it gives constants for constants."""
    if op.kind is ops.FOR:
        return not (constant_passes(op) or range(0))[MOST_PASSES:]
    if op.kind.is_access:
        return op.operand("reference").type is Space.CONSTANT
    return bool(op.kind.evaluate) or op.kind in (ops.CHECK, ops.TABLE, ops.IF, ops.BLOCK)


def _sources(value: Value, op: Op, jumps: Sequence[Op]) -> list[Value]:
    """What decides a counter, a carried value or a result of `op`."""
    sources = op.operands[:3]
    for joined in (op.results, op.carried):
        if value in joined:
            position = joined.index(value)
            sources += [jump.operands[position] for jump in jumps]
            sources += [op.initial[position]] if op.kind is ops.FOR else []
    return sources
