"""The exact search: a layout of some buffers within a capacity, or a proof that there is none.

Call a layout *settled* if no one buffer can move to a lower place. Settling never makes a layout higher, so
only settled layouts need be searched, and they are built from the bottom up. Each buffer not yet placed has a
*floor*, the first aligned offset above its placed neighbours. The search takes a buffer with the lowest floor
and either places it there, or makes it *wait*: it must then rest on a neighbour that is placed later.

What is left to do depends only on the buffers left, their floors and which of them wait. So buffers that no
chain of conflicts joins are searched apart, and a failure is remembered for every later search.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from cube_magic.allocator.packing.budget import Budget
from cube_magic.allocator.packing.cliques import Stacks
from cube_magic.allocator.packing.problem import Problem
from cube_magic.bitsets import members

# The search recurses two frames for each buffer, and Python allows a thousand.
MAX_SEARCHED = 128


@dataclass(frozen=True, slots=True)
class _Group:
    """Buffers still to be placed that conflicts join, with what the search keeps asking about them."""

    bits: int
    buffers: list[int]
    """Rising, so that a state is written the same way whatever the ranks are."""
    ranked: list[int]
    """In the order in which they are tried."""
    cliques: list[tuple[int, list[int]]]
    """Each as a set and as a list."""
    slabs: list[int]
    """Those that conflict with all the rest, and whose size is a multiple of every alignment."""


class Search:
    """Searches of one problem, which share what they have refuted."""

    def __init__(self, problem: Problem, cliques: Sequence[int], stacks: Stacks) -> None:
        self.offsets = [0] * len(problem.sizes)
        self._problem, self._cliques, self._stacks = problem, cliques, stacks
        self._never = sum(problem.sizes) + sum(problem.aligns)
        self._refuted: dict[tuple[int, ...], int] = {}
        self._groups: dict[int, list[_Group]] = {}
        self._ranks: Sequence[float] = range(len(problem.sizes))
        self._capacity, self._budget = 0, Budget(0)

    def restart(self, ranks: Sequence[float], budget: Budget) -> None:
        """From now on spend `budget`, and of buffers with equal floors try the one of lowest rank first."""
        self._ranks, self._budget = ranks, budget
        self._groups.clear()

    def fit(self, buffers: int, capacity: int) -> int | None:
        """Lay `buffers` out in `offsets` and return None, or return a lower bound that is above `capacity`.

        Raises `OutOfSteps` if it can do neither within the budget.
        """
        self._capacity = capacity
        return self._place_all(buffers, 0, [0] * len(self.offsets))

    def _place_all(self, buffers: int, waiting: int, floors: list[int]) -> int | None:
        for group in self._groups_of(buffers):
            self._budget.spend(len(group.buffers) + 5)
            state = (group.bits, waiting & group.bits, *map(floors.__getitem__, group.buffers))
            if (known := self._refuted.get(state, 0)) > self._capacity:
                return known
            bound = self._place_group(group, waiting & group.bits, floors)
            if bound is not None:
                self._refuted[state] = bound
                return bound
        return None

    def _place_group(self, group: _Group, waiting: int, floors: list[int]) -> int | None:
        least = self._never
        while waiting != group.bits:
            buffer = min([b for b in group.ranked if not waiting >> b & 1], key=floors.__getitem__)
            level = floors[buffer]
            # A slab can sink from anywhere to the bottom: the buffers below it rise and stay aligned.
            slabs = [] if waiting else [b for b in group.slabs if floors[b] == level]
            buffer = slabs[0] if slabs else buffer

            bound = max(self._bound(group, waiting, floors, level), level + self._problem.sizes[buffer])
            if bound > self._capacity:
                return min(least, bound)
            new_floors, lifted = self._lift_neighbours(group, buffer, floors)
            failure = self._place_all(group.bits ^ 1 << buffer, waiting & ~lifted, new_floors)
            if failure is None:
                self.offsets[buffer] = level
                return None
            least = min(least, failure)
            if slabs or not lifted:
                break
            waiting |= self._twins(group, buffer, floors)
        return least

    def _lift_neighbours(self, group: _Group, buffer: int, floors: list[int]) -> tuple[list[int], int]:
        """The floors once `buffer` lies on its own, and the set of those that rose."""
        problem = self._problem
        end = floors[buffer] + problem.sizes[buffer]
        neighbours = problem.neighbours[buffer]
        new_floors, lifted = floors.copy(), 0
        self._budget.spend(2 * len(group.buffers) + 20)
        for other in group.buffers:
            if floors[other] < end and neighbours >> other & 1:
                new_floors[other] = end + -end % problem.aligns[other]
                lifted |= 1 << other
        return new_floors, lifted

    def _twins(self, group: _Group, buffer: int, floors: list[int]) -> int:
        """`buffer` and the neighbours that could swap with it. Where it failed, they would fail too."""
        sizes, aligns, neighbours = self._problem.sizes, self._problem.aligns, self._problem.neighbours
        around = neighbours[buffer] & group.bits | 1 << buffer
        return sum(
            1 << b
            for b in group.buffers
            if sizes[b] == sizes[buffer]
            and (aligns[b], floors[b]) == (aligns[buffer], floors[buffer])
            and neighbours[b] & group.bits | 1 << b == around
        )

    def _bound(self, group: _Group, waiting: int, floors: list[int], level: int) -> int:
        """A height above the capacity that every settled layout from here reaches, or else 0."""
        starts = self._earliest_starts(group, waiting, floors, level) if waiting else floors
        if starts is None:
            return self._never
        top, capacity = self._stacks.top, self._capacity
        for clique, buffers in group.cliques:
            self._budget.spend(5 * len(buffers) // 2 + 3)
            floor = -1
            for buffer in sorted(buffers, key=starts.__getitem__):
                if starts[buffer] > floor:
                    floor = starts[buffer]
                    if (bound := top(clique, floor)) > capacity:
                        return bound
                clique ^= 1 << buffer
        return 0

    def _earliest_starts(
        self, group: _Group, waiting: int, floors: list[int], level: int
    ) -> list[int] | None:
        """Floors, with each waiting buffer raised onto the neighbour that can end first.

        None if one would fit at its floor, under all that is still to come: no such layout is settled.
        """
        sizes, aligns, neighbours = self._problem.sizes, self._problem.aligns, self._problem.neighbours
        self._budget.spend(2 * len(group.buffers) + 8 * waiting.bit_count())
        ends = sorted([((floors[b] if floors[b] > level else level) + sizes[b], b) for b in group.buffers])
        starts = floors.copy()
        for buffer in members(waiting):
            if floors[buffer] + sizes[buffer] <= level:
                return None
            for end, other in ends:
                if neighbours[buffer] >> other & 1:
                    starts[buffer] = end + -end % aligns[buffer]
                    break
            else:
                return None
        return starts

    def _groups_of(self, buffers: int) -> list[_Group]:
        groups = self._groups.get(buffers)
        if groups is None:
            components = sorted(self._problem.components(buffers), key=int.bit_count)
            groups = self._groups[buffers] = [self._describe(bits) for bits in components]
        return groups

    def _describe(self, bits: int) -> _Group:
        problem = self._problem
        cliques: list[int] = []
        parts = sorted({clique & bits for clique in self._cliques}, reverse=True)
        for part in parts:  # As numbers, a set is greater than its subsets.
            if all(part & ~kept for kept in cliques):
                cliques.append(part)
                self._budget.spend(6 * part.bit_count())
            self._budget.spend(3 + len(cliques) // 2)
        cliques.sort(key=int.bit_count, reverse=True)
        buffers = members(bits)
        ranked = sorted(buffers, key=self._ranks.__getitem__)
        self._budget.spend(5 * len(buffers) + len(self._cliques) + 20)
        widest = max([problem.aligns[b] for b in buffers])
        slabs = [
            b for b in buffers if problem.sizes[b] % widest == 0 and bits & ~problem.neighbours[b] == 1 << b
        ]
        return _Group(bits, buffers, ranked, [(clique, members(clique)) for clique in cliques], slabs)
