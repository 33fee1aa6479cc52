"""What NVIDIA's driver says of this machine. It needs no package, so it can tell that one is missing."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cube_magic import forking
from cube_magic.runtime.errors import BackendUnavailable
from cube_magic.runtime.system import packages
from cube_magic.targets import DEFAULT_TARGET, TARGETS, Target

NEW_DRIVER = "install a current driver from nvidia.com/drivers, and check it with nvidia-smi"
_NO_DEVICE = (34, 100)  # the toolkit's stub of the driver; a driver that sees no GPU
OLDEST_CAPABILITY = min(target.capability for target in TARGETS.values())
_RELAXED_CAPTURE = 2
_MULTIPROCESSORS, _MAJOR, _MINOR = 16, 75, 76
_TARGET_ATTRIBUTES = {
    "shared_per_multiprocessor": 81,
    "max_units_per_multiprocessor": 39,
    "max_cubes_per_multiprocessor": 106,
    "reserved_shared_per_cube": 111,
}


@dataclass(frozen=True)
class Card:
    name: str
    target: Target
    multiprocessors: int = 1


@dataclass(frozen=True)
class Driver:
    cuda_version: int = 0
    """The newest CUDA that it runs: 13 for 13.1."""
    cards: tuple[Card, ...] = ()
    problem: str = ""
    """Why a GPU that is there cannot be reached."""


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@functools.cache
def driver() -> Driver:
    try:
        library = _library()
    except OSError as error:
        return Driver(
            problem=f"its driver does not load ({error})" if os.path.exists("/dev/nvidiactl") else ""
        )
    status = library.cuInit(0)
    if status:
        return Driver(
            problem="" if status in _NO_DEVICE else f"its driver fails to start (CUDA error {status})"
        )
    cards = tuple(_card(library, number) for number in range(_ask(library.cuDeviceGetCount)))
    return Driver(_ask(library.cuDriverGetVersion) // 1000, cards)


def is_present() -> bool:
    return bool(driver().cards or driver().problem)


def present_target() -> Target:
    """What to lay a kernel out for if nothing says."""
    targets = (card.target for card in driver().cards)
    return next((target for target in targets if target.capability >= OLDEST_CAPABILITY), DEFAULT_TARGET)


@contextmanager
def beside_any_capture() -> Iterator[None]:
    """Lets this thread allocate while a graph is being captured, which would otherwise spoil the capture."""
    mode = ctypes.c_int(_RELAXED_CAPTURE)
    _library().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    try:
        yield
    finally:
        _library().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


def encode_tensor_map(*arguments: object) -> int:
    """The status of `cuTensorMapEncodeTiled`."""
    return int(_library().cuTensorMapEncodeTiled(*arguments))


def _card(library: ctypes.CDLL, number: int) -> Card:
    handle = _ask(library.cuDeviceGet, number)
    name = ctypes.create_string_buffer(256)
    library.cuDeviceGetName(name, len(name), handle)
    attribute = functools.partial(_ask, library.cuDeviceGetAttribute)
    capability = 10 * attribute(_MAJOR, handle) + attribute(_MINOR, handle)
    limits = {field: attribute(code, handle) for field, code in _TARGET_ATTRIBUTES.items()}
    target = TARGETS.get(f"sm_{capability}") or Target(capability, **limits)  # type: ignore[arg-type]
    return Card(name.value.decode(), target, attribute(_MULTIPROCESSORS, handle))


def _ask(function: ctypes._NamedFuncPointer, *arguments: int) -> int:
    answer = ctypes.c_int()
    function(ctypes.byref(answer), *arguments)
    return answer.value


def cuda_plan() -> packages.CudaPlan:
    return packages.cuda_plan(packages.installed(), driver().cuda_version)


def cuda_fix() -> str:
    """What brings the packages that a launch on this machine's GPU needs."""
    plan = cuda_plan()
    if plan.cuda > driver().cuda_version:
        return f"your other libraries are built for CUDA {plan.cuda}, so {NEW_DRIVER}"
    return packages.install_command(*plan.add, remove=plan.remove)


@functools.cache
@forking.deferred
def require_cupy() -> None:
    """Says why CuPy cannot reach a GPU, if that is so."""
    found = driver()
    if found.problem:
        raise BackendUnavailable(f"an NVIDIA GPU is present, but {found.problem}", NEW_DRIVER)
    if not found.cards:
        raise BackendUnavailable("no NVIDIA GPU is visible")
    present = f"the {found.cards[0].name} is present, but"
    if found.cuda_version < packages.OLDEST_CUDA:
        raise BackendUnavailable(
            f"{present} its driver is older than CUDA {packages.OLDEST_CUDA}", NEW_DRIVER
        )
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        # CuPy wraps the cause in a page of general advice.
        detail = " ".join(str(error.__cause__ or error).split())
        raise BackendUnavailable(f"{present} CuPy cannot use it ({detail})", cuda_fix()) from error
