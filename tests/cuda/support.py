"""Compiling for a GPU that need not be there."""

import pytest

from cube_magic.backends.cuda import nvrtc
from cube_magic.targets import TARGETS

needs_nvrtc = pytest.mark.skipif(not nvrtc.available(), reason="needs NVRTC")


def body_of(compiled):
    """The kernel's own C++, without its prelude and comments."""
    lines = compiled.cuda_source.partition("__global__")[2].splitlines()
    return "\n".join(line for line in lines if not line.lstrip().startswith("//"))


def buildable(arch):
    if not nvrtc.builds_for(TARGETS[arch]):
        pytest.skip(f"needs an NVRTC that knows {arch}")
    return TARGETS[arch]


def ptx_of(compiled, arch="sm_90"):
    target = buildable(arch)
    return nvrtc.ptx(
        compiled._variant.cuda(target).text, nvrtc.flags(target, compiled._variant.kernel.fast_math)
    )
