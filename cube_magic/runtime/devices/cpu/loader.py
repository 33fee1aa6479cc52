"""Puts a kernel's object code, built or found in the disk cache, into this process."""

from __future__ import annotations

import ctypes
import hashlib
import struct
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from cube_magic import forking, ir
from cube_magic.analysis import references
from cube_magic.backends import cpu
from cube_magic.backends.cpu import native
from cube_magic.backends.cpu.launch import ENTRY
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.printer import print_kernel
from cube_magic.lowering import sections
from cube_magic.runtime.errors import BackendUnavailable
from cube_magic.runtime.system import cache

# A call through it releases the GIL.
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_SIZES = struct.Struct("<2Q")
"""Of frames and of stack. In a cache entry the names of the imports follow, then a zero, then the object code."""
_INSTEAD = 'launch it with `.on("sim")`, or set CUBE_BACKEND=sim'
_using_llvm = forking.Lock()


def _generator_digest() -> str:
    """Of all the code that turns lowered IR into LLVM IR."""
    folders = [Path(package.__path__[0]) for package in (cpu, ir)]
    files = [
        *(Path(str(module.__file__)) for module in (references, sections)),
        *(file for folder in folders for file in sorted(folder.glob("*.py*"))),
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


# The key holds the lowered IR and its generator, since generating takes several times as long as loading.
_KEY = ("cpu object 2", _generator_digest())


def _build(kernel: KernelIR) -> bytes:
    processor = native.host()
    source = cpu.generate(kernel, converts_f16=processor.converts_f16)
    sizes = _SIZES.pack(source.frame_bytes, native.stack_bytes(source.text))
    return sizes + " ".join(source.imports).encode() + b"\0" + native.build(source.text, processor)


def _link(code: bytes, imports: list[str]) -> Any:
    """With MCJIT, which llvmlite tests on every platform. It would crash at a missing symbol, so look first."""
    try:
        llvm.check_jit_execution()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), native.host().new_target_machine())
    except (OSError, RuntimeError) as error:
        raise BackendUnavailable(f"LLVM cannot load code into this process ({error})", _INSTEAD) from error
    if missing := [name for name in imports if not llvm.address_of_symbol(name)]:
        raise BackendUnavailable(f"the kernel needs `{missing[0]}`, which this C library lacks", _INSTEAD)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


class Library:
    """Its code is unloaded with it."""

    def __init__(self, kernel: KernelIR) -> None:
        with _using_llvm:
            key = (*_KEY, *native.host().key, print_kernel(kernel, lines=False))
            entry = cache.fetch(key, lambda: _build(kernel))
            imports, _, code = entry[_SIZES.size :].partition(b"\0")
            self._engine = _link(code, imports.decode().split())
            self._entry = _SIGNATURE(self._engine.get_function_address(ENTRY))
        self.frame_bytes, self.stack_bytes = _SIZES.unpack_from(entry)

    def run(self, launch: int, arena: int, frames: int) -> None:
        self._entry(launch, arena, frames)

    def __del__(self) -> None:
        with forking.deferred:  # unloading takes llvmlite's lock
            vars(self).pop("_engine", None)
