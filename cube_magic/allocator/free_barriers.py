"""Which `free()`s get a barrier, to save bytes. All start with one, since two may help only together; then each
that saves nothing is dropped.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from cube_magic.allocator.conflicts import Conflicts, find_conflicts
from cube_magic.allocator.packing import Layout
from cube_magic.analysis.timeline import Timeline
from cube_magic.analysis.waits import Waits
from cube_magic.bitsets import members
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op


@dataclass(slots=True)
class _Side:
    """What lies on one side of an added barrier, as far as the next barriers."""

    buffers: int
    sites: int


def choose_barriers(
    timeline: Timeline,
    pack: Callable[[Conflicts], Layout],
    repack: Callable[[Layout, Conflicts], Layout | None],
) -> tuple[list[Op], Layout]:
    """`repack` gives a layout for more conflicts that is no larger than the one before, if it finds one."""
    sites = _safe_sites(timeline)
    conflicts = find_conflicts(timeline, sites)
    layout = pack(conflicts)
    if not sites:
        return [], layout
    before, after = _sides(timeline, sites, backward=False), _sides(timeline, sites, backward=True)
    kept = []
    for number, site in enumerate(sites):
        without = conflicts.joining([(before[number].buffers, after[number].buffers)])
        as_small = layout if without == conflicts else repack(layout, without)
        if as_small is None:
            kept.append(site)
        else:
            conflicts, layout = without, as_small
            _open(number, before, after)
            _open(number, after, before)
    return kept, layout


def _safe_sites(timeline: Timeline) -> list[Op]:
    """The `free`s where a barrier can neither hang the cube nor release an unproved one too early."""
    sites = [op for op in timeline.ends if op.kind is ops.FREE]
    if not sites:
        return []
    waits = Waits(timeline)
    unproved = timeline.flow.spread(dict.fromkeys(timeline.unproved_barriers, 1), timeline.at_barriers())
    return [site for site in sites if not unproved[site] and not waits.crosses(site)]


def _sides(timeline: Timeline, sites: list[Op], *, backward: bool) -> list[_Side]:
    barriers = timeline.at_barriers(sites)
    numbered = {site: 1 << number for number, site in enumerate(sites)}
    buffers = timeline.flow.spread(timeline.touches, barriers, backward=backward)
    neighbours = timeline.flow.spread(numbered, barriers, backward=backward)
    return [_Side(buffers[site], neighbours[site]) for site in sites]


def _open(dropped: int, near: list[_Side], far: list[_Side]) -> None:
    """Lets the later sites on the far side of a dropped barrier see what is on its near side."""
    for number in members(far[dropped].sites >> dropped + 1 << dropped + 1):
        near[number].buffers |= near[dropped].buffers
        near[number].sites |= near[dropped].sites
