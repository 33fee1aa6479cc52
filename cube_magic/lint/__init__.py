"""Compile errors that take an analysis to find. They edit nothing, and come before the optimizer can hide a cause."""

from cube_magic.analysis.timeline import Timeline
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR
from cube_magic.lint.hopper import refuse_hopper_misuse
from cube_magic.lint.shared_memory import refuse_bad_frees, refuse_unwritten_reads
from cube_magic.lint.stale_references import refuse_stale_references
from cube_magic.lint.unawaited_copies import refuse_unawaited_copies

__all__ = ["lint", "refuse_unawaited_copies"]


def lint(kernel: KernelIR) -> None:
    """Raises the first error of those that keep even the checker from running a kernel."""
    refuse_stale_references(kernel)
    if any(op.kind.hopper or op.kind in (ops.SHARED, ops.FREE) for op in kernel.walk()):
        timeline = Timeline(kernel)
        refuse_bad_frees(timeline)
        refuse_unwritten_reads(timeline)
        refuse_hopper_misuse(kernel, timeline.uniformity)
