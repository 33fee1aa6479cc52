"""A device is a module and a row. This one runs the simulator, and has arrays of its own."""

from contextlib import contextmanager

import numpy as np
import pytest

from cube_magic import CompileError, synchronize
from cube_magic.backends import Backend
from cube_magic.runtime import devices
from cube_magic.runtime.arrays import libraries
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices.interface import Device, Platform
from cube_magic.runtime.devices.sim import Simulation
from tests.support import load


class Beads:
    def __init__(self, array):
        self.array = array

    def as_view(self):
        array = self.array
        return View(array, array.ctypes.data, array.dtype, array.shape, array.strides, library="abacus")


class Frame(Device):
    description = "an abacus"
    backend = Backend("abacus", plane_dim=8)

    def __init__(self):
        self.log = []

    def load(self, variant):
        self.log.append("load")
        return Simulation(variant)

    @contextmanager
    def on_host(self, arguments, written):
        self.log.append(f"lend {', '.join(written)}")
        yield arguments

    def synchronize(self):
        self.log.append("wait")


class Abacus(Platform):
    name, manner = "abacus", "on an abacus"

    def open(self, number=0):
        return Frame()

    def holds(self, view):
        return view.library == "abacus"


@pytest.fixture
def abacus(monkeypatch, sim):
    monkeypatch.setattr(devices, "PLATFORMS", [platform := Abacus(), *devices.PLATFORMS])
    monkeypatch.setattr(libraries, "_CLASSES", [*libraries._CLASSES])
    libraries.register(Beads, Beads.as_view)
    return platform.device()


def test_it_is_chosen_by_name_or_by_its_arrays_and_compiled_for(abacus):
    kernel, x = load("@cube\ndef f(x: Array[i32]):\n    x[0] += PLANE_DIM").f, np.zeros(1, np.int32)
    kernel.on("abacus")[1, 1](x)
    kernel[1, 1](Beads(x))
    assert x[0] == 16 and kernel.benchmark[1, 1](Beads(x)).where == "an abacus"
    kernel.on("sim")[1, 1](Beads(x))
    synchronize()
    assert x[0] == 48 and abacus.log == ["load", "lend x", "wait"]
    assert not kernel.on("abacus").check[1, 1](x).findings and x[0] == 56


BY_PLANES = """
    STEP = 1

    @cube
    def f(x: Array[f32]):
        lanes = SharedMemory(f32, PLANE_DIM)
        lanes[UNIT_POS_PLANE] = plane_sum(x[UNIT_POS]) + PLANE_DIM
        sync_cube()
        x[UNIT_POS] = lanes[STEP]
"""


def test_cuda_code_has_planes_of_32_whatever_the_kernel_was_compiled_for(abacus, tmp_path):
    kernel = load(BY_PLANES).f
    narrow, wide = (kernel.on(name).compile(cube_dim=32) for name in ("abacus", "cuda"))
    narrow.save(tmp_path / "narrow.cu")
    wide.save(tmp_path / "wide.cu")
    assert (narrow.layout.size, wide.layout.size) == (32, 128)
    assert narrow.cuda_source == wide.cuda_source
    assert (tmp_path / "narrow.cu").read_text() == (tmp_path / "wide.cu").read_text()


def test_cuda_code_is_never_that_of_a_kernel_that_has_changed_since(abacus):
    kernel = load(BY_PLANES).f.on("abacus")
    compiled = kernel.compile()
    kernel.function.__globals__["STEP"] = 2
    with pytest.raises(CompileError, match="has changed since"):
        _ = compiled.cuda_source
    assert "lanes[2]" in kernel.compile().cuda_source
