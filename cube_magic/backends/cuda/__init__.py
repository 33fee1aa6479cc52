"""Lowered IR to CUDA C++, and that to a cubin. Nothing here runs a kernel."""

from cube_magic.backends import Backend
from cube_magic.backends.cuda import nvrtc
from cube_magic.backends.cuda.source import CudaSource, generate
from cube_magic.lowering.aligned_barriers import align_barriers
from cube_magic.lowering.plane_masks import mask_planes

CUDA = Backend("cuda", lowerings=(align_barriers, mask_planes))

__all__ = ["CUDA", "CudaSource", "generate", "nvrtc"]
