"""The binary form of a SPIR-V module: ids, sections, types and constants."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Sequence
from enum import IntEnum

from cube_magic.ir.types import BOOL, U32, Scalar

_MAGIC = 0x0723_0203
_VERSION = 0x0001_0300  # 1.3, which came with Vulkan 1.1
_LOGICAL, _GLSL450 = 0, 1
_COMPUTE, _LOCAL_SIZE = 5, 17

# fmt: off
OPCODES = {
    "Extension": 10, "ExtInstImport": 11, "ExtInst": 12, "MemoryModel": 14, "EntryPoint": 15,
    "ExecutionMode": 16, "Capability": 17, "TypeVoid": 19, "TypeBool": 20, "TypeInt": 21, "TypeFloat": 22,
    "TypeVector": 23, "TypeArray": 28, "TypeRuntimeArray": 29, "TypeStruct": 30, "TypePointer": 32,
    "TypeFunction": 33, "ConstantTrue": 41, "ConstantFalse": 42, "Constant": 43, "ConstantNull": 46,
    "Function": 54, "FunctionParameter": 55, "FunctionEnd": 56, "FunctionCall": 57, "Variable": 59,
    "Load": 61, "Store": 62, "AccessChain": 65, "Decorate": 71, "MemberDecorate": 72,
    "CompositeConstruct": 80, "CompositeExtract": 81, "ConvertFToU": 109, "ConvertFToS": 110,
    "ConvertSToF": 111, "ConvertUToF": 112, "UConvert": 113, "SConvert": 114, "FConvert": 115, "Bitcast": 124,
    "IAdd": 128, "FAdd": 129, "ISub": 130, "FSub": 131, "IMul": 132, "FMul": 133, "UDiv": 134, "FDiv": 136,
    "UMod": 137, "LogicalEqual": 164, "LogicalNotEqual": 165, "LogicalOr": 166, "LogicalAnd": 167,
    "LogicalNot": 168, "Select": 169, "IEqual": 170, "ULessThan": 176, "SLessThan": 177,
    "ULessThanEqual": 178, "SLessThanEqual": 179, "FOrdEqual": 180, "FOrdLessThan": 184,
    "FOrdLessThanEqual": 188, "ShiftRightLogical": 194, "ShiftRightArithmetic": 195, "ShiftLeftLogical": 196,
    "BitwiseOr": 197, "BitwiseXor": 198, "BitwiseAnd": 199, "Not": 200, "BitReverse": 204, "BitCount": 205,
    "ControlBarrier": 224, "MemoryBarrier": 225, "AtomicLoad": 227, "AtomicStore": 228, "AtomicExchange": 229,
    "AtomicIAdd": 234, "AtomicUMin": 237, "AtomicUMax": 239, "AtomicAnd": 240,
    "AtomicOr": 241, "AtomicXor": 242, "Phi": 245, "LoopMerge": 246, "SelectionMerge": 247, "Label": 248,
    "Branch": 249, "BranchConditional": 250, "Return": 253, "ReturnValue": 254, "Unreachable": 255,
    "GroupNonUniformAny": 335, "GroupNonUniformBallot": 339, "GroupNonUniformShuffle": 345,
    "GroupNonUniformShuffleXor": 346, "AtomicFAddEXT": 6035,
}
GLSL = {
    "Sin": 13, "Cos": 14, "Exp": 27, "Log": 28, "Exp2": 29, "Log2": 30, "Sqrt": 31, "InverseSqrt": 32,
    "Fma": 50, "FindUMsb": 75,
}
# fmt: on


class Capability(IntEnum):
    SHADER = 1
    FLOAT64 = 10
    INT64 = 11
    INT64_ATOMICS = 12
    SUBGROUP = 61
    SUBGROUP_VOTE = 62
    SUBGROUP_BALLOT = 64
    SUBGROUP_SHUFFLE = 65
    FLOAT32_ATOMIC_ADD = 6033


class Storage(IntEnum):
    INPUT = 1
    UNIFORM = 2
    WORKGROUP = 4
    PRIVATE = 6
    BUFFER = 12


class Decoration(IntEnum):
    BLOCK = 2
    ARRAY_STRIDE = 6
    BUILT_IN = 11
    COHERENT = 23
    NON_WRITABLE = 24
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35


class BuiltIn(IntEnum):
    WORKGROUP_ID = 26
    LOCAL_INDEX = 29
    SUBGROUP_SIZE = 36
    SUBGROUP_LANE = 41


class Scope(IntEnum):
    DEVICE = 1
    WORKGROUP = 2
    SUBGROUP = 3


Instruction = list[int]
"""An opcode and its operands. It stays a list, since a loop's phis learn their last operands late."""


def instruction(name: str, *operands: int) -> Instruction:
    return [OPCODES[name], *operands]


class Module:
    def __init__(self) -> None:
        self._bound = 1
        self.glsl = self.fresh()
        self.capabilities = {Capability.SHADER}
        self.functions: list[Instruction] = []
        self._decorations: list[Instruction] = []
        self._declarations: list[Instruction] = []
        self._declared: dict[Hashable, int] = {}
        self._inputs: dict[BuiltIn, int] = {}

    def fresh(self) -> int:
        self._bound += 1
        return self._bound - 1

    def type(self, name: str, *operands: int) -> int:
        if (name, operands) not in self._declared:
            self._declared[name, operands] = self._new_type(name, *operands)
        return self._declared[name, operands]

    def _new_type(self, name: str, *operands: int) -> int:
        id = self.fresh()
        self._declarations.append(instruction(f"Type{name}", id, *operands))
        return id

    def scalar(self, type: Scalar, lanes: int = 1) -> int:
        if lanes > 1:
            return self.type("Vector", self.scalar(type), lanes)
        if type is BOOL:
            return self.type("Bool")
        if type.bits == 64:
            self.capabilities.add(Capability.FLOAT64 if type.is_float else Capability.INT64)
        return self.type("Float", type.bits) if type.is_float else self.type("Int", type.bits, type.is_signed)

    def array(self, item: Scalar, length: int) -> int:
        return self.type("Array", self.scalar(item), self.constant(U32, length))

    def pointer(self, storage: Storage, pointee: int) -> int:
        return self.type("Pointer", storage, pointee)

    def constant(self, type: Scalar, bits: int) -> int:
        if type is BOOL:
            return self.value("ConstantTrue" if bits else "ConstantFalse", self.scalar(type))
        words = [bits >> shift & 0xFFFF_FFFF for shift in range(0, type.bits, 32)]
        return self.value("Constant", self.scalar(type), *words)

    def value(self, name: str, type: int, *operands: int) -> int:
        key = (name, type, operands)
        if key not in self._declared:
            self._declared[key] = self.fresh()
            self._declarations.append(instruction(name, type, self._declared[key], *operands))
        return self._declared[key]

    def variable(self, storage: Storage, type: int) -> int:
        id = self.fresh()
        self._declarations.append(instruction("Variable", self.pointer(storage, type), id, storage))
        return id

    def built_in(self, which: BuiltIn, type: int) -> int:
        if which not in self._inputs:
            self._inputs[which] = self.variable(Storage.INPUT, type)
            self.decorate(self._inputs[which], Decoration.BUILT_IN, which)
        return self._inputs[which]

    def bound_array(self, binding: int, storage: Storage, item: int, stride: int, length: int = 0) -> int:
        """A variable that is a struct of one array. `length` is the id of a constant, unless any will do."""
        array = self._new_type("Array", item, length) if length else self._new_type("RuntimeArray", item)
        block = self._new_type("Struct", array)
        variable = self.variable(storage, block)
        self.decorate(array, Decoration.ARRAY_STRIDE, stride)
        self.decorate(block, Decoration.BLOCK)
        self._decorations.append(instruction("MemberDecorate", block, 0, Decoration.OFFSET, 0))
        self.decorate(variable, Decoration.DESCRIPTOR_SET, 0)
        self.decorate(variable, Decoration.BINDING, binding)
        return variable

    def decorate(self, id: int, decoration: Decoration, *operands: int) -> None:
        self._decorations.append(instruction("Decorate", id, decoration, *operands))

    def assemble(self, entry: int, invocations: int) -> bytes:
        adds_floats = Capability.FLOAT32_ATOMIC_ADD in self.capabilities
        sections = [
            *(instruction("Capability", capability) for capability in sorted(self.capabilities)),
            *[instruction("Extension", *_string("SPV_EXT_shader_atomic_float_add"))] * adds_floats,
            instruction("ExtInstImport", self.glsl, *_string("GLSL.std.450")),
            instruction("MemoryModel", _LOGICAL, _GLSL450),
            instruction("EntryPoint", _COMPUTE, entry, *_string("main"), *self._inputs.values()),
            instruction("ExecutionMode", entry, _LOCAL_SIZE, invocations, 1, 1),
            *self._decorations,
            *self._declarations,
            *self.functions,
        ]
        words = [_MAGIC, _VERSION, 0, self._bound, 0]
        for each in sections:
            words += [len(each) << 16 | each[0], *each[1:]]
        return struct.pack(f"<{len(words)}I", *words)


def _string(text: str) -> Sequence[int]:
    count = len(text) // 4 + 1
    return struct.unpack(f"<{count}I", text.encode().ljust(4 * count, b"\0"))
