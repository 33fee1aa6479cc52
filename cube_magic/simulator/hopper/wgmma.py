"""Rules for `wgmma`. Each plane computes its own rows at once, and counts as reading until its wait."""

from __future__ import annotations

import numpy as np

from cube_magic.diagnostics import KernelFault
from cube_magic.ir import ops
from cube_magic.ir.attributes import Box
from cube_magic.ir.hopper import GROUP, boxes_of, registers_of
from cube_magic.ir.nodes import Op
from cube_magic.simulator.batch import Lanes
from cube_magic.simulator.hopper.barriers import count_run, fault, planes_meet
from cube_magic.simulator.hopper.bulk_copies import bulk_op_of, contents
from cube_magic.simulator.hopper.state import BulkOp
from cube_magic.simulator.machine import Machine, Rules
from cube_magic.simulator.matrices import as_floats

_PLANE = 32
_ROWS = 16


def _matrix(bulk: BulkOp | None, box: Box) -> Lanes:
    if bulk is None:
        return np.zeros(box.shape, np.float32)
    cells, index = contents(bulk, box)
    stored = as_floats(cells[index], box.element)
    return stored.T if box.transposed else stored


def _from_words(words: Lanes, box: Box) -> Lanes:
    """Axes: the block of 8 columns, the half of the rows, the row in its block, and the column."""
    blocks = as_floats(np.ascontiguousarray(words), box.element).reshape(-1, 2, 8, 8)
    return blocks.transpose(1, 2, 0, 3).reshape(_ROWS, -1)


def _by_lane(product: Lanes) -> Lanes:
    """From the half of the rows, the row, the block, the lane in its row and the neighbour; to result and lane."""
    return product.reshape(2, 8, -1, 4, 2).transpose(0, 2, 4, 1, 3).reshape(-1, _PLANE)


def _multiply(machine: Machine, op: Op) -> bool:
    if not planes_meet(machine, op):
        return True
    batch, mask, boxes = machine.batch, machine.strand.mask, boxes_of(op)
    words, sums = ([batch.spread(lanes) for lanes in machine.read(values)] for values in registers_of(op))
    left = np.stack(words) if words else None
    results = np.stack(sums) if sums else np.zeros((len(op.results), *batch.shape), np.float32)
    addresses = [lanes for _, address in boxes for lanes in machine.read(address)]
    _require_one_box(machine, op, addresses)
    for row, first, *places in machine.hopper.each(mask, *addresses, every=_PLANE):
        bulk_ops = [
            bulk_op_of(machine, op, box, row, first, places[3 * side : 3 * side + 3])
            for side, (box, _) in enumerate(boxes)
        ]
        b, *a = (_matrix(bulk, box) for bulk, (box, _) in zip(bulk_ops, boxes))
        lanes, top = slice(first, first + _PLANE), first % GROUP // _PLANE * _ROWS
        rows = a[0][top : top + _ROWS] if left is None else _from_words(left[:, row, lanes], op.attr[0])
        results[:, row, lanes] += _by_lane(rows @ b)
        machine.hopper.products[row, first].append([bulk for bulk in bulk_ops if bulk])
        for bulk in filter(None, bulk_ops):
            machine.watcher.bulk_began(bulk)
    for result, numbers in zip(op.results, results):
        machine.define(result, numbers)
    count_run(machine, op, mask)
    return False


def _require_one_box(machine: Machine, op: Op, addresses: list[Lanes]) -> None:
    batch = machine.batch
    here = batch.spread(machine.strand.mask).reshape(batch.shape[0], -1, GROUP)
    for lanes in (lanes for lanes in addresses if lanes.shape[1] > 1):
        groups = batch.spread(lanes).reshape(here.shape)
        leaders = np.take_along_axis(groups, here.argmax(axis=2, keepdims=True), axis=2)
        if (differs := (here & (groups != leaders)).reshape(batch.shape)).any():
            problem = "all the units of a group must give `wgmma` the same views, and one differs"
            return fault(machine, KernelFault, op, problem, *batch.first_of(differs))
    return None


def _wait(machine: Machine, op: Op) -> bool:
    if not planes_meet(machine, op):
        return True
    for row, first in machine.hopper.each(machine.strand.mask, every=_PLANE):
        products = machine.hopper.products[row, first]
        while len(products) > op.attr:
            for bulk in products.pop(0):
                machine.watcher.bulk_ended(bulk, first + np.arange(_PLANE))
    for result, lanes in zip(op.results, machine.read(op.operands)):
        machine.define(result, lanes)
    count_run(machine, op, machine.strand.mask)
    return False


PRODUCT_RULES: Rules = {ops.WGMMA: _multiply, ops.WGMMA_WAIT: _wait}
