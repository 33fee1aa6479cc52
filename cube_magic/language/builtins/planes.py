"""Plane operations

A plane is a warp. Each of these spans its units that exist and took the same branches, so there are no masks to write.
A shuffle from any other lane gives the unit's own value.
"""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from cube_magic.language.builtins.hints import Same
from cube_magic.language.intrinsics import device_only


@device_only
def plane_sum(x: Same) -> Same:
    """The sum of x over the plane.

    >>> @cube
    ... def total(x):
    ...     x[UNIT_POS] = plane_sum(x[UNIT_POS])
    >>> x = np.array([3, 1, 4, 2])
    >>> total[1, 4](x)
    >>> x
    array([10, 10, 10, 10])
    """


@device_only
def plane_prod(x: Same) -> Same:
    """The product of x over the plane.

    >>> @cube
    ... def product(x):
    ...     x[UNIT_POS] = plane_prod(x[UNIT_POS])
    >>> x = np.array([3, 1, 4, 2])
    >>> product[1, 4](x)
    >>> x
    array([24, 24, 24, 24])
    """


@device_only
def plane_min(x: Same) -> Same:
    """The least x in the plane.

    >>> @cube
    ... def least(x):
    ...     x[UNIT_POS] = plane_min(x[UNIT_POS])
    >>> x = np.array([3, 1, 4, 2])
    >>> least[1, 4](x)
    >>> x
    array([1, 1, 1, 1])
    """


@device_only
def plane_max(x: Same) -> Same:
    """The greatest x in the plane.

    >>> @cube
    ... def greatest(x):
    ...     x[UNIT_POS] = plane_max(x[UNIT_POS])
    >>> x = np.array([3, 1, 4, 2])
    >>> greatest[1, 4](x)
    >>> x
    array([4, 4, 4, 4])
    """


@device_only
def plane_inclusive_sum(x: Same) -> Same:
    """The sum of x over the lanes up to and including this one.

    >>> @cube
    ... def scan(x):
    ...     x[UNIT_POS] = plane_inclusive_sum(x[UNIT_POS])
    >>> x = np.array([3, 1, 4, 2])
    >>> scan[1, 4](x)
    >>> x
    array([ 3,  4,  8, 10])
    """


@device_only
def plane_exclusive_sum(x: Same) -> Same:
    """The sum of x over the lanes before this one.

    >>> @cube
    ... def scan(x):
    ...     x[UNIT_POS] = plane_exclusive_sum(x[UNIT_POS])
    >>> x = np.array([3, 1, 4, 2])
    >>> scan[1, 4](x)
    >>> x
    array([0, 3, 4, 8])
    """


@device_only
def plane_all(condition: object) -> bool:
    """Whether the condition holds in every lane (`__all_sync`).

    >>> @cube
    ... def vote(x):
    ...     x[UNIT_POS] = plane_all(x[UNIT_POS] > 2)
    >>> x = np.array([3, 1, 4, 2])
    >>> vote[1, 4](x)
    >>> x
    array([0, 0, 0, 0])
    """


@device_only
def plane_any(condition: object) -> bool:
    """Whether the condition holds in some lane (`__any_sync`).

    >>> @cube
    ... def vote(x):
    ...     x[UNIT_POS] = plane_any(x[UNIT_POS] > 2)
    >>> x = np.array([3, 1, 4, 2])
    >>> vote[1, 4](x)
    >>> x
    array([1, 1, 1, 1])
    """


@device_only
def plane_ballot(condition: object) -> int:
    """A `u64` with a bit for each lane in which the condition holds (`__ballot_sync`).

    >>> @cube
    ... def vote(x):
    ...     x[UNIT_POS] = plane_ballot(x[UNIT_POS] > 2)
    >>> x = np.array([3, 1, 4, 2])
    >>> vote[1, 4](x)
    >>> x
    array([5, 5, 5, 5])
    """


@device_only
def plane_elect() -> bool:
    """True in the lowest lane that gets here, and false in the others.

    >>> @cube
    ... def mark(x):
    ...     if UNIT_POS >= 2 and plane_elect():
    ...         x[UNIT_POS] = 1
    >>> x = np.zeros(4, int)
    >>> mark[1, 4](x)
    >>> x
    array([0, 0, 1, 0])
    """


@device_only
def plane_broadcast(x: Same, lane: int) -> Same:
    """The x of one lane, in all of them. It is another name for `plane_shuffle`.

    >>> @cube
    ... def spread(x):
    ...     x[UNIT_POS] = plane_broadcast(x[UNIT_POS], 2)
    >>> x = np.array([3, 1, 4, 2])
    >>> spread[1, 4](x)
    >>> x
    array([4, 4, 4, 4])
    """


@device_only
def plane_shuffle(x: Same, lane: int) -> Same:
    """The x of that lane. Each unit may name another (`__shfl_sync`).

    >>> @cube
    ... def reverse(x):
    ...     x[UNIT_POS] = plane_shuffle(x[UNIT_POS], 3 - UNIT_POS)
    >>> x = np.array([3, 1, 4, 2])
    >>> reverse[1, 4](x)
    >>> x
    array([2, 4, 1, 3])
    """


@device_only
def plane_shuffle_xor(x: Same, lane: int) -> Same:
    """The x of lane `UNIT_POS_PLANE ^ lane` (`__shfl_xor_sync`).

    >>> @cube
    ... def swap_pairs(x):
    ...     x[UNIT_POS] = plane_shuffle_xor(x[UNIT_POS], 1)
    >>> x = np.array([3, 1, 4, 2])
    >>> swap_pairs[1, 4](x)
    >>> x
    array([1, 3, 2, 4])
    """


@device_only
def plane_shuffle_up(x: Same, lane: int) -> Same:
    """The x of lane `UNIT_POS_PLANE - lane` (`__shfl_up_sync`).

    >>> @cube
    ... def shift(x):
    ...     x[UNIT_POS] = plane_shuffle_up(x[UNIT_POS], 1)
    >>> x = np.array([3, 1, 4, 2])
    >>> shift[1, 4](x)
    >>> x
    array([3, 3, 1, 4])
    """


@device_only
def plane_shuffle_down(x: Same, lane: int) -> Same:
    """The x of lane `UNIT_POS_PLANE + lane` (`__shfl_down_sync`).

    >>> @cube
    ... def shift(x):
    ...     x[UNIT_POS] = plane_shuffle_down(x[UNIT_POS], 1)
    >>> x = np.array([3, 1, 4, 2])
    >>> shift[1, 4](x)
    >>> x
    array([1, 4, 2, 2])
    """
