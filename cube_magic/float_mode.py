"""Keeps the host's floating-point mode out of kernels.

A thread can be set to flush denormals or to round another way, as by `torch.set_flush_denormal` or a library
built with `-ffast-math`, and the threads that it starts inherit that. Python, NumPy, LLVM and our machine code
all obey it. So whatever compiles, converts an argument or runs a kernel does it in IEEE 754's default mode.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_LEAST_NORMAL = sys.float_info.min
_A_BIT_MORE = 1.5 * _LEAST_NORMAL
_OVER_HALF_AN_ULP, _UNDER_HALF_AN_ULP = 0.75 * sys.float_info.epsilon, 0.25 * sys.float_info.epsilon


def is_default_mode() -> bool:
    """Whether this thread keeps denormals and rounds to nearest. Trying it is cheaper than a call into C."""
    return _A_BIT_MORE - _LEAST_NORMAL > 0.0 and 1.0 + _OVER_HALF_AN_ULP > 1.0 + _UNDER_HALF_AN_ULP


def in_default_mode(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a function run in that mode, and give the caller's own back afterwards."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if is_default_mode():
            return function(*args, **kwargs)
        with _switched():
            return function(*args, **kwargs)

    return call


if sys.platform == "win32":
    _ROUNDING_AND_DENORMALS = 0x0300_0300

    @contextmanager
    def _switched() -> Iterator[None]:
        control = ctypes.cdll.ucrtbase._controlfp
        callers = control(0, 0)
        try:
            control(0, _ROUNDING_AND_DENORMALS)
            yield
        finally:
            control(callers, _ROUNDING_AND_DENORMALS)

else:
    _ROOM_FOR_FENV_T = 64

    @contextmanager
    def _switched() -> Iterator[None]:
        libm, callers = ctypes.CDLL(None), ctypes.create_string_buffer(_ROOM_FOR_FENV_T)
        # FE_DFL_ENV is a macro: an address on macOS, and -1 in glibc and musl.
        default = libm["_FE_DFL_ENV"] if sys.platform == "darwin" else ctypes.c_void_p(-1)
        libm.fegetenv(callers)
        try:
            libm.fesetenv(default)
            yield
        finally:
            libm.fesetenv(callers)
