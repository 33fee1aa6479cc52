"""Atomics, a lane at a time. A cube runs on one worker, so only global memory needs atomic instructions."""

from __future__ import annotations

from cube_magic.backends.cpu.addresses import address_of
from cube_magic.backends.cpu.arithmetic import RULES as ARITHMETIC
from cube_magic.backends.cpu.conversions import convert
from cube_magic.backends.cpu.emitter import Emitter, Rule
from cube_magic.backends.cpu.llvm import Function, Reg, Ty, zero
from cube_magic.backends.cpu.locals import scalars_moved
from cube_magic.backends.cpu.plane import Lanes, Plane, machine_type
from cube_magic.backends.cpu.vector_shapes import LANES
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import F32, HALVES, Scalar

_UPDATES = {
    ops.ATOMIC_ADD: ops.ADD,
    ops.ATOMIC_MIN: ops.MIN,
    ops.ATOMIC_MAX: ops.MAX,
    ops.ATOMIC_AND: ops.AND,
    ops.ATOMIC_OR: ops.OR,
    ops.ATOMIC_XOR: ops.XOR,
}


def _atomic(e: Emitter, op: Op) -> list[Lanes]:
    type, _ = scalars_moved(op)
    element, address = machine_type(type), address_of(e, op, type.size)
    access = _privately if address.private else _publicly

    def body(plane: Plane, base: Reg, *operands: Lanes) -> Reg:
        def one_lane(index: Reg, *values: Reg) -> Reg:
            return access(plane.f, op.kind, type, plane.f.offset(base, index, address.unit), *values)

        plane.f.return_if(plane.none(plane.mask), lambda: zero(element.times(LANES)))
        return plane.map_lanes(element, one_lane, operands)

    name = f"{op.kind}.{type}.{address.unit}.{address.private:d}"
    lanes = e.where(e[op.operands[2]])
    old = e.outlined(name, body, address.base, address.index, *e.all(op.operands[3:]), mask=lanes)
    return [e.from_vector(type, old) for _ in op.results]


def _updated(f: Function, kind: OpDef, type: Scalar, old: Reg, *values: Reg) -> Reg:
    if kind is ops.ATOMIC_COMPARE_EXCHANGE:
        expected, new = values
        return f.select(f.compare("eq", f.bits_of(old), f.bits_of(expected)), new, old)
    if kind not in _UPDATES:
        return values[0]
    if type in HALVES:
        # An f32 has more than twice their digits, so rounding twice does no harm.
        total = f.op("fadd", convert(f, old, type, F32), convert(f, values[0], type, F32))
        return convert(f, total, F32, type)
    return ARITHMETIC[_UPDATES[kind]](f, type, old, *values)


def _privately(f: Function, kind: OpDef, type: Scalar, pointer: Reg, *values: Reg) -> Reg:
    old = f.load(machine_type(type), pointer)
    if values:
        f.store(_updated(f, kind, type, old, *values), pointer)
    return old


def _publicly(f: Function, kind: OpDef, type: Scalar, pointer: Reg, *values: Reg) -> Reg:
    element = machine_type(type)
    if kind is ops.ATOMIC_LOAD:
        return _load(f, element, pointer, "acquire")
    if kind is ops.ATOMIC_STORE:
        f.effect(f"store atomic {values[0]}, {pointer} release, align {type.size}")
        return values[0]
    if kind is ops.ATOMIC_COMPARE_EXCHANGE:
        return f.bitcast(f.compare_exchange(pointer, *map(f.bits_of, values)), element)
    if kind is ops.ATOMIC_EXCHANGE:
        return f.atomic("xchg", pointer, values[0])
    if type.is_integer:
        unsigned = kind in (ops.ATOMIC_MIN, ops.ATOMIC_MAX) and not type.is_signed
        return f.atomic("u" * unsigned + _UPDATES[kind].name, pointer, values[0])
    head = f.enter()
    old = _load(f, element, pointer, "monotonic")
    new = _updated(f, kind, type, old, *values)
    expected = f.bits_of(old)
    f.repeat_if(f.compare("ne", f.compare_exchange(pointer, expected, f.bits_of(new)), expected), head)
    return old


def _load(f: Function, element: Ty, pointer: Reg, ordering: str) -> Reg:
    return f.value(element, f"load atomic {element}, {pointer} {ordering}, align {element.size}")


RULES: dict[OpDef, Rule] = {
    **dict.fromkeys(ops.kinds(lambda kind: kind.atomic), _atomic),
    ops.FENCE: lambda e, op: e.f.effect("fence seq_cst"),
}
