"""The CUDA calls that it takes to read an array on a GPU."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cube_magic.runtime.errors import ArgumentTypeError
from cube_magic.runtime.system import nvidia


def _runtime() -> Any:
    nvidia.require_cupy()
    return sys.modules["cupy"].cuda.runtime


def current_gpu() -> int:
    number: int = _runtime().getDevice()
    return number


@contextmanager
def using(gpu: int) -> Iterator[None]:
    runtime = _runtime()
    previous = runtime.getDevice()
    runtime.setDevice(gpu)  # even if it is the same: a new thread has no context yet
    try:
        yield
    finally:
        if previous != gpu:
            runtime.setDevice(previous)


def cupy_stream(gpu: int) -> int:
    stream: int = sys.modules["cupy"].cuda.get_current_stream(gpu).ptr
    return stream


def gpu_holding(address: int) -> int:
    number: int = _runtime().pointerGetAttributes(address).device if address else current_gpu()
    if number < 0:
        raise ArgumentTypeError("it has a CUDA array interface, but CUDA does not know its memory")
    return number
