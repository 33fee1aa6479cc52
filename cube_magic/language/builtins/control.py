"""Loops and barriers"""

from __future__ import annotations

from cube_magic.language.builtins.hints import Same
from cube_magic.language.intrinsics import device_only, intrinsic


@intrinsic
def unroll(start: int | range, stop: int | None = None, step: int = 1, /) -> range:
    """As `range`, but the loop is unrolled (`#pragma unroll`), and its counter is known at compile time.

    >>> @cube
    ... def fill(x):
    ...     for k in unroll(3):
    ...         x[k] = 10**k
    >>> x = np.zeros(3, int)
    >>> fill[1, 1](x)
    >>> x
    array([  1,  10, 100])
    """
    if stop is None and step == 1:
        return start if isinstance(start, range) else range(start)
    return range(start, stop, step)  # type: ignore[arg-type]


@intrinsic
def uniform(x: Same) -> Same:
    """x, which must be the same in every unit of the cube. That proves the barriers that depend on it.

    If it is not the same, that is a fault.

    >>> @cube
    ... def rounds(x):
    ...     for _ in range(uniform(x[UNIT_POS])):
    ...         sync_cube()
    >>> x = np.array([3, 3])
    >>> rounds.check[1, 2](x).findings
    []
    """
    return x


@device_only
def sync_cube() -> None:
    """Waits for every unit of the cube that has not returned, and orders their reads and writes (`__syncthreads`).

    >>> @cube
    ... def reverse(x):
    ...     mine = x[3 - UNIT_POS]
    ...     sync_cube()
    ...     x[UNIT_POS] = mine
    >>> x = np.arange(4)
    >>> reverse[1, 4](x)
    >>> x
    array([3, 2, 1, 0])
    """


@device_only
def sync_plane() -> None:
    """Waits for the units of the plane, and orders their reads and writes (`__syncwarp`).

    >>> @cube
    ... def swap_pairs(x):
    ...     mine = x[UNIT_POS ^ 1]
    ...     sync_plane()
    ...     x[UNIT_POS] = mine
    >>> x = np.arange(4)
    >>> swap_pairs[1, 4](x)
    >>> x
    array([1, 0, 3, 2])
    """


@device_only
def fence() -> None:
    """Orders the unit's reads and writes as other cubes see them (`__threadfence`).

    >>> @cube
    ... def publish(x):
    ...     x[0] = 42
    ...     fence()
    ...     atomic_add(x[1], 1)  # a cube that sees this, and fences, sees the 42
    >>> x = np.zeros(2, int)
    >>> publish[1, 1](x)
    >>> x
    array([42,  1])
    """
