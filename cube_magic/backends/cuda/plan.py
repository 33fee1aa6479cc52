"""What is decided about a kernel before its body is printed: names, pointer types and kinds of barrier."""

from __future__ import annotations

from typing import NamedTuple

from cube_magic.analysis.references import referents, written_arrays
from cube_magic.backends.cuda.names import Names
from cube_magic.ir import ops
from cube_magic.ir.arguments import ArgumentLayout, Field, Role
from cube_magic.ir.memory import ArrayParam, Buffer, Param, Table
from cube_magic.ir.nodes import KernelIR, Value
from cube_magic.ir.records import sites
from cube_magic.ir.types import BOOL, U8, U32, U64, Scalar
from cube_magic.targets import Target

Storage = ArrayParam | Buffer | Table

_SUFFIX_OF_ROLE = {Role.EXTENT: "shape", Role.STRIDE: "stride"}


class Pointer(NamedTuple):
    element: Scalar
    is_const: bool = False

    def __str__(self) -> str:
        return f"{'const ' * self.is_const}{self.element}*"


def stored(type: Scalar) -> Scalar:
    """The type in memory. A bool there may be any byte, which a C++ bool may not."""
    return U8 if type is BOOL else type


class Plan:
    def __init__(self, kernel: KernelIR, target: Target, reserved: frozenset[str]) -> None:
        self.kinds = {op.kind for op in kernel.walk()}
        self.kernel = kernel
        self.target = target
        self.polls = ops.POLL in self.kinds and ops.CHECK in self.kinds
        self.listens = self.polls or {ops.BARRIER_WAIT, ops.CHECK} <= self.kinds
        """Some unit may wait until it hears of a fault."""
        self.site_of = {op: number for number, op in enumerate(sites(kernel), start=1)}
        self.written = written_arrays(kernel)
        self.referents = referents(kernel)

        self.names = Names(reserved)
        self.storage = {each: self.names.fresh(_name_of(each)) for each in _storage_of(kernel)}
        members = Names(reserved)
        layout = ArgumentLayout.of(kernel)
        self.fields = {field: members.fresh(_field_name(field)) for field in layout.fields}
        self.tile_maps = {each: members.fresh(f"{each.array.name}_tiles") for each in layout.tile_maps}
        self._members = {(f.role, f.param, f.axis): name for f, name in self.fields.items()}

    def member(self, role: Role, param: Param | None = None, axis: int = 0) -> str:
        """The name of a field of the kernel's one argument."""
        return self._members[role, param, axis]

    def field_type(self, field: Field) -> Scalar | Pointer:
        if isinstance(field.param, ArrayParam) and field.role is Role.ADDRESS:
            return self.pointer_to(field.param)
        words = {Role.FAULT_CLAIM: U32, Role.FAULT_RECORD: U64, Role.PRINT_LOG: U64}
        return Pointer(words[field.role]) if field.role in words else field.type

    def pointer_to(self, storage: Storage) -> Pointer:
        is_const = not isinstance(storage, Buffer) and storage not in self.written
        return Pointer(stored(storage.element.scalar), is_const)

    def pointer(self, reference: Value) -> Pointer:
        """To the element that all its candidates have, or else to bytes."""
        candidates = [self.pointer_to(each) for each in self.referents.get(reference, ())]
        elements = {pointer.element for pointer in candidates}
        is_const = bool(candidates) and all(pointer.is_const for pointer in candidates)
        return Pointer(elements.pop() if len(elements) == 1 else U8, is_const)

    def is_restricted(self, array: ArrayParam) -> bool:
        """`__restrict__` also promises that no other unit writes between two accesses of this one."""
        if array.overlap is not None or any(
            len(each) > 1 and array in each for each in self.referents.values()
        ):
            return False
        return array not in self.written or not any(kind.synchronizes for kind in self.kinds)


def _storage_of(kernel: KernelIR) -> list[Storage]:
    declarations = (ops.ARRAY, ops.SHARED, ops.LOCAL, ops.TABLE)
    return list(dict.fromkeys(op.attr for op in kernel.walk() if op.kind in declarations))


def _name_of(storage: Storage) -> str:
    return "table" if isinstance(storage, Table) else storage.name


def _field_name(field: Field) -> str:
    if field.param is None:
        return field.role.value
    suffix = f"_{_SUFFIX_OF_ROLE[field.role]}{field.axis}" if field.role in _SUFFIX_OF_ROLE else ""
    return field.param.name + suffix
