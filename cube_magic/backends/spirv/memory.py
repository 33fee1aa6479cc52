"""Memory as arrays of words. wgpu has no bytes and no pointers to cast, so elements are cut from those words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from cube_magic.backends.spirv.binary import Capability, Scope, Storage
from cube_magic.backends.spirv.conversions import narrowed
from cube_magic.backends.spirv.values import Assembler, Val, from_words, held, select, words_of
from cube_magic.ir.nodes import Op
from cube_magic.ir.rewrite import lanes_moved
from cube_magic.ir.types import BOOL, U32, U64, WIDEST_ACCESS, Scalar

_RELAXED = 0


def lanes_of(access: Op) -> list[Scalar]:
    return [value.scalar for value in lanes_moved(access)]


def size_of(access: Op) -> int:
    return sum(lane.size for lane in lanes_of(access))


class Method(Enum):
    """How the atomics on one memory are done; see atomics.py."""

    INSTRUCTION = auto()
    ACCUMULATION = auto()
    LOCK = auto()


@dataclass(eq=False)
class Memory:
    variable: int
    storage: Storage
    word: Scalar = U32
    lanes: int = 1
    """4 if every access moves 16 bytes."""
    length: int | None = None
    """In words, unless it is a bound buffer."""
    method: Method = Method.INSTRUCTION
    as_vectors: Memory | None = None
    """The same buffer bound again, for the wide loads of one that is only read."""
    as_floats: Memory | None = None
    """The same buffer bound again, for atomic additions."""

    @property
    def stride(self) -> int:
        return self.word.size * self.lanes

    def clear(self, f: Assembler) -> None:
        assert self.length
        f.emit("Store", self.variable, f.module.value("ConstantNull", f.module.array(self.word, self.length)))

    def pointer(self, index: Val) -> int:
        f = index.f
        if self.length and index.known is not None and index.known >= self.length:
            index = f.u32(0)  # wgpu refuses a constant past the end, even in code that never runs
        type = f.module.pointer(self.storage, f.module.scalar(self.word, self.lanes))
        member = [f.u32(0)] * (self.storage is Storage.BUFFER)
        return f.result("AccessChain", type, self.variable, *member, index)

    def read(self, index: Val) -> list[Val]:
        f = index.f
        if self.lanes == 1:
            return [f.op("Load", self.word, self.pointer(index))]
        vector = f.result("Load", f.module.scalar(self.word, self.lanes), self.pointer(index))
        return [f.op("CompositeExtract", self.word, vector, lane) for lane in range(self.lanes)]

    def write(self, index: Val, *lanes: Val) -> None:
        f, type = index.f, index.f.module.scalar(self.word, self.lanes)
        value = lanes[0].id if self.lanes == 1 else f.result("CompositeConstruct", type, *lanes)
        f.emit("Store", self.pointer(index), value)

    def atomic(self, name: str, index: Val, *operands: Val) -> Val:
        """Relaxed: wgpu would drop any ordering."""
        f = index.f
        return f.op(
            f"Atomic{name}", self.word, self.pointer(index), self._scope(f), f.u32(_RELAXED), *operands
        )

    def atomic_store(self, index: Val, value: Val) -> None:
        index.f.emit("AtomicStore", self.pointer(index), self._scope(index.f), index.f.u32(_RELAXED), value)

    def _scope(self, f: Assembler) -> Val:
        if self.word is U64:
            f.module.capabilities.add(Capability.INT64_ATOMICS)
        return f.u32(Scope.WORKGROUP if self.storage is Storage.WORKGROUP else Scope.DEVICE)


class Address(NamedTuple):
    """`size` bytes, aligned to that size."""

    memory: Memory
    at: Val
    """The first word."""
    size: int
    shift: Val | None
    """Its first bit in that word, if it is only a part of one."""

    @staticmethod
    def of(memory: Memory, base: Val, offset: Val, unit: int, size: int) -> Address:
        if size == WIDEST_ACCESS:
            memory = memory.as_vectors or memory
        stride, offset = memory.stride, offset.to(U32)
        places = stride.bit_length() - 1
        if size >= stride and unit % stride == 0:
            first = base >> places if base.known is None else base.like(base.known >> places)
            return Address(memory, offset * (unit // stride) + first, size, None)
        byte = offset * unit + base
        return Address(memory, byte >> places, size, (byte & stride - 1) << 3 if size < stride else None)

    def cut_from(self, word: Val) -> Val:
        return word if self.shift is None else (word >> self.shift).to(U32)

    def set_in(self, word: Val, bits: Val) -> Val:
        if self.shift is None:
            return bits
        mask = word.like((1 << 8 * self.size) - 1) << self.shift
        return word & ~mask | bits.to(word.type) << self.shift & mask

    def load(self, types: Sequence[Scalar]) -> list[Val]:
        count = max(1, self.size // self.memory.stride)
        found = [self.cut_from(word) for step in range(count) for word in self.memory.read(self.at + step)]
        return _unpacked([word for each in found for word in words_of(each)], types)

    def load_or_zeros(self, types: Sequence[Scalar], guard: Val) -> list[Val]:
        """Where the guard is false it reads the first word and drops it."""
        return [select(guard, x, 0) for x in self._replace(at=select(guard, self.at, 0)).load(types)]

    def store(self, values: Sequence[Val], type: Scalar) -> None:
        memory, words = self.memory, _packed(values, type)
        if self.shift is None:
            wholes = [from_words(each, memory.word) for each in _chunks(words, memory.word.size // 4)]
            for step, lanes in enumerate(_chunks(wholes, memory.lanes)):
                memory.write(self.at + step, *lanes)
        elif memory.storage is Storage.PRIVATE:
            memory.write(self.at, self.set_in(memory.read(self.at)[0], words[0]))
        else:
            # Other units may be writing the rest of the word.
            zeros = self.at.f.constant(memory.word, 0)
            memory.atomic("And", self.at, self.set_in(~zeros, words[0]))
            memory.atomic("Or", self.at, self.set_in(zeros, words[0]))


def _chunks(values: Sequence[Val], length: int) -> list[list[Val]]:
    return [list(values[at : at + length]) for at in range(0, len(values), length)]


def element_in(word: Val, type: Scalar, byte: int = 0) -> Val:
    """The element of at most one word that starts at that byte."""
    bits = word >> 8 * byte
    return (bits & 0xFF).ne(0) if type is BOOL else narrowed(bits.bitcast(held(type)), type)


def bits_of(value: Val, type: Scalar) -> Val:
    """The bits that stand for an element in memory, with zeros above."""
    if type is BOOL:
        return value.to(U32)
    return value.bits & (1 << type.bits) - 1 if type.size < 4 and type.is_signed else value.bits


def _unpacked(words: list[Val], types: Sequence[Scalar]) -> list[Val]:
    type = types[0]
    if type.size >= 4:
        return [from_words(each, type) for each in _chunks(words, type.size // 4)]
    return [element_in(words[at // 4], type, at % 4) for at in range(0, len(types) * type.size, type.size)]


def _packed(values: Sequence[Val], type: Scalar) -> list[Val]:
    if type.size >= 4:
        return [word for value in values for word in words_of(value)]
    words = []
    for first, *others in _chunks(values, 4 // type.size):
        words.append(bits_of(first, type))
        for lane, value in enumerate(others, start=1):
            words[-1] |= bits_of(value, type) << lane * type.bits
    return words
