"""From CUDA C++ to a cubin, with NVIDIA's run-time compiler. It needs no GPU."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cube_magic.diagnostics import InternalError
from cube_magic.targets import Target

OLDEST = (12, 4)
"""The first with `--minimal` and `__maxnreg__`."""
_FIRST_WITH_CACHE = (12, 9)


@dataclass(frozen=True)
class Binary:
    cubin: bytes
    registers: int
    spill_bytes: int
    """Bytes of spill stores, for one unit."""
    local_bytes: int
    """The stack frame of one unit: local arrays that stayed in memory, and spills."""
    remarks: str = ""
    """The numbered lines of ptxas's log, which tell of code that it could not build as written."""


@functools.cache
def available() -> bool:
    try:
        version()
    except (ImportError, RuntimeError):
        return False
    return True


@functools.cache
def version() -> tuple[int, int]:
    major, minor = _call("nvrtcVersion")
    return major, minor


@functools.cache
def capabilities() -> frozenset[int]:
    (known,) = _call("nvrtcGetSupportedArchs")
    return frozenset(known)


def builds_for(target: Target) -> bool:
    return available() and version() >= OLDEST and target.capability in capabilities()


def flags(
    target: Target, fast_math: bool = False, max_registers: int | None = None, *, line_info: bool = False
) -> tuple[str, ...]:
    """C++20 is the first standard that defines shifts and narrowing of negative integers.

    `--minimal` leaves out textures and the device runtime, and so shortens every build. Where there is a
    driver NVRTC has a cache of its own, and a hit in it gives no log of registers and spills.
    """
    return (
        f"--gpu-architecture={target.machine}",
        "--std=c++20",
        "--minimal",
        "--ptxas-options=-v",
        *(["--no-cache"] if version() >= _FIRST_WITH_CACHE else []),
        *(["--use_fast_math"] if fast_math else []),
        *([f"--maxrregcount={max_registers}"] if max_registers else []),
        *(["--generate-line-info"] if line_info else []),
    )


def build(source_text: str, flags: Sequence[str]) -> Binary:
    cubin, log = _compile(source_text, flags, "CUBIN")

    def figure(pattern: str) -> int:
        return max(map(int, re.findall(pattern, log)), default=0)

    return Binary(
        cubin,
        registers=figure(r"Used (\d+) registers"),
        spill_bytes=figure(r"(\d+) bytes spill stores"),
        local_bytes=figure(r"(\d+) bytes stack frame"),
        remarks="\n".join(re.findall(r"\(C\d{4}\).*", log)),
    )


def ptx(source_text: str, flags: Sequence[str]) -> str:
    return _compile(source_text, flags, "PTX")[0].rstrip(b"\0").decode()


def _compile(source_text: str, flags: Sequence[str], product: str) -> tuple[bytes, str]:
    (program,) = _call("nvrtcCreateProgram", source_text.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = _bindings().nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
        log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status:
            raise InternalError(
                f"NVRTC {version()} refused the generated code, with {' '.join(flags)}:\n{log}"
            )
        return _fetch(program, product), log
    finally:
        _call("nvrtcDestroyProgram", program)


def _fetch(program: Any, product: str) -> bytes:
    (size,) = _call(f"nvrtcGet{product}Size", program)
    contents = bytearray(size)
    _call(f"nvrtcGet{product}", program, contents)
    return bytes(contents)


def _call(function: str, *arguments: Any) -> list[Any]:
    status, *results = getattr(_bindings(), function)(*arguments)
    if status:
        raise RuntimeError(f"{function} failed: {status.name}")
    return list(results)


def _bindings() -> Any:
    from cuda.bindings import nvrtc

    return nvrtc
