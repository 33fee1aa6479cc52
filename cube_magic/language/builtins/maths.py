"""Math

These work on numbers, and by element on vectors and fragments. On the host they take NumPy arrays too.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from cube_magic.ir import ops
from cube_magic.language.builtins.hints import Floats, Number, Same
from cube_magic.language.intrinsics import intrinsic, on_host


@intrinsic
def exp(x: Floats, /) -> Floats:
    """e to the power x.

    >>> round(exp(1.0), 4)
    2.7183
    """
    return _on_floats(ops.EXP, x)


@intrinsic
def exp2(x: Floats, /) -> Floats:
    """2 to the power x.

    >>> exp2(3.0)
    8.0
    """
    return _on_floats(ops.EXP2, x)


@intrinsic
def expm1(x: Floats, /) -> Floats:
    """exp(x) - 1, accurate for x near zero.

    >>> expm1(1e-20)
    1e-20
    """
    return _on_floats(ops.EXPM1, x)


@intrinsic
def log(x: Floats, /) -> Floats:
    """The natural logarithm.

    >>> round(log(10.0), 4)
    2.3026
    """
    return _on_floats(ops.LOG, x)


@intrinsic
def log2(x: Floats, /) -> Floats:
    """The logarithm to base 2.

    >>> log2(8.0)
    3.0
    """
    return _on_floats(ops.LOG2, x)


@intrinsic
def log10(x: Floats, /) -> Floats:
    """The logarithm to base 10.

    >>> log10(100.0)
    2.0
    """
    return _on_floats(ops.LOG10, x)


@intrinsic
def log1p(x: Floats, /) -> Floats:
    """log(1 + x), accurate for x near zero.

    >>> log1p(1e-20)
    1e-20
    """
    return _on_floats(ops.LOG1P, x)


@intrinsic
def sqrt(x: Floats, /) -> Floats:
    """The square root, or NaN for a negative x.

    >>> sqrt(9.0)
    3.0
    """
    return _on_floats(ops.SQRT, x)


@intrinsic
def rsqrt(x: Floats, /) -> Floats:
    """1 / sqrt(x).

    >>> rsqrt(4.0)
    0.5
    """
    return _on_floats(ops.RSQRT, x)


@intrinsic
def erf(x: Floats, /) -> Floats:
    """The error function.

    >>> round(erf(1.0), 4)
    0.8427
    """
    return _on_floats(ops.ERF, x)


@intrinsic
def floor(x: Floats, /) -> Floats:
    """x rounded down, and still a float.

    >>> floor(-1.5)
    -2.0
    """
    return _on_floats(ops.FLOOR, x)


@intrinsic
def ceil(x: Floats, /) -> Floats:
    """x rounded up, and still a float.

    >>> ceil(1.25)
    2.0
    """
    return _on_floats(ops.CEIL, x)


@intrinsic
def trunc(x: Floats, /) -> Floats:
    """x rounded towards zero, and still a float.

    >>> trunc(-1.5)
    -1.0
    """
    return _on_floats(ops.TRUNC, x)


@intrinsic
def fma(a: Number, b: Number, c: Number, /) -> Any:
    """a * b + c, rounded once.

    >>> fma(2.0, 3.0, 1.0)
    7.0
    """
    return _on_floats(ops.FMA, a, b, c)


@intrinsic
def hypot(a: Number, b: Number, /) -> Any:
    """sqrt(a * a + b * b), with no overflow on the way.

    >>> hypot(3.0, 4.0)
    5.0
    """
    return _on_floats(ops.HYPOT, a, b)


@intrinsic
def copysign(a: Number, b: Number, /) -> Any:
    """The magnitude of a, with the sign of b.

    >>> copysign(2.0, -1.0)
    -2.0
    """
    return _on_floats(ops.COPYSIGN, a, b)


@intrinsic
def sin(x: Floats, /) -> Floats:
    """The sine of x radians.

    >>> round(sin(0.5), 4)
    0.4794
    """
    return _on_floats(ops.SIN, x)


@intrinsic
def cos(x: Floats, /) -> Floats:
    """The cosine of x radians.

    >>> round(cos(0.5), 4)
    0.8776
    """
    return _on_floats(ops.COS, x)


@intrinsic
def tan(x: Floats, /) -> Floats:
    """The tangent of x radians.

    >>> round(tan(0.5), 4)
    0.5463
    """
    return _on_floats(ops.TAN, x)


@intrinsic
def asin(x: Floats, /) -> Floats:
    """The inverse sine, in radians.

    >>> round(asin(0.5), 4)
    0.5236
    """
    return _on_floats(ops.ASIN, x)


@intrinsic
def acos(x: Floats, /) -> Floats:
    """The inverse cosine, in radians.

    >>> round(acos(0.5), 4)
    1.0472
    """
    return _on_floats(ops.ACOS, x)


@intrinsic
def atan(x: Floats, /) -> Floats:
    """The inverse tangent, in radians.

    >>> round(atan(0.5), 4)
    0.4636
    """
    return _on_floats(ops.ATAN, x)


@intrinsic
def atan2(y: Number, x: Number, /) -> Any:
    """The angle of the point (x, y), in radians from -pi to pi.

    >>> round(atan2(1.0, -1.0), 4)
    2.3562
    """
    return _on_floats(ops.ATAN2, y, x)


@intrinsic
def sinh(x: Floats, /) -> Floats:
    """The hyperbolic sine.

    >>> round(sinh(0.5), 4)
    0.5211
    """
    return _on_floats(ops.SINH, x)


@intrinsic
def cosh(x: Floats, /) -> Floats:
    """The hyperbolic cosine.

    >>> round(cosh(0.5), 4)
    1.1276
    """
    return _on_floats(ops.COSH, x)


@intrinsic
def tanh(x: Floats, /) -> Floats:
    """The hyperbolic tangent.

    >>> round(tanh(0.5), 4)
    0.4621
    """
    return _on_floats(ops.TANH, x)


@intrinsic
def asinh(x: Floats, /) -> Floats:
    """The inverse hyperbolic sine.

    >>> round(asinh(0.5), 4)
    0.4812
    """
    return _on_floats(ops.ASINH, x)


@intrinsic
def acosh(x: Floats, /) -> Floats:
    """The inverse hyperbolic cosine.

    >>> round(acosh(2.0), 4)
    1.317
    """
    return _on_floats(ops.ACOSH, x)


@intrinsic
def atanh(x: Floats, /) -> Floats:
    """The inverse hyperbolic tangent.

    >>> round(atanh(0.5), 4)
    0.5493
    """
    return _on_floats(ops.ATANH, x)


@intrinsic
def isnan(x: Number, /) -> Any:
    """Whether x is not a number.

    >>> isnan(sqrt(-1.0))
    np.True_
    """
    return np.isnan(cast(Any, x))


@intrinsic
def isinf(x: Number, /) -> Any:
    """Whether x is infinite, of either sign.

    >>> isinf(log(0.0))
    np.True_
    """
    return np.isinf(cast(Any, x))


@intrinsic
def clamp(x: Number, low: Number, high: Number) -> Any:
    """min(max(x, low), high). A NaN gives `low`.

    >>> clamp(7, 0, 5)
    np.int64(5)
    """
    return np.fmin(np.fmax(cast(Any, x), cast(Any, low)), cast(Any, high))


@intrinsic
def select(cond: Any, a: Any, b: Any) -> Any:
    """`a if cond else b`, but both are evaluated, and a vector or a fragment of conditions chooses by element.

    >>> select(2 > 3, 10, 20)
    20
    """
    return np.where(cond, a, b) if np.ndim(cond) else a if cond else b


@intrinsic
def dot(v: Iterable[Any], w: Iterable[Any]) -> Any:
    """The sum of the products of two vectors, or of two sequences whose length is known at compile time.

    >>> dot((1, 2, 3), (4, 5, 6))
    np.int64(32)
    """
    return np.dot(cast(Any, v), cast(Any, w))


def _on_floats(kind: ops.OpDef, x: Same, *others: Any) -> Same:
    assert kind.evaluate is not None
    return cast(Same, on_host(kind.evaluate, float, (x, *others)))
