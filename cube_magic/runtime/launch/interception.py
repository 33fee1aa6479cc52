"""Lets a notebook cell see, and steer, the launches that happen while it runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from cube_magic.language.function import CubeFunction
from cube_magic.runtime.settings import Settings
from cube_magic.runtime.shapes import Dim3

if TYPE_CHECKING:
    from cube_magic.runtime.compile.variants import Variant
    from cube_magic.simulator import Report


class Launch(NamedTuple):
    """One launch. It keeps no array alive."""

    variant: Variant
    cube_count: Dim3
    where: str | None
    """The device, as a person would name it. None if the kernel was refused for its shared memory."""
    report: Report | None = None
    """Set if it ran in the checking simulator."""


class Call(NamedTuple):
    """A launch with what it takes to repeat it."""

    launch: Launch
    function: CubeFunction
    settings: Settings
    """Those that were in force."""
    shape: Any
    """As it was given, so that its count can follow other settings."""
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass(eq=False)
class Interceptor:
    """Is in force, for all threads, from `start` to `stop` or inside a `with`."""

    defaults: Settings = field(default_factory=Settings)
    """For the options that a launched kernel does not set itself."""
    check: bool = False
    """Launches run in the checking simulator, and one with findings raises a FindingsError."""
    calls: dict[CubeFunction, Call] = field(default_factory=dict)
    """The last launch of each kernel, even if it faulted. Copies with other options count as the original."""

    def __post_init__(self) -> None:
        self.steers = self.check or bool(self.defaults.given())

    def start(self) -> Self:
        interceptors.append(self)
        return self

    def stop(self) -> None:
        if self in interceptors:
            interceptors.remove(self)

    __enter__ = start

    def __exit__(self, *exception: object) -> None:
        self.stop()


interceptors: list[Interceptor] = []
"""Only the last is in force."""
