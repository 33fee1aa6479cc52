"""A widget for each compile-time value, and the values that it offers."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

import ipywidgets as widgets

from cube_magic.inspector import words
from cube_magic.ir.types import SCALARS, Scalar
from cube_magic.runtime.shapes import Dim3
from cube_magic.targets import DEFAULT_TARGET

_LONGEST_TUPLE = 4
_DEEPEST = 2
"""Fields of fields, as in `T.share[0]`."""
_REACH = 4
_SMALL = 8


def controls_for(comptime: Mapping[str, Any]) -> dict[str, Any]:
    """A record or a short tuple has one for each field, under a name such as `T.share[0]`."""
    leaves = (leaf for name, value in comptime.items() for leaf in _leaves(name, value))
    return {name: control for name, value in leaves if (control := _control(name, value))}


def with_values(name: str, value: Any, chosen: Mapping[str, Any]) -> Any:
    """The value, with what was chosen for it or for its fields. If nothing differs, the same object."""
    fields = _fields(name, value)
    if not fields:
        return chosen[name] if name in chosen and chosen[name] != value else value
    new = {key: with_values(path, part, chosen) for key, (path, part) in fields.items()}
    if all(new[key] is part for key, (_, part) in fields.items()):
        return value
    if dataclasses.is_dataclass(value):
        return dataclasses.replace(value, **new)  # type: ignore[type-var]
    return value._replace(**new) if hasattr(value, "_fields") else tuple(new.values())


def _fields(name: str, value: Any) -> dict[Any, tuple[str, Any]]:
    """The name of each field's control, and its value."""
    if name.count(".") + name.count("[") == _DEEPEST:
        return {}
    if type(value) is tuple:
        return (
            {n: (f"{name}[{n}]", part) for n, part in enumerate(value)}
            if len(value) <= _LONGEST_TUPLE
            else {}
        )
    if isinstance(value, tuple):
        keys = getattr(value, "_fields", ())
    elif dataclasses.is_dataclass(type(value)) and not type(value).__module__.startswith("cube_magic."):
        keys = [field.name for field in dataclasses.fields(value) if field.init]
    else:
        keys = ()
    return {key: (f"{name}.{key}", getattr(value, key)) for key in keys}


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    fields = _fields(name, value)
    if not fields:
        yield name, value
    for path, part in fields.values():
        yield from _leaves(path, part)


def _control(name: str, value: Any) -> Any:
    """None for a value that cannot be chosen, such as a function. The picture's first card has it."""
    options = [(words.value(choice), choice) for choice in values_like(value)]
    if type(value) is int:
        return widgets.SelectionSlider(
            description=name, options=options, value=value, continuous_update=False
        )
    if options:
        return widgets.Dropdown(description=name, options=options, value=value)
    if type(value) is float and math.isfinite(value):  # JSON has no infinity
        return widgets.FloatText(description=name, value=value, continuous_update=False)
    if type(value) is str:
        return widgets.Text(description=name, value=value, continuous_update=False)
    return None


def values_like(value: Any) -> list[Any]:
    """Empty for a value that has no natural neighbours."""
    if type(value) is bool:
        return [False, True]
    if isinstance(value, Scalar):
        return [scalar for scalar in SCALARS if scalar.is_float == value.is_float and scalar is not value] + [
            value
        ]
    if isinstance(value, Enum):
        return list(dict.fromkeys([*type(value), value]))  # a union of flags is no member
    if type(value) is not int:
        return []
    if value < _SMALL:
        return sorted(
            {*range(min(value, 1), _SMALL + 1), 12, 16} if value >= -_SMALL else range(value - 4, value + 5)
        )
    # Powers of two, and the sizes halfway between them.
    sizes = (base << shift for base in (2, 3) for shift in range(value.bit_length() + 2))
    return sorted({value, *(size for size in sizes if value <= size * _REACH and size <= value * _REACH)})


def cube_sizes(size: Dim3) -> list[Dim3]:
    """Sizes with as many axes. With two or three, x stays unless the cube is square."""
    x, y, z = size
    if y == z == 1:
        sizes = {(units, 1, 1) for units in (32, 64, 128, 192, 256, 384, 512, 768, 1024)}
    else:
        sizes = {(x, 1 << shift, z) for shift in range(8)} | {
            (side, side, z) for side in (8, 16, 32) if x == y
        }
    allowed = {
        s
        for s in sizes
        if DEFAULT_TARGET.plane_dim <= s[0] * s[1] * s[2] <= DEFAULT_TARGET.max_units_per_cube
    }
    return sorted({size, *allowed}, key=lambda s: (s[0] * s[1] * s[2], s))
