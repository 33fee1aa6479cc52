"""Integers as sums of multiples of other values, so that `i + 1 <= n` follows from `i < n`.

Only ops that cannot wrap are opened up, so a form is an equation between true integers. Any other value is an
atom, which stands for itself.
"""

from __future__ import annotations

from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Op, Value

Form = dict[Value | None, int]
"""The coefficient of each atom, and the constant term under None. Never changed once made."""

_MOST_TERMS = 8

_WEIGHTS = {
    ops.ADD: (1, 1),
    ops.SUB: (1, -1),
    ops.NEG: (-1,),
    ops.CAST: (1,),
    ops.BITCAST: (1,),
    ops.UNIFORM: (1,),
}


def combine(*parts: tuple[int, Form], constant: int = 0) -> Form:
    """A weighted sum of forms."""
    total: Form = {None: constant}
    for weight, form in parts:
        for atom, coefficient in form.items():
            total[atom] = total.get(atom, 0) + weight * coefficient
    return {atom: coefficient for atom, coefficient in total.items() if coefficient}


class Forms:
    def __init__(self) -> None:
        self.exact: set[Op] = set()
        """Ops that may be opened up."""
        self._known: dict[Value, Form] = {}

    def difference(self, greater: Value, lesser: Value, gap: int = 0) -> Form:
        """What is not negative if `lesser + gap <= greater`."""
        return combine((1, self.of(greater)), (-1, self.of(lesser)), constant=-gap)

    def of(self, value: Value) -> Form:
        if isinstance(value, Constant):
            return {None: int(value.number)}
        pending = [value]
        while value not in self._known:
            terms = self._terms(pending[-1])
            missing = [term for _, term in terms if term.op and term not in self._known]
            if missing:
                pending += missing
                continue
            current = pending.pop()
            form = combine(*((weight, self.of(term)) for weight, term in terms))
            self._known[current] = form if terms and len(form) <= _MOST_TERMS else {current: 1}
        return self._known[value]

    def _terms(self, value: Value) -> list[tuple[int, Value]]:
        op = value.op
        if op is None or op not in self.exact:
            return []
        if op.kind in _WEIGHTS:
            return list(zip(_WEIGHTS[op.kind], op.operands))
        if op.kind in (ops.MUL, ops.SHL) and isinstance(factor := op.operands[1], Constant):
            return [(int(factor.number) if op.kind is ops.MUL else 1 << int(factor.number), op.operands[0])]
        return []
