"""NVRTC behind the disk cache."""

from __future__ import annotations

import struct
import sys

from cube_magic.backends.cuda import CudaSource, nvrtc, remarks
from cube_magic.diagnostics import InternalError
from cube_magic.pipeline import Options
from cube_magic.runtime.errors import BackendUnavailable
from cube_magic.runtime.system import cache, nvidia, packages
from cube_magic.targets import Target

_FIGURES = struct.Struct("<3Q")


def build(source: CudaSource, target: Target, options: Options) -> nvrtc.Binary:
    """The cubin carries the Python lines, for Nsight Compute and compute-sanitizer."""
    require_nvrtc(target)
    text = source.with_line_directives()
    flags = nvrtc.flags(target, options.fast_math, options.max_registers, line_info=True)

    def run_nvrtc() -> bytes:
        try:
            binary = nvrtc.build(text, flags)
        except InternalError as error:
            raise remarks.refusal_in(str(error), source) or error from None
        figures = _FIGURES.pack(binary.registers, binary.spill_bytes, binary.local_bytes)
        return figures + binary.remarks.encode() + b"\0" + binary.cubin

    entry = cache.fetch(("cubin 2", str(nvrtc.version()), text, *flags), run_nvrtc)
    registers, spill_bytes, local_bytes = _FIGURES.unpack_from(entry)
    said, _, cubin = entry[_FIGURES.size :].partition(b"\0")
    return nvrtc.Binary(cubin, registers, spill_bytes, local_bytes, said.decode())


def require_nvrtc(target: Target, preface: str = "") -> None:
    """Says why nothing can be built for `target`, if that is so."""
    if nvrtc.builds_for(target):
        return
    if sys.platform == "darwin":
        raise BackendUnavailable("NVIDIA makes no NVRTC, which builds CUDA code, for macOS")
    if not nvrtc.available():
        reason = f"{preface}NVRTC, which builds CUDA code, is not installed"
        raise BackendUnavailable(reason, packages.install_command(*packages.NVRTC[nvidia.cuda_plan().cuda]))
    major, minor = nvrtc.version()
    reason = f"{preface}NVRTC {major}.{minor} is too old to build for {target.name}"
    _, compiler = packages.NVRTC[12 if major <= 12 else 13]
    raise BackendUnavailable(reason, packages.install_command("--upgrade", compiler))
