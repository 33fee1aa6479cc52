"""Types of values and of buffer elements, and how a number is converted to one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Kind(Enum):
    BOOL = "bool"
    SIGNED = "signed"
    UNSIGNED = "unsigned"
    FLOAT = "float"


@dataclass(frozen=True, eq=False, repr=False)
class Scalar:
    """A number type. There is one object for each, so compare them with `is`."""

    name: str
    kind: Kind
    size: int

    lanes = 1

    @property
    def scalar(self) -> Scalar:
        return self

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """NumPy looks for this attribute, so `np.zeros(4, f32)` works."""
        if self is not BF16:
            return np.dtype(f"{self.name[0]}{self.size}")
        import ml_dtypes  # on demand: it can take a second to import

        dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return dtype

    @property
    def align(self) -> int:
        return self.size

    @cached_property
    def bits(self) -> int:
        return 8 * self.size

    @cached_property
    def is_float(self) -> bool:
        return self.kind is Kind.FLOAT

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in (Kind.SIGNED, Kind.UNSIGNED)

    @cached_property
    def is_signed(self) -> bool:
        return self.kind is Kind.SIGNED

    @cached_property
    def min(self) -> int:
        """The least value of an integer type or of `bool`."""
        return -(1 << (self.bits - 1)) if self.is_signed else 0

    @cached_property
    def max(self) -> int:
        """The greatest value of an integer type or of `bool`."""
        return 1 if self.kind is Kind.BOOL else self.min + (1 << self.bits) - 1

    def __call__(self, number: Any) -> Any:
        """Converts on the host, as a kernel would."""
        return convert_number(number, self)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()


BOOL = Scalar("bool", Kind.BOOL, 1)
I8 = Scalar("i8", Kind.SIGNED, 1)
I16 = Scalar("i16", Kind.SIGNED, 2)
I32 = Scalar("i32", Kind.SIGNED, 4)
I64 = Scalar("i64", Kind.SIGNED, 8)
U8 = Scalar("u8", Kind.UNSIGNED, 1)
U16 = Scalar("u16", Kind.UNSIGNED, 2)
U32 = Scalar("u32", Kind.UNSIGNED, 4)
U64 = Scalar("u64", Kind.UNSIGNED, 8)
F16 = Scalar("f16", Kind.FLOAT, 2)
BF16 = Scalar("bf16", Kind.FLOAT, 2)
F32 = Scalar("f32", Kind.FLOAT, 4)
F64 = Scalar("f64", Kind.FLOAT, 8)

INDEX = Scalar("index", Kind.SIGNED, 8)
"""A name of the language alone. In the IR it has become the kernel's `index_type`, `i32` or `i64`."""

SCALARS = (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64)
_OF_NUMPY_DTYPE = {scalar.dtype: scalar for scalar in SCALARS if scalar is not BF16}


class _ScalarOfDtype(Mapping[np.dtype[Any], Scalar]):
    def __getitem__(self, dtype: np.dtype[Any]) -> Scalar:
        if dtype not in _OF_NUMPY_DTYPE and dtype.name == "bfloat16" and dtype == BF16.dtype:
            _OF_NUMPY_DTYPE[dtype] = BF16
        return _OF_NUMPY_DTYPE[dtype]

    def __iter__(self) -> Iterator[np.dtype[Any]]:
        return (scalar.dtype for scalar in SCALARS)

    def __len__(self) -> int:
        return len(SCALARS)


SCALAR_OF_DTYPE = _ScalarOfDtype()

# The IR computes in these. Narrower types are only loaded, stored, moved and converted.
INTEGERS = (I32, I64, U32, U64)
FLOATS = (F32, F64)
NUMBERS = INTEGERS + FLOATS
HALVES = (F16, BF16)


def integer_type(bits: int, signed: bool) -> Scalar:
    return SCALAR_OF_DTYPE[np.dtype(f"{'i' if signed else 'u'}{bits // 8}")]


@dataclass(frozen=True, repr=False)
class VectorType:
    """An element of several lanes. No value has this type: an access moves one scalar for each lane."""

    scalar: Scalar
    lanes: int

    @property
    def size(self) -> int:
        return self.lanes * self.scalar.size

    @property
    def align(self) -> int:
        return self.size

    def __call__(self, *lanes: Any) -> Any:
        """On the host a vector is a small NumPy array."""
        return np.array(np.broadcast_to([self.scalar(lane) for lane in lanes], self.lanes))

    def __repr__(self) -> str:
        return f"Vector[{self.scalar}, {self.lanes}]"


Element = Scalar | VectorType

WIDEST_ACCESS = 16
"""Bytes that one instruction can move, and so the most that an address must be aligned to."""


class Space(Enum):
    """Where a buffer lives. As a type: a reference to the start of a whole buffer there."""

    GLOBAL = "global"
    SHARED = "shared"
    LOCAL = "local"
    CONSTANT = "constant"

    def __repr__(self) -> str:
        return self.value

    __str__ = __repr__


@dataclass(frozen=True, repr=False)
class SlotType:
    """A variable that mem2reg has not promoted yet."""

    holds: Scalar | Space

    def __repr__(self) -> str:
        return f"slot<{self.holds}>"


Type = Scalar | Space | SlotType


def convert(x: NDArray[Any], to: Scalar) -> NDArray[Any]:
    """Rounds to even and wraps integers. A float that becomes an integer truncates and saturates; NaN gives 0."""
    source = SCALAR_OF_DTYPE[x.dtype]
    if to is BOOL:
        return np.asarray(x != 0)
    if source.is_float and to.is_integer:
        wide = x.astype(np.float64)
        too_high = wide >= float(to.max + 1)
        inside = np.where(too_high | np.isnan(wide), 0.0, np.maximum(wide, float(to.min)))
        return np.where(too_high, to.dtype.type(to.max), inside.astype(to.dtype))
    if to is BF16 and source is not F32:
        if source.is_integer and source.size == 8:
            # The low bits that f64 would drop matter only for whether they are all zero.
            x = np.where(
                (np.abs(x.astype(np.float64)) >= 2.0**53) & (x & 0xFFF != 0), x >> 12 << 12 | 0x800, x
            )
        wide = x.astype(np.float64)
        nearest = wide.astype(np.float32)
        return round_to_odd(nearest, wide - nearest).astype(to.dtype)
    return x.astype(to.dtype)


def convert_number(number: Any, to: Scalar) -> Any:
    """One Python or NumPy number as the NumPy scalar that `convert` would make of it."""
    if to in FLOATS and isinstance(number, int | float) and abs(number) < 1 << 53:
        return to.dtype.type(float(number))
    with np.errstate(all="ignore"):
        if isinstance(number, int) and to.is_integer:
            return to.dtype.type((number - to.min) % (1 << to.bits) + to.min)
        wide = np.asarray(number)
        return convert(wide if wide.dtype in SCALAR_OF_DTYPE else wide.astype(F64.dtype), to)[()]


def round_to_odd(nearest: NDArray[Any], error: NDArray[Any]) -> NDArray[Any]:
    """Keeps in the last bit whether `nearest` is inexact, so that rounding it again is as good as rounding once."""
    bits = nearest.view(f"i{nearest.itemsize}")
    inexact = (error != 0) & np.isfinite(nearest) & (bits & 1 == 0)
    step = np.where((error < 0) == np.signbit(nearest), 1, -1).astype(bits.dtype)
    return np.where(inexact, bits + step, bits).view(nearest.dtype)
