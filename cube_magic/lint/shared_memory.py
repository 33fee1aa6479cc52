"""Refuses a `free()` that cannot end a lifetime, and a read of shared memory that no write reaches."""

from __future__ import annotations

from cube_magic.analysis.timeline import Timeline
from cube_magic.analysis.waits import Waits
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import Op
from cube_magic.ir.types import Space
from cube_magic.lint.divergence_causes import why_divergent
from cube_magic.wording import listed, place


def _names(buffers: tuple[Buffer, ...]) -> str:
    return listed((f"`{buffer.name}`" for buffer in buffers), "or")


def refuse_bad_frees(timeline: Timeline) -> None:
    for op in timeline.uniformity.flow.walk():
        if op.kind is ops.FREE and op not in timeline.ends:
            raise _bad_free(timeline, op)


def _bad_free(timeline: Timeline, free: Op) -> CompileError:
    buffers = timeline.named(timeline.candidates(free.operand("buffer")))
    if not buffers:
        return CompileError(free.span, "only shared memory can be freed", "Remove this `free()`.")
    if len(buffers) > 1:
        message = (
            f"`free()` needs one buffer that is known at compile time, and this may be {_names(buffers)}"
        )
        return CompileError(free.span, message, "Free each buffer by its own name.")
    branch = timeline.uniformity.parted_by(free)
    assert branch is not None
    message = f"every unit must reach `free()`, but {why_divergent(timeline.uniformity, branch)}"
    hint = "Move the `free()` to where all units reach it. If it is the same in every unit, say so with `uniform(...)`."
    return CompileError(free.span, message, hint)


def refuse_unwritten_reads(timeline: Timeline) -> None:
    reads = [
        (op, timeline.candidates(source))
        for op in timeline.reads
        for source in op.read
        if source.type is Space.SHARED
    ]
    written = timeline.flow.spread(timeline.writes, timeline.ends)
    unwritten = [(read, buffers) for read, buffers in reads if not buffers & written[read]]
    if not unwritten:
        return
    flow = timeline.uniformity.flow_with_else_first()
    written = flow.spread(timeline.writes, timeline.ends)
    waits, below = (
        Waits(timeline),
        timeline.flow.spread(timeline.writes, timeline.at_barriers(), backward=True),
    )
    used = {operand for op in flow.walk() for operand in op.operands}
    for read, buffers in unwritten:
        has_waited = waits.crosses(read) and not read.kind.atomic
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
    message = f"{names} is read here, but no write can reach this read: shared memory starts uninitialized"
    return CompileError(
        read.span, message, "Write it first, and call `sync_cube()` before other units read it."
    )
