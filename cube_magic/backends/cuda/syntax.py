"""C++ as text: expressions that know when they need parentheses, literals and comments."""

from __future__ import annotations

import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cube_magic.ir.nodes import Constant
from cube_magic.ir.types import BOOL, F32, F64, HALVES, I32, I64, U32, U64, Scalar

_LONGEST_COMMENT = 160
_SUFFIXES = {I32: "", U32: "u", I64: "LL", U64: "ULL", F32: "f", F64: ""}


class Level(IntEnum):
    """How loosely an expression binds."""

    PRIMARY = 0
    UNARY = 1
    PRODUCT = 2
    SUM = 3
    COMPARISON = 4
    AND = 5
    OR = 6
    BITS = 7
    """Looser here than in C++, so that shifts and masks get the parentheses that a reader wants."""
    CHOICE = 8


class Expr(NamedTuple):
    text: str
    level: Level = Level.PRIMARY

    def within(self, loosest: int) -> str:
        return self.text if self.level <= loosest else f"({self.text})"

    def __str__(self) -> str:
        return self.text


# For each operator: its level, and the loosest left and right operands that go without parentheses.
_INFIX = {
    **dict.fromkeys(("*", "/", "%"), (Level.PRODUCT, Level.PRODUCT, Level.UNARY)),
    **dict.fromkeys(("+", "-"), (Level.SUM, Level.SUM, Level.PRODUCT)),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), (Level.COMPARISON, Level.SUM, Level.SUM)),
    **dict.fromkeys(("&", "|", "^", "<<", ">>"), (Level.BITS, Level.UNARY, Level.UNARY)),
    "&&": (Level.AND, Level.AND, Level.AND),
    "||": (Level.OR, Level.OR, Level.OR),
}


NULL = Expr("nullptr")


def infix(left: Expr, operator: str, right: Expr) -> Expr:
    level, loosest_left, loosest_right = _INFIX[operator]
    return Expr(f"{left.within(loosest_left)} {operator} {right.within(loosest_right)}", level)


def prefix(operator: str, operand: Expr) -> Expr:
    return Expr(operator + operand.within(Level.PRIMARY), Level.UNARY)


def choice(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    parts = (part.within(Level.OR) for part in (condition, if_true, if_false))
    return Expr("{} ? {} : {}".format(*parts), Level.CHOICE)


def call(function: str, *arguments: object) -> Expr:
    return Expr(f"{function}({', '.join(map(str, arguments))})")


def literal(constant: Constant) -> Expr:
    """An expression of exactly the constant's type and bits."""
    type, number = constant.scalar, constant.number
    if type is BOOL:
        return Expr("true" if number else "false")
    if type.is_float:
        return _float_literal(constant)
    if type not in _SUFFIXES:
        return call(type.name, number)
    if type.is_signed and number == type.min:
        return Expr(f"({number + 1}{_SUFFIXES[type]} - 1)")
    return _signed(f"{number:#x}" if number > 0xFFFF and not type.is_signed else str(number), type)


def _float_literal(constant: Constant) -> Expr:
    type, number = constant.scalar, constant.number
    bits = int(constant.array.view(f"u{type.size}"))
    if type in HALVES:
        return Expr(f"{type}{{{bits:#06x} /* {number:g} */}}")
    limits = np.finfo(type.dtype)
    if number and not float(limits.smallest_normal) <= abs(number) <= float(limits.max):
        return Expr(f"bit_cast<{type}>({bits:#x}{'u' if type is F32 else 'ULL'} /* {number:g} */)")
    shortest = str(constant.array[()])
    # A compiler may read the digits as an f64 first, and so round twice.
    return _signed(shortest if type.dtype.type(float(shortest)) == number else repr(number), type)


def _signed(digits: str, type: Scalar) -> Expr:
    return Expr(digits + _SUFFIXES[type], Level.UNARY if digits.startswith("-") else Level.PRIMARY)


def comment(text: str) -> str:
    """One line, which nothing in `text` can end early or join to the next."""
    text = text if len(text) <= _LONGEST_COMMENT else text[:_LONGEST_COMMENT] + "..."
    text = text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)
    return f"// {text}".rstrip("\\ ")


def identifiers(code: str) -> set[str]:
    return set(re.findall(r"\b[A-Za-z_]\w*", code))
