"""The typing of numbers: literals, promotion and conversion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.values import Lanes, Number, View, describe
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, Value
from cube_magic.ir.types import (
    BF16,
    BOOL,
    F32,
    F64,
    HALVES,
    I32,
    I64,
    SCALAR_OF_DTYPE,
    U64,
    Element,
    Scalar,
    VectorType,
)
from cube_magic.language.types import promoted, widened

Operand = Number | bool | int | float
"""A number: one with a type, or a literal."""


def operand_of(value: object) -> Operand | None:
    if isinstance(value, Number | bool):
        return value
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, np.generic) and value.dtype in SCALAR_OF_DTYPE:
        type = SCALAR_OF_DTYPE[value.dtype]
        return Number(Constant(type, value), type)
    return None


def operand(e: Emitter, value: object) -> Operand:
    if (number := operand_of(value)) is not None:
        return number
    hint = ""
    if isinstance(value, View):
        cure = f"index it, as in {value.name}[i], or load a short row as a Vector"
        hint = (
            f"Operations work on one element at a time: {cure}."
            if value.shape
            else "Its number is its `.value`."
        )
    elif isinstance(value, complex):
        hint = "There is no complex type: keep the real and imaginary parts as two floats."
    elif isinstance(value, tuple | list):
        hint = "For arithmetic by lane, use a Vector or a comprehension."
    elif value is None:
        hint = "A helper gives None unless it returns a value."
    elif callable(value) and not isinstance(value, Scalar | VectorType):
        hint = "Is a call's `(...)` missing?"
    raise e.error(f"a number is needed here, not {describe(value)}", hint)


def is_float(x: Operand) -> bool:
    return x.type.is_float if isinstance(x, Number) else isinstance(x, float)


def is_literal(x: Operand) -> bool:
    return x.literal if isinstance(x, Number) else True


def fits(e: Emitter, literal: int, type: Scalar) -> bool:
    stored = e.stored_as(type)
    return stored.min <= literal <= stored.max


@dataclass(frozen=True, slots=True)
class Typing:
    """The type in which operands meet. The flags are those of `Number`."""

    type: Scalar
    literal: bool = False
    guessed: bool = False

    def number(self, value: Value) -> Operand:
        if self.literal and isinstance(value, Constant):
            return value.number
        return Number(value, self.type, self.literal, self.guessed)


def common(operands: Sequence[Operand], *, widen: bool = True) -> Typing:
    typed = [x for x in operands if isinstance(x, Number) and not x.literal]
    loose_float = any(is_literal(x) and is_float(x) for x in operands)
    only_truths = not widen and all(isinstance(x, bool) for x in operands if is_literal(x))
    if not typed:
        return Typing(BOOL) if only_truths else Typing(F64 if loose_float else I64, literal=True)
    type = reduce(promoted, (widened(x.type) if widen else x.type for x in typed))
    if loose_float and not type.is_float:
        return Typing(F32, guessed=True)
    if type is BOOL and not only_truths:
        return Typing(I32)
    return Typing(type, guessed=type is F32 and all(x.guessed for x in typed if x.type.is_float))


def type_alone(e: Emitter, literals: Sequence[int]) -> Scalar:
    """The type of integer literals that meet nothing."""
    for type in (I32, I64, U64):
        if all(fits(e, literal, type) for literal in literals):
            return type
    largest = max(literals, key=abs)
    beside = " beside a negative number" if fits(e, largest, U64) else ""
    raise e.error(f"{describe(largest)} does not fit in 64 bits{beside}", "Write it as a float.")


def alone(e: Emitter, x: Operand) -> Number:
    """A number with a type of its own, which for a literal is the default one."""
    if isinstance(x, Number) and not x.literal:
        return x
    if is_float(x):
        return Number(as_type(e, x, F32), F32, guessed=True)
    type = BOOL if isinstance(x, bool) else type_alone(e, [x] if isinstance(x, int) else [])
    return Number(as_type(e, x, type), type)


def as_type(e: Emitter, x: Operand, type: Scalar) -> Value:
    """The conversion that the language makes unasked."""
    if isinstance(x, int) and type.is_integer and not fits(e, x, type):
        stored = e.stored_as(type)
        raise e.error(
            f"{describe(x)} does not fit in {type}, which holds {stored.min:,} to {stored.max:,}",
            "Convert the other side to a type that holds it, as in u32(x) or i64(x), "
            f"or write {type}(...) round the literal to keep its low bits.",
        )
    return cast(e, x, type)


def cast(e: Emitter, x: Operand, type: Scalar) -> Value:
    """A conversion that the kernel can see. Writing it does not bring back what an f32 has lost."""
    if type is F64 and isinstance(x, Number) and x.guessed:
        e.warn(
            "this value became an f32 because it was made of literals and integers alone, and now it meets an f64, "
            "so it has only f32's precision. Convert those first: f64(i) / n, or tuple(map(f64, table))[i]."
        )
    return convert(e, x, type)


def convert(e: Emitter, x: Operand, type: Scalar) -> Value:
    """`T(x)`: it wraps, rounds and saturates."""
    to = e.stored_as(type)
    if not isinstance(x, Number):
        try:
            return Constant(to, x)
        except OverflowError:
            raise e.error(f"{describe(x)} is too large for any float") from None
    value = x.value
    if value.type is to:
        return value
    if value.type in HALVES:
        value = e.cast(value, F32)
    elif to is BF16 and x.type.is_integer and value.scalar.size >= 4:
        value = _rounded_to_odd(e, value)
    elif to in HALVES and not x.type.is_float:
        value = e.cast(value, F32)
    return e.cast(value, to)


def _rounded_to_odd(e: Emitter, value: Value) -> Value:
    """An integer as the float of its size, with one bit that tells if any were lost, so that bf16 rounds it once."""
    type = value.scalar
    real, digits = (F32, 24) if type.size == 4 else (F64, 53)
    sticky = 1 << (type.bits - digits)
    lost = e.compute(ops.AND, value, Constant(type, 2 * sticky - 1))
    odd = e.compute(ops.OR, e.compute(ops.XOR, value, lost), Constant(type, sticky))
    nearest = e.cast(value, real)
    is_large = e.compute(ops.GE, e.compute(ops.ABS, nearest), Constant(real, 1 << digits))
    return e.select(e.both(is_large, e.compute(ops.NE, lost, Constant(type, 0))), e.cast(odd, real), nearest)


def stored(e: Emitter, value: object, type: Scalar) -> Number:
    """A number as it goes into a buffer, a pinned variable or a typed parameter."""
    x = operand(e, value)
    if is_float(x) and not type.is_float:
        raise e.error(
            f"{describe(x)} cannot become {type} unasked, since it would lose its fraction",
            f"Write {type}(x) to truncate it"
            + ("." if type is BOOL else f", or {type}(round(x)) to round it."),
        )
    return Number(as_type(e, x, type), type)


def stored_lanes(e: Emitter, value: object, element: Element) -> tuple[Number, ...]:
    """One number for each lane of an element. A scalar fills every lane."""
    lanes = value.lanes if isinstance(value, Lanes) else value
    if not isinstance(lanes, tuple | list):
        return (stored(e, value, element.scalar),) * element.lanes
    if isinstance(element, Scalar) or len(lanes) != element.lanes:
        raise e.error(f"{describe(value)} does not fit in one {element}", "Store its parts one by one.")
    return tuple(stored(e, lane, element.scalar) for lane in lanes)


def stored_element(e: Emitter, value: object, element: Element) -> Number | Lanes:
    lanes = stored_lanes(e, value, element)
    return lanes[0] if isinstance(element, Scalar) else Lanes(lanes)


def truth(e: Emitter, value: object) -> Value:
    """Of a number. It is a constant if the answer is known."""
    x = operand(e, value)
    if not isinstance(x, Number):
        return Constant(BOOL, bool(x))
    if x.type is BOOL:
        return x.value
    wide = convert(e, x, widened(x.type))
    return e.compute(ops.NE, wide, Constant(wide.scalar, 0))


def boolean(value: Value) -> bool | Number:
    return bool(value.number) if isinstance(value, Constant) else Number(value, BOOL)


def integer(e: Emitter, value: object, what: str) -> int | Number:
    x = operand(e, value)
    if is_float(x):
        raise e.error(
            f"{what} must be an integer, not {describe(x)}",
            "`/` gives a float: divide with `//`. To truncate a float, write int(x).",
        )
    return x if isinstance(x, Number) else int(x)


def known_integer(value: object) -> int | None:
    x = operand_of(value)
    if isinstance(x, Number) and isinstance(x.value, Constant):
        x = x.value.number
    return int(x) if isinstance(x, int) else None
