"""Chooses the values that are printed inside the expression that uses them, with no variable of their own."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from cube_magic.ir import ops
from cube_magic.ir.nodes import Op, Region, Value


class _Use(NamedTuple):
    """Where an operand is evaluated, counted from the end of its region."""

    user: Op
    statements: int
    writes: int


def inlined_values(region: Region, uses: Counter[Value]) -> set[Value]:
    """Among the region's own ops. A value stays in its region, and a load passes no write."""
    inlined = set()
    use_of: dict[Value, _Use] = {}
    statements = writes = 0
    for op in reversed(region.ops):
        use = use_of.get(op.results[0]) if len(op.results) == 1 and uses[op.results[0]] == 1 else None
        if use and _can_move(op, use, statements, writes):
            inlined.add(op.result)
            here = use._replace(user=op)
        else:
            statements += 1
            writes += bool(op.regions) or op.kind.changes_memory
            here = _Use(op, statements, writes)
        # A loop evaluates its stop and its step in every pass.
        once = [op.operands[0], *op.initial] if op.kind is ops.FOR else op.operands
        use_of.update(dict.fromkeys(once, here))
    return inlined


def _can_move(op: Op, use: _Use, statements: int, writes: int) -> bool:
    is_assigned_next = use.user.kind.is_terminator and use.statements == statements
    if op.result.name and not is_assigned_next:
        return False
    if op.kind is ops.LOAD:
        return use.writes == writes
    return op.kind.evaluate is not None or op.kind is ops.LOAD_READ_ONLY
