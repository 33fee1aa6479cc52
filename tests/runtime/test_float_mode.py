"""A host that flushes denormals, or rounds another way, changes nothing in a kernel."""

import ctypes
import platform
import sys
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import pytest

from cube_magic.float_mode import is_default_mode
from cube_magic.runtime.devices.cpu import workers
from tests.support import load

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"),
    reason="sets bits of MXCSR through Linux's fenv_t",
)
MODES = {"flush": 0x8040, "zero inputs": 0x0040, "down": 0x2000, "up": 0x4000, "to zero": 0x6000}
SOURCE = """
    @cube
    def kernel(x: Array[f32], out: Tensor[f32, 2], wide: Array[f64], tiny: f32, third: f32):
        out[0, ABSOLUTE_POS] = x[0] * 0.5
        out[1, ABSOLUTE_POS] = x[1] / x[2]
        out[2, ABSOLUTE_POS] = -x[1] / x[2]
        if ABSOLUTE_POS == 0:
            out[3, 0], out[3, 1], out[3, 2] = tiny, third, 1e-40
            out[3, 3], out[3, 4], out[3, 5] = f32(2e-38) * f32(0.25), f32(1) / f32(3), f32(-1) / f32(3)
            out[3, 6], out[3, 7] = exp(-x[2] * 31), log(x[2])
            wide[0], wide[1], wide[2] = 1e-155 * 1e-155 + 1e-310, 1 / 10, exp(f64(x[2]))
"""


@contextmanager
def host_in(mode):
    libm, usual = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
    libm.fegetenv(usual)
    libm.fesetenv((ctypes.c_uint32 * 8)(*usual[:7], usual[7] | MODES[mode]))
    try:
        yield
    finally:
        libm.fesetenv(usual)


X, THIRD = np.float32([2e-38, 1, 3]), 1 / 3


def bits(launchable, cubes=1):
    out, wide = np.zeros((4, 32 * cubes), np.float32), np.zeros(3)
    launchable[cubes, 32](X, out, wide, 1e-41, THIRD)
    return out.tobytes() + wide.tobytes()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("way", ["cpu", "sim", "check"])
def test_neither_a_launch_nor_what_it_compiled_has_the_hosts_mode(mode, way, tmp_path, monkeypatch):
    def fresh(comment):
        kernel = load(SOURCE + f"    # {comment}").kernel
        return kernel.check if way == "check" else kernel.on(way)

    expected = bits(fresh("usual"))
    monkeypatch.setenv("CUBE_CACHE_DIR", str(tmp_path))
    with host_in(mode):
        kernel = fresh(f"{mode} {way}")
        assert bits(kernel) == expected
        assert not is_default_mode()
    assert bits(kernel) == expected


@pytest.mark.parametrize("mode", MODES)
def test_cuda_source_has_the_same_constants(mode):
    expected = load(SOURCE).kernel.compile(cube_dim=32).cuda_source
    with host_in(mode):
        assert load(SOURCE).kernel.compile(cube_dim=32).cuda_source == expected


def test_workers_that_start_under_the_mode_do_not_keep_it(monkeypatch):
    kernel, cubes = load(SOURCE).kernel.on("cpu"), 40_000
    monkeypatch.setenv("CUBE_CPU_THREADS", "1")
    expected = bits(kernel, cubes)
    monkeypatch.setenv("CUBE_CPU_THREADS", "4")
    monkeypatch.setattr(workers, "_idle", defaultdict(list))
    with host_in("flush"):
        assert bits(kernel, cubes) == expected
    assert bits(kernel, cubes) == expected


@pytest.mark.gpu
def test_a_repeated_launch_on_a_gpu_keeps_a_denormal_argument():
    import cupy

    kernel, x = load("@cube\ndef kernel(x: Array[f32], v: f32):\n    x[0] = v").kernel, cupy.zeros(1, "f4")
    kernel[1, 1](x, 1.0)
    with host_in("flush"):
        kernel[1, 1](x, 1e-41)
    assert x.get()[0] == np.float32(1e-41) != 0


def test_the_host_has_its_mode_back_after_a_fault():
    kernel = load("@cube\ndef kernel(x: Array[f32]):\n    x[5] = 1").kernel.on("cpu")
    with host_in("flush"):
        with pytest.raises(IndexError):
            kernel[1, 1](np.zeros(1, np.float32))
        assert not is_default_mode()
