"""GPUs, compilers and libraries that are older or newer than those at hand."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest

from cube_magic import BackendUnavailable, BackendWarning
from cube_magic.backends.cuda import nvrtc
from cube_magic.runtime.arrays import dlpack
from cube_magic.runtime.system import nvidia
from cube_magic.targets import DEFAULT_TARGET, TARGETS
from tests.cuda.support import needs_nvrtc
from tests.runtime.kernels import floats, kernels


def plug_in(monkeypatch, capability):
    card = nvidia.Card("Stranger", replace(TARGETS["sm_86"], capability=capability))
    monkeypatch.setattr(nvidia, "driver", lambda: nvidia.Driver(99, (card,)))


def test_a_gpu_that_only_nvrtc_knows_runs(fake, monkeypatch):
    unlisted = [each for each in nvrtc.capabilities() if each > 80 and f"sm_{each}" not in TARGETS]
    if not unlisted:
        pytest.skip("this NVRTC knows no GPU that the table lacks")
    plug_in(monkeypatch, max(unlisted))
    k, x = kernels(), floats(1)
    k.increment[1, 1](x)
    assert x[0] == 2 and len(fake.launches) == 1
    assert f"sm_{max(unlisted)}" in k.increment.inspect().mimebundle()["text/html"]


@pytest.mark.parametrize(
    ("capability", "why"),
    [(990, "too old to build for sm_990.*--upgrade .nvidia-cuda-nvrtc"), (60, "oldest.*sm_75")],
)
def test_a_gpu_that_cannot_be_built_for_says_why_and_the_rest_works(fake, monkeypatch, capability, why):
    plug_in(monkeypatch, capability)
    k, x = kernels(), floats(1)
    with pytest.warns(BackendWarning, match=why):
        k.increment[1, 1](x)
    with pytest.raises(BackendUnavailable, match=why):
        k.increment[1, 1](fake.array(x))
    assert x[0] == 2 and "increment" in k.increment.inspect().mimebundle()["text/html"]


def test_nothing_is_laid_out_for_a_gpu_that_is_too_old(monkeypatch):
    plug_in(monkeypatch, 70)
    assert nvidia.present_target() is DEFAULT_TARGET


@needs_nvrtc
def test_an_nvrtc_that_is_too_old_says_so(monkeypatch):
    monkeypatch.setattr(nvrtc, "version", lambda: (12, 2))
    with pytest.raises(BackendUnavailable, match=r"NVRTC 12\.2 is too old.*nvrtc-cu12"):
        _ = kernels().scale.compile().cubin


@pytest.mark.parametrize(("version", "has_cache"), [((12, 8), False), ((12, 9), True), ((13, 0), True)])
def test_nvrtcs_own_cache_is_off_where_it_has_one(monkeypatch, version, has_cache):
    monkeypatch.setattr(nvrtc, "version", lambda: version)
    assert ("--no-cache" in nvrtc.flags(DEFAULT_TARGET)) == has_cache


@pytest.mark.gpu
def test_a_second_build_beside_a_driver_still_counts_registers():
    text, flags = kernels().scale.compile().cuda_source, nvrtc.flags(nvidia.present_target())
    assert nvrtc.build(text, flags).registers == nvrtc.build(text, flags).registers > 0


@needs_nvrtc
def test_the_drivers_attributes_have_nvidias_numbers():
    from cuda.bindings.driver import CUdevice_attribute

    def names(*numbers):
        return [CUdevice_attribute(number).name.removeprefix("CU_DEVICE_ATTRIBUTE_") for number in numbers]

    assert names(nvidia._MULTIPROCESSORS, nvidia._MAJOR, nvidia._MINOR) == [
        "MULTIPROCESSOR_COUNT",
        "COMPUTE_CAPABILITY_MAJOR",
        "COMPUTE_CAPABILITY_MINOR",
    ]
    assert dict(zip(nvidia._TARGET_ATTRIBUTES, names(*nvidia._TARGET_ATTRIBUTES.values()))) == {
        "shared_per_multiprocessor": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
        "max_units_per_multiprocessor": "MAX_THREADS_PER_MULTIPROCESSOR",
        "max_cubes_per_multiprocessor": "MAX_BLOCKS_PER_MULTIPROCESSOR",
        "reserved_shared_per_cube": "RESERVED_SHARED_MEMORY_PER_BLOCK",
    }


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")
def test_a_newer_dlpack_is_not_read_as_this_one(sim):
    class Newer:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, **request):
            capsule = floats(1).__dlpack__(**request)
            ctypes.c_uint32.from_address(dlpack._capsule_pointer(capsule, b"dltensor_versioned")).value = 2
            return capsule

    with pytest.raises(TypeError, match=r"for `x`.*DLPack 2"):
        kernels().increment[1, 1](Newer())


def test_an_older_pytorch_is_told_of_one_written_tensor_at_a_time(sim, monkeypatch):
    torch, told = pytest.importorskip("torch", reason="needs PyTorch"), []
    monkeypatch.setattr("cube_magic.runtime.arrays.pytorch.autograd.increment_version", told.append)
    kernels().scale[1, 1](torch.zeros(1), out := torch.zeros(1))
    assert len(told) == 1 and told[0] is out
