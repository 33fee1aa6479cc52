"""The GPUs that wgpu finds, the best first."""

from __future__ import annotations

import functools
import glob
import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from cube_magic.runtime.errors import BackendUnavailable
from cube_magic.runtime.system import packages

_BEST_FIRST = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU")
_DEVICE_FILES = ("/dev/dri/renderD*", "/dev/nvidiactl", "/dev/dxg")


def is_hardware(adapter: Any) -> bool:
    return adapter.info["adapter_type"] in _BEST_FIRST


@functools.cache
def _first_process() -> int:
    return os.getpid()


def require_no_fork() -> None:
    """A forked child lacks the threads of wgpu and the driver, and would wait for them for ever."""
    if _first_process() != os.getpid():
        fix = 'start processes with `multiprocessing.get_context("spawn")`, or use `kernel.on("cpu")`'
        raise BackendUnavailable("this process was forked from one that had started Vulkan", fix)


@functools.cache
def find() -> list[Any]:
    try:
        import wgpu
        from wgpu.backends.wgpu_native.extras import set_instance_extras
    except (ImportError, OSError) as error:
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == "wgpu"
        reason = "wgpu is not installed" if is_missing else f"wgpu does not load ({error})"
        raise BackendUnavailable(reason, packages.install_command(packages.WGPU)) from error
    require_no_fork()
    if "XDG_RUNTIME_DIR" not in os.environ:  # Mesa's layer would look for a display, and complain
        os.environ.setdefault("NODEVICE_SELECT", "1")
    with suppress(RuntimeError):  # the program has started wgpu itself
        set_instance_extras(backends=["Primary"])  # looking for OpenGL takes seconds
    found = [each for each in wgpu.gpu.enumerate_adapters_sync() if each.info["backend_type"] == "Vulkan"]
    return sorted(found, key=lambda a: _BEST_FIRST.index(a.info["adapter_type"]) if is_hardware(a) else 9)


def may_have_hardware() -> bool:
    """Spares a machine with no GPU the second that it takes to load wgpu and the drivers."""
    return sys.platform == "win32" or any(map(glob.glob, _DEVICE_FILES))


def has_hardware() -> bool:
    return may_have_hardware() and find_spec("wgpu") is not None and any(map(is_hardware, find()))
