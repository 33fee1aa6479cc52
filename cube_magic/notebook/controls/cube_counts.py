"""The shape of a launch under other settings, by a rule that the controls state."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from cube_magic.frontend.host.bytecode import names_read
from cube_magic.inspector import words
from cube_magic.notebook.subject import Subject
from cube_magic.runtime.errors import ArgumentValueError
from cube_magic.runtime.shapes import (
    Dim3,
    count_follows,
    cube_count_of,
    cube_dim_of,
    evaluated,
    has_functions,
    resized,
)

_BY_UNITS = "for as many units"
_COUNT = re.compile(r"[1-9]\d*(\s*([x×*]\s*|,\s+)[1-9]\d*){0,2}")
"""A comma needs a space after it, since `1,024` may be one number or two."""


class CubeCounts:
    """A count that the launch gave as a function, or by `over`, is asked again.

    A plain number stays, except along an axis on which the kernel numbers the units of the whole launch: there
    the number of units stays. A count that the user types takes its place.
    """

    def __init__(self, launched: Subject) -> None:
        assert launched.cube_count is not None
        self._launched = launched
        self._by_units = _axes_by_units(launched)
        self._given = self._as_launched = launched.comptime, launched.cube_dim, launched.cube_count
        self._is_typed = False

    @property
    def follows(self) -> bool:
        return count_follows(self._launched.shape)

    def size_at(self, comptime: Mapping[str, Any]) -> Dim3 | None:
        """None unless the launch gave the cube's size as a function."""
        shape = self._launched.shape
        if not (isinstance(shape, tuple) and callable(shape[1])):
            return None
        return cube_dim_of(self._evaluated((1, shape[1]), comptime)[1])

    def at(self, comptime: Mapping[str, Any], cube_dim: Dim3) -> tuple[Dim3, str]:
        """The count, and the rule that gave it in a few words."""
        values, size, count = self._given
        is_same = cube_dim == size and all(comptime[n] is v or comptime[n] == v for n, v in values.items())
        if self.follows and not is_same:
            shape = self._evaluated(resized(self._launched.shape, cube_dim), comptime)
            return cube_count_of(shape[0], cube_dim), "by the launch’s rule"
        x, y, z = (
            math.ceil(cubes * old / new) if by_units else cubes
            for cubes, old, new, by_units in zip(count, size, cube_dim, self._by_units)
        )
        if (x, y, z) != count:
            return (x, y, z), _BY_UNITS
        return count, "as typed" if self._is_typed else "as launched"

    def excess(self, comptime: Mapping[str, Any], cube_dim: Dim3) -> str:
        """What keeping the number of units asks of the launch's arrays, which the launch did not."""
        (count, rule), (_, size, given) = self.at(comptime, cube_dim), self._given
        if rule != _BY_UNITS:
            return ""
        if math.prod(count) > math.prod(given):
            return f"it takes more than {words.shape(given)} cubes, which the arrays may have no room for"
        units = math.prod(given) * math.prod(size)
        is_rounded_up = math.prod(count) * math.prod(cube_dim) > units
        return f"it does not divide {units:,} units, so the last cube needs a guard" * is_rounded_up

    def _evaluated(self, shape: tuple[Any, Any], comptime: Mapping[str, Any]) -> Any:
        if not has_functions(shape):
            return shape
        values = {**self._launched.arguments, **comptime}
        try:
            return evaluated(shape, values)
        except Exception as error:
            raise ArgumentValueError(f"the function in the launch’s `[...]` raised {error!r}") from None

    def type_in(self, text: str, comptime: Mapping[str, Any], cube_dim: Dim3) -> None:
        """Nothing at all goes back to the launch's count."""
        if not text.strip():
            self._given = self._as_launched
        elif _COUNT.fullmatch(text.strip("() ")):
            self._given = dict(comptime), cube_dim, cube_count_of([*map(int, re.findall(r"\d+", text))])
        else:
            raise ArgumentValueError(f"Cubes takes a count such as 1024 or 16 x 8, not {text!r}")
        self._is_typed = bool(text.strip())


def written(count: Dim3) -> str:
    """As the box takes it."""
    return words.shape(count).replace(",", "")


def _axes_by_units(launched: Subject) -> list[bool]:
    names = names_read(launched.kernel.function)
    source = "\n".join(launched.compiled.kernel.span.source.lines)
    return [
        not names.isdisjoint({"ABSOLUTE_POS", f"ABSOLUTE_POS_{axis}"})
        or bool(re.search(rf"CUBE_(POS|DIM)(_{axis})?\s*\*\s*CUBE_(?!\1)(POS|DIM)(_{axis})?\b", source))
        for axis in "XYZ"
    ]
