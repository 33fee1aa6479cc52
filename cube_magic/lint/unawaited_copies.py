"""Refuses a read of a buffer that is filled only by copies for which the kernel has no wait."""

from __future__ import annotations

from cube_magic.analysis.flow import unit_flow
from cube_magic.analysis.references import Referent, referents
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.types import Space
from cube_magic.wording import place

_HINTS = {
    ops.COPY_ASYNC: "Call `copy_wait()` first. A wait that leaves groups pending needs `copy_commit()` too.",
    ops.TILE_LOAD: "Wait at the copy's barrier object first: barrier.wait(phase).",
}


def refuse_unawaited_copies(kernel: KernelIR) -> None:
    kinds = {op.kind for op in kernel.walk()}
    needs = {ops.COPY_ASYNC: {ops.COPY_COMMIT, ops.COPY_WAIT}, ops.TILE_LOAD: {ops.BARRIER_WAIT}}
    unawaited = {kind for kind, waits in needs.items() if kind in kinds and not waits <= kinds}
    if not unawaited:
        return
    candidates = referents(kernel)
    writes = [
        (buffer, op) for op in kernel.walk() for reference in op.written for buffer in candidates[reference]
    ]
    filled = {buffer for buffer, op in writes if op.kind not in unawaited}
    copies: dict[Referent, Op] = {buffer: op for buffer, op in reversed(writes) if buffer not in filled}
    for read in (op for op in unit_flow(kernel).walk() if op.kind.reads):
        for buffers in (candidates[source] for source in read.read if source.type is Space.SHARED):
            if buffers and all(buffer in copies for buffer in buffers):
                copy = copies[buffers[0]]
                message = (
                    f"this reads what the copy on {place(copy.span)} brings, and nothing waits for that copy"
                )
                raise CompileError(read.span, message, _HINTS[copy.kind])
