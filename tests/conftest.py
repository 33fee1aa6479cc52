import functools
import importlib.util
import shutil
import signal
import subprocess
from dataclasses import replace

import pytest

from cube_magic import pipeline
from cube_magic.backends.cuda import nvrtc
from cube_magic.diagnostics import UnsupportedError
from cube_magic.runtime import devices
from cube_magic.runtime.devices.vulkan import adapters
from cube_magic.runtime.system import nvidia
from cube_magic.targets import TARGETS
from tests.vulkan.refusals import is_expected

BACKENDS = ["sim", "cpu", pytest.param("cuda", marks=pytest.mark.gpu), "vulkan"]
SLOW_TO_COMPILE = {"test_narrow_floats_are_summed_wide[vulkan-unroll]"}


@functools.cache
def has_gpu():
    if importlib.util.find_spec("cupy") is None:
        return False
    import cupy

    return cupy.is_available()


def has_vulkan():
    """An adapter that is there and does not start is a failure, not a reason to skip."""
    return importlib.util.find_spec("wgpu") is not None and bool(adapters.find())


def pytest_addoption(parser):
    parser.addoption("--as-arch", choices=TARGETS, help="run the code for this older architecture on the GPU")


def pytest_configure(config):
    """A newer GPU cannot load an older one's machine code, but its driver compiles the PTX."""
    if not (arch := config.getoption("--as-arch")):
        return
    card, build = nvidia._card, nvrtc.build
    nvidia._card = lambda *arguments: replace(card(*arguments), target=TARGETS[arch])
    nvrtc.build = lambda text, flags: replace(
        build(text, flags), cubin=f"{nvrtc.ptx(text, flags)}\0".encode()
    )


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU and CuPy"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests, and the processes that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUBE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores Ctrl-C, and a test that interrupts an endless kernel would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def verified_lowerings():
    """Every kernel that a test hands to a back end is verified after each lowering."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "lower", functools.partial(pipeline.lower, observe=pipeline.verifier))
        yield


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    """Runs a test once for each back end, as the default for its launches."""
    monkeypatch.setenv("CUBE_BACKEND", request.param)
    return request.param


@pytest.fixture
def plane_dim(backend):
    return devices.named(backend).backend.plane_dim


@pytest.fixture(scope="session")
def vulkan():
    """The Vulkan device. Where spirv-tools is installed, every module that it is given must pass `spirv-val`."""
    if not has_vulkan():
        pytest.skip("needs wgpu and a Vulkan driver")
    device = devices.named("vulkan")
    build = device.queue.pipeline

    def validated(binary, writable):
        if shutil.which("spirv-val"):
            subprocess.run(["spirv-val", "--target-env", "vulkan1.1", "-"], input=binary, check=True)
        return build(binary, writable)

    device.queue.pipeline = validated
    return device


def is_on_vulkan(item):
    return hasattr(item, "callspec") and item.callspec.params.get("backend") == "vulkan"


@pytest.fixture(autouse=True)
def vulkan_where_needed(request):
    if is_on_vulkan(request.node):
        device = request.getfixturevalue("vulkan")
        if request.node.name in SLOW_TO_COMPILE and not device.is_hardware:
            pytest.skip("lavapipe takes minutes to compile a thousand unrolled loads")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """What Vulkan is expected to refuse on this adapter is skipped."""
    try:
        return (yield)
    except UnsupportedError as error:
        if not (is_on_vulkan(item) and is_expected(error.message, adapters.find()[0])):
            raise
        pytest.skip(error.message)
