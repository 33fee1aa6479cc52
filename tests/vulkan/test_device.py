"""Choosing an adapter, and arrays that stay on it."""

import copy
import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from cube_magic import BackendUnavailable, CompileError, bf16, to_vulkan
from cube_magic.runtime import devices
from cube_magic.runtime.devices.vulkan import PLATFORM, adapters
from cube_magic.runtime.system import nvidia
from tests.support import load

KERNELS = load("""
    @cube
    def add(src: Array, dst: Array):
        if ABSOLUTE_POS < len(dst):
            dst[ABSOLUTE_POS] += src[ABSOLUTE_POS]
""")


@pytest.fixture
def no_default(monkeypatch):
    monkeypatch.delenv("CUBE_BACKEND", raising=False)


@pytest.mark.parametrize(
    ("kinds", "chosen"), [(["IntegratedGPU", "CPU"], "vulkan"), (["CPU"], "cpu"), ([], "cpu")], ids=str
)
def test_only_hardware_is_used_unasked(vulkan, monkeypatch, kinds, chosen):
    monkeypatch.setattr(nvidia, "is_present", lambda: False)
    monkeypatch.setattr(adapters, "may_have_hardware", lambda: True)
    monkeypatch.setattr(adapters, "find", lambda: [SimpleNamespace(info={"adapter_type": k}) for k in kinds])
    assert devices.fastest.__wrapped__().name == chosen


def test_what_is_missing_is_named(monkeypatch):
    monkeypatch.setattr(adapters, "find", list)
    with pytest.raises(BackendUnavailable, match=r"no Vulkan adapter.*driver"):
        PLATFORM.open()
    code = (
        "import sys, cube_magic.runtime.launch.launcher; assert 'wgpu' not in sys.modules; sys.modules['wgpu'] = None\n"
        "cube_magic.to_vulkan([1])"
    )
    assert "wgpu>=0.33" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def test_an_adapter_that_does_not_start_is_unavailable(vulkan, monkeypatch):
    def fail(**options):
        raise RuntimeError("Request device failed")

    monkeypatch.setattr(adapters.find()[0], "request_device_sync", fail)
    with pytest.raises(BackendUnavailable, match=r"does not start.*Request device failed"):
        PLATFORM.open()


def test_a_lost_device_is_named(vulkan, monkeypatch):
    def fail(size):
        raise sys.modules["wgpu"].GPUValidationError("In wgpuDeviceCreateBuffer\n    Parent device is lost")

    monkeypatch.setattr(vulkan.queue, "zeros", fail)
    with pytest.raises(BackendUnavailable, match=r"was lost.*restart"):
        to_vulkan([1])


def test_a_forked_child_is_refused(vulkan, monkeypatch):
    monkeypatch.setattr(adapters, "os", SimpleNamespace(getpid=lambda: os.getpid() + 1))
    with pytest.raises(BackendUnavailable, match="spawn"):
        KERNELS.add.on("vulkan")[1, 8](*np.ones((2, 8), np.float32))


def test_arrays_stay_on_the_device_and_choose_it(vulkan, no_default):
    host = np.arange(10, dtype=np.float32)
    src, dst = to_vulkan(host), to_vulkan(host)
    for _ in range(3):
        KERNELS.add[1, 16](src, dst)
    assert KERNELS.add._launcher.latest.where == vulkan.description
    KERNELS.add[1, 16](dst, host)
    assert (dst.numpy().tolist(), host.tolist()) == (list(range(0, 40, 4)), list(range(0, 50, 5)))


@pytest.mark.parametrize("dtype", [np.uint8, bf16.dtype, np.float64])
def test_views_share_their_memory(vulkan, no_default, dtype):
    host = np.arange(35).astype(dtype)
    device = to_vulkan(host)
    for array, kernel in ((host, KERNELS.add.on("sim")), (device, KERNELS.add)):
        grid = array.reshape(5, 7)
        kernel[1, 8](grid[0], grid[4, ::-1])
        kernel[1, 8](grid.T[1], grid.T[2])
        kernel[1, 8](array[:0], array[7:7])
    np.testing.assert_array_equal(np.asarray(device), host, strict=True)
    np.testing.assert_array_equal(device.reshape(5, 7).T[::-2, 1:].numpy(), host.reshape(5, 7).T[::-2, 1:])
    assert device[33].numpy() == host[33]


def test_other_back_ends_and_the_checker_take_them(vulkan, no_default):
    src, dst = to_vulkan(np.ones(5, np.int32)), to_vulkan(np.zeros(5, np.int32))
    KERNELS.add[1, 8](src, dst)
    KERNELS.add.on("sim")[1, 8](src, dst)
    assert not KERNELS.add.check[1, 8](src, dst).findings
    KERNELS.add[1, 8](dst, dst)
    assert dst.numpy().tolist() == [6] * 5


def test_a_benchmark_leaves_them_alone(vulkan, no_default, monkeypatch):
    monkeypatch.setattr("cube_magic.runtime.benchmark.MOST_RUNS", 1)
    x = to_vulkan(np.ones(1000, np.float32))
    timing = KERNELS.add.benchmark[4, 256](x, x)
    assert timing.where == vulkan.description
    assert 0 < timing.median < 5
    assert (x.numpy() == 1).all()


def test_tests_and_conversions_see_the_elements(vulkan):
    x = to_vulkan([0.0, 2.5])
    assert x[1] == 2.5 and 2.5 in x and not x[:1]
    assert (x != 0).tolist() == [False, True]
    assert (float(x[1]), int(x[1])) == (2.5, 2)


def test_what_only_numpy_can_do_names_the_copy(vulkan):
    with pytest.raises(AttributeError, match=r"no `astype`; `\.numpy\(\)`"):
        to_vulkan([1]).astype("f4")
    with pytest.raises(BufferError, match=r"`\.numpy\(\)`"):
        np.from_dlpack(to_vulkan([1]))


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_memory_of_its_own(vulkan, no_default, copied):
    x = to_vulkan(np.ones(4, np.float32))
    y = copied(x[1:])
    KERNELS.add[1, 8](x, y)
    assert (x.numpy().tolist(), y.numpy().tolist()) == ([1] * 4, [2] * 3)


def test_a_global_one_is_refused_as_any_array_is(vulkan):
    kernel = load("@cube\ndef kernel(x):\n    x[0] = table[0]", table=to_vulkan([1])).kernel
    with pytest.raises(CompileError, match="`table` is an array from outside"):
        kernel[1, 1](np.zeros(1))


def test_what_cannot_be_on_the_device(vulkan):
    with pytest.raises(TypeError, match="complex"):
        to_vulkan(np.zeros(3, complex))
    with pytest.raises(TypeError, match="masked"):
        to_vulkan(np.ma.array([1, 2]))
    with pytest.raises(ValueError, match="needs a copy"):
        to_vulkan(np.zeros((3, 2))).T.reshape(-1)
    with pytest.raises(ValueError, match="needs a copy"):
        to_vulkan(np.zeros(3))[[0, 1]]
