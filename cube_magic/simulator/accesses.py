"""Rules for loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cube_magic.diagnostics import KernelIndexError
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.simulator.atomics import ATOMIC_RULES, bits_of
from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.machine import Machine, Rules
from cube_magic.simulator.memory import BatchAccess, Mode, moved_by

_FARTHEST = 1 << 56
"""Offsets are cut to this, so that scaling cannot wrap a wild one round into its block."""


def accesses(
    machine: Machine, op: Op, mode: Mode, address: Sequence[Lanes], unit: int, values: Sequence[Lanes] = ()
) -> Iterator[BatchAccess]:
    """One for each block that is touched, without the units whose guard is false or whose address is wild."""
    reference, offset, guard = address
    mask = machine.strand.mask
    if not guard.all() and not (mask := mask & guard).any():
        return
    in_bytes = (
        offset.clip(-_FARTHEST, _FARTHEST) if offset.itemsize == 8 else offset.astype(np.int64)
    ) * unit
    for block, units in machine.memory.referents(reference, mask):
        access = BatchAccess(op, mode, block, in_bytes, units, *moved_by(op), values)
        wild = (block.outside(in_bytes, access.width) | access.misaligned(unit)) & units
        if wild.any():
            _wild_access(machine, access, wild)
            access.mask = units & ~wild
            if not access.mask.any():
                continue
        yield access


def _plain(machine: Machine, op: Op, mode: Mode) -> Iterator[BatchAccess]:
    operands = machine.read(op.operands)
    return accesses(machine, op, mode, operands[:3], op.attr, operands[3:])


def _wild_access(machine: Machine, access: BatchAccess, wild: Mask) -> None:
    batch, block = machine.batch, access.block
    first = batch.first_of(wild)
    offset = int(batch.spread(access.offset)[first])
    if block.outside(np.array(offset), access.width):
        element = offset // block.item_size
        problem = f"an unchecked access is out of bounds for `{block.name}`, at element {element}"
    else:
        problem = f"an access of {access.width} bytes at byte {offset} of `{block.name}` lacks that alignment"
    message = f"{problem} ({batch.name_of(*first)}, in kernel `{machine.kernel.name}`)"
    machine.watcher.fault(KernelIndexError(access.op.span, message), block.name, wild)


def gather(machine: Machine, op: Op, parts: Sequence[BatchAccess]) -> list[Lanes]:
    """What the parts of a read find, and zeros in running units that have no part."""
    scalar, lanes = moved_by(op)
    results: list[Lanes] = [np.zeros((1, 1), scalar.dtype)] * lanes
    for access in parts:
        loaded = access.load()
        everyone = access.mask is machine.strand.mask
        results = loaded if everyone else [np.where(access.mask, *pair) for pair in zip(loaded, results)]
    return results


def load(machine: Machine, op: Op) -> list[Lanes]:
    parts = list(_plain(machine, op, Mode.READ))
    for access in parts:
        machine.show(access)
    return gather(machine, op, parts)


def _load(machine: Machine, op: Op) -> None:
    for result, lanes in zip(op.results, load(machine, op)):
        machine.define(result, lanes)


def _store(machine: Machine, op: Op) -> None:
    for access in _plain(machine, op, Mode.WRITE):
        machine.show(access)
        access.store(machine.batch)


def _atomic(machine: Machine, op: Op) -> bool:
    if machine.scheduler.delay(machine.strand):
        return True
    batch = machine.batch
    old = np.zeros(batch.shape, moved_by(op)[0].dtype)
    for access in _plain(machine, op, Mode.ATOMIC_WRITE if op.kind.writes else Mode.ATOMIC_READ):
        memory = access.block.cells(old.dtype)
        cell, *values = (batch.pick(lanes, access.mask) for lanes in (access.cell, *access.values))
        old[batch.spread(access.mask)] = seen = ATOMIC_RULES[op.kind](memory, cell, *values)
        machine.atomics_changed_memory = machine.atomics_changed_memory or (
            seen.tobytes() != memory[cell].tobytes()
        )
        for part in _by_outcome(access, old):
            machine.show(part)
    if op.results:
        machine.define(op.result, old)
    return False


def _by_outcome(access: BatchAccess, old: Lanes) -> list[BatchAccess]:
    """A compare-and-exchange that fails has only read."""
    if access.op.kind is not ops.ATOMIC_COMPARE_EXCHANGE:
        return [access]
    swapped = bits_of(old) == bits_of(access.values[0])
    parts = [
        replace(access, mask=access.mask & swapped),
        replace(access, mask=access.mask & ~swapped, mode=Mode.ATOMIC_READ),
    ]
    return [part for part in parts if part.mask.any()]


ACCESS_RULES: Rules = {
    ops.LOAD: _load,
    ops.LOAD_READ_ONLY: _load,
    ops.STORE: _store,
    **dict.fromkeys(ATOMIC_RULES, _atomic),
}
