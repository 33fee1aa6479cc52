"""Many tests skip where a tool is missing. In `.ci/run` none is, so there a skip would hide a breakage."""

import importlib
import os
import shutil

import pytest

from cube_magic.backends.cuda import nvrtc
from cube_magic.targets import TARGETS
from tests.conftest import has_vulkan

pytestmark = pytest.mark.skipif(os.environ.get("CI") != "true", reason="only CI promises these tools")


@pytest.mark.parametrize("name", ["torch", "jax", "distributed", "pyright"])
def test_the_other_libraries_import(name):
    assert importlib.import_module(name).__version__


def test_nvrtc_builds_for_every_target():
    assert [name for name, target in TARGETS.items() if not nvrtc.builds_for(target)] == []


def test_vulkan_is_there_with_its_validator():
    assert has_vulkan()
    assert shutil.which("spirv-val") and shutil.which("spirv-dis")
