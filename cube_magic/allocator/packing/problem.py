"""A packing problem as the algorithms see it, and the checks on what the caller gave.

Buffers are numbered in the caller's order. A set of buffers is an `int` with one bit for each, which is fast,
and leaves nothing to the order of the conflicts or to string hashes.
"""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cube_magic.bitsets import members

Buffers = Mapping[str, tuple[int, int]]
Conflicts = Iterable[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Problem:
    names: list[str]
    sizes: list[int]
    aligns: list[int]
    neighbours: list[int]
    """For each buffer, the set that it conflicts with. An empty buffer conflicts with none."""
    adjacent: list[list[int]]
    """The same sets, as lists."""
    occupied: int
    """The set of buffers that are not empty."""

    def height(self, offsets: Sequence[int]) -> int:
        """The size of the arena that these offsets need."""
        return max(map(operator.add, offsets, self.sizes), default=0)

    def components(self, buffers: int) -> Iterator[int]:
        """Split a set into the sets that conflicts within it join."""
        while buffers:
            component = frontier = buffers & -buffers
            while frontier and component != buffers:
                reached = 0
                for buffer in members(frontier):
                    reached |= self.neighbours[buffer]
                frontier = reached & buffers & ~component
                component |= frontier
            yield component
            buffers ^= component


def read_problem(buffers: Buffers, conflicts: Conflicts) -> Problem:
    """Number the buffers, or raise a `ValueError` that names what is wrong with the input."""
    if not isinstance(buffers, Mapping):
        raise ValueError(f"buffers must map each name to (size, align); got a {type(buffers).__name__}")
    shapes = [_read_buffer(name, shape) for name, shape in buffers.items()]
    names, sizes = list(buffers), [size for size, _ in shapes]
    occupied = sum(1 << buffer for buffer, size in enumerate(sizes) if size)
    neighbours = [
        others & occupied if size else 0 for others, size in zip(_read_conflicts(names, conflicts), sizes)
    ]
    return Problem(
        names, sizes, [align for _, align in shapes], neighbours, list(map(members, neighbours)), occupied
    )


def _read_buffer(name: object, shape: object) -> tuple[int, int]:
    if not isinstance(name, str):
        raise ValueError(f"a buffer's name must be a string, not {name!r}")
    if not isinstance(shape, (tuple, list)) or len(shape) != 2:
        raise ValueError(f"buffer {name!r} must be a pair (size, align), not {shape!r}")
    size, align = _read_integer(name, "size", shape[0]), _read_integer(name, "alignment", shape[1])
    if size < 0:
        raise ValueError(f"the size of buffer {name!r} cannot be negative: {size}")
    if align < 1 or align & (align - 1):
        raise ValueError(f"the alignment of buffer {name!r} must be a power of two, not {align}")
    return size, align


def _read_integer(name: str, what: str, value: Any) -> int:
    if not isinstance(value, bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise ValueError(f"the {what} of buffer {name!r} must be an integer, not {value!r}")


def _read_conflicts(names: list[str], conflicts: Conflicts) -> list[int]:
    if isinstance(conflicts, str) or not isinstance(conflicts, Iterable):
        raise ValueError(f"conflicts must be pairs of names, such as [('a', 'b')], not {conflicts!r}")
    numbers = {name: number for number, name in enumerate(names)}
    neighbours = [0] * len(names)
    for pair in conflicts:
        try:
            # A string of two letters would unpack as a pair.
            one, other = () if isinstance(pair, str) else pair
            a, b = numbers[one], numbers[other]
        except (TypeError, ValueError):
            raise ValueError(
                f"a conflict must be a pair of names, such as ('a', 'b'), not {pair!r}"
            ) from None
        except KeyError as unknown:
            raise ValueError(f"the conflict {pair!r} names an unknown buffer, {unknown}") from None
        if a == b:
            raise ValueError(f"buffer {one!r} cannot conflict with itself")
        neighbours[a] |= 1 << b
        neighbours[b] |= 1 << a
    return neighbours
