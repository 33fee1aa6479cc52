"""The rows and the buffers of the memory view, from the allocator's analyses."""

from __future__ import annotations

import re
from collections import ChainMap, defaultdict
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import combinations, pairwise

from cube_magic.allocator.allocation import Allocation
from cube_magic.inspector import words
from cube_magic.inspector.picture import Barrier, Life, Peak, Row, SharedBuffer
from cube_magic.inspector.survey.listing import Frame, Listing
from cube_magic.inspector.survey.lives import covered, merged, runs, stations
from cube_magic.inspector.survey.outline import Outline
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Op
from cube_magic.wording import place

_MOST_ROWS = 1200
_MOST_PAIRED, _MOST_EXPLAINED = 12, 24
"""The buffers up to which each pair, and each buffer, comes with its reason. Each takes a walk through the kernel."""


class Memory:
    def __init__(self, allocation: Allocation) -> None:
        self.allocation = allocation
        self.timeline = timeline = allocation.timeline
        self.buffers = timeline.buffers
        self.walls = timeline.at_barriers(allocation.barrier_sites)
        self.numbers = {buffer: index for index, buffer in enumerate(self.buffers)}
        barriers = {*timeline.barriers, *timeline.unproved_barriers}
        eventful = {*timeline.accesses, *timeline.ends, *barriers}
        kernel = allocation.kernel
        # Only round a barrier is it news that contents last from one pass to the next.
        self.loops = [
            op for op in kernel.walk() if op.kind in ops.LOOPS and barriers & {*op.regions[0].walk()}
        ]
        eventful.update(self.loops)
        events = [op for op in kernel.walk() if op in eventful]

        listing = partial(Listing, kernel.span.source, events, cache(Outline))
        self.folded = listing()
        if len(self.folded.rows) > _MOST_ROWS:
            self.folded = listing(helpers=False)
        self._lay_out(self.folded)
        if self._rectangles_overlap():
            repeated = listing(repeat=True)
            self._lay_out(repeated if len(repeated.rows) <= _MOST_ROWS else self.folded)

    def _lay_out(self, listing: Listing) -> None:
        self.listing = listing
        self.stations = list(
            stations(self.allocation.kernel.body, listing.event_rows.get, listing.last_row_under)
        )
        self.alive = covered([(row, frozenset(self.allocation.alive_at(op))) for row, op in self.stations])

    def _rectangles_overlap(self) -> bool:
        pairs = combinations(self.allocation.buffers, 2)
        return any(self._share_bytes(a, b) and self.alive[a] & self.alive[b] for a, b in pairs)

    def _share_bytes(self, a: Buffer, b: Buffer) -> bool:
        offsets = self.allocation.offsets
        return offsets[a] < offsets[b] + b.size and offsets[b] < offsets[a] + a.size

    def rows(self) -> tuple[Row, ...]:
        barriers = {op: Barrier.ADDED if op.attr else Barrier.WRITTEN for op in self.timeline.barriers}
        barriers |= dict.fromkeys(self.timeline.unproved_barriers, Barrier.UNPROVED)
        by_row = {self.listing.event_rows[op]: kind for op, kind in barriers.items()}
        return tuple(
            replace(row, barrier=by_row.get(position), names=names)
            for position, (row, names) in enumerate(zip(self.listing.rows, self._names()))
        )

    def _names(self) -> list[dict[str, int]]:
        """A name stands for a buffer all through a function if it never stands for another there."""
        listing = self.listing
        meanings: dict[Frame | int, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for op, buffers in (self.timeline.accesses | self.timeline.ends).items():
            position = listing.event_rows[op]
            is_shown = listing.places[position] == (op.span.caller, op.span.source, op.span.line)
            if is_shown and (name := _name_in(op)):
                numbers = [self.numbers[buffer] for buffer in self.timeline.named(buffers)]
                meanings[position][name].update(numbers)
                meanings[listing.frames[position]][name].update(numbers)
        for index, buffer in enumerate(self.buffers):
            meanings[listing.frames[0]].setdefault(buffer.name, {index})
        names = []
        for position, (row, frame) in enumerate(zip(listing.rows, listing.frames)):
            known = ChainMap(dict(meanings[position]), meanings[frame])
            used = (token.text for token in row.tokens if token.kind == "name")
            names.append({name: min(known[name]) for name in used if len(known.get(name, ())) == 1})
        return names

    def shared_buffers(self) -> tuple[SharedBuffer, ...]:
        held = self._held()
        return tuple(self._shared_buffer(buffer, held[buffer]) for buffer in self.buffers)

    def _shared_buffer(self, buffer: Buffer, held: list[Life]) -> SharedBuffer:
        type = (
            f"{buffer.element}[{', '.join(map(str, buffer.shape))}]" if buffer.shape else str(buffer.element)
        )
        if buffer not in self.allocation.buffers:
            return SharedBuffer(buffer.name, type, 0, 0, when="never used", reason="It is never accessed.")
        accesses = [(self.listing.event_rows[a.op], a) for a in self.allocation.accesses(buffer)]
        lives = [self._wrapped(buffer, life) for life in runs(self.alive[buffer])]
        earlier = self._predecessors[buffer]
        return SharedBuffer(
            buffer.name,
            type,
            self.allocation.offsets[buffer],
            buffer.size,
            tuple(lives),
            tuple(merged(held)),
            reads=frozenset(row for row, access in accesses if access.reads),
            writes=frozenset(row for row, access in accesses if access.writes),
            when=self._when(lives),
            reuses=tuple(other.name for other in earlier),
            reason=self._reason(buffer, earlier),
        )

    def _held(self) -> dict[Buffer, list[Life]]:
        """Between two ops a buffer is held if it is at both. A barrier takes the side of its neighbour."""
        points: list[tuple[int, set[Buffer] | None]] = [
            (row, None if op in self.walls else set(self.allocation.held_at(op))) for row, op in self.stations
        ]
        held = defaultdict(list)
        for (start, before), (end, after) in pairwise(
            [(0, None), *points, (len(self.listing.rows) - 1, None)]
        ):
            sides = [side for side in (before, after) if side is not None]
            for buffer in set.intersection(*sides) if sides and start <= end else ():
                held[buffer].append(Life(start, end))
        return held

    def _wrapped(self, buffer: Buffer, life: Life) -> Life:
        for loop in self.loops:
            if buffer in self.allocation.alive_at(loop.regions[0].terminator):
                header = self.listing.event_rows[loop]
                wraps_in = life.wraps_in or life.first == header
                wraps_out = life.wraps_out or life.last == self.listing.last_row_under(header)
                life = Life(life.first, life.last, wraps_in, wraps_out)
        return life

    def _when(self, lives: list[Life]) -> str:
        lines = [[self.listing.kernel_line(row) for row in life.rows] for life in lives]
        spans = merged(Life(min(each), max(each)) for each in lines)
        text = ", ".join(f"{span.first}" + f"–{span.last}" * (span.last > span.first) for span in spans)
        wraps = ", round the loop" * any(life.wraps_in or life.wraps_out for life in lives)
        return f"{'line' if text.isdigit() else 'lines'} {text}{wraps}"

    @cached_property
    def _predecessors(self) -> dict[Buffer, list[Buffer]]:
        """For each buffer, the last ones to have had its bytes."""
        offsets, found = self.allocation.offsets, {}
        latest: list[Buffer] = []
        for buffer in sorted(self.allocation.buffers, key=lambda b: min(self.alive[b], default=0)):
            last: list[Buffer] = []
            for other in (other for other in reversed(latest) if self._share_bytes(other, buffer)):
                if not any(self._share_bytes(other, later) for later in last):
                    last.append(other)
            found[buffer] = sorted(last, key=offsets.__getitem__)
            latest = [other for other in latest if not self._covers(buffer, other)] + [buffer]
        return found

    def _covers(self, a: Buffer, b: Buffer) -> bool:
        offsets = self.allocation.offsets
        return offsets[a] <= offsets[b] and offsets[b] + b.size <= offsets[a] + a.size

    def _reason(self, buffer: Buffer, earlier: list[Buffer]) -> str:
        allocation = self.allocation
        others = [other for other in allocation.buffers if other is not buffer]
        if not others:
            return "It is the only buffer."
        if not allocation.reuse:
            return "Reuse is off, so it has bytes of its own."
        if earlier:
            fate, partner = f"Reuses the bytes of {_named(earlier)}.", max(earlier, key=self._last_row)
        elif later := [other for other in others if self._share_bytes(other, buffer)]:
            fate, partner = f"Leaves its bytes to {_named(later)}.", later[0]
        elif rivals := [other for other in others if self._pair(buffer, other) in self.conflicts]:
            fate, partner = "Shares no bytes.", max(rivals, key=lambda other: other.size)
        else:
            return "It could share its bytes, but that would save none."
        return f"{fate} {allocation.reason(buffer, partner)}" if len(others) < _MOST_EXPLAINED else fate

    def _last_row(self, buffer: Buffer) -> int:
        return max(self.alive[buffer])

    def _pair(self, a: Buffer, b: Buffer) -> tuple[int, int]:
        one, other = self.numbers[a], self.numbers[b]
        return (one, other) if one < other else (other, one)

    @cached_property
    def conflicts(self) -> frozenset[tuple[int, int]]:
        return frozenset(self._pair(a, b) for a, b in self.allocation.conflicts)

    def reasons(self) -> dict[tuple[int, int], str]:
        """Of every pair, unless there are too many."""
        used = self.allocation.buffers
        pairs = (self._pair(a, b) for a, b in combinations(used, 2)) if len(used) <= _MOST_PAIRED else ()
        return {pair: self.reason_of_pair(*pair) for pair in pairs}

    def reason_of_pair(self, one: int, other: int) -> str:
        a, b = self.buffers[one], self.buffers[other]
        verdict = "may share bytes"
        if self._pair(a, b) in self.conflicts:
            verdict = "conflict"
        elif {a, b} <= {*self.allocation.buffers} and self._share_bytes(a, b):
            verdict = "share bytes"
        return f"{_named([a, b])} {verdict}. {self.allocation.reason(a, b)}"

    def peak(self) -> Peak | None:
        peak = self.allocation.peak
        if peak.op is None:
            return None
        verb = "needs" if len(peak.buffers) == 1 else "need"
        needs = f"{_named(peak.buffers)} {verb} {words.exact(peak.size)}"
        row = self.listing.event_rows[peak.op]
        shown = next(span for span in peak.op.span.chain() if span.caller == self.listing.places[row].call)
        return Peak(row, peak.size, f"The peak is on {place(shown)}, where {needs}.")


def _named(buffers: list[Buffer] | tuple[Buffer, ...]) -> str:
    return words.listed([f"`{buffer.name}`" for buffer in buffers])


def _name_in(op: Op) -> str | None:
    """What the source calls the buffer that an op declares, frees or accesses."""
    line = op.span.source.text_of(op.span.line)
    if op.kind is ops.SHARED:
        match = re.search(r"(?:^|[;:])\s*(\w+)\s*=\s*$", line[: op.span.column])
    else:
        match = re.match(r"(?:atomic_\w+\(\s*)?(\w+)[.[]", line[op.span.column :])
    return match[1] if match else None
