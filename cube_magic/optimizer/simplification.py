"""Folds constants and branches, applies the algebraic laws, and flattens control flow that does nothing.

It only redirects uses. Results and carried values that it leaves unused are for `remove_dead_code`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value
from cube_magic.ir.rewrite import (
    Replacements,
    arrivals,
    constant_passes,
    falls_through,
    is_total,
    unreachable_end,
)
from cube_magic.optimizer.folding import fold_op

_MOST_SPECULATED = 12
"""Ops in the arms of an `if` that may run whichever way it goes, so that it becomes a `select`."""

_CHEAP = frozenset(
    {ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.ABS, ops.MIN, ops.MAX, ops.SELECT, ops.CAST, ops.BITCAST}
    | {ops.AND, ops.OR, ops.XOR, ops.NOT, ops.SHL, ops.SHR}
    | {ops.EQ, ops.NE, ops.LT, ops.LE, ops.GT, ops.GE, ops.IN_BOUNDS}
)


def simplify(kernel: KernelIR) -> None:
    _Simplifier(kernel).region(kernel.body)


class _Simplifier:
    """Each method appends to `out`. One that returns a terminator has found that no unit gets any further."""

    def __init__(self, kernel: KernelIR) -> None:
        self.replacements = Replacements()
        self.written_jumps = arrivals(kernel.body)
        self.jumps: defaultdict[Op, list[Op]] = defaultdict(list)

    def region(self, region: Region) -> None:
        out: list[Op] = []
        last = self.sequence(region.ops, out)
        if last.attr is not None:
            self.jumps[last.attr].append(last)
        region.ops = [*out, last]

    def sequence(self, sequence: list[Op], out: list[Op]) -> Op:
        replace = self.replacements.apply
        for op in sequence[:-1]:
            replace(op)
            if not op.regions:
                self.plain(op, out)
            elif last := _COMPOUND[op.kind](self, op, out):
                return last
        replace(sequence[-1])
        return sequence[-1]

    def plain(self, op: Op, out: list[Op]) -> Sequence[Value]:
        folded = fold_op(op)
        if folded is None:
            out.append(op)
            return op.results
        self.replacements.add(op.results, folded)
        return folded

    def dissolve(self, op: Op, last: Op) -> Op | None:
        """Finishes with an op whose one way through, ending in `last`, has been put in its place."""
        if last.kind is not ops.YIELD and last.attr is not op:
            return last
        self.replacements.add(op.results, last.operands)
        return None

    def branch(self, op: Op, out: list[Op]) -> Op | None:
        (condition,) = op.operands
        if isinstance(condition, Constant):
            return self.dissolve(op, self.sequence(op.regions[0 if condition.number else 1].ops, out))
        for arm in op.regions:
            self.region(arm)
        yielding = [arm for arm in op.regions if arm.terminator.kind is ops.YIELD]
        if len(yielding) == 2 and _is_worth_speculating(op):
            self.choose(op, out)
            return None
        out.append(op)
        if not yielding:
            return unreachable_end(op)
        if len(yielding) == 2:
            for result, a, b in zip(op.results, *(arm.terminator.operands for arm in yielding)):
                if a == b:
                    self.replacements.add([result], [a])
        elif op.results:
            self.sink_arm(op, yielding[0], out)
        return None

    def choose(self, op: Op, out: list[Op]) -> None:
        """Runs both arms, and selects."""
        then, otherwise = op.regions
        out += then.ops[:-1] + otherwise.ops[:-1]
        for result, a, b in zip(op.results, then.terminator.operands, otherwise.terminator.operands):
            choice = Op(ops.SELECT, [op.operands[0], a, b], [result.type], op.span)
            self.replacements.add([result], self.plain(choice, out))

    def sink_arm(self, op: Op, arm: Region, out: list[Op]) -> None:
        """The other arm jumps away, so this one can follow the `if`, which then needs no results."""
        last = arm.terminator
        out += arm.ops[:-1]
        self.replacements.add(op.results, last.operands)
        arm.ops, last.operands, op.results = [last], [], []

    def block(self, op: Op, out: list[Op]) -> Op | None:
        inside: list[Op] = []
        last = self.sequence(op.regions[0].ops, inside)
        if op not in self.jumps:
            out += inside
            return self.dissolve(op, last)
        if last.attr is op:
            last.kind, last.attr = ops.YIELD, None
        elif last.attr is not None:
            self.jumps[last.attr].append(last)
        op.regions[0].ops = [*inside, last]
        out.append(op)
        arriving = [*self.jumps[op], last] if last.kind is ops.YIELD else self.jumps[op]
        for result, first, *others in zip(op.results, *(jump.operands for jump in arriving)):
            if isinstance(first, Constant) and all(first == other for other in others):
                self.replacements.add([result], [first])
        return None

    def loop(self, op: Op, out: list[Op]) -> Op | None:
        if op.kind is ops.FOR and constant_passes(op) == range(0):
            self.replacements.add(op.results, op.initial)
            return None
        self.bypass_unchanged(op)
        self.region(op.regions[0])
        out.append(op)
        return None if falls_through(op, self.jumps[op]) else unreachable_end(op)

    def bypass_unchanged(self, loop: Op) -> None:
        """A carried value that every jump passes on as it is, or sets as it began, is its initial value."""
        jumps = self.written_jumps[loop]
        for position, (carried, initial) in enumerate(zip(loop.carried, loop.initial)):
            passed = (self.replacements.get(value := jump.operands[position], value) for jump in jumps)
            if all(value is carried or value == initial for value in passed):
                self.replacements.add([carried, loop.results[position]], [initial, initial])


_COMPOUND = {
    ops.IF: _Simplifier.branch,
    ops.BLOCK: _Simplifier.block,
    ops.LOOP: _Simplifier.loop,
    ops.FOR: _Simplifier.loop,
}


def _is_worth_speculating(branch: Op) -> bool:
    then, otherwise = branch.regions
    if len(then.ops) + len(otherwise.ops) - 2 > _MOST_SPECULATED:
        return False
    return all(op.kind in _CHEAP and is_total(op) for op in then.ops[:-1] + otherwise.ops[:-1])
