"""The language's type names, and how types meet."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cube_magic.ir.memory import MAX_RANK
from cube_magic.ir.types import (
    BF16,
    BOOL,
    F32,
    I32,
    INDEX,
    SCALAR_OF_DTYPE,
    SCALARS,
    U32,
    Element,
    Kind,
    Scalar,
    VectorType,
)
from cube_magic.language.parameters import ArraySpec, Spec, Special
from cube_magic.language.values import BufferValue, ByElement, Indexed

LANE_COUNTS = (1, 2, 4, 8, 16)

WIDE_INDEX = Scalar("index", Kind.SIGNED, INDEX.size)
"""An `index` that needs 64 bits in any kernel: the counter of a range whose bounds may not fit in 32."""

_OF_TORCH = {f"torch.{'bfloat16' if scalar is BF16 else scalar.dtype}": scalar for scalar in SCALARS}


def element_of(name: object) -> Element | None:
    """The type that `f32`, `bool`, `np.float32`, `torch.float32` or `Vector[f32, 4]` stands for."""
    if isinstance(name, Scalar | VectorType):
        return name
    if name is bool:
        return BOOL
    if isinstance(name, np.dtype):
        return SCALAR_OF_DTYPE.get(name)
    if (type(name).__module__, type(name).__name__) == ("torch", "dtype"):
        return _OF_TORCH.get(str(name))
    if isinstance(name, type) and name.__module__ == "jax.numpy":
        return element_of(getattr(name, "dtype", None))
    # Only a class of that name can be bf16's, so nothing else loads ml_dtypes.
    candidates = [BF16] if getattr(name, "__name__", "") == "bfloat16" else set(SCALARS) - {BF16}
    return next((scalar for scalar in candidates if scalar.dtype.type is name), None)


class Vector(ByElement, Indexed):
    """`Vector[T, n]` is n lanes of T (`float4`), as an element type and as a value. n is 1, 2, 4, 8 or 16.

    Call it on one number, on one for each lane, or on a sequence.

    >>> @cube
    ... def show():
    ...     v = Vector[i32, 4](1, 2, 3, 4) * 10
    ...     print(v[1], sum(v))
    >>> show[1, 1]()
    20 100
    """

    if TYPE_CHECKING:
        dtype: Any

        def __init__(self, *lanes: Any) -> None: ...

    def __class_getitem__(cls, arguments: Any) -> VectorType:
        if not (isinstance(arguments, tuple) and len(arguments) == 2):
            raise TypeError("Vector takes a type and a number of lanes, as in Vector[f32, 4]")
        lane, lanes = element_of(arguments[0]), arguments[1]
        if lane not in SCALARS:
            raise TypeError(f"a vector's lanes must have a type such as f32 or u8, not {arguments[0]!r}")
        if not isinstance(lanes, int | np.integer) or lanes not in LANE_COUNTS:
            raise TypeError(f"a vector has 1, 2, 4, 8 or 16 lanes, not {lanes!r}")
        assert isinstance(lane, Scalar)
        return VectorType(lane, int(lanes))


class Array(BufferValue):
    """`Array[T]` annotates a parameter that takes a 1-D array of any stride.

    >>> @cube
    ... def show(x: Array[f32]):
    ...     print(len(x))
    >>> show[1, 1](np.zeros(8, np.float32)[::2])
    4
    """

    def __class_getitem__(cls, element: Any) -> ArraySpec:
        if isinstance(element, tuple):
            raise TypeError("Array takes only a type, as in Array[f32]; for more axes write Tensor[f32, 2]")
        return ArraySpec(_array_element(element), 1, "Array")


class Tensor(BufferValue):
    """`Tensor[T, rank]` annotates a parameter that takes an array of that rank, with any strides.

    `Array[T]` is one of rank 1. What is left out comes from the argument, and `float` or `int` as T means any
    such type.

    >>> @cube
    ... def show(x: Tensor[int, 2]):
    ...     print(x[1, 2])
    >>> show[1, 1](np.arange(6).reshape(2, 3))
    5
    """

    def __class_getitem__(cls, arguments: Any) -> ArraySpec:
        element, *rest = arguments if isinstance(arguments, tuple) and arguments else (arguments,)
        if len(rest) > 1 or not all(isinstance(rank, int) and 0 <= rank <= MAX_RANK for rank in rest):
            raise TypeError(
                f"Tensor takes a type and a number of axes up to {MAX_RANK}, as in Tensor[f32, 2]"
            )
        return ArraySpec(_array_element(element), rest[0] if rest else None)


class comptime:
    """Annotates a parameter whose value is compiled into the kernel, as a template parameter is.

    It takes any hashable value, types and functions too. Each value gets its own kernel.

    >>> @cube
    ... def show(N: comptime):
    ...     print(len(SharedMemory(f32, N)))
    >>> show[1, 1](N=48)
    48
    """


def _array_element(name: Any) -> Element | type[int] | type[float]:
    element = name if name is int or name is float else element_of(name)
    if element is None or element is INDEX:
        raise TypeError(f"{name!r} is not an element type; write one such as f32, i32, u8 or Vector[f32, 4]")
    return element


def spec_of(annotation: object) -> Spec | None:
    """What an annotation asks for, or None if it is not one of the language's."""
    plain: list[tuple[object, Spec]] = [
        (Array, ArraySpec(None, 1, "Array")),
        (Tensor, ArraySpec()),
        (comptime, Special.COMPTIME),
        (int, INDEX),
        (float, Special.LITERAL),
    ]
    if isinstance(annotation, ArraySpec):
        return annotation
    if isinstance(element := element_of(annotation), Scalar):
        return element
    return next((spec for name, spec in plain if annotation is name), None)


def widened(type: Scalar) -> Scalar:
    """The type in which arithmetic on `type` is done."""
    if type.size >= 4:
        return type
    return F32 if type.is_float else I32


def promoted(a: Scalar, b: Scalar) -> Scalar:
    """A float beats an integer. Then the wider wins, and at one width the unsigned."""
    if a is b:
        return a
    if a.is_float != b.is_float:
        return a if a.is_float else b
    if a.is_float and a.size == b.size:
        return F32
    return max(a, b, key=_precedence)


def _precedence(type: Scalar) -> tuple[int, int]:
    # An index ranks just under u32 whatever its width, so that a hash does not change with the launch.
    special = {BOOL: (0, 0), INDEX: (4, 1), WIDE_INDEX: (4, 2), U32: (4, 3)}
    return special.get(type, (type.size, type.kind is Kind.UNSIGNED))
