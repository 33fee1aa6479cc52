"""Tests at run time that the lanes of a plane come to an op together, by counting them.

A matrix op needs the whole plane.

At a cube's barrier the count only prevents a hang: on a GPU, lanes that pass the barrier by may stop at a plane op
for those that wait, and so never get to the roll call. The barrier needs the lanes that were there where the plane
was last sure to be together, less those that have returned since. Lanes learn of returns by counting before and
after the statement that holds them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from cube_magic.analysis.divergence import Divergence, Rejoin
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Op, Value
from cube_magic.ir.rewrite import exits_from
from cube_magic.ir.types import I32
from cube_magic.synchronization.convergence.instrumentation import Code, Instrumentation
from cube_magic.wording import place


def count_whole_planes(added: Instrumentation, faults: Mapping[Op, str]) -> None:
    for op, message in faults.items():
        code = added.above(op)
        code.leave_if(code.value(ops.NE, _count(code), Constant(I32, added.kernel.plane_dim)), message)


def count_at_barriers(added: Instrumentation, faults: Mapping[Op, str], planes: Divergence) -> None:
    by_scope: defaultdict[Rejoin, list[Op]] = defaultdict(list)
    for barrier in faults:
        by_scope[planes.scope_of(barrier)].append(barrier)
    for scope, barriers in by_scope.items():
        expected = _LaneCount(added, planes, scope, barriers).expected
        for barrier in barriers:
            code = added.above(barrier)
            code.leave_if(code.value(ops.NE, _count(code), code.get(expected)), faults[barrier])


def _count(code: Code, only: Value | None = None) -> Value:
    heads = code.value(ops.CAST, only, type=I32) if only else Constant(I32, 1)
    return code.value(ops.PLANE_SUM, heads, type=I32)


class _LaneCount:
    """Keeps `expected` right on every way from the start of a scope to its barriers."""

    def __init__(
        self, added: Instrumentation, planes: Divergence, scope: Rejoin, barriers: Sequence[Op]
    ) -> None:
        self._patches = added
        self._planes = planes
        self._barriers = barriers
        self.expected = added.variable(I32, "lanes")
        code = added.entering(scope)
        code.set(self.expected, _count(code))
        if isinstance(scope, Op):
            self._inside(scope)
        else:
            self._statements(scope.ops)

    def _statements(self, statements: Sequence[Op]) -> None:
        for op in statements:
            exits = exits_from(op) if op.regions else []
            returns = [jump for jump in exits if jump.kind is ops.RETURN]
            if not returns:
                continue
            if len(returns) < len(exits):
                raise self._refusal(returns[0])
            above, below = self._patches.above(op), self._patches.below(op)
            elsewhere = above.value(ops.SUB, above.get(self.expected), _count(above))
            self._inside(op)
            below.set(self.expected, below.value(ops.ADD, elsewhere, _count(below)))

    def _inside(self, op: Op) -> None:
        held = [list(region.walk()) for region in op.regions]
        returns = [next((each for each in inner if each.kind is ops.RETURN), None) for inner in held]
        for number, (region, inner) in enumerate(zip(op.regions, held)):
            if set(inner).isdisjoint(self._barriers):
                continue
            if op.kind is ops.IF and op in self._planes.divergent and (other := returns[1 - number]):
                self._excuse_other_arm(op, number, other)
            # Lanes that go round early miss the counts in the rest of the pass.
            skips = (jump for jump in inner if jump.kind is ops.CONTINUE and jump.attr is op)
            if (own := returns[number]) and any(
                self._planes.resumes[jump] for jump in skips if jump is not inner[-1]
            ):
                raise self._refusal(own)
            self._statements(region.ops)

    def _excuse_other_arm(self, branch: Op, number: int, its_return: Op) -> None:
        """Its lanes run beside this arm's, so they can be counted out only if they all return."""
        other = branch.regions[1 - number]
        exits = [jump for op in other.ops if op.regions for jump in exits_from(op)]
        if any(jump.kind is not ops.RETURN for jump in (*exits, other.terminator)):
            raise self._refusal(its_return)
        above, arm = self._patches.above(branch), self._patches.above(branch.regions[number].ops[0])
        (condition,) = branch.operands
        leaving = _count(above, condition if number else above.value(ops.NOT, condition))
        arm.set(self.expected, arm.value(ops.SUB, arm.get(self.expected), leaving))

    def _refusal(self, its_return: Op) -> CompileError:
        return CompileError(
            self._barriers[0].span,
            "a plane may part on its way to this barrier, and those of its units that pass the barrier by "
            f"cannot be told from those that take the `return` on {place(its_return.span)}",
            "Move the barrier to where all units pass. If they all branch alike, put each condition on the "
            "way in `uniform(...)`.",
        )
