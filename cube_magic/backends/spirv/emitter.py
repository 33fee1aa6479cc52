"""The state of one kernel's translation, and a rule for each op that has no regions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from cube_magic.backends.spirv import arithmetic, atomics, planes
from cube_magic.backends.spirv.binary import BuiltIn, Scope
from cube_magic.backends.spirv.conversions import cast
from cube_magic.backends.spirv.function import Cell, Function
from cube_magic.backends.spirv.interface import Header, Mishap
from cube_magic.backends.spirv.memory import Address, element_in, lanes_of
from cube_magic.backends.spirv.memory_map import MemoryMap
from cube_magic.backends.spirv.planes import Planes, read_built_in
from cube_magic.backends.spirv.reports import Reports
from cube_magic.backends.spirv.values import Val, held
from cube_magic.ir import ops
from cube_magic.ir.arguments import ArgumentLayout, Role
from cube_magic.ir.memory import Param
from cube_magic.ir.nodes import Access, Constant, KernelIR, Op, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import BF16, BOOL, F16, F32, U32, WIDEST_ACCESS, Scalar, Type


class Emitter:
    """Units lie along one axis of the workgroup, since some drivers start a new subgroup with each row."""

    def __init__(self, f: Function, kernel: KernelIR) -> None:
        self.f = f
        self.kernel = kernel
        self.values: dict[Value, Val] = {}
        self._layout = ArgumentLayout.of(kernel)
        self.unit = read_built_in(f, BuiltIn.LOCAL_INDEX)
        triple = f.module.scalar(U32, 3)
        group = f.result("Load", triple, f.module.built_in(BuiltIn.WORKGROUP_ID, triple))
        self.cube = [
            f.op("CompositeExtract", U32, group, axis) + f.argument(Header.FIRST_CUBE + axis, U32)
            for axis in range(3)
        ]
        self.reports = Reports(f, kernel, self.unit, self.cube)
        self.memory_map = MemoryMap(f, kernel, lambda array: self.argument(Role.ADDRESS, U32, array))
        self.active = f.constant(BOOL, True)
        """Whether this unit takes part in the plane op that is being emitted."""
        has_plane_ops = any(op.kind.among is ops.Among.PLANE for op in kernel.walk())
        self.invocations = kernel.units
        """Those past the cube's units are idle."""
        if has_plane_ops or f.adapter.cuts_loops_short:
            self.invocations += -kernel.units % kernel.plane_dim
        if has_plane_ops:
            self.planes = Planes(f, kernel.plane_dim)
            self.reports.mishap(~self.planes.are_as_assumed(self.unit), Mishap.PLANES_DIFFER)

    def __getitem__(self, value: Value) -> Val:
        return self.f.literal(value) if isinstance(value, Constant) else self.values[value]

    def zero(self, type: Type) -> Val:
        return self.f.constant(held(type) if isinstance(type, Scalar) else U32, 0)

    def argument(self, role: Role, type: Scalar, param: Param, axis: int = 0) -> Val:
        field = next(f for f in self._layout.fields if (f.role, f.param, f.axis) == (role, param, axis))
        word, byte = divmod(self._layout.offset_of(field), 4)
        if type.size >= 4:
            return self.f.argument(Header.WORDS + word, type)
        return element_in(self.f.argument(Header.WORDS + word, U32), type, byte)

    def addresses(self, access: Access) -> Iterator[tuple[Address, Val]]:
        """Where it lies in each memory that its reference may point into, and whether it does."""
        assert access.extent
        offset, unit, size = access.extent
        for memory, chosen, base in self.memory_map.resolve(access.reference, self[access.reference]):
            yield Address.of(memory, base, self[offset], unit, size), chosen

    def perform(self, op: Op) -> None:
        results = RULES[op.kind](self, op, *(self[operand] for operand in op.operands))
        self.values.update(zip(op.results, [results] if isinstance(results, Val) else results or ()))


Rule = Callable[..., Val | Sequence[Val] | None]
"""Gets the emitter, the op and its operands."""


def _pack(half: Scalar) -> Rule:
    return lambda e, op, low, high: cast(low, F32, half) | cast(high, F32, half) << 16


def _unit_pos(e: Emitter, op: Op) -> Val:
    sizes, position = e.kernel.cube_dim, e.unit
    for size in sizes[: op.attr]:
        position = position // size
    return (position % sizes[op.attr]).to(op.result.scalar)


def _reference(e: Emitter, op: Op) -> Val:
    return e.f.u32(e.memory_map.numbers[op.attr])


def _local(e: Emitter, op: Op) -> Val:
    if memory := e.memory_map.memory_of(op.attr):
        memory.clear(e.f)
    return _reference(e, op)


def _access(e: Emitter, op: Op, reference: Val, offset: Val, guard: Val, *values: Val) -> list[Val]:
    """A read-only load does without a branch, so that several can be under way at once."""
    types = lanes_of(op)
    results = [Cell(e.zero(result.type)) for result in op.results]
    for address, chosen in e.addresses(*op.accesses):
        with e.f.when(chosen if op.kind is ops.LOAD_READ_ONLY else chosen & guard):
            found = []
            if op.kind is ops.LOAD_READ_ONLY:
                found = address.load_or_zeros(types, guard)
            elif op.kind is ops.LOAD:
                found = address.load(types)
            elif op.kind is ops.STORE:
                address.store(values, types[0])
            else:
                found = [atomics.perform(op.kind, address, types[0], values, e.reports.memory, e.cube[0])]
            for cell, value in zip(results, found):
                cell.value = value
    return [cell.take() for cell in results]


def barrier(f: Function, scope: Scope = Scope.WORKGROUP, memories: int = 0) -> None:
    semantics = atomics.ACQUIRE_RELEASE | atomics.SHARED_MEMORY | memories
    f.emit("ControlBarrier", f.u32(scope), f.u32(scope), f.u32(semantics))


def _barrier(e: Emitter, op: Op) -> None:
    memories = atomics.GLOBAL_MEMORY if op in e.memory_map.ordered_barriers else 0
    if op.kind is ops.BARRIER:
        barrier(e.f, Scope.WORKGROUP, memories)
    elif e.f.adapter.fences_are_barriers:
        atomics.fence(e.reports.memory, e.f)
    else:
        barrier(e.f, Scope.SUBGROUP, memories | atomics.PLANE_MEMORY)


RULES: dict[OpDef, Rule] = {
    **dict.fromkeys(arithmetic.KINDS, lambda e, op, *operands: arithmetic.elementwise(op, *operands)),
    ops.PACK_F16: _pack(F16),
    ops.PACK_BF16: _pack(BF16),
    ops.UNIT_POS: _unit_pos,
    ops.CUBE_POS: lambda e, op: e.cube[op.attr].to(op.result.scalar),
    ops.CUBE_COUNT: lambda e, op: e.f.argument(Header.CUBE_COUNT + op.attr, U32).to(op.result.scalar),
    ops.SCALAR: lambda e, op: e.argument(Role.SCALAR, op.result.scalar, op.attr),
    ops.EXTENT: lambda e, op: e.argument(Role.EXTENT, op.result.scalar, *op.attr),
    ops.STRIDE: lambda e, op: e.argument(Role.STRIDE, op.result.scalar, *op.attr),
    ops.MISALIGNMENT: lambda e, op: (e.argument(Role.ADDRESS, U32, op.attr) % WIDEST_ACCESS).to(
        op.result.scalar
    ),
    **dict.fromkeys((ops.ARRAY, ops.TABLE, ops.SHARED), _reference),
    ops.LOCAL: _local,
    ops.FREE: lambda e, op, reference: None,
    **dict.fromkeys(ops.kinds(lambda kind: kind.is_access and not kind.among), _access),
    ops.BARRIER: _barrier,
    ops.PLANE_BARRIER: _barrier,
    ops.FENCE: lambda e, op: atomics.fence(e.reports.memory, e.f),
    ops.UNIFORM: lambda e, op, x: x,
    **dict.fromkeys(
        planes.RULES, lambda e, op, *operands: planes.RULES[op.kind](e.planes, e.active, *operands)
    ),
    ops.CHECK: lambda e, op, *operands: e.reports.check(op, operands),
    ops.PRINT: lambda e, op, *operands: e.reports.print(op, operands),
}
