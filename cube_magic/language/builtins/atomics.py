"""Atomics

`place` is an element of global or shared memory, named in the call itself: `atomic_add(hist[b], 1)`. They work on
32- and 64-bit integers and floats, the bitwise ones on integers alone, and `atomic_add` on 16-bit floats too.
"""

from __future__ import annotations

from typing import Any

from cube_magic.language.intrinsics import device_only


@device_only
def atomic_add(place: Any, x: float) -> Any:
    """Adds x to an element in one step, and gives the old value (`atomicAdd`).

    >>> @cube
    ... def count(x):
    ...     atomic_add(x[0], 1)
    >>> x = np.array([0])
    >>> count[1, 4](x)
    >>> x
    array([4])
    """


@device_only
def atomic_sub(place: Any, x: float) -> Any:
    """Subtracts x from an element in one step, and gives the old value (`atomicSub`).

    >>> @cube
    ... def take(x):
    ...     atomic_sub(x[0], 1)
    >>> x = np.array([10])
    >>> take[1, 4](x)
    >>> x
    array([6])
    """


@device_only
def atomic_min(place: Any, x: float) -> Any:
    """Lowers an element to x if that is less, and gives the old value (`atomicMin`).

    >>> @cube
    ... def least(x):
    ...     atomic_min(x[0], UNIT_POS + 2)
    >>> x = np.array([9])
    >>> least[1, 4](x)
    >>> x
    array([2])
    """


@device_only
def atomic_max(place: Any, x: float) -> Any:
    """Raises an element to x if that is greater, and gives the old value (`atomicMax`).

    >>> @cube
    ... def greatest(x):
    ...     atomic_max(x[0], UNIT_POS)
    >>> x = np.array([0])
    >>> greatest[1, 4](x)
    >>> x
    array([3])
    """


@device_only
def atomic_and(place: Any, x: int) -> Any:
    """Clears the bits of an element that x lacks, and gives the old value (`atomicAnd`).

    >>> @cube
    ... def clear(x):
    ...     atomic_and(x[0], ~(1 << UNIT_POS))
    >>> x = np.array([31])
    >>> clear[1, 4](x)
    >>> x
    array([16])
    """


@device_only
def atomic_or(place: Any, x: int) -> Any:
    """Sets the bits of x in an element, and gives the old value (`atomicOr`).

    >>> @cube
    ... def mark(x):
    ...     atomic_or(x[0], 1 << UNIT_POS)
    >>> x = np.array([0])
    >>> mark[1, 4](x)
    >>> x
    array([15])
    """


@device_only
def atomic_xor(place: Any, x: int) -> Any:
    """Flips the bits of x in an element, and gives the old value (`atomicXor`).

    >>> @cube
    ... def flip(x):
    ...     atomic_xor(x[0], 1 << UNIT_POS)
    >>> x = np.array([5])
    >>> flip[1, 4](x)
    >>> x
    array([10])
    """


@device_only
def atomic_exchange(place: Any, x: float) -> Any:
    """Stores x in an element, and gives the old value (`atomicExch`).

    >>> @cube
    ... def swap(x):
    ...     x[1] = atomic_exchange(x[0], 9)
    >>> x = np.array([5, 0])
    >>> swap[1, 1](x)
    >>> x
    array([9, 5])
    """


@device_only
def atomic_compare_exchange(place: Any, expected: float, new: float) -> Any:
    """Stores `new` if the element holds `expected`, and gives the old value either way (`atomicCAS`).

    >>> @cube
    ... def claim(x):
    ...     if atomic_compare_exchange(x[0], 0, 7) == 0:
    ...         x[1] += 1  # only one unit wins
    >>> x = np.array([0, 0])
    >>> claim[1, 4](x)
    >>> x
    array([7, 1])
    """


@device_only
def atomic_load(place: Any) -> Any:
    """Reads an element, and acquires: the unit then sees what was written before the `atomic_store` that it read.

    >>> @cube
    ... def receive(x):
    ...     if atomic_load(x[0]) == 1:
    ...         x[1] *= 2
    >>> x = np.array([1, 21])
    >>> receive[1, 1](x)
    >>> x
    array([ 1, 42])
    """


@device_only
def atomic_store(place: Any, x: float) -> None:
    """Writes an element, and releases: a unit whose `atomic_load` reads it sees this unit's earlier writes.

    >>> @cube
    ... def send(x):
    ...     x[1] = 42
    ...     atomic_store(x[0], 1)
    >>> x = np.array([0, 0])
    >>> send[1, 1](x)
    >>> x
    array([ 1, 42])
    """
