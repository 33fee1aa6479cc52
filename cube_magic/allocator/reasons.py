"""Why two buffers may share bytes, or may not, in the lines of the source."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from cube_magic.analysis.flow import unit_flow
from cube_magic.analysis.timeline import Timeline
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Op
from cube_magic.wording import listed, place

Kind = Literal[
    "choice", "copy", "alive", "no barrier", "unproved barrier", "divergent", "barrier", "exclusive", "unused"
]

_OUTLASTING = {
    ops.COPY_ASYNC: ("A copy into", "no `copy_wait` surely completes it"),
    ops.TILE_STORE: ("A copy from", "no `copy_wait` surely completes it"),
    ops.TILE_LOAD: ("A copy into", "only a `free()` says that it has been waited for"),
    ops.WGMMA: ("A `wgmma` on", "no `wgmma_wait` surely completes it"),
    ops.BARRIER_INIT: ("A phase of", "barrier objects live until the kernel ends"),
}


@dataclass(frozen=True, slots=True)
class Reason:
    kind: Kind
    message: str
    """Whole sentences, with code and names in backticks."""
    ops: tuple[Op, ...]
    """Those that the message points at."""

    @property
    def may_share(self) -> bool:
        return self.kind in ("barrier", "exclusive", "unused")

    @property
    def lines(self) -> tuple[int, ...]:
        """In the kernel itself: a line of a helper counts as its call."""
        return tuple(sorted({op.span.outermost.line for op in self.ops}))

    def __str__(self) -> str:
        return self.message


class FlowFacts:
    """Holds the data-flow results that the reasons for all pairs share."""

    def __init__(self, timeline: Timeline, added: Collection[Op]) -> None:
        self.timeline, self.added = timeline, added
        self.barriers = barriers = timeline.at_barriers(added)
        self.alive = timeline.alive(timeline.flow)
        self.earlier = timeline.flow.spread(timeline.accesses, {})
        self.recent = timeline.flow.spread(timeline.accesses, barriers)
        self.near = [timeline.flow.spread(timeline.touches, barriers, backward=way) for way in (False, True)]
        self.unit_flow = unit_flow(timeline.uniformity.kernel).only(set(timeline.flow.walk()))
        self.order = {op: number for number, op in enumerate(timeline.accesses)}


def explain(facts: FlowFacts, one: Buffer, other: Buffer) -> Reason:
    if one is other:
        raise ValueError(f"a reason is about two buffers, and both of these are `{one.name}`")
    first, second = sorted((one, other), key=facts.timeline.bit.__getitem__)
    orders = _Pair(facts, first, second), _Pair(facts, second, first)
    for rule in (
        _Pair.unused,
        _Pair.chosen,
        _Pair.alive,
        _Pair.at_the_same_time,
        _Pair.copying,
        _Pair.separated,
    ):
        for pair in orders:
            if reason := rule(pair):
                return reason
    uses = (next(orders[0].accesses_to(first)), next(orders[0].accesses_to(second)))
    message = (
        f"`{first.name}` ({place(uses[0].span)}) and `{second.name}` ({place(uses[1].span)}) are on different "
        "paths, and the whole cube takes one of them."
    )
    return Reason("exclusive", message, uses)


class _Pair:
    """Looks for reasons in which `early` is accessed before `late`."""

    def __init__(self, facts: FlowFacts, early: Buffer, late: Buffer) -> None:
        self.facts, self.timeline, self.flow, self.barriers = (
            facts,
            facts.timeline,
            facts.timeline.flow,
            facts.barriers,
        )
        self.early, self.late = early, late

    def accesses_to(self, buffer: Buffer) -> Iterator[Op]:
        return (op for op in self.timeline.accesses if self._has(self.timeline.accesses, op, buffer))

    def unused(self) -> Reason | None:
        if any(self.accesses_to(self.early)):
            return None
        return Reason("unused", f"`{self.early.name}` is never accessed, and has no bytes.", ())

    def chosen(self) -> Reason | None:
        op = self._first_late(self.timeline.accesses)
        if op is None:
            return None
        message = f"The access on {place(op.span)} may be to `{self.early.name}` or to `{self.late.name}`."
        return Reason("choice", message, (op,))

    def alive(self) -> Reason | None:
        timeline = self.timeline
        op = self._first_late(self.facts.alive)
        if op is None:
            return None

        def ends(op: Op) -> bool:
            return self._has(timeline.ends, op, self.early)

        before = list(self.flow.reachable(op, ends, backward=True))
        begun = self._find(before, timeline.writes) or self._find(before, timeline.accesses)
        read = self._find(list(self.flow.reachable(op, ends)), timeline.reads)
        if begun is None or read is None:
            return None
        message = (
            f"`{self.early.name}` is alive where {self._told(op, self.late)}: it is {self._verb(begun)} on "
            f"{place(begun.span)}{self._iteration(begun, op, 'an earlier')} and read on {place(read.span)}"
            f"{self._iteration(op, read, 'a later')}."
        )
        return Reason("alive", message, (begun, op, read))

    def at_the_same_time(self) -> Reason | None:
        timeline = self.timeline
        late = self._first_late(self.facts.recent)
        if late is None:
            return None
        before = list(self.flow.reachable(late, self.barriers.__contains__, backward=True))
        early = self._find(before, timeline.accesses)
        assert early
        both = f"{self._told(early, self.early)} and {self._told(late, self.late)}"
        if late not in (between := set(self.facts.unit_flow.reachable(early, self.barriers.__contains__))):
            branch = timeline.uniformity.parted_by(early) or timeline.uniformity.parted_by(late)
            if branch:
                message = (
                    f"{both}. Units take both sides of the branch on {place(branch.span)} at the same time."
                )
                return Reason("divergent", message, (branch, early, late))
        both += self._iteration(early, late, "the next")
        for barrier in timeline.unproved_barriers:
            if barrier in between and barrier in before:
                message = f"{both}. Not every unit is proved to reach the barrier on {place(barrier.span)}."
                return Reason("unproved barrier", message, (early, barrier, late))
        message = (
            f"{both} with no barrier between: a slow unit may be at one while a fast unit is at the other."
        )
        return Reason("no barrier", message, (early, late))

    def copying(self) -> Reason | None:
        timeline = self.timeline
        outlasted = [op for op in timeline.in_flight if self._has(timeline.in_flight, op, self.early)]
        for sets in (*self.facts.near, self.facts.alive):
            for op in (op for op in outlasted if self._has(sets, op, self.late)):
                copy = next(c for c in self.accesses_to(self.early) if c.kind in _OUTLASTING)
                what, why = _OUTLASTING[copy.kind]
                message = (
                    f"{what} `{self.early.name}`, as on {place(copy.span)}, may still be running on "
                    f"{place(op.span)}, where `{self.late.name}` is in use: {why}."
                )
                return Reason("copy", message, (copy, op))
        return None

    def separated(self) -> Reason | None:
        late = self._first_late(self.facts.earlier)
        if late is None:
            return None
        early = self._find(
            list(self.flow.reachable(late, lambda op: False, backward=True)), self.timeline.accesses
        )
        assert early
        leading = set(self.flow.reachable(late, lambda op: op is early, backward=True))
        ahead = self.flow.reachable(early, self.barriers.__contains__)
        barriers = [op for op in ahead if op in self.barriers and op in leading]
        named = listed((self._barrier(op) for op in barriers), "or")
        message = f"{self._told(early, self.early)}, and {named} comes before {self._told(late, self.late)}."
        return Reason("barrier", message, (early, *barriers, late))

    def _barrier(self, op: Op) -> str:
        origin = "added at the `free()` " if op in self.facts.added else "added " if op.attr else ""
        return f"the barrier {origin}on {place(op.span)}"

    def _has(self, sets: dict[Op, int], op: Op, buffer: Buffer) -> bool:
        return bool(sets.get(op, 0) & self.timeline.bit[buffer])

    def _first_late(self, sets: dict[Op, int]) -> Op | None:
        """The first access to `late` at which `sets` holds `early`."""
        return self._find(list(self.accesses_to(self.late)), sets)

    def _find(self, among: list[Op], sets: dict[Op, int]) -> Op | None:
        return next((op for op in among if self._has(sets, op, self.early)), None)

    def _verb(self, op: Op) -> str:
        return "written" if op in self.timeline.writes else "read"

    def _told(self, op: Op, buffer: Buffer) -> str:
        return f"`{buffer.name}` is {self._verb(op)} on {place(op.span)}"

    def _iteration(self, first: Op, then: Op, which: str) -> str:
        """Says so if the way from one access to another leads around a loop."""
        return f" in {which} iteration" if self.facts.order[then] <= self.facts.order[first] else ""
