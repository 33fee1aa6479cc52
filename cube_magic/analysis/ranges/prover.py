"""Proves inequalities between integers from what is known. A yes is certain; a no is not.

To show that a form is not negative it cancels one atom at a time against a known inequality, as in
Fourier-Motzkin elimination, until the atoms' intervals settle it. A fixed count of steps bounds each search.
"""

from __future__ import annotations

from collections.abc import Iterator

from cube_magic.analysis.ranges.knowledge import Knowledge
from cube_magic.analysis.ranges.linear_forms import Form, combine
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Op, Value

_DEEPEST = 4
_MOST_STEPS = 48
_LATEST_FACTS = 6
"""Inequalities that are tried for one atom."""


def is_ordered(known: Knowledge, lesser: Value, greater: Value, gap: int = 0) -> bool:
    """Whether `lesser + gap <= greater`."""
    (least, most), (floor, ceiling) = known.interval(lesser), known.interval(greater)
    if most + gap <= floor or least + gap > ceiling:
        return most + gap <= floor
    return _Search(known).proves(known.forms.difference(greater, lesser, gap), _DEEPEST)


def is_at_least(known: Knowledge, value: Value, least: int) -> bool:
    low, high = known.interval(value)
    if low >= least or high < least:
        return low >= least
    return _Search(known).proves(combine((1, known.forms.of(value)), constant=-least), _DEEPEST)


def is_in_bounds(known: Knowledge, index: Value, length: Value) -> bool:
    return is_at_least(known, index, 0) and is_ordered(known, index, length, 1)


class _Search:
    def __init__(self, known: Knowledge) -> None:
        self.known = known
        self.steps = _MOST_STEPS

    def proves(self, goal: Form, depth: int) -> bool:
        if self.known.lowest(goal) >= 0:
            return True
        self.steps -= 1
        if depth == 0 or self.steps < 0 or self.known.highest(goal) < 0:
            return False
        atoms = [atom for atom in goal if atom]
        rests = [rest for atom in atoms for rest in self.cancellations(goal, atom)]
        return (
            any(self.known.lowest(rest) >= 0 for rest in rests)
            or any(self.proves(rest, depth - 1) for rest in sorted(rests, key=len))
            or any(self.proves_by_cases(goal, atom, depth - 1) for atom in atoms)
        )

    def cancellations(self, goal: Form, atom: Value) -> Iterator[Form]:
        """Forms without `atom`, any of which would do instead of the goal."""
        for fact in (*self.known.facts.get(atom, ())[-_LATEST_FACTS:], *self.definition(atom)):
            if fact.get(atom, 0) * goal[atom] > 0:
                scale = abs(fact[atom])
                # An integer is not negative if `scale` times it is above `-scale`.
                yield combine((scale, goal), (-abs(goal[atom]), fact), constant=scale - 1)

    def definition(self, atom: Value) -> Iterator[Form]:
        """Forms that are not negative because of the op that made `atom`."""
        op, forms = atom.op, self.known.forms
        assert op is not None
        if op.kind is ops.MIN:
            yield from (forms.difference(operand, atom) for operand in op.operands)
        elif op.kind is ops.MAX:
            yield from (forms.difference(atom, operand) for operand in op.operands)
        elif op.kind is ops.AND:
            yield from (forms.difference(x, atom) for x in op.operands if self.known.interval(x)[0] >= 0)
        elif op.kind in (ops.FLOOR_DIV, ops.QUOTIENT, ops.MOD, ops.REMAINDER, ops.SHR):
            yield from self.division(op)

    def division(self, op: Op) -> Iterator[Form]:
        forms, (dividend, by) = self.known.forms, op.operands
        least = self.known.interval(by)[0]
        if self.known.interval(dividend)[0] >= 0 and least >= 0:
            yield forms.difference(dividend, op.result)
        if op.kind in (ops.MOD, ops.REMAINDER):
            if least > 0:
                yield forms.difference(by, op.result, 1)
        elif isinstance(by, Constant) and least > 0:
            divisor = 1 << min(least, by.scalar.bits) if op.kind is ops.SHR else least
            remainder = combine((1, forms.of(dividend)), (-divisor, {op.result: 1}))
            yield remainder
            yield combine((-1, remainder), constant=divisor - 1)

    def proves_by_cases(self, goal: Form, atom: Value, depth: int) -> bool:
        """For an atom that is one of two values."""
        op = atom.op
        assert op is not None

        def holds_for(value: Value) -> bool:
            change = self.known.forms.difference(value, atom)
            return self.proves(combine((1, goal), (goal[atom], change)), depth)

        def holds_when(truth: bool, value: Value) -> bool:
            with self.known.scope():
                self.known.assume(op.operands[0], truth)
                return holds_for(value)

        if op.kind is (ops.MIN if goal[atom] > 0 else ops.MAX):
            return all(map(holds_for, op.operands))
        return op.kind is ops.SELECT and all(map(holds_when, (True, False), op.operands[1:]))
