"""Asynchronous copies for a target that has none."""

from __future__ import annotations

from cube_magic.ir import ops
from cube_magic.ir.builder import Builder
from cube_magic.ir.nodes import TRUE, KernelIR, Op, Region
from cube_magic.ir.rewrite import expand
from cube_magic.ir.types import U32

ASYNCHRONOUS = frozenset({ops.COPY_ASYNC, ops.COPY_COMMIT, ops.COPY_WAIT})


def copy_at_once(kernel: KernelIR) -> None:
    """A copy may happen at any time before its wait, so also right away. That leaves no waits."""
    expand(kernel, _replacement)


def _replacement(op: Op) -> list[Op] | None:
    if op.kind is not ops.COPY_ASYNC:
        return [] if op.kind in ASYNCHRONOUS else None
    to, at, wanted, source, source_at, readable = op.operands
    unit, source_unit, size = op.attr
    out = Builder(Region(), op.span)
    guard = readable if wanted == TRUE else out.value(ops.AND, wanted, readable)
    words = out.emit(ops.LOAD, (source, source_at, guard), [U32] * (size // U32.size), source_unit)
    out.emit(ops.STORE, (to, at, wanted, *words.results), attr=unit)
    return out.region.ops
