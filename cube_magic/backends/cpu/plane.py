"""Values of a whole plane, and code that computes with them under a mask."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from cube_magic.backends.cpu import vector_shapes
from cube_magic.backends.cpu.llvm import (
    BIT,
    DOUBLE,
    FLOAT,
    INT32,
    Function,
    Reg,
    Ty,
    Variable,
    constant,
    constants,
    from_bits,
    zero,
)
from cube_magic.backends.cpu.vector_shapes import LANES, UNIFORM, VARYING, Shape
from cube_magic.ir.nodes import Constant, Definitions
from cube_magic.ir.types import BOOL, F32, F64, I32, I64, Scalar, Space, Type

EVERY_LANE = constant(INT32, -1)


def machine_type(type: Scalar) -> Ty:
    """16-bit floats are held as their bits."""
    return {BOOL: BIT, F32: FLOAT, F64: DOUBLE}.get(type) or Ty(f"i{type.bits}")


def held_as(type: Type) -> Scalar:
    """A reference is a number: an offset in the arena or the plane's frame, or else an address."""
    if isinstance(type, Scalar):
        return type
    return I32 if type in (Space.SHARED, Space.LOCAL) else I64


class Lanes(NamedTuple):
    """One value for each lane."""

    type: Scalar
    shape: Shape
    parts: tuple[Reg, ...]
    """The base of each row. A varying value has one part: a vector, or for `bool` a bit for each lane."""

    @staticmethod
    def uniform(type: Scalar, value: Reg) -> Lanes:
        return Lanes(type, UNIFORM, (value,))

    @staticmethod
    def of_number(type: Scalar, number: int) -> Lanes:
        return Lanes(type, vector_shapes.of_number(number), (constant(machine_type(type), number),))

    @staticmethod
    def of_constant(value: Constant) -> Lanes:
        type = value.scalar
        if not type.is_float:
            return Lanes.of_number(type, int(value.number))
        return Lanes.uniform(type, from_bits(machine_type(type), int(value.array.view(f"u{type.size}"))))

    @staticmethod
    def of_bits(bits: Reg) -> Lanes:
        return Lanes(BOOL, VARYING, (bits,))

    @property
    def is_true(self) -> bool:
        return self.type is BOOL and self.shape.number == 1


LANE_NUMBER = Lanes(I32, vector_shapes.LANE, (zero(INT32),))

Argument = Lanes | Reg
Way = Callable[[], list[Reg] | None]


def part_types(type: Scalar, shape: Shape) -> list[Ty]:
    if not shape.is_varying:
        return [machine_type(type)] * shape.rows
    return [INT32 if type is BOOL else machine_type(type).times(LANES)]


def row_masks(width: int) -> list[int]:
    return [((1 << width) - 1) << first for first in range(0, LANES, width)]


class Plane:
    """Emits code for the lanes in `mask`, an i32. Code runs only where that has a lane set.

    The other lanes compute too, on whatever they hold, so nothing emitted may trap or give poison for any
    input.
    """

    def __init__(self, f: Function, mask: Reg, definitions: Definitions) -> None:
        self.f = f
        self.mask = mask
        self.definitions = definitions

    # --- From one representation to another

    def from_vector(self, type: Scalar, vector: Reg) -> Lanes:
        return Lanes(type, VARYING, (self.f.bitcast(vector, INT32) if type is BOOL else vector,))

    def vector(self, value: Lanes) -> Reg:
        f, shape = self.f, value.shape
        if value.type is BOOL and not shape.is_uniform:
            return self.spread(self.bits(value))
        if shape.is_varying:
            return value.parts[0]
        bases = f.concatenate([f.splat(base, shape.width) for base in value.parts])
        if not shape.step:
            return bases
        steps = [lane % shape.width * shape.step for lane in range(LANES)]
        return f.op("add", bases, constants(bases.type.times(0), steps))

    def spread(self, bits: Reg) -> Reg:
        return self.f.bitcast(bits, BIT.times(LANES))

    def bits(self, condition: Lanes) -> Reg:
        if condition.shape.is_varying:
            return condition.parts[0]
        rows = zip(condition.parts, row_masks(condition.shape.width))
        first, *others = (self.f.select(holds, constant(INT32, row), 0) for holds, row in rows)
        for bits in others:
            first = self.f.op("or", first, bits)
        return first

    def bases(self, value: Lanes, width: int) -> tuple[Reg, ...]:
        """The first lane of each row, for rows no wider than the value's own."""
        assert 1 < width <= value.shape.width, (value.shape, width)
        step = value.shape.step
        return tuple(
            self.f.op("add", base, first * step) if first and step else base
            for base in value.parts
            for first in range(0, value.shape.width, width)
        )

    def parts(self, value: Lanes, shape: Shape) -> tuple[Reg, ...]:
        """The parts of `value` in a shape that says no more than its own."""
        if shape.is_varying:
            return (self.bits(value) if value.type is BOOL else self.vector(value),)
        assert shape.step == value.shape.step, (value.shape, shape)
        return self.bases(value, shape.width)

    # --- Masks

    def where(self, condition: Lanes) -> Reg:
        """The lanes that are running and for which the condition holds."""
        return self.mask if condition.is_true else self.f.op("and", self.mask, self.bits(condition))

    def unless(self, condition: Lanes) -> Reg:
        return self.f.op("and", self.mask, self.f.op("xor", self.bits(condition), -1))

    def any(self, bits: Reg) -> Reg:
        return self.f.compare("ne", bits, 0)

    def none(self, bits: Reg) -> Reg:
        return self.f.compare("eq", bits, 0)

    def blend(self, bits: Reg, new: Reg, old: Reg) -> Reg:
        """Chooses by lane between the parts of two varying values."""
        f = self.f
        if bits == EVERY_LANE:
            return new
        if new.type.width:
            return f.select(self.spread(bits), new, old)
        return f.op("or", f.op("and", new, bits), f.op("and", old, f.op("xor", bits, -1)))

    def if_full(self, lanes: Reg, whole: Way, some: Way) -> list[Reg]:
        """Emits one way for a full plane and one for any other, and gives the results of the one taken."""
        f = self.f
        if not lanes.name.startswith("%"):
            return (whole() if lanes == EVERY_LANE else some()) or []
        arms, end = [f.new_block(), f.new_block()], f.new_block()
        f.branch(f.compare("eq", lanes, EVERY_LANE), arms[0], arms[1], likely=True)
        variables: list[Variable] = []
        for arm, emit in zip(arms, (whole, some)):
            f.start(arm)
            results = emit() or []
            variables = variables or [f.variable(result.type) for result in results]
            for variable, result in zip(variables, results):
                f.set(variable, result)
            f.jump(end)
        f.start(end)
        return [f.get(variable) for variable in variables]

    # --- One lane at a time

    def lane(self, value: Lanes, lane: Reg) -> Reg:
        f, shape = self.f, value.shape
        if shape.is_varying:
            if value.type is BOOL:
                return f.resize(f.op("lshr", value.parts[0], lane), BIT)
            return f.extract(value.parts[0], lane)
        base = value.parts[0]
        for row, later in enumerate(value.parts[1:], 1):
            base = f.select(f.compare("uge", lane, row * shape.width), later, base)
        if not shape.step:
            return base
        within = f.resize(f.op("and", lane, shape.width - 1), base.type)
        return f.op("add", base, f.op("mul", within, shape.step))

    def reader(self, value: Lanes) -> Callable[[Reg], Reg]:
        """Like `lane`, for many lanes of one value: a vector goes to memory once."""
        if not value.parts[0].type.width:
            return lambda lane: self.lane(value, lane)
        f, element = self.f, machine_type(value.type)
        copy = f.variable(value.parts[0].type, value.parts[0])
        return lambda lane: f.load(element, f.offset(copy.address, lane, element.size))

    @contextmanager
    def each_lane(self) -> Iterator[Reg]:
        """A loop over the running lanes, lowest first."""
        f = self.f
        left = f.variable(INT32, self.mask)
        head = f.enter()
        bits = f.get(left)
        yield f.lowest_set(bits)
        rest = f.op("and", bits, f.op("sub", bits, 1))
        f.set(left, rest)
        f.repeat_if(self.any(rest), head)

    def map_lanes(self, element: Ty, compute: Callable[..., Reg], values: Sequence[Lanes]) -> Reg:
        """A vector of `compute` on the scalars of each running lane, with 0 in the others."""
        f = self.f
        readers = [self.reader(value) for value in values]
        results = f.variable(element.times(LANES), 0)
        with self.each_lane() as lane:
            result = compute(*(read(lane) for read in readers))
            f.store(result, f.offset(results.address, lane, element.size))
        return f.get(results)

    # --- Helper functions

    def outlined(
        self,
        name: str,
        body: Callable[..., Reg | None],
        *arguments: Argument,
        mask: Reg | None = None,
        cold: bool = False,
    ) -> Reg:
        """Calls a function made of `body(plane, *arguments)`, so that bulky code is compiled once however
        often it is used. `name` must tell apart whatever the body depends on, besides the arguments' types
        and shapes."""
        name = ".".join([name, *map(_signature, arguments)])
        passed = [part for a in arguments for part in (a.parts if isinstance(a, Lanes) else [a])]
        if name not in self.f.module.functions:
            helper = Function(self.f.module, name, [INT32, *(part.type for part in passed)], cold=cold)
            parameters = iter(helper.parameters)
            inner = Plane(helper, next(parameters), self.definitions)
            helper.ret(body(inner, *(_received(argument, parameters) for argument in arguments)))
        return self.f.call(self.f.module.functions[name], mask or self.mask, *passed)


def _signature(argument: Argument) -> str:
    if isinstance(argument, Reg):
        return f"{argument.type.element}x{argument.type.width}"
    return f"{argument.type}_{argument.shape.width}_{argument.shape.step}"


def _received(argument: Argument, parameters: Iterator[Reg]) -> Argument:
    if isinstance(argument, Reg):
        return next(parameters)
    shape = Shape(argument.shape.width, argument.shape.step)
    return Lanes(argument.type, shape, tuple(next(parameters) for _ in argument.parts))
