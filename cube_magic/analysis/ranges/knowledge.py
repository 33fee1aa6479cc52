"""What is known at one place in a kernel: an interval for each value, and inequalities between values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from cube_magic.analysis.ranges.alignment import Alignment
from cube_magic.analysis.ranges.intervals import FALSE, TRUE, WHOLE, Interval
from cube_magic.analysis.ranges.linear_forms import Form, Forms
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Op, Value

ORDERS = {ops.LT: (0, 1, 1), ops.LE: (0, 1, 0), ops.GT: (1, 0, 1), ops.GE: (1, 0, 0)}
"""A comparison as `lesser + gap <= greater`: the positions of those two operands, and the gap."""

_MOST_CLAUSES = 32
"""Parts of one condition that are looked into."""


class Knowledge:
    def __init__(self) -> None:
        self.forms = Forms()
        self.alignment = Alignment()
        self.intervals: dict[Value, Interval] = {}
        self.facts: defaultdict[Value, list[Form]] = defaultdict(list)
        """For each atom, forms that hold it and are not negative."""
        self.epoch = object()
        """Is replaced whenever something has been assumed."""
        self._undo: list[Callable[[], object]] = []

    def interval(self, value: Value) -> Interval:
        if isinstance(value, Constant):
            number = int(value.number)
            return number, number
        return self.intervals.get(value) or WHOLE[value.type]

    def lowest(self, form: Form) -> int:
        total = 0
        for atom, coefficient in form.items():
            total += coefficient * self.interval(atom)[coefficient < 0] if atom else coefficient
        return total

    def highest(self, form: Form) -> int:
        total = 0
        for atom, coefficient in form.items():
            total += coefficient * self.interval(atom)[coefficient > 0] if atom else coefficient
        return total

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is assumed inside is forgotten at the end."""
        depth, epoch = len(self._undo), self.epoch
        yield
        while len(self._undo) > depth:
            self._undo.pop()()
        self.epoch = epoch

    def narrow(self, value: Value, low: int | None = None, high: int | None = None) -> None:
        """An empty interval would mean that no unit gets here, and then the old one does as well."""
        old = self.interval(value)
        new = old[0] if low is None else max(low, old[0]), old[1] if high is None else min(high, old[1])
        if new != old and new[0] <= new[1]:
            self.intervals[value] = new
            self._undo.append(partial(self.intervals.__setitem__, value, old))

    def assume(self, condition: Value, holds: bool) -> None:
        self.epoch = object()
        clauses = [(condition, holds)]
        for _ in range(_MOST_CLAUSES):
            if not clauses:
                break
            value, truth = clauses.pop()
            self.narrow(value, *(TRUE if truth else FALSE))
            if value.op:
                clauses += reversed(self._implied(value, value.op, truth))

    def assume_order(self, lesser: Value, greater: Value, gap: int = 0) -> None:
        """`lesser + gap <= greater`."""
        self.epoch = object()
        self.narrow(lesser, high=self.interval(greater)[1] - gap)
        self.narrow(greater, low=self.interval(lesser)[0] + gap)
        fact = self.forms.difference(greater, lesser, gap)
        slack = self.highest(fact)
        atoms = [atom for atom in fact if atom]
        for atom in atoms:
            coefficient, (low, high) = fact[atom], self.interval(atom)
            if coefficient > 0:
                self.narrow(atom, low=high - slack // coefficient)
            else:
                self.narrow(atom, high=low + slack // -coefficient)
            if len(atoms) > 1:
                self.facts[atom].append(fact)
                self._undo.append(self.facts[atom].pop)

    def _implied(self, value: Value, op: Op, truth: bool) -> list[tuple[Value, bool]]:
        """The other conditions that follow from this one. What follows about integers is assumed at once."""
        if op.kind is ops.NOT:
            return [(op.operands[0], not truth)]
        if op.kind is (ops.AND if truth else ops.OR):
            return [(operand, truth) for operand in op.operands]
        if op.kind in (ops.CHECK, ops.UNIFORM):
            return [(op.operands[0], truth)]
        if op.kind is ops.IF:
            return self._short_circuit(op, op.results.index(value), truth)
        if op.kind.typing and len(op.operands) == 2 and op.operands[0].scalar.is_integer:
            self._assume_comparison(op, truth)
        return []

    def _short_circuit(self, branch: Op, position: int, truth: bool) -> list[tuple[Value, bool]]:
        """If one arm gives the opposite of what is known, the unit took the other."""
        condition = branch.operands[0]
        ends = [arm.terminator for arm in branch.regions]
        if any(end.kind is not ops.YIELD for end in ends):
            return []
        for taken, (end, other) in ((True, ends), (False, ends[::-1])):
            given = other.operands[position]
            if (given is condition and taken is truth) or (
                isinstance(given, Constant) and given.number != truth
            ):
                return [(condition, taken), (end.operands[position], truth)]
        return []

    def _assume_comparison(self, op: Op, truth: bool) -> None:
        a, b = op.operands
        if op.kind in ORDERS:
            lesser, greater, gap = ORDERS[op.kind]
            if not truth:
                lesser, greater, gap = greater, lesser, 1 - gap
            self.assume_order(op.operands[lesser], op.operands[greater], gap)
        elif op.kind is ops.IN_BOUNDS:
            if truth and self.interval(b)[0] >= 0:
                self.assume_order(Constant(a.scalar, 0), a)
                self.assume_order(a, b, 1)
        elif op.kind is (ops.EQ if truth else ops.NE):
            self.assume_order(a, b)
            self.assume_order(b, a)
            if a.op and self.interval(b) == (0, 0):
                self._undo.append(self.alignment.assume_nothing_left(a.op))
        elif self.interval(a)[0] >= self.interval(b)[1]:
            self.assume_order(b, a, 1)
        elif self.interval(b)[0] >= self.interval(a)[1]:
            self.assume_order(a, b, 1)
