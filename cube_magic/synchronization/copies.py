"""The waits for asynchronous copies. The hardware waits only for groups, and the language for every copy."""

from __future__ import annotations

from cube_magic.allocator.wording import place
from cube_magic.analysis.flow import unit_flow
from cube_magic.analysis.references import Referent, referents
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.nodes import Kernel, Op
from cube_magic.ir.rewrite import expand
from cube_magic.ir.types import Space

GROUPED = frozenset({ops.COPY_ASYNC, ops.TILE_STORE})

_CURES = {
    ops.COPY_ASYNC: "Call `copy_wait()` first. A wait that leaves groups pending needs `copy_commit()` too.",
    ops.TILE_LOAD: "Wait at the copy's barrier object first: barrier.wait(phase).",
}


def commit_before_waits(kernel: Kernel) -> None:
    """A wait for everything leaves no group pending, so one more group changes the count of no later wait."""
    copies = {op: 1 for op in kernel.walk() if op.kind in GROUPED}
    if not copies:
        return
    commits = {op: 1 for op in kernel.walk() if op.kind is ops.COPY_COMMIT or _waits_for_all(op)}
    loose = unit_flow(kernel).spread(copies, commits)
    expand(kernel, lambda op: [_commit(op), op] if _waits_for_all(op) and loose.get(op) else None)


def wait_for_all(at: Op) -> list[Op]:
    return [_commit(at), Op(ops.COPY_WAIT, (), (), at.span, attr=0)]


def _commit(at: Op) -> Op:
    return Op(ops.COPY_COMMIT, (), (), at.span)


def _waits_for_all(op: Op) -> bool:
    return op.kind is ops.COPY_WAIT and op.attr == 0


def refuse_unawaited_copies(kernel: Kernel) -> None:
    """Refuses a read of a buffer that is filled only by copies for which the kernel has no wait."""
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
                raise CompileError(read.span, message, _CURES[copy.kind])
