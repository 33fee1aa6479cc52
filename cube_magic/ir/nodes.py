"""Values, ops, regions and the kernel that holds them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cube_magic.diagnostics import Span
from cube_magic.ir import ops
from cube_magic.ir.memory import Buffer, Param
from cube_magic.ir.rows import OpDef, Operand, Use
from cube_magic.ir.types import BOOL, Scalar, Space, Type, convert_number


class Value:
    """A result of `op`, or an argument of its region. `name` is the user's variable, if one held it."""

    __slots__ = ("name", "op", "type")

    def __init__(self, type: Type, op: Op | None = None, name: str = "") -> None:
        self.type = type
        self.op = op
        self.name = name

    @property
    def scalar(self) -> Scalar:
        """The type, of a value that is known to be a number."""
        assert isinstance(self.type, Scalar), self.type
        return self.type

    def __repr__(self) -> str:
        return f"<{self.name or 'value'}: {self.type}>"


class Constant(Value):
    """A number that stands in operand lists with no op to define it. Equal means the same type and bits."""

    __slots__ = ("_key", "number")

    def __init__(self, type: Scalar, number: Any) -> None:
        super().__init__(type)
        self.number: bool | int | float
        if type.is_integer and isinstance(number, int):
            self.number = (number - type.min) % (1 << type.bits) + type.min
            self._key: object = self.number
        elif type is BOOL and isinstance(number, bool):
            self.number = self._key = number
        else:
            exact = number if isinstance(number, type.dtype.type) else convert_number(number, type)
            self.number = float(exact) if type.is_float else exact.item()
            self._key = np.asarray(exact).tobytes() if type.is_float else self.number

    @property
    def array(self) -> np.ndarray[Any, Any]:
        """The exact bits, NaN payloads included, as an array with no axes."""
        dtype = self.scalar.dtype
        if isinstance(self._key, bytes):
            return np.frombuffer(self._key, dtype).reshape(())
        return np.array(self.number, dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self.type is other.type and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"{self.type}({self.number})"


TRUE: Value = Constant(BOOL, True)
FALSE: Value = Constant(BOOL, False)


class Region:
    __slots__ = ("args", "ops")

    def __init__(self, args: Sequence[Value] = (), ops: Sequence[Op] = ()) -> None:
        self.args = list(args)
        self.ops = list(ops)

    @property
    def terminator(self) -> Op:
        return self.ops[-1]

    def walk(self) -> Iterator[Op]:
        """Every op, nested ones too, in the order of the text."""
        pending = [iter(self.ops)]
        while pending:
            for op in pending[-1]:
                yield op
                if op.regions:
                    pending.extend(iter(region.ops) for region in reversed(op.regions))
                    break
            else:
                pending.pop()


class Extent(NamedTuple):
    offset: Value
    unit: int
    """The bytes that the offset counts in."""
    size: int
    """Those that each unit touches there."""


class Access(NamedTuple):
    """What one op does to the memory behind one of its operands."""

    op: Op
    position: int
    row: Operand

    @property
    def reference(self) -> Value:
        return self.op.operands[self.position]

    @property
    def is_shared(self) -> bool:
        return self.reference.type is Space.SHARED

    @property
    def reads(self) -> bool:
        return self.row.use is not Use.WRITE

    @property
    def writes(self) -> bool:
        return Use.WRITE in self.row.use

    @property
    def guard(self) -> Value:
        """Of one that has an extent."""
        return self.op.operands[self.position + 2]

    @property
    def extent(self) -> Extent | None:
        """None if it may touch any byte of its buffer."""
        return self.row.measure and Extent(self.op.operands[self.position + 1], *self.row.measure(self.op))


class Op:
    """One instruction. Its row in ops.py says what the operands and the attribute are."""

    __slots__ = ("attr", "kind", "operands", "regions", "results", "span")

    def __init__(
        self,
        kind: OpDef,
        operands: Sequence[Value],
        result_types: Sequence[Type],
        span: Span,
        attr: Any = None,
        regions: Sequence[Region] = (),
    ) -> None:
        self.kind = kind
        self.operands = list(operands)
        self.results = [Value(type, self) for type in result_types]
        self.span = span
        self.attr = attr
        self.regions = tuple(regions)

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    def operand(self, name: str) -> Value:
        return self.operands[self.kind.position_of(name)]

    @property
    def accesses(self) -> list[Access]:
        return [
            Access(self, at, row)
            for position, row in self.kind.touched
            for at in range(position, len(self.operands) if row.many else position + 1)
            if isinstance(self.operands[at].type, Space)
        ]

    @property
    def read(self) -> list[Value]:
        """The references whose memory it reads."""
        return [access.reference for access in self.accesses if access.reads] if self.kind.reads else []

    @property
    def written(self) -> list[Value]:
        return [access.reference for access in self.accesses if access.writes] if self.kind.writes else []

    @property
    def initial(self) -> list[Value]:
        """The values that a loop carries into its first pass."""
        return self.operands[3:] if self.kind is ops.FOR else self.operands[:]

    @property
    def carried(self) -> list[Value]:
        """The values that a loop carries, as its body sees them."""
        return self.regions[0].args[1 if self.kind is ops.FOR else 0 :]

    def evaluate(self, operands: Sequence[Any]) -> np.ndarray[Any, Any]:
        """The result of an elementwise op, on arrays for its operands."""
        return _evaluate(self.kind, operands, self.result.scalar)

    def __repr__(self) -> str:
        return f"<{self.kind} at line {self.span.line}>"


Definitions = dict[tuple[OpDef, Type], Region]
"""The region of each `define`, by its op and the type of that op's first operand."""


@dataclass(eq=False)
class KernelIR:
    """One specialisation of a cube function, with its helpers inlined. Passes change it in place."""

    name: str
    span: Span
    """The `def` line; its source is the kernel's text."""
    params: tuple[Param, ...]
    cube_dim: tuple[int, int, int]
    index_type: Scalar
    body: Region
    """Ends in `return`."""
    plane_dim: int = 32
    fast_math: bool = False
    reads_strides: bool = False
    """Whether the source looks at an argument's `strides`, which a copy of it must then keep."""
    offsets: dict[Buffer, int] = field(default_factory=dict)
    """Set after allocation: the place in the arena of each shared buffer that is still declared."""
    arena_size: int = 0
    preamble: tuple[Op, ...] = ()
    """The `host` and `define` ops that lowerings have made. No walk enters them, and no pass changes one."""

    @property
    def units(self) -> int:
        x, y, z = self.cube_dim
        return x * y * z

    @property
    def definitions(self) -> Definitions:
        defines = ((op.attr, op.regions[0]) for op in self.preamble if op.kind is ops.DEFINE)
        return {(kind, body.args[0].type): body for kind, body in defines}

    def walk(self) -> Iterator[Op]:
        return self.body.walk()

    def copy(self) -> KernelIR:
        return replace(self, body=clone_region(self.body, {}, {}), offsets=dict(self.offsets))


def clone_region(region: Region, values: dict[Value, Value], copies: dict[Op, Op]) -> Region:
    """A deep copy. `values` and `copies` map the old to the new, and may come seeded with substitutions."""
    return Region((), [_clone_op(op, values, copies) for op in region.ops])


def _clone_op(op: Op, values: dict[Value, Value], copies: dict[Op, Op]) -> Op:
    operands = [values.get(operand, operand) for operand in op.operands]
    attr = copies.get(op.attr, op.attr) if isinstance(op.attr, Op) else op.attr
    copy = copies[op] = Op(op.kind, operands, (), op.span, attr)

    def renew(old: list[Value]) -> list[Value]:
        new = [Value(value.type, copy, value.name) for value in old]
        values.update(zip(old, new))
        return new

    copy.results = renew(op.results)
    if op.regions:
        copy.regions = tuple(
            Region(renew(region.args), clone_region(region, values, copies).ops) for region in op.regions
        )
    return copy


def fold(kind: OpDef, operands: Sequence[Constant], result_type: Scalar) -> Constant:
    """The result of an elementwise op on constants."""
    return Constant(result_type, _evaluate(kind, [operand.array for operand in operands], result_type)[()])


def _evaluate(kind: OpDef, operands: Sequence[Any], result_type: Scalar) -> np.ndarray[Any, Any]:
    assert kind.evaluate is not None, kind
    extra = () if kind.typing else (result_type,)
    with np.errstate(all="ignore"):
        result = kind.evaluate(*operands, *extra)
    return np.asarray(result, result_type.dtype)
