"""Lower bounds. Buffers that all conflict with one another, a clique, must lie one above another."""

from collections.abc import Iterator
from contextlib import suppress

from cube_magic.allocator.packing.budget import Budget, OutOfSteps
from cube_magic.allocator.packing.problem import Problem
from cube_magic.bitsets import members

LISTING_STEPS = 300_000

# A clique, the buffers that may join it, and those that could but were tried in an earlier branch.
_Branch = tuple[int, int, int]


def maximal_cliques(problem: Problem) -> list[int]:
    """Every clique that no buffer can join, by Bron and Kerbosch's search. There is at least one.

    A graph can have exponentially many. Then these are the first that were met; bounds from them still hold.
    """
    found: list[int] = []
    budget = Budget(LISTING_STEPS)
    pending: list[_Branch] = [(0, problem.occupied, 0)]
    with suppress(OutOfSteps):
        while pending:
            clique, candidates, tried = pending.pop()
            if found:
                budget.spend(10 + 2 * (candidates | tried).bit_count())
            if candidates:
                pending += reversed(list(_branches(problem, clique, candidates, tried)))
            elif not tried:
                found.append(clique)
    return found


def _branches(problem: Problem, clique: int, candidates: int, tried: int) -> Iterator[_Branch]:
    neighbours = problem.neighbours
    # Those that conflict with every other candidate are in every clique from here, so they join at once.
    certain = [b for b in members(candidates) if candidates & ~neighbours[b] == 1 << b]
    if certain:
        for b in certain:
            clique, candidates, tried = clique | 1 << b, candidates ^ 1 << b, tried & neighbours[b]
        yield clique, candidates, tried
        return
    pivot = max(members(candidates | tried), key=lambda b: (neighbours[b] & candidates).bit_count())
    for b in sorted(members(candidates & ~neighbours[pivot]), key=problem.sizes.__getitem__, reverse=True):
        yield clique | 1 << b, candidates & neighbours[b], tried & neighbours[b]
        candidates, tried = candidates ^ 1 << b, tried | 1 << b


class Stacks:
    """How high a clique must reach, padding included.

    Take a power of two as a grid. The buffers aligned to it start on grid lines, so each but the highest
    costs its size rounded up to the grid. Any other buffer may hide its remainder in that padding, and so
    costs at least its size rounded down. Every grid gives a bound; a grid of 1 gives the plain sum.
    """

    def __init__(self, problem: Problem) -> None:
        self._shapes = list(zip(problem.sizes, problem.aligns))
        self._spans: dict[int, list[tuple[int, int]]] = {}

    def top(self, clique: int, floor: int = 0) -> int:
        """No layout that has all of `clique` at or above `floor` ends below this."""
        spans = self._spans.get(clique)
        if spans is None:
            spans = self._spans[clique] = self._measure(clique)
        top = 0
        for grid, span in spans:
            end = floor + -floor % grid + span
            if end > top:
                top = end
        return top

    def _measure(self, clique: int) -> list[tuple[int, int]]:
        """Each grid that can matter, with the bytes that the clique needs from a line of that grid."""
        shapes = [self._shapes[buffer] for buffer in members(clique)]
        total = sum([size for size, _ in shapes])
        spans = [(1, total)]
        for grid in {align for _, align in shapes}:
            span, widest = total, 0
            for size, align in shapes:
                if remainder := size % grid:
                    if align < grid:
                        span -= remainder
                    else:
                        span += grid - remainder
                        widest = max(widest, grid - remainder)
            if span - widest + grid - 1 > total:
                spans.append((grid, span - widest))
        return spans
