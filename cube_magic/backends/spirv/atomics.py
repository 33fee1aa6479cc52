"""Atomics, without compare-and-swap: wgpu 0.33 aborts on a shader that reads that instruction's result.

All atomics on one memory use the first of these methods that can do them all:

- Instructions, which exist for whole unsigned words.
- Accumulation, if all are the same sum, minimum or maximum, and no unit looks at the old value. A unit swaps the
  total out for the neutral element, combines, swaps it back, and repeats with what others left there meanwhile.
- A lock, from a table in the reports' buffer.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence

from cube_magic.backends.spirv.arithmetic import compute, neutral
from cube_magic.backends.spirv.binary import Capability, Scope, Storage
from cube_magic.backends.spirv.conversions import cast
from cube_magic.backends.spirv.floats.formats import is_below
from cube_magic.backends.spirv.floats.soft import safe_exponent
from cube_magic.backends.spirv.function import Cell, Function
from cube_magic.backends.spirv.interface import LOCK_COUNT, Report
from cube_magic.backends.spirv.memory import Address, Memory, Method, bits_of, element_in, lanes_of
from cube_magic.backends.spirv.values import Val, select
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import F32, HALVES, U32, Kind, Scalar

ACQUIRE_RELEASE, GLOBAL_MEMORY, PLANE_MEMORY, SHARED_MEMORY = 0x8, 0x40, 0x80, 0x100

_ON_BITS = {
    ops.ATOMIC_AND: "And",
    ops.ATOMIC_OR: "Or",
    ops.ATOMIC_XOR: "Xor",
    ops.ATOMIC_EXCHANGE: "Exchange",
    ops.ATOMIC_STORE: "Exchange",
}
_INSTRUCTIONS = {
    Kind.FLOAT: _ON_BITS,
    Kind.SIGNED: _ON_BITS | {ops.ATOMIC_ADD: "IAdd"},
    Kind.UNSIGNED: _ON_BITS | {ops.ATOMIC_ADD: "IAdd", ops.ATOMIC_MIN: "UMin", ops.ATOMIC_MAX: "UMax"},
}
_ACCUMULATING = {ops.ATOMIC_ADD: ops.ADD, ops.ATOMIC_MIN: ops.MIN, ops.ATOMIC_MAX: ops.MAX}
_ARITHMETIC = _ACCUMULATING | {ops.ATOMIC_AND: ops.AND, ops.ATOMIC_OR: ops.OR, ops.ATOMIC_XOR: ops.XOR}


def method_for(atomics: Sequence[Op], word: Scalar, used: Container[Value]) -> Method:
    forms = {(op.kind, lanes_of(op)[0]) for op in atomics}
    updates = [(kind, type) for kind, type in forms if kind is not ops.ATOMIC_LOAD]
    if any(type.size != word.size for _, type in updates):
        return Method.LOCK
    if all(kind in _INSTRUCTIONS[type.kind] for kind, type in updates):
        return Method.INSTRUCTION
    if len(forms) == 1 and all(op.kind in _ACCUMULATING and op.result not in used for op in atomics):
        return Method.ACCUMULATION
    return Method.LOCK


def fence(reports: Memory, f: Function) -> None:
    """On a processor, any atomic update orders all other accesses."""
    if f.adapter.fences_are_barriers:
        reports.atomic("Exchange", f.u32(Report.SCRATCH), f.u32(0))
    else:
        f.emit("MemoryBarrier", f.u32(Scope.DEVICE), f.u32(ACQUIRE_RELEASE | SHARED_MEMORY | GLOBAL_MEMORY))


def perform(
    kind: OpDef, address: Address, type: Scalar, values: Sequence[Val], reports: Memory, cube: Val
) -> Val:
    """Gives the old value, unless it is one that nothing uses."""
    f, memory = Function.of(address.at), address.memory
    if kind is ops.ATOMIC_LOAD:
        word = memory.atomic("Load", address.at)
        fence(reports, f)
        return element_in(address.cut_from(word), type)
    if kind is ops.ATOMIC_STORE:
        fence(reports, f)
    if memory.method is Method.INSTRUCTION:
        return memory.atomic(_INSTRUCTIONS[type.kind][kind], address.at, values[0].bits).bitcast(type)
    if memory.method is Method.ACCUMULATION:
        _accumulate(_ACCUMULATING[kind], address, *values)
        return values[0]
    key = address.at + cube * 67 if memory.storage is Storage.WORKGROUP else address.at
    lock = Address(reports, key % LOCK_COUNT + Report.LOCKS, U32.size, None)
    return _under_lock(lock, address, type, lambda old: _updated(kind, type, old, *values))


def _updated(kind: OpDef, type: Scalar, old: Val, *values: Val) -> Val:
    if kind is ops.ATOMIC_EXCHANGE or kind is ops.ATOMIC_STORE:
        return values[0]
    if kind is ops.ATOMIC_COMPARE_EXCHANGE:
        return select(old.bits.eq(values[0].bits), values[1], old)
    if type in HALVES:
        return cast(compute(ops.ADD, cast(old, type, F32), cast(values[0], type, F32)), F32, type)
    return compute(_ARITHMETIC[kind], old, *values)


def _under_lock(lock: Address, address: Address, type: Scalar, update: Callable[[Val], Val]) -> Val:
    """Lanes that run in lockstep need the holder to finish inside the loop. The driver cannot see that `done`
    means the end of it, and so cannot move that work out."""
    f, memory = Function.of(address.at), address.memory
    seen, done = Cell(f.constant(memory.word, 0)), Cell(f.u32(0))
    with f.loop() as loop:
        with f.when(lock.memory.atomic("Exchange", lock.at, f.u32(1)).eq(0)):
            fence(lock.memory, f)
            seen.value = word = memory.atomic("Load", address.at)
            new = address.set_in(word, bits_of(update(element_in(address.cut_from(word), type)), type))
            memory.atomic("Xor", address.at, word ^ new)  # the rest of the word may be changing
            fence(lock.memory, f)
            lock.memory.atomic("Exchange", lock.at, f.u32(0))
            done.value = f.u32(1)
        f.jump_if((done.value ^ f.zeros[0]).ne(f.zeros[1]), loop.end)
    done.take()
    return element_in(address.cut_from(seen.take()), type)


def _accumulate(kind: OpDef, address: Address, x: Val) -> None:
    """The instruction that adds an f32 may flush a denormal, which can only matter if what is added is tiny."""
    f, memory = Function.of(x), address.memory
    if memory.as_floats is None:
        return _swap_in(kind, address, x)
    f.module.capabilities.add(Capability.FLOAT32_ATOMIC_ADD)
    with f.selection(is_below(x, safe_exponent(x))) as otherwise:
        _swap_in(kind, address, x)
        otherwise()
        memory.as_floats.atomic("FAddEXT", address.at, x)
    return None


def _swap_in(kind: OpDef, address: Address, x: Val) -> None:
    f, memory = Function.of(x), address.memory
    nothing, in_hand = x.like(neutral(kind, x.type)).bits, Cell(x.bits)
    with f.loop() as loop:
        total = memory.atomic("Exchange", address.at, nothing).bitcast(x.type)
        in_hand.value = memory.atomic(
            "Exchange", address.at, compute(kind, total, in_hand.value.bitcast(x.type)).bits
        )
        f.jump_if(in_hand.value.eq(nothing), loop.end)
    in_hand.take()
