"""NVIDIA GPUs, through CuPy. This module finds out whether they can be used; the others import CuPy."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from cube_magic import forking
from cube_magic.backends.cuda import nvrtc
from cube_magic.runtime import devices
from cube_magic.runtime.compile.cubins import require_nvrtc
from cube_magic.runtime.errors import BackendUnavailable
from cube_magic.runtime.system import nvidia
from cube_magic.runtime.system.packages import OLDEST_CUDA

if TYPE_CHECKING:
    from cube_magic.runtime.devices.cuda.gpu import Gpu

_opening = forking.Lock()


def open_device(number: int | None = None) -> Gpu:
    _require_software()
    from cube_magic.runtime.devices.cuda.gpu import Gpu, current_number

    number = current_number() if number is None else number
    with _opening:
        if number not in devices.gpus:
            card = nvidia.driver().cards[number]
            _require_support(card)
            devices.gpus[number] = Gpu(number, card)
        return devices.gpus[number]


@functools.cache
def _require_software() -> None:
    driver = nvidia.driver()
    if driver.problem:
        raise BackendUnavailable(f"an NVIDIA GPU is present, but {driver.problem}", nvidia.NEW_DRIVER)
    if not driver.cards:
        raise BackendUnavailable("no NVIDIA GPU is visible")
    present = f"the {driver.cards[0].name} is present, but"
    if driver.cuda_version < OLDEST_CUDA:
        raise BackendUnavailable(f"{present} its driver is older than CUDA {OLDEST_CUDA}", nvidia.NEW_DRIVER)
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        # CuPy wraps the cause in a page of general advice.
        detail = " ".join(str(error.__cause__ or error).split())
        raise BackendUnavailable(f"{present} CuPy cannot use it ({detail})", nvidia.cuda_fix()) from error


def _require_support(card: nvidia.Card) -> None:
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
