"""Integers and bits

These work by lane on vectors too. The bit counts, `mul_hi` and the saturating functions keep their operands' width.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from cube_magic.ir import numerics
from cube_magic.ir.types import Scalar
from cube_magic.language.builtins.hints import DType, Integers, Number, Same
from cube_magic.language.intrinsics import intrinsic, on_host
from cube_magic.language.types import element_of


@intrinsic
def cdiv(a: Integers, b: Any) -> Integers:
    """a / b, rounded up: how many cubes of b units cover a elements. It never overflows.

    >>> cdiv(1000, 256)
    4
    """
    return cast(Integers, a // b + (a % b != 0))


@intrinsic
def mul_hi(a: Number, b: Number, /) -> Any:
    """The high half of the full product (`__mulhi`).

    >>> mul_hi(u32(1 << 31), u32(6))
    np.uint32(3)
    """
    return _on_integers(numerics.multiply_high, a, b)


@intrinsic
def saturating_add(a: Number, b: Number, /) -> Any:
    """a + b, held within the type's range.

    >>> saturating_add(u8(200), u8(100))
    np.uint8(255)
    """
    return _on_integers(partial(_saturating, 1), a, b)


@intrinsic
def saturating_sub(a: Number, b: Number, /) -> Any:
    """a - b, held within the type's range.

    >>> saturating_sub(u8(5), u8(9))
    np.uint8(0)
    """
    return _on_integers(partial(_saturating, -1), a, b)


@intrinsic
def count_ones(x: Integers, /) -> Integers:
    """How many bits are set (`__popc`).

    >>> count_ones(0b1011)
    3
    """
    return _on_integers(numerics.count_ones, x)


@intrinsic
def reverse_bits(x: Integers, /) -> Integers:
    """The bits in the opposite order (`__brev`).

    >>> reverse_bits(u8(1))
    np.uint8(128)
    """
    return _on_integers(numerics.reverse_bits, x)


@intrinsic
def leading_zeros(x: Integers, /) -> Integers:
    """How many zero bits stand above the highest one (`__clz`).

    >>> leading_zeros(u8(1))
    np.uint8(7)
    """
    return _on_integers(numerics.leading_zeros, x)


@intrinsic
def trailing_zeros(x: Integers, /) -> Integers:
    """How many zero bits stand below the lowest one. For 0 it is the type's width.

    >>> trailing_zeros(40)
    3
    """
    return _on_integers(numerics.trailing_zeros, x)


@intrinsic
def bitcast(dtype: DType, x: Number) -> Any:
    """The bits of x as another type of the same size (`__float_as_uint` and its kin).

    >>> bitcast(f32, u32(0x3F800000))
    np.float32(1.0)
    """
    element = element_of(dtype)
    assert isinstance(element, Scalar), "on the host, bitcast takes a scalar type"
    sizes: dict[type, str] = {float: f"f{element.size}", int: f"i{element.size}"}
    return np.asarray(x, sizes.get(type(x))).view(element.dtype)[()]


def _on_integers(function: Callable[..., Any], x: Same, *others: Any) -> Same:
    return cast(Same, on_host(function, np.int32, (x, *others)))


def _saturating(sign: int, a: Any, b: Any) -> Any:
    limits = np.iinfo(a.dtype)
    exact = np.asarray(a.astype(object) + sign * b.astype(object), object)
    return np.asarray(np.clip(exact, limits.min, limits.max)).astype(a.dtype)
