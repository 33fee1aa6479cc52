"""Shared and local memory"""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from typing import Any, cast

import numpy as np

from cube_magic.ir.types import Scalar
from cube_magic.language.builtins.hints import DType, Shape
from cube_magic.language.intrinsics import device_only, intrinsic
from cube_magic.language.types import Tensor, element_of


@device_only
def SharedMemory(dtype: DType, shape: Shape = (), align: int | None = None, swizzle: bool = False) -> Tensor:
    """Declares an uninitialised buffer that the units of a cube share (`__shared__`).

    `shape` is known at compile time. With none, the buffer is one value, `s.value`. `align` is in bytes.
    `swizzle` reorders the 16-byte pieces of each row, so that a column is spread over the banks.

    >>> @cube
    ... def reverse(x):
    ...     tile = SharedMemory(x.dtype, CUBE_DIM)
    ...     tile[UNIT_POS] = x[UNIT_POS]
    ...     sync_cube()
    ...     x[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
    >>> x = np.arange(4)
    >>> reverse[1, 4](x)
    >>> x
    array([3, 2, 1, 0])
    """


@intrinsic
def LocalArray(dtype: DType, shape: Shape) -> Tensor:
    """Declares an array of zeros that is private to a unit. It lives in registers if every index becomes a
    constant.

    >>> @cube
    ... def squares(x):
    ...     held = LocalArray(i32, 4)
    ...     for k in range(4):
    ...         held[k] += k * k
    ...     x[:] = held
    >>> x = np.zeros(4, int)
    >>> squares[1, 1](x)
    >>> x
    array([0, 1, 4, 9])
    """
    element = element_of(dtype)
    assert element is not None, f"{dtype!r} is not an element type"
    lanes = () if isinstance(element, Scalar) else (element.lanes,)
    return cast(Tensor, np.zeros((*np.atleast_1d(shape), *lanes), element.scalar.dtype))


@device_only
def copy_async(to: Any, source: Any) -> None:
    """Starts to copy one element of 4, 8 or 16 bytes from global to shared memory (`cp.async`).

    Name both elements in the call itself. Other units see the copy after `copy_wait` and a barrier.

    >>> @cube
    ... def reverse(x):
    ...     tile = SharedMemory(x.dtype, 4)
    ...     copy_async(tile[UNIT_POS], x[UNIT_POS])
    ...     copy_wait()
    ...     sync_cube()
    ...     x[UNIT_POS] = tile[3 - UNIT_POS]
    >>> x = np.arange(4)
    >>> reverse[1, 4](x)
    >>> x
    array([3, 2, 1, 0])
    """


@device_only
def copy_commit() -> None:
    """Makes one group, perhaps empty, of the unit's copies since its last commit (`cp.async.commit_group`).

    >>> @cube
    ... def fetch(x):
    ...     tile = SharedMemory(x.dtype, 1)
    ...     copy_async(tile[0], x[3])
    ...     copy_commit()
    ...     copy_wait()
    ...     x[0] = tile[0]
    >>> x = np.arange(4)
    >>> fetch[1, 1](x)
    >>> x
    array([3, 1, 2, 3])
    """


@device_only
def copy_wait(pending: int = 0) -> None:
    """Waits for the unit's copies: all of them, or all but the `pending` newest groups (`cp.async.wait_group`).

    >>> @cube
    ... def fetch(x):
    ...     first, second = SharedMemory(x.dtype, 1), SharedMemory(x.dtype, 1)
    ...     for tile, k in (first, 2), (second, 3):
    ...         copy_async(tile[0], x[k])
    ...         copy_commit()
    ...     copy_wait(pending=1)
    ...     x[0] = first[0]
    ...     copy_wait()
    ...     x[1] = second[0]
    >>> x = np.arange(4)
    >>> fetch[1, 1](x)
    >>> x
    array([2, 3, 2, 3])
    """
