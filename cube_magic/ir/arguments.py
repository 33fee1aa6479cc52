"""The one block of bytes that carries a launch's arguments, for every back end."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from enum import Enum

from cube_magic.ir import ops
from cube_magic.ir.hopper import TileMap, tile_maps
from cube_magic.ir.memory import ArrayParam, Param, ScalarParam
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.types import BF16, BOOL, F16, F32, F64, U32, U64, Scalar


class Role(Enum):
    ADDRESS = "address"
    """Of an array's element [0, ..., 0]."""
    EXTENT = "extent"
    STRIDE = "stride"
    SCALAR = "scalar"
    FAULT_CLAIM = "fault_claim"
    """The address of a u32 in the device's memory, 0 until a unit claims the fault record."""
    FAULT_RECORD = "fault_record"
    """The address of the fault record, which the host can read at any time."""
    FAULT_TAG = "fault_tag"
    """A number by which the host knows this kernel, copied into the fault record."""
    PRINT_LOG = "print_log"


@dataclass(frozen=True, slots=True)
class Field:
    role: Role
    type: Scalar
    param: Param | None = None
    axis: int = 0


@dataclass(frozen=True)
class ArgumentLayout:
    """Fields from the widest to the narrowest, so that a C struct of them has no padding but at its end.

    Metadata is there only if the kernel reads it. The cube's size is compiled in, and each back end has
    its own way to tell a cube the cube count and its position.
    """

    fields: tuple[Field, ...]
    tile_maps: tuple[TileMap, ...] = ()
    """On CUDA their descriptors follow the fields, which hold all that those are made from."""

    @staticmethod
    def of(kernel: KernelIR) -> ArgumentLayout:
        index = kernel.index_type
        arrays = [param for param in kernel.params if isinstance(param, ArrayParam)]
        fields = [Field(Role.ADDRESS, U64, array) for array in arrays]
        kinds = set()
        maps = tile_maps(kernel)
        metadata = {
            (k, m.array, axis) for m in maps for axis in range(m.array.rank) for k in (ops.EXTENT, ops.STRIDE)
        }
        for op in kernel.walk():
            kinds.add(op.kind)
            if op.kind in (ops.EXTENT, ops.STRIDE):
                array, axis = op.attr
                metadata.add((op.kind, array, axis))
        fields += [
            Field(role, index, array, axis)
            for array in arrays
            for kind, role in ((ops.EXTENT, Role.EXTENT), (ops.STRIDE, Role.STRIDE))
            for axis in range(array.rank)
            if (kind, array, axis) in metadata
        ]
        fields += [Field(Role.SCALAR, p.type, p) for p in kernel.params if isinstance(p, ScalarParam)]
        if ops.CHECK in kinds:
            fields += [
                Field(Role.FAULT_CLAIM, U64),
                Field(Role.FAULT_RECORD, U64),
                Field(Role.FAULT_TAG, U32),
            ]
        if ops.PRINT in kinds:
            fields.append(Field(Role.PRINT_LOG, U64))
        return ArgumentLayout(tuple(sorted(fields, key=lambda field: -field.type.size)), maps)

    @property
    def packer(self) -> struct.Struct:
        """Packs one number for each field, 16-bit floats by their bits, into at least one whole 8-byte word."""
        codes = "".join(_struct_code(field.type) for field in self.fields)
        used = sum(field.type.size for field in self.fields)
        return struct.Struct(f"<{codes}{-used % 8 if used else 8}x")

    def offset_of(self, field: Field) -> int:
        return sum(earlier.type.size for earlier in self.fields[: self.fields.index(field)])


def _struct_code(type: Scalar) -> str:
    if not type.is_integer:
        return {BOOL: "?", F16: "H", BF16: "H", F32: "f", F64: "d"}[type]
    code = {1: "b", 2: "h", 4: "i", 8: "q"}[type.size]
    return code if type.is_signed else code.upper()
