"""Where kernels run: the list of platforms, and the choice among them."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from cube_magic import forking
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.copies import HOST, Copies
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices import cpu, cuda, sim, vulkan
from cube_magic.runtime.devices.interface import Device, Platform
from cube_magic.runtime.errors import (
    ArgumentValueError,
    BackendUnavailable,
    BackendWarning,
    without_our_frames,
)

if TYPE_CHECKING:
    from cube_magic.backends import Backend

R = TypeVar("R")

PLATFORMS: list[Platform[Device]] = [cuda.PLATFORM, vulkan.PLATFORM, cpu.PLATFORM, sim.PLATFORM]
"""The fastest first. The last works everywhere."""


def platform_named(name: Any, what: str = "backend") -> Platform[Device]:
    spelled = str(name).strip().lower()
    for platform in PLATFORMS:
        if platform.name == spelled:
            return platform
    names = ", ".join(platform.name for platform in PLATFORMS)
    raise ArgumentValueError(f"{what} is {name!r}, and the back ends are {names}")


def named(backend: str) -> Device:
    return platform_named(backend).device()


def choose(backend: str | None = None, views: Collection[View] = ()) -> Device:
    """Where a launch runs."""
    platform = _asked_for(backend, views) or fastest()
    return platform.device(next(filter(platform.holds, views), None))


@forking.deferred
def expected_backend(backend: str | None, views: Collection[View]) -> Backend:
    """That of the device that `choose` should give, for compiling on a machine where it may not open."""
    return (_asked_for(backend, views) or next(filter(_seems_present, PLATFORMS))).backend()


def _asked_for(backend: str | None, views: Collection[View]) -> Platform[Device] | None:
    if backend:
        return platform_named(backend)
    for platform in PLATFORMS:
        if any(map(platform.holds, views)):
            return platform
    chosen = os.environ.get("CUBE_BACKEND")
    return platform_named(chosen, "CUBE_BACKEND") if chosen else None


def _seems_present(platform: Platform[Device]) -> bool:
    with suppress(BackendUnavailable):
        return platform.is_present()
    return False


@functools.cache
@forking.deferred
def fastest() -> Platform[Device]:
    """Of those that work. A faster one that should have worked is warned of."""
    problems = []
    for platform in PLATFORMS:
        try:
            if platform.is_present():
                platform.device()
                break
        except BackendUnavailable as error:
            problems.append(error)
    for problem in problems:
        message = f"Kernels run {platform.manner} because {problem}"
        warnings.warn_explicit(message, BackendWarning, "<cube_magic>", 1)
    return platform


def within_reach(
    device: Device | None, arguments: Arguments, written: Collection[str], action: Callable[[Arguments], R]
) -> R:
    """Shows the action each array on the host or on the device, and leaves what it wrote in the caller's."""
    views = arguments.arrays.values()
    holders = (each.device(held) for each in PLATFORMS if (held := next(filter(each.holds, views), None)))
    others = [holder for holder in holders if holder is not device]
    if not others:
        return action(arguments)
    with ExitStack() as stack:
        for holder in others:
            arguments = stack.enter_context(holder.on_host(arguments, written))
        return action(arguments)


def host_copies(arguments: Arguments, names: Collection[str]) -> dict[str, View]:
    """Some of the arrays as they are now, wherever they are, with their strides and overlaps."""
    chosen = replace(arguments, arrays={name: arguments.arrays[name] for name in names})
    return within_reach(None, chosen, (), lambda on_host: Copies(on_host.arrays, HOST).fill().views)


@without_our_frames
def synchronize() -> None:
    """Waits for every kernel that has been launched, and raises the fault of one that had any.

    >>> @cube
    ... def double(x: Array[f32]):
    ...     x[UNIT_POS] *= 2
    >>> x = np.ones(4, np.float32)
    >>> double[1, 4](x)  # on device arrays, this returns at once
    >>> synchronize()
    >>> float(x[0])
    2.0
    """
    for platform in PLATFORMS:
        for device in list(platform.opened.values()):
            device.synchronize()
