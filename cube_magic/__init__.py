"""GPU kernels in Python syntax, with shared memory that is packed safely and shown in a picture."""

from importlib import import_module as _import_module
from typing import Any as _Any

from cube_magic.diagnostics import CompileError, KernelFault
from cube_magic.language import EXPORTS as _LANGUAGE

# Each is imported when it is first used, so that `import cube_magic` stays light.
_ON_DEMAND = {
    "cube": "runtime.kernel",
    "Kernel": "runtime.kernel",
    "to_vulkan": "runtime.devices.vulkan.arrays",
    "synchronize": "runtime.devices",
    "autotune": "runtime.autotune",
    "BackendUnavailable": "runtime.errors",
    "BackendWarning": "runtime.errors",
    "CompileWarning": "runtime.errors",
    "pack": "allocator.packing",
}

globals().update(_LANGUAGE)

__all__ = ["CompileError", "KernelFault"]
__all__ += [*_ON_DEMAND, *_LANGUAGE]


def __getattr__(name: str) -> _Any:
    if name == "kernels":
        return _import_module(f"{__name__}.kernels")
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(_import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)


def load_ipython_extension(shell: _Any) -> None:
    _import_module(f"{__name__}.notebook").load_ipython_extension(shell)


def unload_ipython_extension(shell: _Any) -> None:
    _import_module(f"{__name__}.notebook").unload_ipython_extension(shell)
