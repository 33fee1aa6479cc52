"""The waits for asynchronous copies. The hardware waits only for groups, and the language for every copy."""

from __future__ import annotations

from cube_magic.analysis.flow import unit_flow
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.rewrite import expand

GROUPED = frozenset({ops.COPY_ASYNC, ops.TILE_STORE})


def commit_before_waits(kernel: KernelIR) -> None:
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
