"""What the arithmetic ops mean, on NumPy arrays, where no NumPy function says exactly that.

Every function is total. Callers silence NumPy's warnings with `np.errstate(all="ignore")`.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cube_magic.ir.types import Scalar, convert, round_to_odd

Lanes = NDArray[Any]


def fused_multiply_add(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    if a.dtype == np.float64:
        return np.asarray(np.frompyfunc(_exact_multiply_add, 3, 1)(a, b, c), np.float64)
    product, addend = a.astype(np.float64) * b, c.astype(np.float64)
    total = np.asarray(product + addend)
    from_addend = total - product
    error = (product - (total - from_addend)) + (addend - from_addend)
    return round_to_odd(total, error).astype(np.float32)


def _exact_multiply_add(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Ignores a NaN, and takes -0.0 to be below 0.0."""
    return np.where((a < b) | (b != b) | ((a == b) & np.signbit(a)), a, b)


def maximum(a: Lanes, b: Lanes) -> Lanes:
    return np.where((a > b) | (b != b) | ((a == b) & np.signbit(b)), a, b)


def shift_left(x: Lanes, count: Lanes) -> Lanes:
    inside = _unsigned(count) < 8 * x.itemsize
    return np.where(inside, x << np.where(inside, count, 0), 0)


def shift_right(x: Lanes, count: Lanes) -> Lanes:
    last = 8 * x.itemsize - 1
    inside = _unsigned(count) <= last
    return np.where(inside, x >> np.where(inside, count, 0), x >> last >> 1)


def in_bounds(index: Lanes, length: Lanes) -> Lanes:
    return np.asarray(_unsigned(index) < _unsigned(length))


def multiply_high(a: Lanes, b: Lanes) -> Lanes:
    wide = object if a.itemsize == 8 else f"{a.dtype.kind}8"
    return np.asarray((a.astype(wide) * b.astype(wide)) >> (8 * a.itemsize)).astype(a.dtype)


def count_ones(x: Lanes) -> Lanes:
    return np.asarray(np.bitwise_count(_unsigned(x)), x.dtype)


def trailing_zeros(x: Lanes) -> Lanes:
    return count_ones(np.asarray(~x & (x - 1)))


def leading_zeros(x: Lanes) -> Lanes:
    return trailing_zeros(reverse_bits(x))


def reverse_bits(x: Lanes) -> Lanes:
    bits = _unsigned(x).byteswap()
    for shift, pattern in ((4, b"\x0f"), (2, b"\x33"), (1, b"\x55")):
        mask = int.from_bytes(pattern * x.itemsize)
        bits = ((bits & mask) << shift) | ((bits >> shift) & mask)
    return np.asarray(bits).view(x.dtype)


def reciprocal_sqrt(x: Lanes) -> Lanes:
    return np.asarray(1 / np.sqrt(x.astype(np.float64)), x.dtype)


def erf(x: Lanes) -> Lanes:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype)


def pack_halves(low: Lanes, high: Lanes, half: Scalar) -> Lanes:
    words = [convert(x, half).view(np.uint16).astype(np.uint32) for x in (low, high)]
    return np.asarray(words[0] | words[1] << 16)


def _unsigned(x: Lanes) -> Lanes:
    return x.view(f"u{x.itemsize}")
