"""Where the launches of a library function will go, which decides the kernels that it can use."""

from __future__ import annotations

from typing import NamedTuple

from cube_magic.kernels.arrays import Operand
from cube_magic.kernels.device.common import copy_padded
from cube_magic.runtime.devices.interface import Device
from cube_magic.targets import Target


class Destination(NamedTuple):
    device: Device
    targets: tuple[Target, ...]
    """What a kernel must suit: the NVIDIA GPU's architecture, and any that a cell names. Empty with no such GPU."""

    @staticmethod
    def of(*operands: Operand) -> Destination:
        launcher = copy_padded._launcher.steered()  # any kernel with no options of its own would do
        device = launcher.device([operand.view for operand in operands])
        own, named = device.target, launcher.settings.arch
        return Destination(device, (own, named or own) if own else ())
