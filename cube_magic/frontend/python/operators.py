"""Python's operators: by Python on compile-time values, by element on numbers, and else by special methods."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from cube_magic.frontend.host.evaluation import by_python, too_many
from cube_magic.frontend.host.origins import module_of
from cube_magic.frontend.numbers import arithmetic
from cube_magic.frontend.numbers.arithmetic import ScalarFunction, by_lane, is_numeric
from cube_magic.frontend.numbers.comparisons import comparison
from cube_magic.frontend.numbers.promotion import boolean, is_float, known_integer, operand
from cube_magic.frontend.python.iteration import search
from cube_magic.frontend.python.special_methods import is_true, method_of
from cube_magic.frontend.syntax import unsupported
from cube_magic.frontend.trace.limits import MAX_LITERAL_BITS, MAX_UNROLL
from cube_magic.frontend.trace.protocol import rule
from cube_magic.frontend.trace.tracer import Tracer
from cube_magic.frontend.trace.values import Number, Range, RunTime, View, describe, is_static
from cube_magic.ir import ops
from cube_magic.ir.nodes import TRUE, Value
from cube_magic.ir.types import BOOL, Element, Scalar, VectorType
from cube_magic.language import TYPE_NAMES
from cube_magic.language.trees import DICT_VIEWS, is_atom
from cube_magic.language.types import element_of

Operator = tuple[Callable[..., Any], ScalarFunction | None]
"""What Python does, and what the device does."""

OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: (operator.add, arithmetic.add),
    ast.Sub: (operator.sub, arithmetic.subtract),
    ast.Mult: (operator.mul, arithmetic.multiply),
    ast.Div: (operator.truediv, arithmetic.divide),
    ast.FloorDiv: (operator.floordiv, arithmetic.floor_divide),
    ast.Mod: (operator.mod, arithmetic.modulo),
    ast.Pow: (operator.pow, arithmetic.power),
    ast.LShift: (operator.lshift, arithmetic.shift_left),
    ast.RShift: (operator.rshift, arithmetic.shift_right),
    ast.BitAnd: (operator.and_, arithmetic.bit_and),
    ast.BitOr: (operator.or_, arithmetic.bit_or),
    ast.BitXor: (operator.xor, arithmetic.bit_xor),
    ast.MatMult: (operator.matmul, None),
    ast.USub: (operator.neg, arithmetic.negate),
    ast.UAdd: (operator.pos, arithmetic.plus),
    ast.Invert: (operator.invert, arithmetic.invert),
    ast.Eq: (operator.eq, comparison(ops.EQ)),
    ast.NotEq: (operator.ne, comparison(ops.NE)),
    ast.Lt: (operator.lt, comparison(ops.LT)),
    ast.LtE: (operator.le, comparison(ops.LE)),
    ast.Gt: (operator.gt, comparison(ops.GT)),
    ast.GtE: (operator.ge, comparison(ops.GE)),
}

COMPARISONS: dict[type[ast.AST], type[ast.AST]] = {
    ast.Eq: ast.Eq,
    ast.NotEq: ast.NotEq,
    ast.Lt: ast.Gt,
    ast.LtE: ast.GtE,
    ast.Gt: ast.Lt,
    ast.GtE: ast.LtE,
}
"""Each with its reflection."""

_SEQUENCES = (tuple, list, str, bytes)


def method_name(kind: type[ast.AST], prefix: str = "") -> str:
    return f"__{prefix}{OPERATORS[kind][0].__name__.rstrip('_')}__"


def apply(t: Tracer, kind: type[ast.AST], *operands: Any) -> Any:
    python, device = OPERATORS[kind]
    t.look_through(operands)
    if kind is ast.Invert and isinstance(operands[0], bool):
        return not operands[0]
    if all(map(is_static, operands)):
        return by_python(t, python, *within_limits(t, python, operands))
    if (
        device is not None
        and is_numeric(*operands)
        and all(is_atom(x) or isinstance(x, RunTime) for x in operands)
    ):
        return by_lane(t, device, *operands)
    reflected = method_name(COMPARISONS[kind]) if kind in COMPARISONS else method_name(kind, "r")
    if (result := by_methods(t, method_name(kind), reflected, *operands)) is not NotImplemented:
        return result
    if kind in (ast.Eq, ast.NotEq) and _are_only_equal_if_identical(*operands):
        return _is(t, *operands) == (kind is ast.Eq)
    if isinstance(operands[0], str):
        raise t.error("a string cannot be combined with run-time values", "To print them, use an f-string.")
    if device is None:
        raise t.error(*unsupported.syntax(kind()))
    return by_lane(t, device, *operands)


def by_methods(t: Tracer, name: str, reflected: str, *operands: Any) -> Any:
    """Tries each side's method in Python's order, until one gives something other than NotImplemented."""
    tries = [(name, operands)]
    if len(operands) == 2:
        left, right = map(type, operands)
        compares = not reflected.startswith("__r")
        if compares or left is not right:
            overrides = compares or getattr(right, reflected, None) is not getattr(left, reflected, None)
            goes_first = left is not right and issubclass(right, left) and overrides
            tries.insert(0 if goes_first else 1, (reflected, operands[::-1]))
    for method, (owner, *others) in tries:
        if (found := method_of(t, owner, method)) and (result := found(*others)) is not NotImplemented:
            return result
    return NotImplemented


@rule(object, "__ne__")
def _not_equal(t: Tracer, a: Any, b: Any) -> Any:
    same = method(b) if (method := method_of(t, a, "__eq__")) else NotImplemented
    return same if same is NotImplemented else boolean(t.compute(ops.NOT, is_true(t, same)))


def _are_only_equal_if_identical(a: Any, b: Any) -> bool:
    """NumPy would compare a number or a buffer with a sequence item by item."""
    has_numbers = any(is_numeric(x) or isinstance(x, RunTime | np.ndarray) for x in (a, b))
    return not has_numbers or any(x is None or isinstance(x, str) for x in (a, b))


def within_limits(t: Tracer, python: Callable[..., Any], operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """Refuses what would take Python for ever."""
    match python, operands:
        case (operator.pow, (int(base), int(exponent))) if abs(base) > 1:
            bits = (base.bit_length() - 1) * exponent
        case (operator.lshift, (int(base), int(count))) if base:
            bits = base.bit_length() + count
        case (operator.mul, (int(a), int(b))):
            bits = a.bit_length() + b.bit_length()
        case (operator.mul, (a, b)):
            bits, (items, n) = 0, (a, b) if isinstance(a, _SEQUENCES) else (b, a)
            if isinstance(items, _SEQUENCES) and len(items) * (known_integer(n) or 0) > MAX_UNROLL:
                raise too_many(t)
        case (operator.add, (a, b)) if isinstance(a, _SEQUENCES) and isinstance(b, _SEQUENCES):
            bits = 0
            if len(a) + len(b) > MAX_UNROLL:
                raise too_many(t)
        case _:
            bits = 0
    if bits > MAX_LITERAL_BITS:
        raise t.error(f"this integer would be over the limit of {MAX_LITERAL_BITS:,} bits")
    return operands


def in_place(t: Tracer, kind: type[ast.AST], old: Any, change: Any) -> Any:
    """`old += change` and its like, which change a list or an array for all that hold it."""
    name = method_name(kind, "i")
    if is_static((old, change)) and hasattr(type(old), name) and not isinstance(old, list | dict):
        return by_python(t, getattr(operator, name), old, change)
    if (method := method_of(t, old, name)) and (result := method(change)) is not NotImplemented:
        return result
    return apply(t, kind, old, change)


def compare(t: Tracer, kind: type[ast.AST], a: Any, b: Any) -> Any:
    of_types = any(isinstance(x, Scalar | VectorType) for x in (a, b))
    if kind in (ast.IsNot, ast.NotIn) or (kind is ast.NotEq and of_types):
        opposite = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}[kind]
        return boolean(t.compute(ops.NOT, is_true(t, compare(t, opposite, a, b))))
    if kind is ast.In:
        return _contains(t, b, a)
    if kind in (ast.Is, ast.Eq) and of_types:
        return _type_named(t, a) == _type_named(t, b)
    return _is(t, a, b) if kind is ast.Is else apply(t, kind, a, b)


def equal(t: Tracer, a: Any, b: Any) -> Value:
    """As containers compare their items: an object equals itself, even a NaN."""
    return TRUE if a is b else is_true(t, compare(t, ast.Eq, a, b))


def _type_named(t: Tracer, name: Any) -> Element | None:
    """What a type is compared with, which NumPy lets be a string."""
    if name is int or name is float:
        kind = "integer" if name is int else "floating"
        raise t.error(
            f"`{name.__name__}` is no one type here, so a type cannot be compared with it",
            f"Name the type, as in x.dtype == f64, or write np.issubdtype(x.dtype, np.{kind}).",
        )
    if module_of(name).partition(".")[0] in unsupported.FOREIGN_PACKAGES:
        raise t.error(
            f"`{name}` belongs to another compiler, so a type cannot be compared with it",
            "Name the language's type, as in x.dtype == f32.",
        )
    if isinstance(name, str):
        with suppress(TypeError, ValueError, SyntaxError):
            return element_of(TYPE_NAMES.get(name) or np.dtype(name))
    return element_of(name)


def _is(t: Tracer, a: Any, b: Any) -> Any:
    a, b = (b, a) if isinstance(b, RunTime) else (a, b)
    if isinstance(a, Number) and isinstance(b, bool):
        return a.type is BOOL and apply(t, ast.Eq, a, b)
    if isinstance(a, RunTime) and all(is_numeric(x) or isinstance(x, View) for x in (a, b)):
        raise t.error("`is` cannot tell run-time values apart", "Compare numbers with `==`.")
    if type(a) is type(b) and any(map(t.objects.is_joined, (a, b))):
        raise t.error(
            f"it is not known which object {describe(a)} is, once it has been chosen at run time",
            "Compare its fields, with `==`.",
        )
    return a is b


def _contains(t: Tracer, container: Any, item: Any) -> Any:
    # A type equals its other spellings, which Python does not know.
    by_item = isinstance(item, Scalar | VectorType) or type(container) in (tuple, list)
    if is_static(item) and isinstance(container, dict) and not by_item and type(container) is dict:
        container = dict.fromkeys(container)
    if is_static((container, item)) and not (
        by_item and isinstance(container, (tuple, list, dict, set, frozenset, *DICT_VIEWS))
    ):
        return by_python(t, operator.contains, container, item)
    if isinstance(container, range | Range) and known_integer(container.step) == 1:
        if is_float(operand(t, item)):
            raise t.error(f"{describe(item)} cannot be looked for in a range", "Write low <= x < high.")
        bounds = (apply(t, ast.GtE, item, container.start), apply(t, ast.Lt, item, container.stop))
        return boolean(t.both(*(is_true(t, bound) for bound in bounds)))
    if method := method_of(t, container, "__contains__"):
        return boolean(is_true(t, method(item)))
    return search(t, container, lambda candidate: equal(t, candidate, item))
