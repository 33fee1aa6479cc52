"""Where a unit is

A unit is a thread, a plane a warp, and a cube a block. A name with no `_X`, `_Y` or `_Z` counts over all three axes,
with x fastest.

>>> @cube
... def where(x):
...     x[ABSOLUTE_POS] = 10 * CUBE_POS + UNIT_POS
>>> x = np.zeros(4, int)
>>> where[2, 2](x)
>>> x
array([ 0,  1, 10, 11])
"""

from typing import cast

from cube_magic.language.intrinsics import Position


def _position(name: str, meaning: str) -> int:
    """In a kernel, it is an integer."""
    return cast(int, Position(name, f"{meaning}."))


def _with_axes(name: str, meaning: str) -> list[int]:
    whole = _position(name, f"{meaning}, over all three axes with x fastest")
    along = [_position(f"{name}_{axis}", f"{meaning}, along {axis.lower()}") for axis in "XYZ"]
    return [whole, *along]


UNIT_POS, UNIT_POS_X, UNIT_POS_Y, UNIT_POS_Z = _with_axes(
    "UNIT_POS", "The unit's position in its cube (`threadIdx`)"
)
CUBE_POS, CUBE_POS_X, CUBE_POS_Y, CUBE_POS_Z = _with_axes(
    "CUBE_POS", "The cube's position in the grid (`blockIdx`)"
)
CUBE_DIM, CUBE_DIM_X, CUBE_DIM_Y, CUBE_DIM_Z = _with_axes(
    "CUBE_DIM", "The cube's size in units (`blockDim`), known at compile time"
)
CUBE_COUNT, CUBE_COUNT_X, CUBE_COUNT_Y, CUBE_COUNT_Z = _with_axes(
    "CUBE_COUNT", "The grid's size in cubes (`gridDim`)"
)
ABSOLUTE_POS, ABSOLUTE_POS_X, ABSOLUTE_POS_Y, ABSOLUTE_POS_Z = _with_axes(
    "ABSOLUTE_POS", "The unit's position in the whole grid"
)
PLANE_DIM = _position("PLANE_DIM", "The units in a plane (`warpSize`), known at compile time")
PLANE_POS = _position("PLANE_POS", "Which plane of its cube the unit is in")
UNIT_POS_PLANE = _position("UNIT_POS_PLANE", "The unit's lane in its plane")
