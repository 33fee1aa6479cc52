"""Offsets for buffers in one arena, such that no two that conflict share a byte.

The problem is NP-hard, so the work is bounded. A layout is always valid, never larger than the buffers end to
end, and the same for the same input in every process. It says whether it is proved least. See `solver`.
"""

from cube_magic.allocator.packing.cliques import Stacks, maximal_cliques
from cube_magic.allocator.packing.first_fit import unshared_offsets
from cube_magic.allocator.packing.layout import Layout, Placement
from cube_magic.allocator.packing.problem import Buffers, Conflicts, Problem, read_problem
from cube_magic.allocator.packing.solver import solve
from cube_magic.bitsets import members

__all__ = ["Layout", "Placement", "end_to_end", "heaviest_clique", "pack"]


def pack(buffers: Buffers, conflicts: Conflicts = ()) -> Layout:
    """Place `buffers`, given as `name: (size, align)`, in the fewest bytes, so that no conflict overlaps.

    >>> layout = pack({"a": (4224, 16), "b": (1024, 4), "c": (512, 4)}, conflicts=[("a", "b")])
    >>> layout.size, layout.unshared_size, layout.optimal, layout["b"].offset
    (5248, 5760, True, 4224)

    Raises `ValueError` for a negative size, an alignment that is no power of two, or an unknown name.
    """
    problem = read_problem(buffers, conflicts)
    unshared = unshared_offsets(problem)
    offsets, lower_bound = solve(problem, unshared)
    return _layout(problem, offsets, problem.height(unshared), lower_bound)


def end_to_end(buffers: Buffers) -> Layout:
    """The layout with reuse off. Its bound and its proof are about layouts in which no byte is shared."""
    problem = read_problem(buffers, ())
    offsets = unshared_offsets(problem)
    return _layout(problem, offsets, problem.height(offsets), Stacks(problem).top(problem.occupied))


def heaviest_clique(buffers: Buffers, conflicts: Conflicts = ()) -> tuple[str, ...]:
    """The buffers that all conflict with one another and have the most bytes, in the order given.

    Where there are too many cliques to list, it is the heaviest of those that were listed.
    """
    problem = read_problem(buffers, conflicts)
    cliques = map(members, maximal_cliques(problem))
    heaviest = max(cliques, key=lambda clique: sum(problem.sizes[buffer] for buffer in clique))
    return tuple(problem.names[buffer] for buffer in heaviest)


def _layout(problem: Problem, offsets: list[int], unshared_size: int, lower_bound: int) -> Layout:
    size = problem.height(offsets)
    placements = tuple(map(Placement, problem.names, offsets, problem.sizes, problem.aligns))
    return Layout(size, unshared_size, lower_bound, size == lower_bound, placements)
