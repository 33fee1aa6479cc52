import shutil
import subprocess
from dataclasses import replace

import pytest

from cube_magic.backends.spirv import backend_of
from tests.vulkan.refusals import shader_of


@pytest.fixture
def pretend(vulkan, monkeypatch):
    """Sends launches to Vulkan, and gives a function that makes the adapter seem a lesser one."""
    monkeypatch.setenv("CUBE_BACKEND", "vulkan")

    def change(**facts):
        monkeypatch.setattr(vulkan, "adapter", replace(vulkan.adapter, **facts))
        monkeypatch.setattr(vulkan, "backend", backend_of(vulkan.adapter))

    return change


@pytest.fixture
def disassemble():
    """Gives a function from a kernel to its SPIR-V as text."""
    if not shutil.which("spirv-dis"):
        pytest.skip("needs spirv-tools")

    def text(kernel):
        binary = shader_of(kernel.compile(cube_dim=64)._variant.kernel).binary
        return subprocess.check_output(["spirv-dis", "-"], input=binary).decode()

    return text
