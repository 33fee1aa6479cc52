"""A launch that has passed every check that needs no compiling."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeVar

from cube_magic.pipeline import Specialisation
from cube_magic.runtime import devices
from cube_magic.runtime.arrays import libraries
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.compile.variants import Variant
from cube_magic.runtime.devices.interface import Device
from cube_magic.runtime.shapes import Dim3

R = TypeVar("R")


@dataclass(slots=True)
class Request:
    cube_count: Dim3
    arguments: Arguments
    specialisation: Specialisation
    device: Device
    title: str
    """The kernel, as an error names it that is raised far from the launch."""

    def admit(self, variant: Variant) -> Variant:
        """The checks that do need compiling."""
        self.arguments.check_outputs(variant.kernel.name, variant.require_fit().written)
        self.arguments.check_tiles(variant.kernel.name, variant.tile_maps)
        return variant

    def run(self, action: Callable[[Arguments], R], written: Collection[str]) -> R:
        """Shows the action arrays that the device can reach, and leaves what it wrote in the caller's."""
        if outputs := self.arguments.tensors(sorted(written)):
            given = self.arguments.tensors(self.arguments.arrays)
            libraries.pytorch().autograd.record_launch(self.title, outputs, given)
        return devices.within_reach(self.device, self.arguments, written, action)
