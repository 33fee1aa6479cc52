"""Closes the gap between the best layout and the best lower bound, until they meet or the steps run out.

The cliques give a first bound and greedy orders a first layout; most problems end there. After that, each of
a series of growing rounds asks the exact search two questions: does everything fit in the lower bound, and
does it fit in a byte less than the best layout? Then it reorders the best layout, with a seeded generator.

The search sees no more buffers than it needs. It starts from one heavy clique, the *core*. If the core does
not fit, neither does the whole, and the bound rises. If it does, first fit adds the other buffers: either all
fit, which is a better layout, or the first that does not joins the core.
"""

from contextlib import suppress
from random import Random

from cube_magic.allocator.packing.budget import Budget, OutOfSteps
from cube_magic.allocator.packing.cliques import Stacks, maximal_cliques
from cube_magic.allocator.packing.first_fit import first_fit, greedy_orders, reorder
from cube_magic.allocator.packing.problem import Problem
from cube_magic.allocator.packing.search import MAX_SEARCHED, Search
from cube_magic.bitsets import members

STEPS = 4_000_000
SEARCH_STEPS_PER_REORDERING_STEP = 3
CLIQUES_THAT_START_A_CORE = 5


def solve(problem: Problem, offsets: list[int]) -> tuple[list[int], int]:
    """Offsets at least as good as the valid ones given, and a height that no layout can beat."""
    solver = _Solver(problem, offsets)
    solver.run()
    return solver.offsets, solver.lower


class _Solver:
    def __init__(self, problem: Problem, offsets: list[int]) -> None:
        self.problem = problem
        self.stacks = Stacks(problem)
        self.cliques = sorted(maximal_cliques(problem), key=self.stacks.top, reverse=True)
        self.lower = self.stacks.top(self.cliques[0])
        self.offsets, self.upper = offsets, problem.height(offsets)
        self.order = sorted(range(len(offsets)), key=offsets.__getitem__)
        self.steps_per_fit = 10 * len(offsets) + sum(map(len, problem.adjacent)) // 2

    def run(self) -> None:
        if self.lower == self.upper:
            return
        for order in greedy_orders(self.problem):
            self._try(order)
            if self.lower == self.upper:
                return
        # Only `random()` is drawn from it: Python keeps that sequence the same in every version.
        rng = Random(0)
        search = Search(self.problem, self.cliques, self.stacks)
        left, fits = STEPS, 4
        steps_per_round = self.steps_per_fit * (1 + 2 * SEARCH_STEPS_PER_REORDERING_STEP)
        while self.lower < self.upper and (fits := min(fits, left // steps_per_round)):
            for at_lower_bound in (True, False):
                budget = Budget(fits * self.steps_per_fit * SEARCH_STEPS_PER_REORDERING_STEP)
                with suppress(OutOfSteps):
                    self._search(search, at_lower_bound, budget, rng)
            self._reorder(fits, rng)
            left -= fits * steps_per_round
            fits += fits // 2

    def _try(self, order: list[int]) -> tuple[list[int], int]:
        """The offsets and height of first fit in this order. They are kept if they are the best so far."""
        offsets = first_fit(self.problem, order)
        height = self.problem.height(offsets)
        if height < self.upper:
            self.order, self.offsets, self.upper = order, offsets, height
        return offsets, height

    def _reorder(self, fits: int, rng: Random) -> None:
        """Walk from the best layout through nearby orders, now and then uphill so as not to stick."""
        order, offsets, height = self.order, self.offsets, self.upper
        for _ in range(fits):
            if self.lower == self.upper:
                return
            line = self.lower + (height - self.lower) * int(rng.random() * 256) // 256
            new_order = reorder(self.problem, order, offsets, line, rng)
            new_offsets, new_height = self._try(new_order)
            if new_height <= height or rng.random() < 0.1:
                order, offsets, height = new_order, new_offsets, new_height

    def _search(self, search: Search, at_lower_bound: bool, budget: Budget, rng: Random) -> None:
        """Grow a core until the gap closes. A bad start can cost the whole budget, so each call differs."""
        problem = self.problem
        search.restart([-len(others) * (1 + 2 * rng.random()) for others in problem.adjacent], budget)
        core = self.cliques[int(rng.random() ** 2 * min(len(self.cliques), CLIQUES_THAT_START_A_CORE))]
        largest_first = sorted(range(len(problem.sizes)), key=problem.sizes.__getitem__, reverse=True)
        while self.lower < self.upper and core.bit_count() <= MAX_SEARCHED:
            capacity = self.lower if at_lower_bound else self.upper - 1
            if (bound := search.fit(core, capacity)) is not None:
                self.lower = bound
                continue
            order = sorted(members(core), key=search.offsets.__getitem__)
            order += [b for b in largest_first if not core >> b & 1]
            offsets, height = self._try(order)
            if height > capacity:
                core |= 1 << next(b for b in order if offsets[b] + problem.sizes[b] > capacity)
            budget.spend(self.steps_per_fit)
