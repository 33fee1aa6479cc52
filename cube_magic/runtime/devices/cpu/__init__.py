"""The processor as a device: it runs native code on the caller's own arrays, on every core."""

from __future__ import annotations

import platform
import re
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from cube_magic.runtime.devices.interface import Device, Platform, Program
from cube_magic.runtime.errors import BackendUnavailable
from cube_magic.runtime.system import packages

if TYPE_CHECKING:
    from cube_magic.backends import Backend
    from cube_magic.runtime.compile.variants import Variant

OLDEST_LLVMLITE = (0, 45)
"""Earlier ones have typed pointers. An install keeps such a one, so as not to break the Numba beside it."""
_OLDEST = ".".join(map(str, OLDEST_LLVMLITE))
_OLDEST_NUMBA = (0, 62)
"""The first that takes that llvmlite."""


class Processor(Device):
    description = "the CPU"

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def load(self, variant: Variant) -> Program:
        from cube_magic.runtime.devices.cpu.program import NativeProgram

        return NativeProgram(variant.result.lowered(self.backend))


class Cpu(Platform[Processor]):
    name = "cpu"
    manner = "on the CPU"

    def open(self, number: int = 0) -> Processor:
        _require_llvm()
        return Processor(self.backend())

    def backend(self) -> Backend:
        from cube_magic.backends.cpu import CPU

        return CPU


PLATFORM = Cpu()


def _require_llvm() -> None:
    try:
        version = import_module("llvmlite").__version__
        if _release(version) < OLDEST_LLVMLITE:
            reason = f"the CPU back end needs llvmlite {_OLDEST} or later, and {version} is installed"
            raise BackendUnavailable(reason, _fix())
        binding = import_module("llvmlite.binding")
    except (ImportError, OSError) as error:
        raise BackendUnavailable(f"llvmlite does not load ({error})", _fix()) from error
    try:
        binding.check_jit_execution()
    except OSError as error:
        reason = f"this system does not let a process run the code that it makes ({error.strerror})"
        raise BackendUnavailable(reason, "set CUBE_BACKEND=sim") from error


def _fix() -> str:
    machine, installed = (sys.platform, platform.machine()), packages.installed()
    if (machine == ("darwin", "x86_64") and sys.version_info >= (3, 14)) or (
        machine == ("win32", "ARM64") and sys.version_info < (3, 12)
    ):
        return "use Python 3.13, since llvmlite has no wheel for this Python on this machine"
    if _release(installed.get("llvmlite", "0")) >= OLDEST_LLVMLITE:
        wanted = ["--force-reinstall", f"llvmlite=={installed['llvmlite']}"]
    elif "numba" not in installed:
        wanted = [f"llvmlite>={_OLDEST}"]
    else:
        # Each Numba takes one llvmlite. The newest would leave behind what is built on it, such as numba-cuda.
        wanted = ["numba=={}.{}.*".format(*max(_release(installed["numba"]), _OLDEST_NUMBA))]
    return packages.install_command("--only-binary=llvmlite", *wanted)


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
