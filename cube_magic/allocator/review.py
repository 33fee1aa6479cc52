"""Errors and warnings about barriers and shared memory, found before the optimizer can hide their causes."""

from __future__ import annotations

from collections.abc import Iterator

from cube_magic.allocator.pending import review_hopper
from cube_magic.allocator.stale import refuse_stale_references
from cube_magic.allocator.teams import split_teams
from cube_magic.allocator.timeline import Timeline
from cube_magic.allocator.waits import Waits
from cube_magic.allocator.wording import listed, place, why_divergent
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.diagnostics import CompileError, Diagnostic
from cube_magic.ir import ops
from cube_magic.ir.hopper import shared_references
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Kernel, Op

_REVIEWED = frozenset({ops.SHARED, ops.FREE, ops.BARRIER}) | ops.MATRIX_OPS | ops.HOPPER_OPS
_SAY_UNIFORM = "If it is the same in every unit, say so with `uniform(...)`."


def review(kernel: Kernel) -> list[Diagnostic]:
    """Raises the first error, or returns the warnings."""
    refuse_stale_references(kernel)
    if not any(op.kind in _REVIEWED for op in kernel.walk()):
        return []
    timeline = Timeline(kernel)
    for op in timeline.uniformity.flow.walk():
        if op.kind is ops.FREE and op not in timeline.ends:
            raise _bad_free(timeline, op)
    _refuse_unwritten_reads(timeline)
    review_hopper(kernel, timeline.uniformity)
    warnings = [*_unproved_barriers(timeline), *split_teams(timeline.uniformity), *_unparted_lives(timeline)]
    return list(dict.fromkeys(warnings))


def _names(buffers: tuple[Buffer, ...]) -> str:
    return listed((f"`{buffer.name}`" for buffer in buffers), "or")


# --- Places that not every unit reaches


def _bad_free(timeline: Timeline, free: Op) -> CompileError:
    buffers = timeline.named(timeline.candidates(free.operands[0]))
    if not buffers:
        return CompileError(free.span, "only shared memory can be freed", "Remove this `free()`.")
    if len(buffers) > 1:
        message = (
            f"`free()` needs one buffer that is known at compile time, and this may be {_names(buffers)}"
        )
        return CompileError(free.span, message, "Free each buffer by its own name.")
    message = f"every unit must reach `free()`, but {_why_parted(timeline.uniformity, free)}"
    return CompileError(free.span, message, f"Move the `free()` to where all units pass. {_SAY_UNIFORM}")


def _unproved_barriers(timeline: Timeline) -> Iterator[Diagnostic]:
    for barrier in timeline.unproved_barriers:
        why = _why_parted(timeline.uniformity, barrier)
        yield Diagnostic(barrier.span, f"Not every unit may reach this `sync_cube()`: {why}. {_SAY_UNIFORM}")


def _why_parted(uniformity: Uniformity, op: Op) -> str:
    branch = uniformity.parted_by(op)
    assert branch is not None
    return why_divergent(uniformity, branch)


# --- Contents that are not there


def _refuse_unwritten_reads(timeline: Timeline) -> None:
    reads = [(op, timeline.candidates(source)) for op in timeline.reads for source in shared_references(op)]
    written = timeline.flow.spread(timeline.writes, timeline.ends)
    unwritten = [(read, buffers) for read, buffers in reads if not buffers & written[read]]
    if not unwritten:
        return
    flow = timeline.uniformity.flow_with_else_first()
    written = flow.spread(timeline.writes, timeline.ends)
    waits, below = Waits(timeline), timeline.flow.spread(timeline.writes, timeline.walls(), backward=True)
    used = {operand for op in flow.walk() for operand in op.operands}
    for read, buffers in unwritten:
        has_waited = waits.crosses(read) and read.kind not in ops.ATOMICS
        reaching = written.get(read, 0) | (below[read] if has_waited else 0)
        only_writes = read.kind is ops.ATOMIC_EXCHANGE and read.result not in used
        if not buffers & reaching and not only_writes:
            raise _unwritten(timeline, read, buffers)


def _unwritten(timeline: Timeline, read: Op, buffers: int) -> CompileError:
    names = _names(timeline.named(buffers))
    for op in timeline.flow.reachable(
        read, lambda op: bool(timeline.ends.get(op, 0) & buffers), backward=True
    ):
        if op.kind is ops.FREE and timeline.ends[op] & buffers:
            message = f"{names} is read after its `free()` on {place(op.span)}, and no write comes between"
            return CompileError(read.span, message, "Move the `free()` below the last read.")
    message = f"{names} is read here, but no write can reach this read: shared memory starts uninitialised"
    return CompileError(
        read.span, message, "Write it first, and call `sync_cube()` before other units read it."
    )


# --- Lives that may run into one another


def _unparted_lives(timeline: Timeline) -> Iterator[Diagnostic]:
    flow, walls = timeline.flow, timeline.walls()
    # A tile's load counts as running until its `free()`, which is the user's word that it has ended.
    recent = flow.spread(
        {op: b & ~timeline.lasting for op, b in timeline.in_flight.items()} | timeline.accesses, walls
    )
    ended = {op: buffer for op, buffer in timeline.ends.items() if recent[op] & buffer}
    if not ended:
        return
    lingering = flow.spread(ended, walls)
    told = 0
    for write, buffers in timeline.writes.items():
        for buffer in timeline.named(buffers & lingering[write] & ~told):
            told |= timeline.bit[buffer]
            end = _nearest_before(timeline, write, ended, buffer)
            last = _nearest_before(timeline, end, timeline.touches, buffer)
            since = f"its `free()` on {place(end.span)}" if end.kind is ops.FREE else "its declaration"
            message = (
                f"This write begins a new life of `{buffer.name}` after {since}, in the same bytes, while "
                f"a slow unit may still be using the last one on {place(last.span)}. No barrier parts the "
                "two lives: put a `sync_cube()` between them."
            )
            yield Diagnostic(write.span, message)


def _nearest_before(timeline: Timeline, start: Op, among: dict[Op, int], buffer: Buffer) -> Op:
    earlier = timeline.flow.reachable(start, timeline.walls().__contains__, backward=True)
    return next(op for op in earlier if among.get(op, 0) & timeline.bit[buffer])
