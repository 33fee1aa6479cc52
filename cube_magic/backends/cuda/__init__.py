"""IR to CUDA C++, and that to a cubin. Nothing here runs a kernel."""

from cube_magic.backends import Backend
from cube_magic.backends.cuda import nvrtc
from cube_magic.backends.cuda.source import CudaSource, generate

CUDA = Backend("cuda")

__all__ = ["CUDA", "CudaSource", "generate", "nvrtc"]
