"""NVRTC behind the disk cache."""

from __future__ import annotations

import struct

from cube_magic.backends.cuda import CudaSource, nvrtc, remarks
from cube_magic.diagnostics import InternalError
from cube_magic.pipeline import Options
from cube_magic.runtime import cache
from cube_magic.runtime.devices import nvidia
from cube_magic.runtime.errors import BackendUnavailable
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
    if not nvrtc.available():
        raise BackendUnavailable(
            f"{preface}NVRTC, which builds CUDA code, is not installed", nvidia.install_command()
        )
    major, minor = nvrtc.version()
    package = "nvidia-cuda-nvrtc-cu12" if major <= 12 else "nvidia-cuda-nvrtc"
    raise BackendUnavailable(
        f"{preface}NVRTC {major}.{minor} is too old to build for {target.name}",
        f"pip install --upgrade {package}",
    )
