"""Tests at run time that the lanes of a plane come to an op together, by counting them.

A matrix op needs the whole plane.

At a cube's barrier the count only prevents a hang: on a GPU, lanes that skip the barrier may stop at a plane op for
those that wait at it, and so never get to the check in arrivals.py. The barrier needs the lanes that were there where
the plane was last sure to be converged, less those that have returned since. Lanes learn of returns by counting before
and after the statement that holds them, or by counting those that enter an arm which only returns.

That can miss a return in a branch which may also skip the barrier. So there a shared word counts the plane's returns
too, which leaves only those that have not run yet. The expected count is then too high, never too low: the launch
faults, and its message names that return.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from cube_magic.analysis.divergence import Divergence, Rejoin
from cube_magic.ir import ops
from cube_magic.ir.nodes import TRUE, Constant, Op, Value
from cube_magic.ir.rewrite import exits_from
from cube_magic.ir.types import I32
from cube_magic.synchronization.convergence.instrumentation import Code, Instrumentation
from cube_magic.wording import place


def count_whole_planes(patches: Instrumentation, faults: Mapping[Op, str]) -> None:
    for op, message in faults.items():
        code = patches.above(op)
        code.leave_if(code.value(ops.NE, _count(code), Constant(I32, patches.kernel.plane_dim)), message)


def count_at_barriers(patches: Instrumentation, faults: Mapping[Op, str], planes: Divergence) -> None:
    by_scope: defaultdict[Rejoin, list[Op]] = defaultdict(list)
    for barrier in faults:
        by_scope[planes.scope_of(barrier)].append(barrier)
    alive = cache(lambda: _count_returns(patches))
    for scope, barriers in by_scope.items():
        lanes = _LaneCount(patches, planes, scope, barriers)
        for barrier in barriers:
            code, message = patches.above(barrier), faults[barrier]
            expected = code.get(lanes.expected)
            if lanes.may_miss:
                left = code.value(ops.ATOMIC_LOAD, *alive(), type=I32, attr=I32.size)
                expected = code.value(ops.PLANE_MIN, code.value(ops.MIN, expected, left), type=I32)
                message += (
                    f". Units that take the `return` on {place(lanes.may_miss.span)} may count as missing: "
                    "if they are the only ones, return in an `if` of its own, above that branch"
                )
            code.leave_if(code.value(ops.NE, _count(code), expected), message)


def _count_returns(patches: Instrumentation) -> tuple[Value, Value, Value]:
    """Gives the address of the plane's count of lanes that have not returned. The cube's check adds the barrier."""
    address = *patches.words_for_each("barrier check of returns", patches.kernel.plane_dim, I32, 1), TRUE
    top = patches.top(patches.kernel.span)
    top.emit(ops.ATOMIC_STORE, (*address, _count(top)), attr=I32.size)
    for code in patches.above_returns():
        code.value(ops.ATOMIC_ADD, *address, Constant(I32, -1), type=I32, attr=I32.size)
    return address


def _count(code: Code, only: Value | None = None) -> Value:
    heads = code.value(ops.CAST, only, type=I32) if only else Constant(I32, 1)
    return code.value(ops.PLANE_SUM, heads, type=I32)


class _LaneCount:
    """Keeps `expected` right on every way from the start of a scope to its barriers."""

    def __init__(
        self, patches: Instrumentation, planes: Divergence, scope: Rejoin, barriers: Sequence[Op]
    ) -> None:
        self._patches = patches
        self._planes = planes
        self._barriers = barriers
        self.expected = patches.variable(I32, "lanes")
        self.may_miss: Op | None = None
        """A `return` that some lanes may not learn of."""
        code = patches.entering(scope)
        code.set(self.expected, _count(code))
        if isinstance(scope, Op):
            self._inside(scope)
        else:
            self._statements(scope.ops)

    def _statements(self, statements: Sequence[Op]) -> None:
        for op in statements:
            exits = exits_from(op) if op.regions else []
            returns = [jump for jump in exits if jump.kind is ops.RETURN]
            if returns and len(returns) < len(exits):
                self.may_miss = returns[0]
                self._inside(op, every_region=True)
            elif returns:
                above, below = self._patches.above(op), self._patches.below(op)
                elsewhere = above.value(ops.SUB, above.get(self.expected), _count(above))
                self._inside(op)
                below.set(self.expected, below.value(ops.ADD, elsewhere, _count(below)))

    def _inside(self, op: Op, every_region: bool = False) -> None:
        held = [list(region.walk()) for region in op.regions]
        returns = [next((each for each in inner if each.kind is ops.RETURN), None) for inner in held]
        for number, (region, inner) in enumerate(zip(op.regions, held)):
            if not every_region and set(inner).isdisjoint(self._barriers):
                continue
            if op.kind is ops.IF and op in self._planes.divergent and (other := returns[1 - number]):
                self._excuse_other_arm(op, number, other)
            # Lanes that `continue` miss the counts in the rest of the iteration.
            skips = (jump for jump in inner[:-1] if jump.kind is ops.CONTINUE and jump.attr is op)
            if returns[number] and any(self._planes.resumes[jump] for jump in skips):
                self.may_miss = returns[number]
            self._statements(region.ops)

    def _excuse_other_arm(self, branch: Op, number: int, its_return: Op) -> None:
        """Its lanes run beside this arm's, so they can be counted out only if they all return."""
        other = branch.regions[1 - number]
        exits = [jump for op in other.ops if op.regions for jump in exits_from(op)]
        if any(jump.kind is not ops.RETURN for jump in (*exits, other.terminator)):
            self.may_miss = its_return
            return
        above, arm = self._patches.above(branch), self._patches.above(branch.regions[number].ops[0])
        (condition,) = branch.operands
        leaving = _count(above, condition if number else above.value(ops.NOT, condition))
        arm.set(self.expected, arm.value(ops.SUB, arm.get(self.expected), leaving))
