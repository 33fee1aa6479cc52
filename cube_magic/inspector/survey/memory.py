"""The rows and the tiles of the memory view, from the allocator's analyses."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations, pairwise

from cube_magic.allocator.allocation import Allocation
from cube_magic.inspector import words
from cube_magic.inspector.picture import Barrier, Life, Peak, Row, Tile
from cube_magic.inspector.survey.listing import Frame, Listing
from cube_magic.inspector.survey.lives import covered, merged, runs, stations
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Op
from cube_magic.wording import place

_MOST_ROWS = 1200


class Memory:
    def __init__(self, allocation: Allocation) -> None:
        self.allocation = allocation
        self.timeline = timeline = allocation.timeline
        self.buffers = timeline.buffers
        self.walls = timeline.at_barriers(allocation.barrier_sites)
        barriers = {*timeline.barriers, *timeline.unproved_barriers}
        eventful = {*timeline.accesses, *timeline.ends, *barriers}
        kernel = allocation.kernel
        # Only round a barrier is it news that contents last from one pass to the next.
        self.loops = [
            op for op in kernel.walk() if op.kind in ops.LOOPS and barriers & {*op.regions[0].walk()}
        ]
        eventful.update(self.loops)
        events = [op for op in kernel.walk() if op in eventful]

        self.folded = Listing(kernel.span.source, events)
        if len(self.folded.rows) > _MOST_ROWS:
            self.folded = Listing(kernel.span.source, events, helpers=False)
        self._lay_out(self.folded)
        if self._rectangles_overlap():
            repeated = Listing(kernel.span.source, events, repeat=True)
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
                tiles = [self.buffers.index(buffer) for buffer in self.timeline.named(buffers)]
                meanings[position][name].update(tiles)
                meanings[listing.frames[position]][name].update(tiles)
        for index, buffer in enumerate(self.buffers):
            meanings[listing.frames[0]].setdefault(buffer.name, {index})
        names = []
        for position, (row, frame) in enumerate(zip(listing.rows, listing.frames)):
            known = meanings[frame] | meanings[position]
            used = (token.text for token in row.tokens if token.kind == "name")
            names.append({name: min(known[name]) for name in used if len(known.get(name, ())) == 1})
        return names

    def tiles(self) -> tuple[Tile, ...]:
        held = self._held()
        return tuple(self._tile(buffer, held[buffer]) for buffer in self.buffers)

    def _tile(self, buffer: Buffer, held: list[Life]) -> Tile:
        type = (
            f"{buffer.element}[{', '.join(map(str, buffer.shape))}]" if buffer.shape else str(buffer.element)
        )
        if buffer not in self.allocation.buffers:
            return Tile(buffer.name, type, 0, 0, when="never used", reason="It is never accessed.")
        accesses = [(self.listing.event_rows[a.op], a) for a in self.allocation.accesses(buffer)]
        lives = [self._wrapped(buffer, life) for life in runs(self.alive[buffer])]
        earlier = self._earlier(buffer)
        return Tile(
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

    def _earlier(self, buffer: Buffer) -> list[Buffer]:
        """The last buffers to have had its bytes."""

        def start(other: Buffer) -> tuple[int, int]:
            return min(self.alive[other], default=0), self.buffers.index(other)

        sharers = [
            b for b in self.allocation.buffers if start(b) < start(buffer) and self._share_bytes(b, buffer)
        ]
        last = [
            a for a in sharers if not any(start(a) < start(b) and self._share_bytes(a, b) for b in sharers)
        ]
        return sorted(last, key=self.allocation.offsets.__getitem__)

    def _reason(self, buffer: Buffer, earlier: list[Buffer]) -> str:
        allocation = self.allocation
        others = [other for other in allocation.buffers if other is not buffer]
        if not others:
            return "It is the only buffer."
        if not allocation.reuse:
            return "Reuse is off, so it has bytes of its own."
        if earlier:
            latest = max(earlier, key=lambda other: max(self.alive[other]))
            return f"Reuses the bytes of {_named(earlier)}. {allocation.reason(latest, buffer).message}"
        if later := [other for other in others if self._share_bytes(other, buffer)]:
            return f"Leaves its bytes to {_named(later)}. {allocation.reason(buffer, later[0]).message}"
        rivals = [a if b is buffer else b for a, b in allocation.conflicts if buffer in (a, b)]
        if not rivals:
            return "It could share its bytes, but that would save none."
        return f"Shares no bytes. {allocation.reason(buffer, max(rivals, key=lambda b: b.size)).message}"

    def conflicts(self) -> frozenset[tuple[int, int]]:
        number = {buffer: index for index, buffer in enumerate(self.buffers)}
        pairs = ((number[a], number[b]) for a, b in self.allocation.conflicts)
        return frozenset((min(pair), max(pair)) for pair in pairs)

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
