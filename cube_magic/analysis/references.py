"""What each reference may stand for, through run-time choices and round loops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cube_magic.ir import ops
from cube_magic.ir.memory import ArrayParam, Buffer, Table
from cube_magic.ir.nodes import KernelIR, Op, Value
from cube_magic.ir.types import Space

Referent = Buffer | ArrayParam | Table
Referents = dict[Value, tuple[Referent, ...]]
Storage = Referent | int
"""A referent, or the number of some arguments that may overlap."""

_ORIGINS = frozenset({ops.SHARED, ops.LOCAL, ops.ARRAY, ops.TABLE})
_COPIES = frozenset({ops.SELECT, ops.UNIFORM})
_HANDING_ON = _COPIES | {ops.IF, ops.BLOCK, ops.LOOP, ops.FOR, ops.BREAK, ops.CONTINUE}


class Handover(NamedTuple):
    """When `op` runs, `receiver` may become `source`."""

    op: Op
    source: Value
    receiver: Value


def referents(kernel: KernelIR) -> Referents:
    """For every reference, its candidates, in the order of their declarations."""
    origins: list[Op] = []
    receivers: dict[Value, list[Value]] = defaultdict(list)
    for op in kernel.walk():
        if op.kind in _ORIGINS:
            origins.append(op)
        elif op.kind in _HANDING_ON:
            for _, source, receiver in handovers(op):
                receivers[source].append(receiver)

    found: dict[Value, dict[Referent, None]] = defaultdict(dict)
    for origin in origins:
        pending = [origin.result]
        while pending:
            value = pending.pop()
            if origin.attr not in found[value]:
                found[value][origin.attr] = None
                pending += receivers.get(value, ())
    return defaultdict(tuple, {value: tuple(candidates) for value, candidates in found.items()})


def written_arrays(kernel: KernelIR) -> frozenset[ArrayParam]:
    """The arguments that the kernel may write under their own names."""
    candidates = referents(kernel)
    written = (r for op in kernel.walk() for reference in op.written for r in candidates[reference])
    return frozenset(referent for referent in written if isinstance(referent, ArrayParam))


def storage_of(referent: Referent) -> Storage:
    overlap = referent.overlap if isinstance(referent, ArrayParam) else None
    return referent if overlap is None else overlap


def handovers(op: Op) -> Iterator[Handover]:
    """The references that `op` passes on under another name. An `if` or `block` answers for its yields."""
    for giver, sources, receivers in edges(op):
        for source, receiver in zip(sources, receivers):
            if isinstance(source.type, Space):
                yield Handover(giver, source, receiver)


def edges(op: Op) -> Iterator[tuple[Op, list[Value], list[Value]]]:
    """As `handovers`, for values of any type, a list at a time."""
    if op.kind in _COPIES:
        yield op, op.operands[-2:], op.results * 2
    elif op.kind is ops.BREAK:
        yield op, op.operands, op.attr.results
    elif op.kind in ops.LOOPS or op.kind is ops.CONTINUE:
        loop, sources = (op.attr, op.operands) if op.kind is ops.CONTINUE else (op, op.initial)
        yield op, sources, loop.carried
        if loop.kind is ops.FOR:
            yield op, sources, loop.results
    else:
        for region in op.regions:
            if region.terminator.kind is ops.YIELD:
                yield region.terminator, region.terminator.operands, op.results
