"""Gives each shared buffer its offset, and each `free()` that needs one a barrier."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

from cube_magic.allocator.conflicts import Conflicts, find_conflicts
from cube_magic.allocator.free_barriers import choose_barriers
from cube_magic.allocator.packing import Layout, end_to_end, heaviest_clique, pack
from cube_magic.allocator.reasons import FlowFacts, Reason, explain
from cube_magic.allocator.verification import layout_faults, verify_layout
from cube_magic.analysis.references import referents
from cube_magic.analysis.timeline import Timeline, shared_accesses
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Access, KernelIR, Op
from cube_magic.ir.types import WIDEST_ACCESS

Shapes = dict[str, tuple[int, int]]
"""The size and alignment of each buffer that gets bytes, by its name."""


@dataclass(frozen=True, slots=True)
class BufferUse:
    op: Op
    reads: bool
    writes: bool


@dataclass(frozen=True, slots=True)
class Peak:
    """The heaviest set of buffers of which no two may share bytes."""

    buffers: tuple[Buffer, ...]
    size: int
    """The sum of their sizes, without padding."""
    op: Op | None
    """The first access at which the most of these bytes are held. None if there are no buffers."""


@dataclass(frozen=True, eq=False)
class Allocation:
    """The layout, and its reasons. Those are worked out on demand, from the kernel as it is then."""

    layout: Layout
    offsets: dict[Buffer, int]
    """For every buffer that is declared. One that is never accessed is at 0, and not in the layout."""
    barrier_sites: frozenset[Op]
    """The `free` ops that get a barrier after them."""
    buffers: tuple[Buffer, ...]
    """Those that have bytes, in the order of their declarations and of `layout.buffers`."""
    reuse: bool
    kernel: KernelIR = field(repr=False)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.kernel)

    @cached_property
    def conflicts(self) -> tuple[tuple[Buffer, Buffer], ...]:
        """The pairs that may not share bytes, whether or not reuse is on."""
        buffers = self.timeline.buffers
        pairs = find_conflicts(self.timeline, self.barrier_sites).pairs()
        return tuple((buffers[a], buffers[b]) for a, b in pairs)

    def accesses(self, buffer: Buffer) -> tuple[BufferUse, ...]:
        bit = self.timeline.bit[buffer]
        found = (op for op, buffers in self.timeline.accesses.items() if buffers & bit)
        reads, writes = self.timeline.reads, self.timeline.writes
        return tuple(
            BufferUse(op, bool(reads.get(op, 0) & bit), bool(writes.get(op, 0) & bit)) for op in found
        )

    def alive_at(self, op: Op) -> tuple[Buffer, ...]:
        """The buffers that any op of the kernel accesses, or whose contents must outlast it."""
        return self.timeline.named(self._alive.get(op, 0))

    def held_at(self, op: Op) -> tuple[Buffer, ...]:
        """Those alive at `op`, and those that another unit may be accessing while one unit is there."""
        return self.timeline.named(self._held.get(op, 0))

    def reason(self, one: Buffer, other: Buffer) -> Reason:
        """Why two buffers may share bytes, or may not."""
        return explain(self._facts, one, other)

    @cached_property
    def peak(self) -> Peak:
        shapes = {placement.name: (placement.size, placement.align) for placement in self.layout.buffers}
        names = heaviest_clique(shapes, [(one.name, other.name) for one, other in self.conflicts])
        buffers = tuple(buffer for buffer in self.buffers if buffer.name in names)
        timeline = self.timeline
        clique = sum(timeline.bit[buffer] for buffer in buffers)
        recent = timeline.flow.spread(timeline.touches, timeline.at_barriers(self.barrier_sites))
        first: dict[int, Op] = {}
        for op in timeline.accesses:
            first.setdefault((self._alive[op] | recent[op]) & clique, op)
        most = max(first, key=lambda held: sum(buffer.size for buffer in timeline.named(held)), default=0)
        return Peak(buffers, sum(buffer.size for buffer in buffers), first.get(most))

    @cached_property
    def _facts(self) -> FlowFacts:
        return FlowFacts(self.timeline, self.barrier_sites)

    @cached_property
    def _alive(self) -> dict[Op, int]:
        return self.timeline.alive(self.timeline.uniformity.flow)

    @cached_property
    def _held(self) -> dict[Op, int]:
        flow, barriers = self.timeline.uniformity.flow, self.timeline.at_barriers(self.barrier_sites)
        earlier = flow.spread(self.timeline.touches, barriers)
        later = flow.spread(self.timeline.touches, barriers, backward=True)
        return {
            op: alive if op in barriers else alive | earlier[op] | later[op]
            for op, alive in self._alive.items()
        }


def allocate(kernel: KernelIR, reuse: bool = True) -> Allocation:
    declared, shapes = _measure(kernel)
    sites: list[Op] = []
    if reuse and len(shapes) > 1:
        packer = _Packer(Timeline(kernel), shapes)
        sites, layout = choose_barriers(packer.timeline, packer.pack, packer.repack)
        verify_layout(layout, shapes, find_conflicts(packer.timeline, sites).named(packer.timeline))
    else:
        layout = end_to_end(shapes)
        verify_layout(layout, shapes, combinations(shapes, 2))
    placed = {placement.name: placement.offset for placement in layout.buffers}
    offsets = {buffer: placed.get(buffer.name, 0) for buffer in declared}
    buffers = tuple(buffer for buffer in declared if buffer.name in placed)
    return Allocation(layout, offsets, frozenset(sites), buffers, reuse, kernel)


def _measure(kernel: KernelIR) -> tuple[list[Buffer], Shapes]:
    """The buffers that are declared, and the shapes of those that are accessed."""
    declared: dict[Buffer, None] = {}
    accesses = []
    for op in kernel.walk():
        if op.kind is ops.SHARED:
            declared[op.attr] = None
        elif op.kind.touched:
            accesses += shared_accesses(op)
    candidates = referents(kernel) if accesses else {}
    widest: dict[object, int] = {}
    for access in accesses:
        for buffer in candidates[access.reference]:
            widest[buffer] = max(widest.get(buffer, 1), _alignment(access))
    shapes = {b.name: (b.size, max(b.align, widest[b])) for b in declared if b in widest}
    assert len(shapes) == len(widest), "two buffers have one name"
    return list(declared), shapes


def _alignment(access: Access) -> int:
    """What an access counts on. For one with no extent, the buffer's own has been raised."""
    size = extent.size if (extent := access.extent) else 1
    return min(size & -size, WIDEST_ACCESS)


@dataclass(frozen=True)
class _Packer:
    timeline: Timeline
    shapes: Shapes

    def pack(self, conflicts: Conflicts) -> Layout:
        return pack(self.shapes, conflicts.named(self.timeline))

    def repack(self, layout: Layout, conflicts: Conflicts) -> Layout | None:
        pairs = conflicts.named(self.timeline)
        if not any(layout_faults(layout, self.shapes, pairs)):
            return layout
        # A search that ran out of steps would do so at each `free`: a spare barrier costs less.
        if not layout.optimal:
            return None
        if sum(self.shapes[name][0] for name in heaviest_clique(self.shapes, pairs)) > layout.size:
            return None
        other = pack(self.shapes, pairs)
        return other if other.size <= layout.size else None
