"""Which launches share a winner, and which of those can trust it without another trial."""

from __future__ import annotations

import functools
import itertools
import math
from bisect import bisect_left
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cube_magic.ir.types import WIDEST_ACCESS
from cube_magic.language.parameters import Special
from cube_magic.language.snapshot import fingerprint
from cube_magic.runtime.arrays.libraries import view_of
from cube_magic.runtime.autotune.space import Config, Space
from cube_magic.runtime.devices.interface import Device
from cube_magic.runtime.launch.binding import inferred_spec
from cube_magic.runtime.shapes import Covering, Dim3, cube_count_of, cube_dim_of

_ROUNDEST = 1 << 12
"""Stands for the powers of two that the source spells out."""
_MOST_FACTORS = 3


class Problem(NamedTuple):
    bucket: tuple[Hashable, ...]
    """What decides speed: sizes count by their powers of two. Its `repr` is in the keys of the disk cache."""
    fit: tuple[Hashable, ...]
    """What decides whether a configuration can take the arrays and covers them."""


def sizes_in(config: Config) -> list[int]:
    values = (part for value in config.values() for part in (value if isinstance(value, tuple) else (value,)))
    return [int(value) for value in values if isinstance(value, int | np.integer) and value > 1]


class Classifier:
    def __init__(self, configs: list[Config]) -> None:
        tiles = {
            math.prod(factors)
            for config in configs
            for count in range(_MOST_FACTORS + 1)
            for factors in itertools.combinations(sizes_in(config), count)
        }
        self._smallest = min(configs, key=lambda config: math.prod(sizes_in(config)))
        self._fit_of = functools.lru_cache(1024)(
            functools.partial(_fit, sorted(tiles), math.lcm(_ROUNDEST, *tiles))
        )

    def classify(self, space: Space, shape: Any, arguments: Mapping[str, Any]) -> tuple[Problem, Device]:
        launcher = space.kernel._launcher.steered()
        parts = shape if isinstance(shape, tuple) else (shape,)
        fixed_size = "cube_dim" not in space.tuned and not any(map(callable, parts[1:]))
        bucket: list[Any] = [*map(cube_dim_of, parts[1:2])] if fixed_size else []
        units = math.prod(bucket[0]) if bucket else 1
        fit: list[Hashable] = [
            _text_of(part) for part in parts if callable(part) or isinstance(part, Covering)
        ]
        count = shape if "cube_dim" in space.tuned or not parts else parts[0]
        if callable(count):  # It may cap the count, which the smallest tiles meet first.
            count = space.configured(self._smallest, shape, dict(arguments)).count
        cubes = (1, 1, 1) if callable(count) or isinstance(count, Covering) else cube_count_of(count)
        views = []
        for name, value in sorted(arguments.items()):
            if name in space.comptime:
                bucket.append((name, fingerprint(value)))
            elif view := view_of(value):
                views.append(view)
                packed = view.strides[-1:] == (view.dtype.itemsize,)
                bucket.append((name, view.dtype, packed, *map(int.bit_length, view.shape)))
                fit += (
                    math.gcd(WIDEST_ACCESS, view.address, *view.strides[:-1]),
                    self._fit_of(view.shape, units, cubes),
                )
            elif inferred_spec(value) is Special.COMPTIME:
                bucket.append((name, fingerprint(value)))
            else:
                bucket.append((name, value.bit_length() if isinstance(value, int) else type(value).__name__))
                if isinstance(value, int | np.integer):
                    fit.append(self._fit_of((int(value),), units, cubes))
        device = launcher.device(views)
        return Problem((device.description, launcher.settings, *bucket), tuple(fit)), device


def _fit(tiles: list[int], multiple: int, sizes: tuple[int, ...], units: int, cubes: Dim3) -> Hashable:
    """Sizes are alike if the same tiles divide them and the same ones hold them, times the cube's size or not.

    Unless the launch is by `over`, the same ones must hold each cube's share too.
    So there are few kinds, however many lengths a program goes through.
    """
    parts = [among * each for among in (1, *cubes, math.prod(cubes)) for each in (1, units)]
    return tuple(
        (math.gcd(size, multiple * units), *(bisect_left(tiles, -(-size // max(part, 1))) for part in parts))
        for size in sizes
    )


def _text_of(function: Any) -> Hashable:
    """Another way to count cubes may leave some out."""
    code = getattr(function, "__code__", None)
    return (code.co_code, code.co_names, code.co_consts) if code else None
