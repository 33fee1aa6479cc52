"""Keeps each lifetime of a shared buffer clear of the last one, whose bytes it takes over.

A lifetime ends at `free()`, or when the declaration is passed again. Whatever touched the old contents must be over
before a write of the new lifetime lands. So copies that may still be running get a wait, and where two units may
meet on a byte, a barrier is added: one that all of them surely reach, and that can hang none.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from cube_magic.analysis.flow import EVERYTHING
from cube_magic.analysis.timeline import Timeline
from cube_magic.analysis.waits import Waits
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.ops import OpDef
from cube_magic.ir.rewrite import expand, holders, stretches
from cube_magic.lint.divergence_causes import why_divergent
from cube_magic.synchronization.copy_commits import GROUPED, wait_for_all
from cube_magic.synchronization.footprints import Footprints
from cube_magic.wording import place


def separate_lifetimes(kernel: KernelIR) -> None:
    if not _has_second_lifetimes(kernel):
        return
    timeline = Timeline(kernel)
    if outlasted := _outlasted_ends(timeline):
        _wait_for_copies(timeline, outlasted)
        timeline = Timeline(kernel)
        _refuse_running_products(timeline)
    added = _Barriers(timeline).choose()

    def with_barrier(op: Op) -> list[Op] | None:
        if op not in added:
            return None
        barrier = Op(added[op], (), (), op.span, attr=True)
        return [op, barrier] if op in timeline.ends else [barrier, op]

    expand(kernel, with_barrier)


def _has_second_lifetimes(kernel: KernelIR) -> bool:
    once = set(kernel.body.ops)
    return any(op.kind is ops.FREE or (op.kind is ops.SHARED and op not in once) for op in kernel.walk())


def _ending(end: Op) -> str:
    return f"its {'`free()`' if end.kind is ops.FREE else 'declaration'} on {place(end.span)}"


# --- Copies and products that outlast a lifetime


def _outlasted_ends(timeline: Timeline) -> dict[Op, int]:
    """A bulk load is left out: it counts as running until its `free()`, which asserts that it has ended."""
    written = timeline.flow.spread(timeline.writes, {}, backward=True)
    running = {end: timeline.in_flight.get(end, 0) & ~timeline.kept_until_freed for end in timeline.ends}
    return {end: buffer for end, buffer in timeline.ends.items() if buffer & running[end] & written[end]}


def _wait_for_copies(timeline: Timeline, outlasted: dict[Op, int]) -> None:
    """Also where a unit leaves the kernel, since nobody else can wait for its copies."""
    buffers = sum(set(outlasted.values()))
    exits = (op for op, running in timeline.running.items() if op.kind is ops.RETURN and running & buffers)
    kernel = timeline.uniformity.kernel
    sites = {*outlasted, *exits} - {kernel.body.terminator}
    expand(kernel, lambda op: [*wait_for_all(op), op] if op in sites else None)


def _refuse_running_products(timeline: Timeline) -> None:
    for end, bit in _outlasted_ends(timeline).items():
        (buffer,) = timeline.named(bit)
        started = (op for op, buffers in timeline.accesses.items() if buffers & bit and _is_asynchronous(op))
        use = min(started, key=lambda op: op.kind in GROUPED)
        what, wait = ("copy", "copy_wait") if use.kind in GROUPED else ("`wgmma`", "wgmma_wait")
        message = (
            f"this {what} may still be using `{buffer.name}` when it is written again, after {_ending(end)}"
        )
        raise CompileError(use.span, message, f"Call `{wait}()` before that, on every path.")


def _is_asynchronous(op: Op) -> bool:
    return op.kind in GROUPED or op.kind is ops.WGMMA


# --- Units that may overtake one another


@dataclass(frozen=True)
class _Conflict:
    """A use of one lifetime that may come as late as a write of the next, in another unit."""

    use: Op
    write: Op
    within_planes: bool


class _Barriers:
    """Every barrier counts here, proved or not: one that some units miss is a fault."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._uniformity = uniformity = timeline.uniformity
        self._kernel = kernel = uniformity.kernel
        self._written = {op: op.kind for op in kernel.walk() if op.kind in (ops.BARRIER, ops.PLANE_BARRIER)}
        self._holders = holders(kernel)
        self._flow = uniformity.flow.only(
            {*timeline.accesses, *timeline.ends, *self._written, *self._holders.values()}
        )
        self._stretches = stretches(kernel)
        self._waits = Waits(timeline)
        self._footprints = Footprints(kernel, uniformity.cube.positions)

    def choose(self) -> dict[Op, OpDef]:
        """The ops that get a barrier, with its kind."""
        added: dict[Op, OpDef] = {}
        for end in self._suspects():
            if conflict := self._conflict(end, added):
                fixes = ({**added, site: kind} for site, kind in self._sites(end, conflict))
                added = next((fix for fix in fixes if not self._conflict(end, fix)), {})
                if not added:
                    raise self._refusal(end, conflict)
        return added

    def _suspects(self) -> list[Op]:
        """The ends of lifetimes that no `sync_cube()` separates from an earlier use, and none from a later write."""
        timeline = self._timeline
        barriers = {op: EVERYTHING for op, kind in self._written.items() if kind is ops.BARRIER}
        uses = timeline.accesses | {op: timeline.running.get(op, 0) for op in barriers}
        used, written = (
            self._flow.spread(uses, barriers),
            self._flow.spread(timeline.writes, barriers, backward=True),
        )
        return [end for end, buffer in timeline.ends.items() if buffer & used[end] & written[end]]

    def _conflict(self, end: Op, added: dict[Op, OpDef]) -> _Conflict | None:
        every = self._written | added
        of_cubes = {op for op, kind in every.items() if kind is ops.BARRIER}
        for barriers, group in (of_cubes, self._kernel.plane_dim), (set(every), 1):
            uses, writes = self._uses_before(end, barriers), self._writes_after(end, barriers)
            if (
                end not in barriers
                and uses
                and writes
                and self._footprints.meet(self._buffer(end), uses, writes, group)
            ):
                return _Conflict(uses[0], writes[0], within_planes=group == 1)
        return None

    def _uses_before(self, end: Op, barriers: set[Op]) -> list[Op]:
        """A copy that is running at a barrier is a use behind it too."""
        timeline, bit = self._timeline, self._timeline.ends[end]
        near = list(self._flow.reachable(end, barriers.__contains__, backward=True))
        if any(
            timeline.running.get(op, 0) & ~timeline.kept_until_freed & bit
            for op in barriers.intersection(near)
        ):
            near += filter(_is_asynchronous, timeline.accesses)
        return [op for op in near if timeline.accesses.get(op, 0) & bit]

    def _writes_after(self, end: Op, barriers: set[Op]) -> list[Op]:
        near = self._flow.reachable(end, barriers.__contains__)
        return [op for op in near if self._timeline.writes.get(op, 0) & self._timeline.ends[end]]

    def _buffer(self, end: Op) -> Buffer:
        (buffer,) = self._timeline.named(self._timeline.ends[end])
        return buffer

    def _sites(self, end: Op, conflict: _Conflict) -> Iterator[tuple[Op, OpDef]]:
        """At the end of the lifetime, or else above a statement that holds it."""
        site: Op | None = end
        while site:
            for kind in (ops.BARRIER, ops.PLANE_BARRIER)[: 1 + conflict.within_planes]:
                if self._all_reach(site, kind) and not self._waits.crosses(site):
                    yield site, kind
            site = self._holders.get(site)

    def _all_reach(self, site: Op, kind: OpDef) -> bool:
        """It is proved, or the units that reach it must all reach a barrier that is written beside it."""
        divergence = self._uniformity.cube if kind is ops.BARRIER else self._uniformity.planes
        beside = (op for op in self._written if self._stretches[op] is self._stretches[site])
        return not divergence.away[site] or any(op.kind is kind for op in beside)

    def _refusal(self, end: Op, conflict: _Conflict) -> CompileError:
        branch = self._uniformity.parted_by(end)
        if branch is None or self._all_reach(end, ops.BARRIER):
            why = "a unit above it may be waiting for a signal from below it"
        else:
            why = why_divergent(self._uniformity, branch)
        message = (
            f"this writes `{self._buffer(end).name}` again after {_ending(end)}, in the same bytes, "
            f"while a slow unit may still be using the old contents on {place(conflict.use.span)}. No barrier "
            f"can be added there: {why}"
        )
        how = (
            "remove the `free()`" if end.kind is ops.FREE else "declare it above the loop, outside any helper"
        )
        hint = f"Keep one buffer throughout: {how}. Then synchronize its uses yourself, which `check` tests."
        return CompileError(conflict.write.span, message, hint)
