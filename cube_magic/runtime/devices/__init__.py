"""Where kernels run. A back end is the module of its name here, whose `open_device()` gives a Device.

`open_device` is called once. If the back end cannot run on this machine it raises BackendUnavailable.
"""

from __future__ import annotations

import functools
import importlib
import os
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol, cast

from cube_magic import forking
from cube_magic.backends import SIMULATOR, Backend
from cube_magic.runtime.devices import vulkan
from cube_magic.runtime.errors import BackendUnavailable, BackendWarning, without_our_frames
from cube_magic.runtime.settings import backend_named
from cube_magic.runtime.shapes import Dim3
from cube_magic.runtime.system import nvidia

if TYPE_CHECKING:
    from cube_magic.runtime.arrays.arguments import Arguments
    from cube_magic.runtime.compile.compiled import CompiledKernel
    from cube_magic.runtime.devices.cuda.gpu import Gpu


class Program(Protocol):
    def run(self, cube_count: Dim3, arguments: Arguments) -> None:
        """Runs the kernel, prints through `printing.write`, and raises its KernelFault.

        The count is not zero and the arguments are checked. Only `cuda` sees arrays in a GPU's memory.
        """


class Device(Protocol):
    name: str
    """The back end's."""
    description: str
    """As a person would name it after the words "ran on"."""
    backend: Backend

    def load(self, compiled: CompiledKernel) -> Program:
        """Called once for each compiled kernel, which keeps the result."""


gpus: dict[int, Gpu] = {}
"""Those that have been opened, by their CUDA number."""
_others: dict[str, Device] = {}
_opening = forking.Lock()


def gpu(number: int | None) -> Gpu:
    """None stands for the calling thread's current GPU."""
    if number in gpus:
        return gpus[number]
    with forking.deferred:
        from cube_magic.runtime.devices import cuda

        return cuda.open_device(number)


def named(backend: str) -> Device:
    return gpu(None) if backend == "cuda" else _others.get(backend) or _open(backend)


def _open(backend: str) -> Device:
    with _opening:
        if backend not in _others:
            _others[backend] = importlib.import_module(f"{__name__}.{backend}").open_device()
        return _others[backend]


def as_gpu(device: Device) -> Gpu | None:
    """None for any but a CUDA device, whose launches alone can be pending or captured."""
    return cast("Gpu", device) if device.name == "cuda" else None


def default() -> Device:
    """Where a launch on host arrays runs if it names no back end."""
    chosen = os.environ.get("CUBE_BACKEND")
    return named(backend_named("CUBE_BACKEND", chosen) if chosen else best_backend())


@forking.deferred
def expected_default() -> str:
    """The name of the back end that `default` should give. Opens no device, and never fails for want of one."""
    if chosen := os.environ.get("CUBE_BACKEND"):
        return chosen.strip().lower()
    with suppress(BackendUnavailable):
        return "cuda" if nvidia.is_present() else "vulkan" if vulkan.has_hardware() else "cpu"
    return "cpu"


@forking.deferred
def described(backend: str) -> Backend:
    """Only Vulkan's depends on the device, so no other is opened."""
    from cube_magic.backends.cpu import CPU
    from cube_magic.backends.cuda import CUDA

    return (
        named(backend).backend if backend == "vulkan" else {"cpu": CPU, "cuda": CUDA}.get(backend, SIMULATOR)
    )


_INSTEAD = {"vulkan": "through Vulkan", "cpu": "on the CPU", "sim": "in the simulator, slowly,"}


@functools.cache
@forking.deferred
def best_backend() -> str:
    """The fastest that works. A faster one that should have worked is warned of."""
    best, problems = "sim", []
    for backend, is_present in (
        ("cuda", nvidia.is_present),
        ("vulkan", vulkan.has_hardware),
        ("cpu", lambda: True),
    ):
        try:
            if is_present():
                best = named(backend).name
                break
        except BackendUnavailable as error:
            problems.append(error)
    for problem in problems:
        message = f"Kernels run {_INSTEAD[best]} because {problem}"
        warnings.warn_explicit(message, BackendWarning, "<cube_magic>", 1)
    return best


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
    for device in list(gpus.values()):
        device.synchronize()
