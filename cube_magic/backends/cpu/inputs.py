"""Positions, arguments and tables."""

from __future__ import annotations

from cube_magic.backends.cpu import vector_shapes
from cube_magic.backends.cpu.elementwise import apply
from cube_magic.backends.cpu.emitter import Emitter, Rule
from cube_magic.backends.cpu.llvm import INT64, Reg
from cube_magic.backends.cpu.plane import Lanes, machine_type
from cube_magic.backends.cpu.shape_analysis import position_steps
from cube_magic.ir import ops
from cube_magic.ir.arguments import Field, Role
from cube_magic.ir.nodes import Op
from cube_magic.ir.types import I64, U64, WIDEST_ACCESS


def _index(e: Emitter, value: Reg) -> Lanes:
    return Lanes.uniform(e.kernel.index_type, e.f.resize(value, machine_type(e.kernel.index_type)))


def _unit_position(e: Emitter, op: Op) -> Lanes:
    position = _index(e, e.schedule.first_unit)._replace(shape=vector_shapes.FLAT_POSITION)
    for kind, number in position_steps(e.kernel.cube_dim, op.attr):
        position = apply(e, kind, position, number)
    return position


def _address(e: Emitter, op: Op) -> Reg:
    return e.schedule.fields[Field(Role.ADDRESS, U64, op.attr)]


def _metadata(role: Role) -> Rule:
    return lambda e, op: _index(e, e.schedule.fields[Field(role, e.kernel.index_type, *op.attr)])


def _scalar(e: Emitter, op: Op) -> Lanes:
    return Lanes.uniform(op.attr.type, e.schedule.fields[Field(Role.SCALAR, op.attr.type, op.attr)])


RULES: dict[ops.OpDef, Rule] = {
    ops.UNIT_POS: _unit_position,
    ops.CUBE_POS: lambda e, op: _index(e, e.schedule.cube_pos[op.attr]),
    ops.CUBE_COUNT: lambda e, op: _index(e, e.schedule.cube_count[op.attr]),
    ops.SCALAR: _scalar,
    ops.ARRAY: lambda e, op: Lanes.uniform(I64, _address(e, op)),
    ops.EXTENT: _metadata(Role.EXTENT),
    ops.STRIDE: _metadata(Role.STRIDE),
    ops.MISALIGNMENT: lambda e, op: _index(e, e.f.op("and", _address(e, op), WIDEST_ACCESS - 1)),
    ops.TABLE: lambda e, op: Lanes.uniform(I64, e.f.cast("ptrtoint", e.f.module.data(op.attr.data), INT64)),
}
