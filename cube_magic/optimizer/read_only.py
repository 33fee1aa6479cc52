"""Marks the loads from memory that nothing can change while the kernel runs."""

from __future__ import annotations

from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.types import Space
from cube_magic.optimizer.aliasing import Aliasing


def mark_read_only(kernel: KernelIR) -> None:
    """An array that is read atomically is taken to be written, since that is what the atomic is for."""
    aliasing = Aliasing(kernel)
    targets = (x for op in kernel.walk() for x in ([*op.read, *op.written] if op.kind.atomic else op.written))
    written = {place for target in targets for place in aliasing.places(target)}
    for op in (op for op in kernel.walk() if op.kind is ops.LOAD):
        reference = op.operand("reference")
        is_outside = reference.type in (Space.GLOBAL, Space.CONSTANT)
        if is_outside and written.isdisjoint(aliasing.places(reference)):
            op.kind = ops.LOAD_READ_ONLY
