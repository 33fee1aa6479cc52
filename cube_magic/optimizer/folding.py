"""What one op without regions comes to, given its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from cube_magic.ir import ops
from cube_magic.ir.memory import Table
from cube_magic.ir.nodes import Constant, Op, Value, fold
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import Scalar
from cube_magic.optimizer.laws import apply_law

Folded = Sequence[Value] | None
"""Values for the results of an op that can go, or None if it stays."""


def fold_op(op: Op) -> Folded:
    """An op that stays may have been changed into a simpler one."""
    rule = _RULES.get(op.kind) or (
        _elementwise if op.kind.evaluate else _access if op.kind.is_access else None
    )
    return rule(op) if rule else None


@lru_cache(maxsize=4096)
def _evaluate(kind: OpDef, type: Scalar, *operands: Constant) -> Constant:
    return fold(kind, operands, type)


def _elementwise(op: Op) -> Folded:
    while True:
        operands = op.operands
        if isinstance(operands[0], Constant):
            if all(isinstance(operand, Constant) for operand in operands):
                return [_evaluate(op.kind, op.result.scalar, *operands)]
            if op.kind.commutative:
                operands.reverse()
        simpler = apply_law(op)
        if not isinstance(simpler, Op):
            return None if simpler is None else [simpler]


def _conversion(op: Op) -> Folded:
    """A conversion to the same type does nothing, nor do two that lose no bits on the way there and back."""
    (source,), type = op.operands, op.result.scalar
    if source.type is type:
        return [source]
    if source.op and source.op.kind is op.kind and (original := source.op.operands[0]).type is type:
        is_widened = type.is_integer and source.scalar.is_integer and source.scalar.size >= type.size
        if is_widened or op.kind is ops.BITCAST:
            return [original]
    return _elementwise(op)


def _access(op: Op) -> Folded:
    """Under a false guard it touches nothing. A known place in a table holds a known number."""
    reference, offset, guard = op.operands[:3]
    if not isinstance(guard, Constant):
        return None
    if not guard.number:
        return [Constant(result.scalar, 0) for result in op.results]
    if isinstance(offset, Constant) and reference.op and isinstance(table := reference.op.attr, Table):
        start, type = int(offset.number) * op.attr, op.results[0].scalar
        if 0 <= start <= len(table.data) - type.size * len(op.results):
            return [
                Constant(type, lane) for lane in np.frombuffer(table.data, type.dtype, len(op.results), start)
            ]
    return None


def _check(op: Op) -> Folded:
    condition = op.operands[0]
    return [condition] if isinstance(condition, Constant) and condition.number else None


def _uniform(op: Op) -> Folded:
    return op.operands if isinstance(op.operands[0], Constant) else None


_RULES: dict[OpDef, Callable[[Op], Folded]] = {
    ops.CAST: _conversion,
    ops.BITCAST: _conversion,
    ops.CHECK: _check,
    ops.UNIFORM: _uniform,
}
