"""The shape of a launch: how many cubes, of how many units."""

from __future__ import annotations

import math
import operator
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from cube_magic.runtime.errors import ArgumentTypeError, ArgumentValueError, LimitError
from cube_magic.targets import Target

Dim3 = tuple[int, int, int]

_ROUND_UP = ". `cdiv(n, size)` divides and rounds up; get it with `from cube_magic import cdiv`"


@dataclass
class Covering:
    """The cube count of `kernel.over(points)`: enough to give each point a unit, whatever the cube's size."""

    points: Any


class Names(SimpleNamespace):
    """What a function in a shape is called with: `c.TILE`, or as in Triton `c["TILE"]`."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def has_functions(shape: Any) -> bool:
    return any(map(callable, shape)) if isinstance(shape, tuple) else callable(shape)


def evaluated(shape: Any, values: Mapping[str, Any], default_cube_dim: Dim3 | None = None) -> Any:
    """The shape with its functions called. The count's sees `cube_dim` too, unless a value has that name."""
    if isinstance(shape, tuple) and len(shape) == 2:
        count, dim = shape
        dim = dim(Names(**values)) if callable(dim) else dim
        return count(Names(**{"cube_dim": dim, **values})) if callable(count) else count, dim
    if callable(shape) and default_cube_dim:
        return evaluated((shape, _spelled(default_cube_dim)), values)
    return shape


def count_follows(shape: Any) -> bool:
    """Whether the cube count is worked out anew for other arguments or another size of cube."""
    count = shape[0] if isinstance(shape, tuple) else shape
    return callable(count) or isinstance(count, Covering)


def resized(shape: Any, cube_dim: Dim3) -> tuple[Any, Any]:
    """The shape for another size of cube, which is spelled as the old one was, since a function may read it."""
    count, old = shape if isinstance(shape, tuple) else (shape, None)
    return count, _spelled(cube_dim, len(old) if isinstance(old, tuple | list) else 0)


def _spelled(cube_dim: Dim3, least_axes: int = 0) -> int | tuple[int, ...]:
    x, y, z = cube_dim
    return cube_dim[: max(least_axes, 3 if z > 1 else 2 if y > 1 else 0)] or x


def launch_shape(
    kernel: str, subscript: Any, default_cube_dim: Dim3 | None = None
) -> tuple[Any, Dim3 | None]:
    """The count in `kernel[subscript]` as it was given, and the cube's size. None leaves that to the compiler."""
    if not isinstance(subscript, tuple) and (default_cube_dim or isinstance(subscript, Covering)):
        return subscript, default_cube_dim
    if isinstance(subscript, tuple) and len(subscript) == 2:
        return subscript[0], cube_dim_of(subscript[1])
    message = f"launch with `{kernel}[cube_count, cube_dim](...)`, each an int or a tuple of up to three"
    if isinstance(subscript, tuple) and len(subscript) > 2:
        message += ". The stream is the arrays' current one, and shared memory is sized for you"
    raise ArgumentTypeError(message)


def cube_count_of(given: Any, cube_dim: Dim3 = (1, 1, 1)) -> Dim3:
    if not isinstance(given, Covering):
        return _three("cube_count", given, least=0)
    points = _three("the size in `over(...)`", given.points, least=0)
    x, y, z = (-(-size // units) for size, units in zip(points, cube_dim))
    return x, y, z


def cube_dim_of(given: Any) -> Dim3:
    return _three("cube_dim", given, least=1)


def _three(what: str, given: Any, least: int) -> Dim3:
    parts = given if isinstance(given, tuple | list) else (given,)
    try:
        sizes = [operator.index(part) for part in parts]
    except TypeError:
        cure = _ROUND_UP if any(isinstance(p, float) for p in parts) else ""
        raise ArgumentTypeError(
            f"{what} must be an int or a tuple of up to three ints, not {reprlib.repr(given)}{cure}"
        ) from None
    if not 1 <= len(sizes) <= 3:
        raise ArgumentValueError(f"{what} has one to three axes, not {len(sizes)}: {reprlib.repr(given)}")
    if min(sizes) < least:
        raise ArgumentValueError(f"{what} must be at least {least} on each axis, not {given}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


def check_limits(cube_count: Dim3, cube_dim: Dim3, target: Target) -> None:
    units = math.prod(cube_dim)
    if units > target.max_units_per_cube:
        raise LimitError(
            f"cube_dim {cube_dim} makes {units:,} units, and a cube holds at most "
            f"{target.max_units_per_cube:,}. The order is `kernel[cube_count, cube_dim]`"
        )
    for what, sizes, limits in (
        ("cube_dim", cube_dim, target.max_cube_dim),
        ("cube_count", cube_count, target.max_cube_count),
    ):
        for axis, size, limit in zip("xyz", sizes, limits):
            if size > limit:
                raise LimitError(f"{what} is {size:,} along {axis}, and the limit there is {limit:,}")
