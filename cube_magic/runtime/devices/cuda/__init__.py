"""NVIDIA GPUs, through CuPy. This module finds out whether they can be used; the others import CuPy."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING

from cube_magic.backends.cuda import nvrtc
from cube_magic.runtime import devices
from cube_magic.runtime.cubins import require_nvrtc
from cube_magic.runtime.devices import nvidia
from cube_magic.runtime.errors import BackendUnavailable

if TYPE_CHECKING:
    from cube_magic.runtime.devices.cuda.gpu import Gpu

_OLDEST_CUDA = 12
_NEW_DRIVER = "install a current driver from nvidia.com/drivers, and check it with nvidia-smi"
_opening = threading.Lock()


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
        raise BackendUnavailable(f"an NVIDIA GPU is present, but {driver.problem}", _NEW_DRIVER)
    if not driver.cards:
        raise BackendUnavailable(
            "no NVIDIA GPU is visible", f"on a machine that has one, {nvidia.install_command()}"
        )
    present = f"the {driver.cards[0].name} is present, but"
    if driver.cuda_version < _OLDEST_CUDA:
        raise BackendUnavailable(f"{present} its driver is older than CUDA {_OLDEST_CUDA}", _NEW_DRIVER)
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        detail = str(error).strip().partition("\n")[0]
        raise BackendUnavailable(
            f"{present} CuPy cannot use it ({detail})", nvidia.install_command()
        ) from error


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
            # Of two that are installed, the newer is loaded.
            f"pip uninstall nvidia-cuda-nvrtc && {nvidia.install_command()}",
        )
