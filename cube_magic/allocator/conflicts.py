"""Which buffers may not share bytes. Two may only if both hold:

1. Neither is alive where the other is accessed.
2. No access to one can run at the same time as an access to the other: every path of the cube that joins the
   two has a proved barrier on it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from cube_magic.analysis.timeline import Timeline
from cube_magic.bitsets import members
from cube_magic.ir.nodes import Op


@dataclass(frozen=True)
class Conflicts:
    neighbours: tuple[int, ...]
    """For each buffer of the timeline, the set that it conflicts with."""

    def joining(self, meetings: Iterable[tuple[int, int]]) -> Conflicts:
        """These conflicts, and one between each buffer on the left of a meeting and each on its right."""
        neighbours = list(self.neighbours)
        for left, right in set(meetings):
            for ours, theirs in (left, right), (right, left):
                for number in members(ours):
                    neighbours[number] |= theirs & ~(1 << number)
        return Conflicts(tuple(neighbours))

    def pairs(self) -> list[tuple[int, int]]:
        return [(a, b) for a, others in enumerate(self.neighbours) for b in members(others) if a < b]

    def named(self, timeline: Timeline) -> list[tuple[str, str]]:
        """The pairs as the packer takes them."""
        return [(timeline.buffers[a].name, timeline.buffers[b].name) for a, b in self.pairs()]


def find_conflicts(timeline: Timeline, added_barriers: Iterable[Op] = ()) -> Conflicts:
    none = Conflicts((0,) * len(timeline.buffers))
    return none.joining([*_alive_together(timeline), *_at_the_same_time(timeline, added_barriers)])


def _alive_together(timeline: Timeline) -> list[tuple[int, int]]:
    alive = timeline.alive(timeline.flow)
    return [(buffers, alive[op]) for op, buffers in timeline.touches.items()]


def _at_the_same_time(timeline: Timeline, added_barriers: Iterable[Op]) -> list[tuple[int, int]]:
    recent = timeline.flow.spread(timeline.touches, timeline.at_barriers(added_barriers))
    return [(buffers, recent[op]) for op, buffers in timeline.touches.items()]
