"""Finds the barriers that whole planes reach together, for which a GPU has a cheaper instruction."""

from __future__ import annotations

from cube_magic.analysis.uniformity import Uniformity
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR
from cube_magic.lowering.splits import Splits


def align_barriers(kernel: KernelIR) -> None:
    """None is aligned if part of a plane may leave the kernel: by `return`, or at a poll after a fault."""
    kinds = {op.kind for op in kernel.walk()}
    if ops.BARRIER not in kinds or {ops.POLL, ops.CHECK} <= kinds:
        return
    uniformity = Uniformity(kernel)
    if not _returns_part_of_a_plane(kernel, uniformity):
        for op in kernel.walk():
            if op.kind is ops.BARRIER and uniformity.is_proved(op):
                op.kind, op.attr = ops.ALIGNED_BARRIER, None


def _returns_part_of_a_plane(kernel: KernelIR, uniformity: Uniformity) -> bool:
    if not any(op.kind is ops.RETURN and op is not kernel.body.terminator for op in kernel.walk()):
        return False
    splits = Splits(uniformity)
    return any(any(splits.leaving(op).values()) for op in kernel.body.ops)
