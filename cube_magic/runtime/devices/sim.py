"""The NumPy simulator as a device: it runs the final IR in the real arena."""

from __future__ import annotations

from dataclasses import dataclass

from cube_magic.backends import SIMULATOR
from cube_magic.ir.nodes import Kernel
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.compile.compiled import CompiledKernel
from cube_magic.runtime.shapes import Dim3
from cube_magic.simulator import simulate


@dataclass(frozen=True)
class Simulation:
    kernel: Kernel

    def run(self, cube_count: Dim3, arguments: Arguments) -> None:
        simulate(self.kernel, cube_count, arguments.values())


class Simulator:
    name = "sim"
    description = "the simulator"
    backend = SIMULATOR

    def load(self, compiled: CompiledKernel) -> Simulation:
        return Simulation(compiled.kernel)


def open_device() -> Simulator:
    return Simulator()
