"""A GPU of any maker as a device, through wgpu's Vulkan back end."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices.interface import Platform
from cube_magic.runtime.devices.vulkan import adapters
from cube_magic.runtime.errors import BackendUnavailable

if TYPE_CHECKING:
    from cube_magic.runtime.devices.vulkan.device import VulkanDevice


class Vulkan(Platform["VulkanDevice"]):
    name = "vulkan"
    manner = "through Vulkan"

    def open(self, number: int = 0) -> VulkanDevice:
        if sys.platform == "darwin":
            raise BackendUnavailable("wgpu has no Vulkan on macOS", 'use the back end "cpu"')
        if not adapters.find():
            fix = "install your GPU's Vulkan driver; on Debian and Ubuntu, `apt install mesa-vulkan-drivers`"
            raise BackendUnavailable("there is no Vulkan adapter", fix)
        adapters.require_no_fork()
        from wgpu import GPUError

        from cube_magic.runtime.devices.vulkan.device import VulkanDevice

        adapter = adapters.find()[0]
        try:
            return VulkanDevice(adapter)
        except (GPUError, RuntimeError) as error:
            reason = f"{adapter.info['device']} does not start through Vulkan ({error})"
            raise BackendUnavailable(reason, "update your GPU's driver") from error

    def is_present(self) -> bool:
        return adapters.has_hardware()

    def holds(self, view: View) -> bool:
        return view.library == self.name


PLATFORM = Vulkan()
