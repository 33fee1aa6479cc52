"""The NumPy simulator as a device: it runs the final IR in the real arena."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from cube_magic.backends import SIMULATOR
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.devices.interface import Device, Platform, Program
from cube_magic.runtime.shapes import Dim3
from cube_magic.targets import DEFAULT_TARGET

if TYPE_CHECKING:
    from cube_magic.runtime.compile.variants import Variant


class Simulation(Program):
    def __init__(self, variant: Variant) -> None:
        from cube_magic.simulator import simulate

        self._simulate = partial(simulate, variant.kernel)

    def run(self, cube_count: Dim3, arguments: Arguments) -> None:
        self._simulate(cube_count, arguments.values())


class Simulator(Device):
    description = "the simulator"
    backend = SIMULATOR
    stands_in_for = DEFAULT_TARGET  # so that `check` sees the kernel that a GPU would run

    def load(self, variant: Variant) -> Simulation:
        return Simulation(variant)


class Sim(Platform[Simulator]):
    name = "sim"
    manner = "in the simulator, slowly,"

    def open(self, number: int = 0) -> Simulator:
        return Simulator()


PLATFORM = Sim()
