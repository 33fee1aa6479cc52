"""An adapter that has been opened and measured."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cube_magic.backends.spirv import backend_of
from cube_magic.runtime.devices.vulkan import is_hardware
from cube_magic.runtime.devices.vulkan.probe import measure
from cube_magic.runtime.devices.vulkan.program import VulkanProgram
from cube_magic.runtime.devices.vulkan.queue import Queue

if TYPE_CHECKING:
    from cube_magic.runtime.compile.compiled import CompiledKernel


class VulkanDevice:
    name = "vulkan"

    def __init__(self, adapter: Any) -> None:
        self.queue = Queue(adapter)
        self.is_hardware = is_hardware(adapter)
        self.adapter = measure(self.queue, adapter.info["device"], adapter.info["vendor_id"])
        self.description = f"{self.adapter.name} through Vulkan"
        self.backend = backend_of(self.adapter)

    def load(self, compiled: CompiledKernel) -> VulkanProgram:
        return VulkanProgram(self.queue, self.adapter, compiled.result.lowered(self.backend))
