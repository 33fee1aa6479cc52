"""Rules for bulk copies. Each moves its bytes as late as it may, so that a missing wait shows in results."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from cube_magic.diagnostics import KernelIndexError
from cube_magic.ir import ops
from cube_magic.ir.attributes import Box
from cube_magic.ir.hopper import corner_of
from cube_magic.ir.nodes import Op
from cube_magic.simulator.batch import Lanes
from cube_magic.simulator.hopper.barriers import arrive, barriers_at, fault
from cube_magic.simulator.hopper.state import BulkOp
from cube_magic.simulator.machine import Machine, Rules


@functools.lru_cache(maxsize=64)
def _places(box: Box) -> Lanes:
    """Each element's place from the box's start. A swizzle flips bits 4 to 6 of an address by bits 7 to 9."""
    panel, column = np.divmod(np.arange(box.panels * box.columns), box.columns)
    place = np.arange(box.rows)[:, None] * box.row_bytes + column * box.element.size
    if box.swizzled:
        place = place ^ (place >> 3 & box.row_bytes - 16)
    return np.asarray((place + panel * box.panel_stride) // box.element.size)


def contents(bulk: BulkOp, box: Box) -> tuple[Lanes, Lanes]:
    """Unsigned cells of shared memory, and the index that gives the box as it is stored."""
    block, size = bulk.block, box.element.size
    start = (int(block.origin[bulk.row, 0]) + bulk.starts[0]) // size
    return block.cells(np.dtype(f"u{size}")), start + _places(box)


def bulk_op_of(
    machine: Machine, op: Op, box: Box, row: int, unit: int, place: Sequence[int]
) -> BulkOp | None:
    """`place` is the unit's reference, offset and guard. None if it touches nothing."""
    reference, offset, guard = place
    if not guard:
        return None
    block = machine.memory.blocks[reference]
    starts = tuple(offset + panel * box.panel_stride for panel in range(box.panels))
    if offset < 0 or starts[-1] + box.panel_bytes > block.high:
        problem = f"an unchecked box is out of bounds for `{block.name}`, at byte {offset}"
        fault(machine, KernelIndexError, op, problem, row, unit, block.name)
        return None
    if box.panel_stride == box.panel_bytes:
        return BulkOp(op, row, unit, block, starts[:1], box.panels * box.panel_bytes)
    return BulkOp(op, row, unit, block, starts, box.panel_bytes)


def _copy(machine: Machine, op: Op, row: int, unit: int) -> BulkOp | None:
    def own(lanes: Lanes) -> int:
        return int(machine.batch.spread(lanes)[row, unit])

    *place, reference = map(own, machine.read(op.operands[:4]))
    bulk = bulk_op_of(machine, op, op.attr, row, unit, place)
    if bulk is None:
        return None
    bulk.array = array = machine.memory.blocks[reference]
    within, bulk.offsets = _overlap(op.attr, array.axes, list(map(own, machine.read(corner_of(op)))))
    shared, in_shared = contents(bulk, op.attr)
    cells = array.cells(shared.dtype)
    in_array = (int(array.origin[0, 0]) + bulk.offsets) // shared.itemsize

    def load() -> None:
        shared[in_shared] = 0
        shared[in_shared[within]] = cells[in_array]

    def store() -> None:
        cells[in_array] = shared[in_shared[within]]

    bulk.land = load if op.kind is ops.TILE_LOAD else store
    machine.watcher.bulk_began(bulk)
    return bulk


def _overlap(box: Box, axes: Sequence[tuple[int, int]], corner: list[int]) -> tuple[tuple[slice, ...], Lanes]:
    """The part of the box that lies inside the array, and the offsets of its elements there."""
    *outer, rows, columns = [((1, 0), 0)] * (len(axes) == 1) + list(zip(axes, corner))
    is_inside = all(0 <= index < length for (length, _), index in outer)
    cuts, steps = [], []
    for ((length, stride), index), size in zip((rows, columns), box.shape):
        start = max(0, -index)
        stop = max(start, min(size, length - index)) if is_inside else start
        cuts.append(slice(start, stop))
        steps.append((index + np.arange(start, stop)) * stride)
    return tuple(cuts), sum(stride * index for (_, stride), index in outer) + steps[0][:, None] + steps[1]


def _load(machine: Machine, op: Op) -> None:
    for phases, units in barriers_at(machine, op, machine.read(op.operands[4:7])):
        for unit in units.tolist():
            if bulk := _copy(machine, op, phases.row, unit):
                phases.loads.append(bulk)
            arrive(machine, phases, np.array([unit]))


def _store(machine: Machine, op: Op) -> None:
    for row, unit, group, *corner in machine.hopper.each(
        machine.strand.mask & machine.registers[op.operand("box_guard")],
        machine.commits,
        *machine.read(corner_of(op)),
    ):
        if min(corner) < 0:
            fault(machine, KernelIndexError, op, f"a box cannot be stored from {tuple(corner)}", row, unit)
        elif bulk := _copy(machine, op, row, unit):
            machine.hopper.stores[row, unit].append((group, bulk))


def wait_for_stores(machine: Machine, pending: int) -> None:
    running, commits = (machine.batch.spread(lanes) for lanes in (machine.strand.mask, machine.commits))
    for (row, unit), stores in machine.hopper.stores.items():
        while running[row, unit] and stores and stores[0][0] < commits[row, unit] - pending:
            _, bulk = stores.pop(0)
            bulk.finish()
            machine.watcher.bulk_ended(bulk, np.array([unit]))


def finish_stores(machine: Machine) -> None:
    for stores in machine.hopper.stores.values():
        for _, bulk in stores:
            bulk.finish()


TILE_RULES: Rules = {ops.TILE_LOAD: _load, ops.TILE_STORE: _store}
