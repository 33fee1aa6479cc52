"""NVIDIA GPUs, through CuPy. This module finds out whether they can be used; the others import CuPy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cube_magic.runtime.arrays.cuda import current_gpu
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices.interface import Platform
from cube_magic.runtime.errors import BackendUnavailable
from cube_magic.runtime.system import nvidia

if TYPE_CHECKING:
    from cube_magic.backends import Backend
    from cube_magic.runtime.devices.cuda.gpu import Gpu


class Cuda(Platform["Gpu"]):
    name = "cuda"
    manner = "through CUDA"

    def open(self, number: int = 0) -> Gpu:
        nvidia.require_cupy()
        from cube_magic.runtime.devices.cuda.gpu import Gpu

        card = nvidia.driver().cards[number]
        _require_support(card)
        return Gpu(number, card)

    def backend(self) -> Backend:
        from cube_magic.backends.cuda import CUDA

        return CUDA

    def is_present(self) -> bool:
        return nvidia.is_present()

    def holds(self, view: View) -> bool:
        return view.gpu is not None

    def number_of(self, held: View | None) -> int:
        return current_gpu() if held is None or held.gpu is None else held.gpu


PLATFORM = Cuda()


def _require_support(card: nvidia.Card) -> None:
    from cube_magic.backends.cuda import nvrtc
    from cube_magic.runtime.compile.cubins import require_nvrtc

    if card.target.capability < nvidia.OLDEST_CAPABILITY:
        raise BackendUnavailable(
            f"the {card.name} is {card.target.name}, and the oldest that is supported is "
            f"sm_{nvidia.OLDEST_CAPABILITY}"
        )
    present, newest = f"the {card.name} is present, but ", nvidia.driver().cuda_version
    require_nvrtc(card.target, present)
    if nvrtc.version()[0] > newest:
        raise BackendUnavailable(
            f"{present}its driver runs CUDA {newest}, and NVRTC is {nvrtc.version()[0]}",
            nvidia.cuda_fix(),
        )
