"""Declares a kernel's memories, and finds the one that each reference points into."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from cube_magic.analysis.references import Referent, referents
from cube_magic.backends.spirv.atomics import method_for
from cube_magic.backends.spirv.binary import Decoration, Storage
from cube_magic.backends.spirv.function import Function
from cube_magic.backends.spirv.interface import FIRST_BINDING, Binding
from cube_magic.backends.spirv.memory import Memory, Method, size_of
from cube_magic.backends.spirv.values import Val, select
from cube_magic.ir import ops
from cube_magic.ir.memory import ArrayParam, Buffer, Table
from cube_magic.ir.nodes import Access, KernelIR, Op, Value
from cube_magic.ir.rows import Use
from cube_magic.ir.types import F32, U32, U64, WIDEST_ACCESS, Scalar, Space

_DECLARATIONS = (ops.ARRAY, ops.SHARED, ops.LOCAL, ops.TABLE)


def _is_writable(accesses: list[Access]) -> bool:
    """wgpu allows no atomic, not even a load, on a read-only buffer."""
    return any(access.writes or access.op.kind.atomic for access in accesses)


def _is_widest(access: Access) -> bool:
    return access.extent is not None and access.extent.size == WIDEST_ACCESS


class MemoryMap:
    """At run time a reference is the number of what it stands for."""

    def __init__(self, f: Function, kernel: KernelIR, address_of: Callable[[ArrayParam], Val]) -> None:
        self.f = f
        self.kernel = kernel
        self.bindings: list[Binding] = []
        self.tables = b""
        self.numbers: dict[Referent, int] = {}
        self._referents = referents(kernel)
        self._used = {operand for op in kernel.walk() for operand in op.operands}
        self._bases: dict[Referent, Val] = {}
        self._homes: dict[Referent, Hashable] = {}
        for op in kernel.walk():
            if op.kind in _DECLARATIONS and op.attr not in self.numbers:
                self.numbers[op.attr] = len(self.numbers)
                self._place(op, address_of)
        accesses: dict[Hashable, list[Access]] = defaultdict(list)
        for access in (access for op in kernel.walk() for access in op.accesses):
            for home in dict.fromkeys(self._homes[each] for each in self._referents[access.reference]):
                accesses[home].append(access)
        self.ordered_barriers = self._barriers_between(accesses.values())
        """Those that must order global memory too, which makes them much slower."""
        self._communicates = bool(self.ordered_barriers) or any(
            op.kind in (ops.FENCE, ops.ATOMIC_LOAD, ops.ATOMIC_STORE) for op in kernel.walk()
        )
        self._memories = {home: self._declare(home, each) for home, each in accesses.items()}
        for home, each in accesses.items():
            if self._has_free_binding:
                self._bind_again(home, each)

    def _place(self, declaration: Op, address_of: Callable[[ArrayParam], Val]) -> None:
        what = declaration.attr
        if isinstance(what, ArrayParam):
            self._homes[what] = what if what.overlap is None else what.overlap
            self._bases[what] = address_of(what)
        elif isinstance(what, Table):
            self._homes[what], self._bases[what] = Space.CONSTANT, self.f.u32(len(self.tables))
            self.tables += what.data + bytes(-len(what.data) % WIDEST_ACCESS)
        elif declaration.kind is ops.SHARED:
            self._homes[what], self._bases[what] = Space.SHARED, self.f.u32(self.kernel.offsets[what])
        else:
            self._homes[what], self._bases[what] = what, self.f.u32(0)

    def _barriers_between(self, memories: Iterable[list[Access]]) -> set[Op]:
        """The barriers with accesses to one written argument on both sides, or in a loop with one."""
        walk = list(self.kernel.walk())
        reach = {op: (at, at) for at, op in enumerate(walk)}
        for at, loop in reversed(list(enumerate(walk))):
            if loop.kind in ops.LOOPS:
                inside = list(loop.regions[0].walk())
                reach |= dict.fromkeys(inside, (at, at + len(inside)))
        stretches = []
        for accesses in memories:
            if any(access.writes and access.reference.type is Space.GLOBAL for access in accesses):
                ends = [end for access in accesses for end in reach[access.op]]
                stretches.append(range(min(ends), max(ends) + 1))
        barriers = ((at, op) for at, op in enumerate(walk) if op.kind in (ops.BARRIER, ops.PLANE_BARRIER))
        return {op for at, op in barriers if any(at in stretch for stretch in stretches)}

    def _declare(self, home: Hashable, accesses: list[Access]) -> Memory:
        adapter = self.f.adapter
        atomics = [access.op for access in accesses if access.op.kind.atomic]
        wide = next((op for op in atomics if size_of(op) == 8), None)
        if wide and not adapter.has_int64_atomics:
            raise adapter.refusal(wide.span, "has no 64-bit atomics", "Use a 32-bit type")
        word = U64 if wide else U32
        if isinstance(home, Buffer):
            memory = self._variable(Storage.PRIVATE, home.size, word)
        elif home is Space.SHARED:
            memory = self._variable(Storage.WORKGROUP, self.kernel.arena_size, word)
        elif self._has_free_binding:
            lanes = 4 if all(map(_is_widest, accesses)) else 1
            memory = self._bind(home, accesses, word, lanes)
        else:
            problem = f"takes at most {adapter.max_buffers - 1} buffers in one kernel"
            raise adapter.refusal(accesses[0].op.span, problem, "Put several arrays in one")
        memory.method = method_for(atomics, word, self._used)
        return memory

    def _bind_again(self, home: Hashable, accesses: list[Access]) -> None:
        """Binds a buffer under a second type, if that makes some of its accesses faster."""
        memory = self._memories[home]
        if memory.storage is not Storage.BUFFER or memory.lanes > 1:
            return
        if not _is_writable(accesses) and any(map(_is_widest, accesses)):
            memory.as_vectors = self._bind(home, accesses, U32, 4)
        adds_floats = any(a.op.kind is ops.ATOMIC_ADD and a.op.result.type is F32 for a in accesses)
        if adds_floats and memory.method is Method.ACCUMULATION and self.f.adapter.has_float_atomics:
            memory.as_floats = self._bind(home, accesses, F32, 1)

    @property
    def _has_free_binding(self) -> bool:
        """The reports take one."""
        return len(self.bindings) + 1 < self.f.adapter.max_buffers

    def _variable(self, storage: Storage, size: int, word: Scalar) -> Memory:
        module, length = self.f.module, max(1, -(-size // word.size))
        return Memory(module.variable(storage, module.array(word, length)), storage, word, length=length)

    def _bind(self, home: Hashable, accesses: list[Access], word: Scalar, lanes: int) -> Memory:
        module, number = self.f.module, FIRST_BINDING + len(self.bindings)
        variable = module.bound_array(number, Storage.BUFFER, module.scalar(word, lanes), word.size * lanes)
        arrays = tuple(a.name for a, at in self._homes.items() if at == home and isinstance(a, ArrayParam))
        self.bindings.append(Binding(arrays, _is_writable(accesses)))
        if not _is_writable(accesses):
            module.decorate(variable, Decoration.NON_WRITABLE)
        # Unless it is coherent, NVIDIA's driver 580 moves a unit's loads across that unit's own stores.
        elif self._communicates or any(Use.READ in a.row.use and not a.op.kind.atomic for a in accesses):
            module.decorate(variable, Decoration.COHERENT)
        return Memory(variable, Storage.BUFFER, word, lanes)

    def memory_of(self, buffer: Buffer) -> Memory | None:
        """None if nothing accesses it."""
        return self._memories.get(self._homes[buffer])

    def resolve(self, reference: Value, number: Val) -> list[tuple[Memory, Val, Val]]:
        """Each memory that the reference may point into, whether it does, and the address there."""
        found: dict[Memory, tuple[Val, Val]] = {}
        for candidate in self._referents[reference]:
            memory, base = self._memories[self._homes[candidate]], self._bases[candidate]
            chosen = number.eq(self.numbers[candidate])
            if memory in found:
                chosen, base = found[memory][0] | chosen, select(chosen, base, found[memory][1])
            found[memory] = chosen, base
        return [
            (memory, chosen if len(found) > 1 else chosen.like(True), base)
            for memory, (chosen, base) in found.items()
        ]
