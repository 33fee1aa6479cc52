"""An adapter that has been opened and measured."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any

from cube_magic.backends.spirv import backend_of
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.compile.variants import Variant
from cube_magic.runtime.devices.interface import Device
from cube_magic.runtime.devices.vulkan import resident
from cube_magic.runtime.devices.vulkan.adapters import is_hardware
from cube_magic.runtime.devices.vulkan.probe import measure
from cube_magic.runtime.devices.vulkan.program import VulkanProgram
from cube_magic.runtime.devices.vulkan.queue import Queue


class VulkanDevice(Device):
    prefers_few_cubes = True

    def __init__(self, adapter: Any) -> None:
        self.queue = Queue(adapter)
        self.is_hardware = is_hardware(adapter)
        self.adapter = measure(self.queue, adapter.info["device"], adapter.info["vendor_id"])
        self.description = f"{self.adapter.name} through Vulkan"
        self.backend = backend_of(self.adapter)

    def load(self, variant: Variant) -> VulkanProgram:
        return VulkanProgram(self.queue, self.adapter, variant.result.lowered(self.backend))

    def on_host(self, arguments: Arguments, written: Collection[str]) -> AbstractContextManager[Arguments]:
        return resident.on_host(self.queue, arguments, written)
