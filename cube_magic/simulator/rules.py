"""What each op does: one rule for each row of the op table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cube_magic import printing
from cube_magic.ir import ops, records
from cube_magic.ir.nodes import Constant, Op
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import WIDEST_ACCESS
from cube_magic.simulator.accesses import ACCESS_RULES
from cube_magic.simulator.async_copies import COPY_RULES
from cube_magic.simulator.batch import unflatten
from cube_magic.simulator.control import CONTROL_RULES
from cube_magic.simulator.hopper.barriers import BARRIER_RULES
from cube_magic.simulator.hopper.bulk_copies import TILE_RULES
from cube_magic.simulator.hopper.wgmma import PRODUCT_RULES
from cube_magic.simulator.machine import Machine, Rule, Rules
from cube_magic.simulator.matrices import MATRIX_RULES
from cube_magic.simulator.planes import PLANE_RULES
from cube_magic.simulator.scheduler import Meeting

RULES: Rules = {**CONTROL_RULES, **ACCESS_RULES, **COPY_RULES, **MATRIX_RULES}
RULES |= {**BARRIER_RULES, **TILE_RULES, **PRODUCT_RULES}


def rule(*kinds: OpDef) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


# --- Arithmetic and inputs.


@rule(*ops.kinds(lambda kind: kind.evaluate and kind.typing))
def _elementwise(machine: Machine, op: Op) -> None:
    assert op.kind.evaluate is not None
    machine.define(op.results[0], op.kind.evaluate(*machine.read(op.operands)))


@rule(ops.CAST, ops.BITCAST)
def _convert(machine: Machine, op: Op) -> None:
    assert op.kind.evaluate is not None
    machine.define(op.result, op.kind.evaluate(*machine.read(op.operands), op.result.scalar))


def _stride(machine: Machine, attr: Any) -> int:
    param, axis = attr
    return int(machine.arguments[param.name].strides[axis] // param.element.size)


_INPUTS: dict[OpDef, Callable[[Machine, Any], Any]] = {
    ops.UNIT_POS: lambda m, axis: unflatten(m.batch.unit, m.kernel.cube_dim)[axis],
    ops.CUBE_POS: lambda m, axis: unflatten(m.batch.cubes[:, None], m.batch.grid.cube_count)[axis],
    ops.CUBE_COUNT: lambda m, axis: m.batch.grid.cube_count[axis],
    ops.SCALAR: lambda m, param: Constant(param.type, m.arguments[param.name]).array,
    ops.EXTENT: lambda m, attr: m.arguments[attr[0].name].shape[attr[1]],
    ops.STRIDE: _stride,
    ops.MISALIGNMENT: lambda m, param: m.arguments[param.name].ctypes.data % WIDEST_ACCESS,
}


@rule(*_INPUTS)
def _input(machine: Machine, op: Op) -> None:
    lanes = np.atleast_2d(_INPUTS[op.kind](machine, op.attr)).astype(op.result.scalar.dtype)
    machine.define(op.result, lanes[:1, :1] if (lanes == lanes[0, 0]).all() else lanes)


# --- Buffers and variables.


@rule(ops.ARRAY, ops.TABLE)
def _name(machine: Machine, op: Op) -> None:
    machine.define(op.result, machine.memory.reference(op))


@rule(ops.SHARED)
def _declare_shared(machine: Machine, op: Op) -> None:
    """The bytes stay as they are: until its first access they may be another buffer's."""
    reference = machine.memory.reference(op)
    machine.define(op.result, reference)
    machine.watcher.new_lifetime(machine.memory.blocks[reference[0, 0]])


@rule(ops.FREE)
def _free(machine: Machine, op: Op) -> None:
    for block, _ in machine.memory.referents(machine.registers[op.operands[0]], machine.strand.mask):
        machine.watcher.new_lifetime(block)


@rule(ops.LOCAL)
def _declare_local(machine: Machine, op: Op) -> None:
    reference = machine.memory.reference(op)
    machine.define(op.result, reference)
    rows = machine.memory.blocks[reference[0, 0]].data.reshape(*machine.batch.shape, -1)
    rows[machine.batch.spread(machine.strand.mask)] = 0


@rule(ops.SLOT)
def _slot(machine: Machine, op: Op) -> None:
    """A slot's register holds its contents, from the first store on."""


@rule(ops.SLOT_STORE)
def _slot_store(machine: Machine, op: Op) -> None:
    machine.assign(op.operands[0], machine.registers[op.operands[1]])


@rule(ops.SLOT_LOAD)
def _slot_load(machine: Machine, op: Op) -> None:
    machine.define(op.result, machine.registers[op.operands[0]])


# --- Working together.


@rule(*PLANE_RULES)
def _plane_op(machine: Machine, op: Op) -> bool:
    if not machine.scheduler.meet(machine.strand, Meeting.PLANE_OP):
        return True
    inputs = [machine.strand.mask, *machine.read(op.operands)]
    rows = max(len(lanes) for lanes in inputs)
    result = PLANE_RULES[op.kind](*(machine.batch.by_plane(lanes, rows) for lanes in inputs))
    machine.define(op.result, machine.batch.by_unit(result))
    return False


@rule(ops.FENCE)
def _fence(machine: Machine, op: Op) -> None:
    machine.watcher.fence()


@rule(ops.UNIFORM)
def _uniform(machine: Machine, op: Op) -> None:
    (lanes,) = machine.read(op.operands)
    machine.watcher.uniform(op, lanes)
    machine.define(op.result, lanes)


# --- Reports.


@rule(ops.CHECK)
def _check(machine: Machine, op: Op) -> None:
    holds = machine.registers[op.operands[0]]
    machine.define(op.result, holds)
    if holds.all() or not (failed := machine.strand.mask & ~holds).any():
        return
    batch = machine.batch
    row, unit = batch.first_of(failed)
    details = [int(batch.spread(lanes)[row, unit]) for lanes in machine.read(op.operands[1:])]
    cube = unflatten(int(batch.cubes[row]), batch.grid.cube_count)
    machine.watcher.fault(
        records.fault_error(machine.kernel, op, details, unit, cube), op.attr.buffer, failed
    )


@rule(ops.PRINT)
def _print(machine: Machine, op: Op) -> None:
    batch, mask = machine.batch, machine.strand.mask
    columns = [batch.pick(lanes, mask) for lanes in machine.read(op.operands)]
    texts = (records.printed_text(op, [column[i] for column in columns]) for i in range(batch.count(mask)))
    printing.write("".join(texts))
