"""Functions of numbers: the language's, Python's, and those of `math` and NumPy that mean the same here."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from cube_magic.frontend.host.evaluation import call_python
from cube_magic.frontend.numbers import arithmetic
from cube_magic.frontend.numbers.arithmetic import (
    ScalarFunction,
    by_lane,
    is_numeric,
    maximum,
    meet,
    minimum,
    on_floats,
)
from cube_magic.frontend.numbers.promotion import (
    Operand,
    boolean,
    convert,
    is_float,
    operand,
    truth,
)
from cube_magic.frontend.python.iteration import each
from cube_magic.frontend.python.operators import OPERATORS, apply, by_methods, compare
from cube_magic.frontend.python.special_methods import is_true, method_of
from cube_magic.frontend.trace.control import choose
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.joins import chosen
from cube_magic.frontend.trace.protocol import rule_for
from cube_magic.frontend.trace.static_values import not_known
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import Fragment, Number, is_static
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import F64, I64, INDEX, U32
from cube_magic.language.intrinsics import NAMES

_OF_LIBRARIES = {
    1: inspect.signature(lambda x, /: None),
    2: inspect.signature(lambda a, b, /: None),
    3: inspect.signature(lambda a, b, c, /: None),
}


def _by_lane(function: ScalarFunction, signature: inspect.Signature, narrow: bool) -> Callable[..., Any]:
    def rule(t: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        return by_lane(
            t, function, *(signature.bind(*args, **kwargs).args if kwargs else args), narrow=narrow
        )

    tracer = inspect.Parameter("t", inspect.Parameter.POSITIONAL_ONLY)
    rule.__signature__ = inspect.Signature([tracer, *signature.parameters.values()])  # type: ignore[attr-defined]
    return rule


def define(function: ScalarFunction, arity: int, *names: object, narrow: bool = True) -> None:
    """Registers a function of scalars that works by lane. On constants, Python keeps those that are not ours."""

    for name in names:
        if isinstance(name, str):
            implements(NAMES[name])(_by_lane(function, inspect.signature(NAMES[name]), narrow))
        else:
            implements(name, on_constants=False)(_by_lane(function, _OF_LIBRARIES[arity], narrow))


# --- Floats

_FLOAT_FUNCTIONS = (
    *(ops.EXP, ops.EXP2, ops.EXPM1, ops.LOG, ops.LOG2, ops.LOG10, ops.LOG1P, ops.SQRT, ops.RSQRT, ops.ERF),
    *(ops.HYPOT, ops.FLOOR, ops.CEIL, ops.TRUNC, ops.COPYSIGN, ops.FMA),
    *(ops.SIN, ops.COS, ops.TAN, ops.ASIN, ops.ACOS, ops.ATAN, ops.ATAN2),
    *(ops.SINH, ops.COSH, ops.TANH, ops.ASINH, ops.ACOSH, ops.ATANH),
)
_ROUNDINGS = (ops.FLOOR, ops.CEIL, ops.TRUNC)


def _rounding(kind: OpDef) -> ScalarFunction:
    """Gives a float for a float, and leaves an integer alone."""
    return lambda e, x: on_floats(kind)(e, x) if is_float(x) else x


def _to_integer(e: Emitter, x: Operand) -> Operand:
    """Python's `int`: signed, and wide enough for what it is given."""
    if not isinstance(x, Number):
        return int(x) if not is_float(x) or math.isfinite(x) else Constant(I64, x).number
    if x.literal:
        type = INDEX if x.type.is_float else None
    else:
        type = I64 if x.type in (F64, U32) else INDEX if x.type.is_float or x.type.size < 4 else None
    return x if type is None else Number(convert(e, x, type), type)


def _rounded_to_integer(kind: OpDef) -> ScalarFunction:
    return lambda e, x: _to_integer(e, _rounding(kind)(e, x))


for _kind in _FLOAT_FUNCTIONS:
    _numpy = [_kind.evaluate] if isinstance(_kind.evaluate, np.ufunc) else []
    if _kind in _ROUNDINGS:
        define(_rounding(_kind), 1, _kind.name, *_numpy)
        define(_rounded_to_integer(_kind), 1, getattr(math, _kind.name))
    else:
        _math = [getattr(math, _kind.name)] if hasattr(math, _kind.name) else []
        _arity = len(inspect.signature(NAMES[_kind.name]).parameters)
        define(on_floats(_kind), _arity, _kind.name, *_numpy, *_math)

define(_rounding(ops.RINT), 1, np.rint, np.round)
define(on_floats(ops.POW), 2, math.pow)
define(on_floats(ops.FMOD), 2, math.fmod)
define(on_floats(ops.ABS), 1, math.fabs, np.fabs)
define(lambda e, x: arithmetic.multiply(e, x, x), 1, np.square)
define(lambda e, x: arithmetic.multiply(e, x, math.pi / 180), 1, math.radians, np.radians, np.deg2rad)
define(lambda e, x: arithmetic.multiply(e, x, 180 / math.pi), 1, math.degrees, np.degrees, np.rad2deg)


@implements(math.log, on_constants=False)
def logarithm(t: Tracer, x: Any, base: Any = None, /) -> Any:
    natural = by_lane(t, on_floats(ops.LOG), x)
    return natural if base is None else apply(t, ast.Div, natural, by_lane(t, on_floats(ops.LOG), base))


def _classifier(kind: OpDef, against: float | None) -> ScalarFunction:
    """Compares the magnitude with a number, or with itself."""

    def classify(e: Emitter, x: Operand) -> Operand:
        _, (value,) = meet(e, [x], arithmetic.float_typing([x]))
        size = e.compute(ops.ABS, value)
        return boolean(e.compute(kind, size, size if against is None else Constant(size.scalar, against)))

    return classify


_is_nan = _classifier(ops.NE, None)
define(_is_nan, 1, "isnan", math.isnan, np.isnan)
define(_classifier(ops.EQ, math.inf), 1, "isinf", math.isinf, np.isinf)
define(_classifier(ops.LT, math.inf), 1, math.isfinite, np.isfinite)


def _keeping_nan(function: ScalarFunction) -> ScalarFunction:
    """NumPy's `minimum` and `maximum` give a NaN if they get one."""

    def extreme(e: Emitter, a: Operand, b: Operand) -> Operand:
        result = function(e, a, b)
        for x in (a, b):
            result = (
                chosen(e, truth(e, _is_nan(e, x)), x, result, keep_literals=True) if is_float(x) else result
            )
        return result

    return extreme


def _extreme(function: ScalarFunction, python: Callable[..., int]) -> ScalarFunction:
    """Integer literals may be larger than any type."""
    return lambda e, a, b: python(a, b) if isinstance(a, int) and isinstance(b, int) else function(e, a, b)


least, greatest = _extreme(minimum, min), _extreme(maximum, max)
_numpy_minimum, _numpy_maximum = _keeping_nan(least), _keeping_nan(greatest)
define(least, 2, np.fmin)
define(greatest, 2, np.fmax)
define(_numpy_minimum, 2, np.minimum)
define(_numpy_maximum, 2, np.maximum)
define(lambda e, x, low, high: _numpy_minimum(e, _numpy_maximum(e, x, low), high), 3, np.clip)


def _sign(e: Emitter, x: Operand) -> Operand:
    typing, (value,) = meet(e, [x])
    zero, one, minus_one = (Constant(value.scalar, number) for number in (0, 1, -1))
    zero_or_nan = e.compute(ops.ABS, value) if typing.type.is_float else zero
    rest = e.select(e.compute(ops.LT, value, zero), minus_one, zero_or_nan)
    return typing.number(e.select(e.compute(ops.GT, value, zero), one, rest))


define(_sign, 1, np.sign)
define(arithmetic.power, 2, np.power)


@implements(NAMES["clamp"])
def clamp(t: Tracer, x: Any, low: Any, high: Any) -> Any:
    return by_lane(t, least, by_lane(t, greatest, x, low), high)


# --- Python's own

define(arithmetic.absolute, 1, np.abs)


@implements(abs, on_constants=False)
def absolute(t: Tracer, x: Any, /) -> Any:
    method = method_of(t, x, "__abs__")
    return method() if method else by_lane(t, arithmetic.absolute, x)


for _syntax, (_python, _) in OPERATORS.items():
    if issubclass(_syntax, ast.unaryop):
        implements(_python, on_constants=False)(lambda t, x, /, *, _kind=_syntax: apply(t, _kind, x))
    else:
        _rule = compare if issubclass(_syntax, ast.cmpop) else apply
        implements(_python, on_constants=False)(
            lambda t, a, b, /, *, _by=_rule, _kind=_syntax: _by(t, _kind, a, b)
        )


@implements(pow)
def power(t: Tracer, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return apply(t, ast.Pow, base, exp)
    if not is_static((base, exp, mod)):
        raise not_known(t, (base, exp, mod), "each argument of a `pow` with a modulus")
    return call_python(t, pow, [base, exp, mod], {})


@implements(divmod, on_constants=False)
def divide_with_rest(t: Tracer, a: Any, b: Any, /) -> Any:
    if (
        not is_numeric(a, b)
        and (result := by_methods(t, "__divmod__", "__rdivmod__", a, b)) is not NotImplemented
    ):
        return result
    return apply(t, ast.FloorDiv, a, b), apply(t, ast.Mod, a, b)


def _by_method(t: Tracer, name: str, on_numbers: ScalarFunction, x: Any) -> Any:
    method = method_of(t, x, name)
    return method() if method else by_lane(t, on_numbers, x, narrow=False)


@implements(int)
def to_int(t: Tracer, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and (isinstance(args[0], float) or not is_static(args)):
        return _by_method(t, "__int__", _to_integer, *args)
    return call_python(t, int, list(args), kwargs)


@implements(round)
def round_(t: Tracer, number: Any, ndigits: Any = None) -> Any:
    if ndigits is None and (isinstance(number, float) or not is_static(number)):
        return _by_method(t, "__round__", _rounded_to_integer(ops.RINT), number)
    if not is_static((number, ndigits)):
        raise t.error("`round` cannot take a number of digits at run time", "Write round(x * 100) / 100.")
    return call_python(t, round, [number, ndigits], {})


def _to_float(e: Emitter, x: Operand) -> Operand:
    typing, (value,) = meet(e, [x], arithmetic.float_typing([x]))
    return typing.number(value)


@implements(float, on_constants=False)
def to_float(t: Tracer, x: Any, /) -> Any:
    return _by_method(t, "__float__", _to_float, x)


@implements(NAMES["select"])
def select(t: Tracer, cond: Any, a: Any, b: Any) -> Any:
    def either(_: Emitter, cond: Any, a: Any, b: Any) -> Any:
        holds = is_true(t, cond)
        # With a run-time operand, the result has the type that both would give it.
        if is_numeric(a, b) and not is_static((cond, a, b)):
            return chosen(t, holds, a, b, keep_literals=t.on_trial)
        return choose(t, holds, a, b)

    if rule_for(cond, "by_element") or isinstance(a, Fragment) != isinstance(b, Fragment):
        return by_lane(t, either, cond, a, b, narrow=False)
    return either(t, cond, a, b)


implements(np.where, on_constants=False)(select)


@implements(NAMES["dot"])
def dot(t: Tracer, v: Any, w: Any) -> Any:
    left, right = ([operand(t, x) for x in each(t, side)] for side in (v, w))
    if len(left) != len(right) or not left:
        raise t.error(f"`dot` takes two vectors of one length, not of {len(left)} and {len(right)}")
    return reduce(
        lambda a, b: apply(t, ast.Add, a, b), (apply(t, ast.Mult, x, y) for x, y in zip(left, right))
    )


implements(np.dot, on_constants=False)(dot)
