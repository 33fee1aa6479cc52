"""Rules for tile copies. Each moves its bytes as late as it may, so that a missing wait shows in results."""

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
from cube_magic.simulator.hopper.state import Flight
from cube_magic.simulator.machine import Machine, Rules


@functools.lru_cache(maxsize=64)
def _places(tile: Box) -> Lanes:
    """Each element's place from the tile's start. A swizzle flips bits 4 to 6 of an address by bits 7 to 9."""
    panel, column = np.divmod(np.arange(tile.panels * tile.columns), tile.columns)
    place = np.arange(tile.rows)[:, None] * tile.row_bytes + column * tile.element.size
    if tile.swizzled:
        place = place ^ (place >> 3 & tile.row_bytes - 16)
    return np.asarray((place + panel * tile.panel_stride) // tile.element.size)


def contents(flight: Flight, tile: Box) -> tuple[Lanes, Lanes]:
    """Unsigned cells of shared memory, and the index that gives the tile as it is stored."""
    block, size = flight.block, tile.element.size
    start = (int(block.origin[flight.row, 0]) + flight.starts[0]) // size
    return block.cells(np.dtype(f"u{size}")), start + _places(tile)


def flight_of(
    machine: Machine, op: Op, tile: Box, row: int, unit: int, place: Sequence[int]
) -> Flight | None:
    """`place` is the unit's reference, offset and guard. None if it touches nothing."""
    reference, offset, guard = place
    if not guard:
        return None
    block = machine.memory.blocks[reference]
    starts = tuple(offset + panel * tile.panel_stride for panel in range(tile.panels))
    if offset < 0 or starts[-1] + tile.panel_bytes > block.high:
        problem = f"an unchecked tile is out of bounds for `{block.name}`, at byte {offset}"
        fault(machine, KernelIndexError, op, problem, row, unit, block.name)
        return None
    if tile.panel_stride == tile.panel_bytes:
        return Flight(op, row, unit, block, starts[:1], tile.panels * tile.panel_bytes)
    return Flight(op, row, unit, block, starts, tile.panel_bytes)


def _copy(machine: Machine, op: Op, row: int, unit: int) -> Flight | None:
    def own(lanes: Lanes) -> int:
        return int(machine.batch.spread(lanes)[row, unit])

    *place, reference = map(own, machine.read(op.operands[:4]))
    flight = flight_of(machine, op, op.attr, row, unit, place)
    if flight is None:
        return None
    flight.array = array = machine.memory.blocks[reference]
    within, flight.offsets = _overlap(op.attr, array.axes, list(map(own, machine.read(corner_of(op)))))
    shared, in_shared = contents(flight, op.attr)
    cells = array.cells(shared.dtype)
    in_array = (int(array.origin[0, 0]) + flight.offsets) // shared.itemsize

    def load() -> None:
        shared[in_shared] = 0
        shared[in_shared[within]] = cells[in_array]

    def store() -> None:
        cells[in_array] = shared[in_shared[within]]

    flight.land = load if op.kind is ops.TILE_LOAD else store
    machine.watcher.flight_began(flight)
    return flight


def _overlap(
    tile: Box, axes: Sequence[tuple[int, int]], corner: list[int]
) -> tuple[tuple[slice, ...], Lanes]:
    """The part of the tile that lies inside the array, and the offsets of its elements there."""
    *outer, rows, columns = [((1, 0), 0)] * (len(axes) == 1) + list(zip(axes, corner))
    is_inside = all(0 <= index < length for (length, _), index in outer)
    cuts, steps = [], []
    for ((length, stride), index), size in zip((rows, columns), tile.shape):
        start = max(0, -index)
        stop = max(start, min(size, length - index)) if is_inside else start
        cuts.append(slice(start, stop))
        steps.append((index + np.arange(start, stop)) * stride)
    return tuple(cuts), sum(stride * index for (_, stride), index in outer) + steps[0][:, None] + steps[1]


def _load(machine: Machine, op: Op) -> None:
    for phases, units in barriers_at(machine, op, machine.read(op.operands[4:7])):
        for unit in units.tolist():
            if flight := _copy(machine, op, phases.row, unit):
                phases.loads.append(flight)
            arrive(machine, phases, np.array([unit]))


def _store(machine: Machine, op: Op) -> None:
    for row, unit, group, *corner in machine.hopper.each(
        machine.strand.mask & machine.registers[op.operands[2]], machine.commits, *machine.read(corner_of(op))
    ):
        if min(corner) < 0:
            fault(machine, KernelIndexError, op, f"a tile cannot be stored from {tuple(corner)}", row, unit)
        elif flight := _copy(machine, op, row, unit):
            machine.hopper.stores[row, unit].append((group, flight))


def wait_for_stores(machine: Machine, pending: int) -> None:
    running, commits = (machine.batch.spread(lanes) for lanes in (machine.strand.mask, machine.commits))
    for (row, unit), stores in machine.hopper.stores.items():
        while running[row, unit] and stores and stores[0][0] < commits[row, unit] - pending:
            _, flight = stores.pop(0)
            flight.finish()
            machine.watcher.flight_ended(flight, np.array([unit]))


def finish_stores(machine: Machine) -> None:
    for stores in machine.hopper.stores.values():
        for _, flight in stores:
            flight.finish()


TILE_RULES: Rules = {ops.TILE_LOAD: _load, ops.TILE_STORE: _store}
