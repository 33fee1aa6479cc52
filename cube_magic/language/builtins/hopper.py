"""Hopper

These need `sm_90`. A group is four planes that start at a multiple of four: CUDA's warpgroup.
"""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cube_magic.language.builtins.hints import Shape
from cube_magic.language.intrinsics import device_only
from cube_magic.language.types import Tensor
from cube_magic.language.values import BarrierValue, FragmentValue


@device_only
def SharedBarrier(arrivals: int, shape: Shape = ()) -> BarrierValue:
    """Declares barrier objects in shared memory (`mbarrier`). A phase ends after `arrivals` arrivals.

    The declaration syncs the cube, so it stands where every unit passes, outside any loop.

    >>> @cube(arch="sm_90")
    ... def hand_over(x):
    ...     ready = SharedBarrier(1)
    ...     if UNIT_POS == 32:
    ...         x[0] = 21
    ...         ready.arrive()
    ...     if UNIT_POS == 0:
    ...         ready.wait(0)
    ...         x[1] = 2 * x[0]
    >>> x = np.zeros(2, int)
    >>> hand_over.on("sim")[1, 64](x)
    >>> x
    array([21, 42])
    """


@device_only
def sync_named(number: int, units: int, wait: bool = True) -> None:
    """A barrier among that many units, in whole planes (`bar.sync`). `number` is 1 to 15.

    With `wait=False` a plane arrives and goes on (`bar.arrive`).

    >>> @cube(arch="sm_90")
    ... def hand_over(x):
    ...     if UNIT_POS == 32:
    ...         x[0] = 21
    ...     sync_named(1, 64)
    ...     if UNIT_POS == 0:
    ...         x[1] = 2 * x[0]
    >>> x = np.zeros(2, int)
    >>> hand_over.on("sim")[1, 64](x)
    >>> x
    array([21, 42])
    """


@device_only
def set_registers(count: int) -> None:
    """Sets the registers of each unit in a group, from 24 to 256 in steps of 8 (`setmaxnreg`).

    A group that asks for more waits until another has given some back. A unit calls it at most once.

    >>> @cube(arch="sm_90")
    ... def roles(x):
    ...     if PLANE_POS < 4:
    ...         set_registers(40)
    ...     else:
    ...         set_registers(232)
    ...         atomic_add(x[0], 1)
    >>> x = np.zeros(1, int)
    >>> roles.on("sim")[1, 384](x)
    >>> x
    array([256])
    """


@device_only
def copy_tile(
    to: Tensor, source: Tensor, corner: int | Sequence[int], barrier: BarrierValue | None = None
) -> None:
    """Starts a bulk copy (TMA) between a shared box and a whole array argument, at the array's index `corner`.

    One unit calls it. A copy into a box is one arrival at `barrier`, once it has landed. A copy out of a box
    takes no barrier, and `copy_wait` waits for it.

    >>> @cube(arch="sm_90")
    ... def fetch(x):
    ...     tile, landed = SharedMemory(f32, (4, 4)), SharedBarrier(1)
    ...     copy_tile(tile, x, (4, 4), landed)
    ...     landed.wait(0)
    ...     print(tile[0, 0])
    >>> x = np.arange(64, dtype=np.float32).reshape(8, 8)
    >>> fetch.on("sim")[1, 1](x)
    36.0
    """


@device_only
def wgmma(a: Tensor | FragmentValue, b: Tensor, acc: FragmentValue | None = None) -> FragmentValue:
    """A group starts a @ b + acc: 64 x K times K x N, in `f16` or `bf16` (`wgmma.mma_async`).

    `b` is a swizzled box, and so is `a` unless it is the plane's 16 x K fragment. Each plane gets 16 rows of
    the result, which it can use once `wgmma_wait` has given them back.

    >>> @cube(arch="sm_90")
    ... def square(x):
    ...     tile = SharedMemory(f16, (64, 64), swizzle=True)
    ...     if UNIT_POS < 64:
    ...         tile[UNIT_POS] = 1
    ...     sync_cube()
    ...     x[16 * PLANE_POS : 16 * PLANE_POS + 16] = wgmma_wait(wgmma(tile, tile))
    >>> x = np.zeros((64, 64), np.float32)
    >>> square.on("sim")[1, 128](x)
    >>> float(x[0, 0])
    64.0
    """


@device_only
def wgmma_wait(result: FragmentValue | None = None, pending: int = 0) -> Any:
    """Waits for all but the `pending` newest of the plane's products, and gives `result` back
    (`wgmma.wait_group`).

    >>> @cube(arch="sm_90")
    ... def twice(x):
    ...     tile = SharedMemory(f16, (64, 64), swizzle=True)
    ...     if UNIT_POS < 64:
    ...         tile[UNIT_POS] = 1
    ...     sync_cube()
    ...     acc = wgmma(tile, tile, wgmma(tile, tile))
    ...     x[16 * PLANE_POS : 16 * PLANE_POS + 16] = wgmma_wait(acc)
    >>> x = np.zeros((64, 64), np.float32)
    >>> twice.on("sim")[1, 128](x)
    >>> float(x[0, 0])
    128.0
    """
