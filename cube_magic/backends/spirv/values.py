"""SPIR-V values with Python's operators. Each operator is one instruction, and is as good as the driver's."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from cube_magic.backends.spirv.adapter import Adapter
from cube_magic.backends.spirv.binary import GLSL, Instruction, Module, Storage, instruction
from cube_magic.ir.nodes import Constant, Definitions
from cube_magic.ir.types import BOOL, F32, F64, HALVES, I32, I64, U32, U64, Kind, Scalar, integer_type

ZERO_WORDS = 3
"""The arguments start with so many words that are 0, which the driver cannot know."""
_UNSIGNED = {I32: U32, U32: U32, F32: U32, I64: U64, U64: U64, F64: U64}
_SIGNED = {U32: I32, U64: I64}
_PREFIX = {Kind.SIGNED: "S", Kind.UNSIGNED: "U", Kind.FLOAT: "F"}


def held(type: Scalar) -> Scalar:
    """The type of its register. Narrow integers are extended, and a 16-bit float is its bits."""
    return type if type is BOOL or type.size >= 4 else I32 if type.is_signed else U32


class Shader:
    """What the functions of one module share."""

    def __init__(
        self, adapter: Adapter, argument_words: int, fast_math: bool, definitions: Definitions
    ) -> None:
        self.module = module = Module()
        self.adapter = adapter
        self.fast_math = fast_math
        self.definitions = definitions
        self.routines: dict[Hashable, tuple[int, Scalar]] = {}
        rows = module.constant(U32, -(-argument_words // 4))
        self.arguments = module.bound_array(0, Storage.UNIFORM, module.scalar(U32, 4), 16, rows)


class Assembler:
    """The instructions of one function. `Function` adds control flow."""

    def __init__(self, shader: Shader, *, may_approximate: bool) -> None:
        self.shader = shader
        self.module = shader.module
        self.adapter = shader.adapter
        self.may_approximate = may_approximate
        """`fast_math` allows it in the kernel's own arithmetic, but a routine depends on each rounding."""
        self.zeros: list[Val] = []
        self._code: list[Instruction] = []

    def emit(self, name: str, *operands: Val | int) -> Instruction:
        self._code.append(instruction(name, *(x.id if isinstance(x, Val) else x for x in operands)))
        return self._code[-1]

    def result(self, name: str, type: int, *operands: Val | int) -> int:
        """For results that are no scalars. An int among the operands is an id or a literal."""
        id = self.module.fresh()
        self.emit(name, type, id, *operands)
        return id

    def op(self, name: str, type: Scalar, *operands: Val | int) -> Val:
        return Val(self, self.result(name, self.module.scalar(type), *operands), type)

    def glsl(self, name: str, *operands: Val) -> Val:
        return self.op("ExtInst", operands[0].type, self.module.glsl, GLSL[name], *operands)

    def constant(self, type: Scalar, number: object) -> Val:
        if type.is_float:  # by its bits, since wgpu takes no infinity or NaN
            bits = integer_type(type.bits, signed=False)
            return self.constant(bits, int(Constant(type, number).array.view(bits.dtype))).bitcast(type)
        assert isinstance(number, int), number
        known = (number - type.min) % (1 << type.bits) + type.min
        return Val(self, self.module.constant(type, known), type, known)

    def literal(self, value: Constant) -> Val:
        if value.type in HALVES:
            return self.u32(int(value.array.view("u2")))
        return self.constant(held(value.scalar), value.array[()] if value.scalar.is_float else value.number)

    def u32(self, number: int) -> Val:
        return self.constant(U32, number)

    def argument(self, word: int, type: Scalar) -> Val:
        pointer = self.module.pointer(Storage.UNIFORM, self.module.scalar(U32))
        places = [(0, *divmod(at, 4)) for at in range(word, word + max(1, type.size // 4))]
        chains = [
            self.result("AccessChain", pointer, self.shader.arguments, *map(self.u32, p)) for p in places
        ]
        return from_words([self.op("Load", U32, chain) for chain in chains], type)

    def hidden(self, *operands: Val) -> Sequence[Val]:
        """The same numbers, of which the driver knows nothing: not even that two are equal.

        wgpu drops `NoContraction` and the float controls, so a driver would make 1 of `(x + 1) - x`.
        """
        if self.may_approximate:
            return operands
        return [(x.bits ^ zero.to(x.bits.type)).bitcast(x.type) for x, zero in zip(operands, self.zeros)]


class Val:
    __slots__ = ("f", "id", "known", "type")

    def __init__(self, f: Assembler, id: int, type: Scalar, known: int | None = None) -> None:
        self.f = f
        self.id = id
        self.type = type
        self.known = known
        """Its number, if it is a constant integer or bool."""

    def like(self, other: Val | float) -> Val:
        if not isinstance(other, Val):
            return self.f.constant(self.type, other)
        assert other.type is self.type, (self.type, other.type)
        return other

    def bitcast(self, to: Scalar) -> Val:
        if to is self.type:
            return self
        if self.known is not None and to.is_integer:
            return self.f.constant(to, self.known)
        return self.f.op("Bitcast", to, self)

    @property
    def bits(self) -> Val:
        return self.bitcast(_UNSIGNED[self.type])

    @property
    def signed(self) -> Val:
        return self.bitcast(_SIGNED[_UNSIGNED[self.type]])

    def to(self, type: Scalar) -> Val:
        """A float that becomes an integer must fit."""
        source = self.type
        if source is type:
            return self
        if source is BOOL:
            return select(self, self.f.constant(type, 1), 0)
        if source.is_float and type.is_float:
            return self.f.op("FConvert", type, *self.f.hidden(self))
        if source.is_float or type.is_float:
            return self.f.op(
                f"Convert{_PREFIX[source.kind]}To{_PREFIX[type.kind]}", type, *self.f.hidden(self)
            )
        if self.known is not None:
            return self.f.constant(type, self.known)
        if source.bits == type.bits:
            return self.bitcast(type)
        resized = _SIGNED[_UNSIGNED[type]] if source.is_signed else _UNSIGNED[type]
        result = self.f.op(f"{_PREFIX[source.kind]}Convert", resized, self)
        # Mesa 22.3 miscompiles the comparison of a constant with what it knows to be an extended i32.
        if resized is I64:
            result ^= self.f.zeros[0].to(U64).signed
        return result.bitcast(type)

    def _arithmetic(self, name: str, other: Val | float, neutral: int) -> Val:
        other = self.like(other)
        if self.type.is_float:
            return self.f.op(f"F{name}", self.type, *self.f.hidden(self, other))
        return self if other.known == neutral else self.f.op(f"I{name}", self.type, self, other)

    def __add__(self, other: Val | float) -> Val:
        return self._arithmetic("Add", other, 0)

    def __sub__(self, other: Val | float) -> Val:
        return self._arithmetic("Sub", other, 0)

    def __mul__(self, other: Val | float) -> Val:
        return self._arithmetic("Mul", other, 1)

    def __truediv__(self, other: Val | float) -> Val:
        return self._arithmetic("Div", other, 1)

    def __rsub__(self, other: float) -> Val:
        return self.like(other) - self

    def __neg__(self) -> Val:
        return (self.bits ^ 1 << self.type.bits - 1).bitcast(self.type) if self.type.is_float else 0 - self

    def __abs__(self) -> Val:
        if self.type.is_float:
            return (self.bits & (1 << self.type.bits - 1) - 1).bitcast(self.type)
        return select(self < 0, -self, self) if self.type.is_signed else self

    def __floordiv__(self, other: Val | int) -> Val:
        """As of unsigned numbers, like `%`."""
        return self.f.op("UDiv", self.bits.type, self.bits, self.like(other).bits).bitcast(self.type)

    def __mod__(self, other: Val | int) -> Val:
        return self.f.op("UMod", self.bits.type, self.bits, self.like(other).bits).bitcast(self.type)

    def _logic(self, of_bools: str, of_bits: str, other: Val | int, neutral: bool) -> Val:
        other = self.like(other)
        if self.type is not BOOL:
            return self.f.op(of_bits, self.type, self, other)
        if neutral in (self.known, other.known):
            return other if self.known == neutral else self
        return self.f.op(of_bools, BOOL, self, other)

    def __and__(self, other: Val | int) -> Val:
        return self._logic("LogicalAnd", "BitwiseAnd", other, True)

    def __or__(self, other: Val | int) -> Val:
        return self._logic("LogicalOr", "BitwiseOr", other, False)

    def __xor__(self, other: Val | int) -> Val:
        return self._logic("LogicalNotEqual", "BitwiseXor", other, False)

    def __invert__(self) -> Val:
        return self.f.op("LogicalNot" if self.type is BOOL else "Not", self.type, self)

    def _shift(self, name: str, count: Val | int) -> Val:
        """The count is taken modulo the width, since SPIR-V defines no result for a larger one."""
        count = count.to(U32) if isinstance(count, Val) else self.f.constant(U32, count)
        last = self.type.bits - 1
        count = count & last if count.known is None else count.like(count.known & last)
        return self if count.known == 0 else self.f.op(name, self.type, self, count)

    def __lshift__(self, count: Val | int) -> Val:
        return self._shift("ShiftLeftLogical", count)

    def __rshift__(self, count: Val | int) -> Val:
        return self._shift("ShiftRightArithmetic" if self.type.is_signed else "ShiftRightLogical", count)

    def _compare(self, name: str, other: Val | float) -> Val:
        """Of floats, it is not to be trusted with a NaN or a denormal."""
        prefix = "FOrd" if self.type.is_float else _PREFIX[self.type.kind]
        return self.f.op(prefix + name, BOOL, self, self.like(other))

    def __lt__(self, other: Val | float) -> Val:
        return self._compare("LessThan", other)

    def __le__(self, other: Val | float) -> Val:
        return self._compare("LessThanEqual", other)

    def __gt__(self, other: Val | float) -> Val:
        return self.like(other) < self

    def __ge__(self, other: Val | float) -> Val:
        return self.like(other) <= self

    def eq(self, other: Val | float) -> Val:
        other = self.like(other)
        if self.known is not None and other.known is not None:
            return self.f.constant(BOOL, self.known == other.known)
        name = "LogicalEqual" if self.type is BOOL else "FOrdEqual" if self.type.is_float else "IEqual"
        return self.f.op(name, BOOL, self, other)

    def ne(self, other: Val | float) -> Val:
        return ~self.eq(other)

    def __bool__(self) -> bool:
        raise TypeError("a value is only known on the device")


def select(condition: Val, yes: Val | float, no: Val | float) -> Val:
    """One of the two must be a value. Floats go as bits, or a driver might make a `min` of the choice."""
    model = yes if isinstance(yes, Val) else no
    assert isinstance(model, Val)
    yes, no = model.like(yes), model.like(no)
    if condition.known is not None:
        return yes if condition.known else no
    if model.type.is_float:
        return select(condition, yes.bits, no.bits).bitcast(model.type)
    return model.f.op("Select", model.type, condition, yes, no)


def least(a: Val, b: Val | float) -> Val:
    return select(a < b, a, b)


def greatest(a: Val, b: Val | float) -> Val:
    return select(a > b, a, b)


def words_of(x: Val) -> list[Val]:
    """Its bits as u32s, the low ones first."""
    bits = x.to(U32) if x.type is BOOL else x.bits
    return [(bits >> shift).to(U32) for shift in range(0, bits.type.bits, 32)]


def from_words(words: list[Val], type: Scalar) -> Val:
    if type is BOOL:
        return words[0].ne(0)
    return (words[0] if len(words) == 1 else words[0].to(U64) | words[1].to(U64) << 32).bitcast(type)
