"""The options of `@cube(...)`, of `kernel.options(...)` and of a cell's flags."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np

from cube_magic.runtime.devices import platform_named
from cube_magic.runtime.errors import ArgumentTypeError, ArgumentValueError
from cube_magic.runtime.shapes import Dim3, cube_dim_of
from cube_magic.targets import DEFAULT_TARGET, Target, target_named

_FEWEST_REGISTERS = 16


class KernelOptions(TypedDict, total=False):
    """As a user writes them, for type checkers."""

    backend: str | None
    arch: str | Target | None
    cube_dim: int | Sequence[int] | None
    checked: bool | None
    fast_math: bool | None
    max_registers: int | None
    reuse: bool | None


@dataclass(frozen=True)
class Settings:
    """None means that an option was not given."""

    backend: str | None = None
    arch: Target | None = None
    cube_dim: Dim3 | None = None
    checked: bool | None = None
    fast_math: bool | None = None
    max_registers: int | None = None
    reuse: bool | None = None

    @staticmethod
    def of(**options: Any) -> Settings:
        """Checks options as a user writes them."""
        for name in options:
            if name not in _READERS:
                raise ArgumentTypeError(f"unknown option `{name}`; the options are {', '.join(_READERS)}")
        given = {name: value for name, value in options.items() if value is not None}
        return Settings(**{name: _READERS[name](name, value) for name, value in given.items()})

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def over(self, defaults: Settings) -> Settings:
        return replace(defaults, **self.given())


def _arch(option: str, value: Any) -> Target:
    try:
        return value if isinstance(value, Target) else target_named(value)
    except ValueError as error:
        raise ArgumentValueError(str(error)) from None


def _switch(option: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_):
        raise ArgumentTypeError(f"`{option}` is True or False, not {value!r}")
    return bool(value)


def _registers(option: str, value: Any) -> int:
    most = DEFAULT_TARGET.max_registers_per_unit
    if not isinstance(value, int | np.integer):
        raise ArgumentTypeError(f"`{option}` is an int, not {value!r}")
    if not _FEWEST_REGISTERS <= value <= most:
        raise ArgumentValueError(f"`{option}` goes from {_FEWEST_REGISTERS} to {most}, so not {value}")
    return operator.index(value)


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "backend": lambda option, value: platform_named(value).name,
    "arch": _arch,
    "cube_dim": lambda option, value: cube_dim_of(value),
    "checked": _switch,
    "fast_math": _switch,
    "max_registers": _registers,
    "reuse": _switch,
}
