"""Where ordinary accesses must be fenced off from Hopper's copy engine and tensor cores.

Those reach memory by a path of their own, which barriers alone do not order. So a unit that has made an ordinary
access to bytes which they also use passes a fence before it tells anyone, or starts one of them itself.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cube_magic.analysis.flow import EVERYTHING, unit_flow
from cube_magic.analysis.references import Referent, Referents, referents
from cube_magic.ir import ops
from cube_magic.ir.memory import ArrayParam, Buffer
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.types import Space

_TELLING = frozenset(
    {ops.BARRIER, ops.PLANE_BARRIER, ops.FENCE, ops.RETURN, ops.BARRIER_ARRIVE, *ops.NAMED_OPS}
)
_SHARED, _GLOBAL = 1, 2


class _Touch(NamedTuple):
    referent: Referent
    writes: bool


def fence_sites(kernel: KernelIR) -> dict[Op, Space]:
    """The ops of an allocated kernel that get a fence before them, with the widest memory that it must order."""
    if not any(_is_bulk(op) for op in kernel.walk()):
        return {}
    candidates = referents(kernel)
    bulk = {touch for op in kernel.walk() if _is_bulk(op) for touch in _touches(op, candidates)}
    exposed: dict[Op, int] = {}
    for op in kernel.walk():
        for touch in () if op.kind.hopper else _touches(op, candidates):
            if any(_meet(touch, other, kernel.offsets) for other in bulk):
                exposed[op] = exposed.get(op, 0) | (
                    _SHARED if isinstance(touch.referent, Buffer) else _GLOBAL
                )
    # A copy may land as late as its wait.
    if landing := max((spaces for op, spaces in exposed.items() if op.kind is ops.COPY_ASYNC), default=0):
        exposed |= {op: landing for op in kernel.walk() if op.kind is ops.COPY_WAIT}
    telling = [op for op in kernel.walk() if op.kind in _TELLING or op.kind.atomic or _is_bulk(op)]
    unfenced = unit_flow(kernel).spread(exposed, dict.fromkeys(telling, EVERYTHING))
    return {
        op: Space.GLOBAL if unfenced[op] & _GLOBAL else Space.SHARED for op in telling if unfenced.get(op)
    }


def _is_bulk(op: Op) -> bool:
    return op.kind.hopper and op.kind.reads


def _touches(op: Op, candidates: Referents) -> Iterator[_Touch]:
    return (
        _Touch(referent, access.writes) for access in op.accesses for referent in candidates[access.reference]
    )


def _meet(one: _Touch, other: _Touch, offsets: Mapping[Buffer, int]) -> bool:
    a, b = one.referent, other.referent
    if not (one.writes or other.writes):
        return False
    if isinstance(a, ArrayParam) and isinstance(b, ArrayParam):
        return a == b or (a.overlap is not None and a.overlap == b.overlap)
    if isinstance(a, Buffer) and isinstance(b, Buffer) and a in offsets:
        return offsets[a] < offsets[b] + b.size and offsets[b] < offsets[a] + a.size
    return False
