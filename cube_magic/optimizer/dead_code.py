"""Removes ops, results and carried values that nothing observable depends on, cycles of them included.

Everything is dead until it is shown to be needed. What is needed needs its operands and the ops around it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op, Region, Value
from cube_magic.ir.rewrite import arrivals


def _is_needed_anyway(op: Op) -> bool:
    """A `loop` may never end. A local array that nothing refers to is seen by nobody."""
    return op.kind in (ops.LOOP, ops.RETURN) or (op.kind.is_observable and op.kind is not ops.LOCAL)


def remove_dead_code(kernel: KernelIR) -> None:
    marker = _Marker(kernel)
    marker.mark()
    marker.sweep(kernel.body)


class _Marker:
    def __init__(self, kernel: KernelIR) -> None:
        self.arrivals = arrivals(kernel.body)
        self.parents: dict[Op, Op] = {}
        self.joins: dict[Value, tuple[Op, int]] = {}
        """For a result or carried value of an op with regions: that op, and its position there."""
        self.pending: list[Op] = []
        self.needed: set[Op] = set()
        self.needed_joins: set[tuple[Op, int]] = set()
        for op in kernel.walk():
            if _is_needed_anyway(op):
                self.pending.append(op)
            for region in op.regions:
                self.parents |= dict.fromkeys(region.ops, op)
                for values in (op.results, op.carried):
                    self.joins.update((value, (op, position)) for position, value in enumerate(values))

    def mark(self) -> None:
        while self.pending:
            op = self.pending.pop()
            if op in self.needed:
                continue
            self.needed.add(op)
            if op in self.parents:
                self.pending.append(self.parents[op])
            if op.regions:
                self.pending += self.arrivals[op]
                self.need(op.operands[: _controls(op)])
            elif not op.kind.is_terminator:
                self.need(op.operands)

    def need(self, operands: Sequence[Value]) -> None:
        values = list(operands)
        for value in values:
            if value.op is None:
                continue
            self.pending.append(value.op)
            if value.op.regions and (join := self.joins.get(value)) and join not in self.needed_joins:
                self.needed_joins.add(join)
                op, position = join
                values += [jump.operands[position] for jump in self.arrivals[op]]
                if op.kind in ops.LOOPS:
                    values.append(op.operands[_controls(op) + position])

    def sweep(self, region: Region) -> None:
        region.ops = [op for op in region.ops if op in self.needed]
        for op in region.ops:
            if op.regions:
                self.prune(op)
                for inner in op.regions:
                    self.sweep(inner)

    def prune(self, op: Op) -> None:
        keep = [(op, position) in self.needed_joins for position in range(len(op.results))]
        lists = [op.results, *(jump.operands for jump in self.arrivals[op])]
        if op.kind in ops.LOOPS:
            lists += [op.operands, op.regions[0].args]
        for values in lists:
            first = len(values) - len(keep)
            values[first:] = compress(values[first:], keep)


def _controls(op: Op) -> int:
    """How many of its operands steer an op with regions. The rest are initial values."""
    return len(op.operands) - (len(op.results) if op.kind in ops.LOOPS else 0)
