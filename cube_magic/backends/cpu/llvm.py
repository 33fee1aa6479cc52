"""Writes LLVM IR as text. It knows nothing of kernels, and does not need llvmlite.

Instructions work alike on scalars and vectors, and a Python number stands for a constant of the other
operand's type. There are no phis: what paths merge goes through a `variable`, which LLVM promotes.

`llvmlite.ir` would not do: it has no `splat` constants, and frames.py has to rewrite finished instructions.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

_ELEMENT_BITS = {"half": 16, "float": 32, "double": 64, "ptr": 64}
_LIKELY = {None: "", True: ", !prof !0", False: ", !prof !1"}
_METADATA = (
    '!0 = !{!"branch_weights", i32 2000, i32 1}',
    '!1 = !{!"branch_weights", i32 1, i32 2000}',
    '!2 = !{!"llvm.loop.unroll.disable"}',
    "!3 = !{}",
)
_LONGEST_BLOCK = 256
"""Instructions. The time to select machine code for a block grows as the square of its length."""
CUT = ".cut"
"""In the labels that part a longer one."""
CACHE_LINE = 64


class Ty(NamedTuple):
    element: str
    width: int = 0
    """0 for a scalar."""

    @property
    def bits(self) -> int:
        """Of one element."""
        return _ELEMENT_BITS.get(self.element) or int(self.element[1:])

    @property
    def size(self) -> int:
        return max(1, self.bits * (self.width or 1) // 8)

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    @property
    def suffix(self) -> str:
        """How the name of an intrinsic spells it."""
        return f"{f'v{self.width}' if self.width else ''}{'f' if self.is_float else 'i'}{self.bits}"

    def times(self, width: int) -> Ty:
        return Ty(self.element, width)

    def __str__(self) -> str:
        return f"<{self.width} x {self.element}>" if self.width else self.element


BIT, INT8, INT16, INT32, INT64 = (Ty(f"i{bits}") for bits in (1, 8, 16, 32, 64))
HALF, FLOAT, DOUBLE, POINTER, VOID = Ty("half"), Ty("float"), Ty("double"), Ty("ptr"), Ty("void")


class Reg(NamedTuple):
    """A register or a constant."""

    type: Ty
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


class Variable(NamedTuple):
    holds: Ty
    address: Reg


Operand = Reg | int | float


def constant(type: Ty, number: int | float) -> Reg:
    if type.width:
        return Reg(type, f"splat ({constant(type.times(0), number)})")
    if type.is_float:
        return from_bits(type, int.from_bytes(struct.pack(">f" if type == FLOAT else ">d", number)))
    half = 1 << (type.bits - 1)
    return Reg(type, str((int(number) + half) % (2 * half) - half))


def from_bits(type: Ty, bits: int) -> Reg:
    return Reg(type, f"bitcast (i{type.bits} {bits} to {type})") if type.is_float else constant(type, bits)


def constants(element: Ty, numbers: Sequence[int]) -> Reg:
    listed = ", ".join(str(constant(element, number)) for number in numbers)
    return Reg(element.times(len(numbers)), f"<{listed}>")


def zero(type: Ty) -> Reg:
    return Reg(type, "zeroinitializer") if type.width else constant(type, 0)


def _like(model: Reg, operand: Operand) -> Reg:
    return operand if isinstance(operand, Reg) else constant(model.type, operand)


class Instruction(NamedTuple):
    text: str
    result: Reg | None = None
    pure: bool = False

    def __str__(self) -> str:
        return f"  {self.result.name} = {self.text}" if self.result else f"  {self.text}"


@dataclass(eq=False)
class Block:
    name: str
    instructions: list[Instruction] = field(default_factory=list)
    successors: Sequence[Block] = ()


class Module:
    def __init__(self, *, converts_f16: bool) -> None:
        self.converts_f16 = converts_f16
        """The processor has instructions between f16 and f32."""
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, str] = {}
        self.metadata = list(_METADATA)
        self._data: dict[bytes, str] = {}

    def data(self, content: bytes) -> Reg:
        """The address of read-only bytes."""
        if content not in self._data:
            name = self._data[content] = f"@data{len(self._data)}"
            escaped = "".join(f"\\{byte:02x}" for byte in content)
            self.declarations[name] = (
                f'{name} = private constant [{len(content)} x i8] c"{escaped}", align 16'
            )
        return Reg(POINTER, self._data[content])

    def __str__(self) -> str:
        return "\n".join(
            [*self.declarations.values(), *map(str, self.functions.values()), *self.metadata, ""]
        )


class Function:
    """Instructions go to the end of `block`. An `exported` one takes pointers to separate memory."""

    def __init__(
        self, module: Module, name: str, types: Sequence[Ty], *, exported: bool = False, cold: bool = False
    ) -> None:
        self.module = module
        self.name = name
        self.parameters = [Reg(type, f"%p{number}") for number, type in enumerate(types)]
        self.returns = VOID
        self.exported = exported
        self.cold = cold
        self.blocks: list[Block] = []
        self.variables: dict[str, Variable] = {}
        self._names = 0
        self._computed: dict[str, Reg] = {}
        self.start(self.new_block())
        module.functions[name] = self

    def fresh(self, type: Ty) -> Reg:
        self._names += 1
        return Reg(type, f"%v{self._names}")

    def effect(self, text: str) -> None:
        self.block.instructions.append(Instruction(text))

    def value(self, type: Ty, text: str, *, pure: bool = False) -> Reg:
        result = self.fresh(type)
        self.block.instructions.append(Instruction(text, result, pure))
        return result

    def pure(self, type: Ty, text: str) -> Reg:
        if text not in self._computed:
            self._computed[text] = self.value(type, text, pure=True)
        return self._computed[text]

    # --- Arithmetic

    def op(self, name: str, a: Reg, b: Operand) -> Reg:
        return self.pure(a.type, f"{name} {a}, {_like(a, b).name}")

    def compare(self, predicate: str, a: Reg, b: Operand) -> Reg:
        name = "fcmp" if a.type.is_float else "icmp"
        return self.pure(BIT.times(a.type.width), f"{name} {predicate} {a}, {_like(a, b).name}")

    def select(self, condition: Reg, a: Reg, b: Operand) -> Reg:
        return self.pure(a.type, f"select {condition}, {a}, {_like(a, b)}")

    def cast(self, name: str, a: Reg, element: Ty) -> Reg:
        """Converts each element."""
        type = element.times(a.type.width)
        return a if type == a.type else self.pure(type, f"{name} {a} to {type}")

    def resize(self, a: Reg, element: Ty, *, signed: bool = False) -> Reg:
        return self.cast("trunc" if element.bits < a.type.bits else "sext" if signed else "zext", a, element)

    def bitcast(self, a: Reg, type: Ty) -> Reg:
        return a if type == a.type else self.pure(type, f"bitcast {a} to {type}")

    def bits_of(self, a: Reg) -> Reg:
        return self.cast("bitcast", a, Ty(f"i{a.type.bits}"))

    def intrinsic(self, name: str, a: Reg, *others: Operand) -> Reg:
        """One that has no effects, and gives the type of its first operand."""
        arguments = [a, *(_like(a, other) for other in others)]
        return self.pure(a.type, self._external(f"llvm.{name}.{a.type.suffix}", a.type, arguments))

    def lowest_set(self, bits: Reg) -> Reg:
        return self.intrinsic("cttz", bits, constant(BIT, 0))

    # --- Vectors

    def extract(self, vector: Reg, position: Reg | int) -> Reg:
        at = position if isinstance(position, Reg) else constant(INT32, position)
        return self.pure(vector.type.times(0), f"extractelement {vector}, {at}")

    def insert(self, vector: Reg, position: int, element: Reg) -> Reg:
        return self.pure(vector.type, f"insertelement {vector}, {element}, i32 {position}")

    def shuffle(self, a: Reg, positions: Sequence[int], b: Reg | None = None) -> Reg:
        picks = ", ".join(f"i32 {position}" for position in positions)
        text = f"shufflevector {a}, {b or zero(a.type)}, <{len(positions)} x i32> <{picks}>"
        return self.pure(a.type.times(len(positions)), text)

    def splat(self, element: Reg, width: int) -> Reg:
        type = element.type.times(width)
        if not element.name.startswith("%"):
            return Reg(type, f"splat ({element})")
        first = self.insert(Reg(type, "poison"), 0, element)
        return self.pure(type, f"shufflevector {first}, {type} poison, <{width} x i32> zeroinitializer")

    def concatenate(self, parts: Sequence[Reg]) -> Reg:
        while len(parts) > 1:
            both = range(2 * parts[0].type.width)
            parts = [self.shuffle(low, both, high) for low, high in zip(parts[::2], parts[1::2])]
        return parts[0]

    def split(self, vector: Reg, count: int) -> list[Reg]:
        width = vector.type.width // count
        starts = range(0, vector.type.width, width)
        return [vector] if count == 1 else [self.shuffle(vector, range(at, at + width)) for at in starts]

    # --- Memory

    def offset(self, pointer: Reg, index: Reg | int, unit: int = 1) -> Reg:
        """`pointer + index * unit`, with a signed index."""
        at = index if isinstance(index, Reg) else constant(INT64, index)
        return (
            pointer if at.name == "0" else self.pure(POINTER, f"getelementptr [{unit} x i8], {pointer}, {at}")
        )

    def load(self, type: Ty, pointer: Reg, *, volatile: bool = False, invariant: bool = False) -> Reg:
        text = f"load {'volatile ' * volatile}{type}, {pointer}, align {type.times(0).size}"
        return self.value(type, text + ", !invariant.load !3" * invariant)

    def store(self, value: Reg, pointer: Reg, *, volatile: bool = False) -> None:
        self.effect(f"store {'volatile ' * volatile}{value}, {pointer}, align {value.type.times(0).size}")

    def fill_zeros(self, pointer: Reg, size: int) -> None:
        self.call_external("llvm.memset.p0.i64", VOID, pointer, zero(INT8), constant(INT64, size), zero(BIT))

    def copy(self, to: Reg, source: Reg, size: int) -> None:
        self.call_external("llvm.memcpy.p0.p0.i64", VOID, to, source, constant(INT64, size), zero(BIT))

    def atomic(self, name: str, pointer: Reg, value: Reg) -> Reg:
        return self.value(value.type, f"atomicrmw {name} {pointer}, {value} monotonic")

    def compare_exchange(self, pointer: Reg, expected: Reg, new: Reg) -> Reg:
        """Gives the old value."""
        pair = self.value(
            Ty(f"{{{new.type}, i1}}"), f"cmpxchg {pointer}, {expected}, {new} monotonic monotonic"
        )
        return self.value(new.type, f"extractvalue {pair}, 0")

    def variable(self, holds: Ty, initial: Operand | None = None) -> Variable:
        variable = Variable(holds, self.fresh(POINTER))
        self.variables[variable.address.name] = variable
        if initial is not None:
            self.set(variable, initial)
        return variable

    def get(self, variable: Variable) -> Reg:
        return self.load(variable.holds, variable.address)

    def set(self, variable: Variable, value: Operand) -> None:
        self.store(value if isinstance(value, Reg) else constant(variable.holds, value), variable.address)

    # --- Calls

    def call(self, callee: Function, *arguments: Reg) -> Reg:
        return self._call(
            callee.returns, f"call fastcc {callee.returns} @{callee.name}({_listed(arguments)})"
        )

    def call_external(self, name: str, returns: Ty, *arguments: Reg) -> Reg:
        return self._call(returns, self._external(name, returns, arguments))

    def _call(self, returns: Ty, text: str) -> Reg:
        if returns != VOID:
            return self.value(returns, text)
        self.effect(text)
        return Reg(VOID, "")

    def _external(self, name: str, returns: Ty, arguments: Sequence[Reg]) -> str:
        if name not in self.module.declarations:
            types = _listed([argument.type for argument in arguments])
            self.module.declarations[name] = f"declare {returns} @{name}({types}) nounwind"
        return f"call {returns} @{name}({_listed(arguments)})"

    # --- Control flow

    def new_block(self) -> Block:
        self._names += 1
        return Block(f"b{self._names}")

    def start(self, block: Block) -> None:
        self.blocks.append(block)
        self.block = block
        self._computed = {}

    def enter(self) -> Block:
        """Falls into a new block, which a loop can come back to."""
        block = self.new_block()
        self.jump(block)
        self.start(block)
        return block

    def jump(self, target: Block) -> None:
        self.effect(f"br label %{target.name}")
        self.block.successors = (target,)

    def branch(
        self, condition: Reg, yes: Block, no: Block, likely: bool | None = None, note: str = ""
    ) -> None:
        self.effect(f"br {condition}, label %{yes.name}, label %{no.name}{_LIKELY[likely]}{note}")
        self.block.successors = (yes, no)

    def leave_if(self, condition: Reg, target: Block, likely: bool | None = None) -> None:
        rest = self.new_block()
        self.branch(condition, target, rest, likely)
        self.start(rest)

    def repeat_if(self, condition: Reg, head: Block, likely: bool | None = None) -> None:
        """Closes a loop that is not worth unrolling."""
        loop = f"!{len(self.module.metadata)}"
        self.module.metadata.append(f"{loop} = distinct !{{{loop}, !2}}")
        rest = self.new_block()
        self.branch(condition, head, rest, likely, note=f", !llvm.loop {loop}")
        self.start(rest)

    def switch(self, value: Reg, otherwise: Block, cases: Sequence[Block]) -> None:
        table = " ".join(f"{value.type} {number}, label %{case.name}" for number, case in enumerate(cases))
        self.effect(f"switch {value}, label %{otherwise.name} [{table}]")

    @contextmanager
    def when(self, condition: Reg, likely: bool | None = None) -> Iterator[None]:
        body, rest = self.new_block(), self.new_block()
        self.branch(condition, body, rest, likely)
        self.start(body)
        yield
        self.jump(rest)
        self.start(rest)

    @contextmanager
    def counted(self, passes: int) -> Iterator[Reg]:
        """A loop that makes at least one pass."""
        counter = self.variable(INT32, 0)
        head = self.enter()
        made = self.get(counter)
        yield made
        self.set(counter, self.op("add", made, 1))
        self.repeat_if(self.compare("ult", made, passes - 1), head)

    def ret(self, value: Reg | None = None) -> None:
        self.returns = value.type if value else VOID
        self.effect(f"ret {value or VOID}")

    def return_if(self, condition: Reg, result: Callable[[], Reg | None]) -> None:
        done, rest = self.new_block(), self.new_block()
        self.branch(condition, done, rest)
        self.start(done)
        self.ret(result())
        self.start(rest)

    def __str__(self) -> str:
        if self.exported:
            parameters = ", ".join(f"ptr noalias align {CACHE_LINE} {p.name}" for p in self.parameters)
            head = f"define void @{self.name}({parameters})"
        else:
            head = f"define internal fastcc {self.returns} @{self.name}({_listed(self.parameters)}) noinline"
        lines = [f"{head} nounwind{' cold optsize' * self.cold} {{"]
        for block in self.blocks:
            lines.append(f"{block.name}:")
            if block is self.blocks[0]:
                lines += [f"  {name} = alloca {v.holds}, align 16" for name, v in self.variables.items()]
            for at, instruction in enumerate(block.instructions):
                if at and at % _LONGEST_BLOCK == 0:
                    lines += f"  br label %{block.name}{CUT}{at}", f"{block.name}{CUT}{at}:"
                lines.append(str(instruction))
        return "\n".join([*lines, "}"])


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))
