"""What a launch hands to CUDA, and in what order, on a machine with no GPU."""

import gc
import subprocess
import sys
import tempfile
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from cube_magic import BackendUnavailable, BackendWarning, CompileError, KernelFault, simulator, synchronize
from cube_magic.ir.arguments import Role
from cube_magic.runtime.system import nvidia
from tests.runtime.kernels import floats, kernels


class Foreign:
    """An array that has only the CUDA array interface."""

    def __init__(self, memory, stream=None):
        self.memory = memory
        self.__cuda_array_interface__ = {**memory.__array_interface__, "stream": stream}


def test_the_packed_arguments(fake):
    src, dst = fake.array(floats(6, 8).T), fake.array(floats(8, 12))[:, 3:9]
    kernels().copy[(2, 1), (8, 3)](src, dst)
    (launch,) = fake.launches
    assert (launch.cube_count, launch.cube_dim, launch.shared) == ((2, 1, 1), (8, 3, 1), 0)
    assert {key: number for key, number in launch.fields.items() if key[1]} == {
        (Role.ADDRESS, "src", 0): src.data.ptr,
        (Role.ADDRESS, "dst", 0): dst.data.ptr,
        (Role.EXTENT, "src", 0): 8,
        (Role.EXTENT, "src", 1): 6,
        (Role.STRIDE, "src", 0): 1,
        (Role.STRIDE, "src", 1): 8,
        (Role.EXTENT, "dst", 0): 8,
        (Role.EXTENT, "dst", 1): 6,
        (Role.STRIDE, "dst", 0): 12,
    }


@pytest.mark.parametrize("size", [49_148, 49_152, 49_156, 232_448])
def test_the_shared_bytes_and_the_opt_in(fake, size):
    out = np.zeros(1, np.int32)
    kernels().arena[1, 1024](out, size // 4)
    assert out[0] == sum(range(size // 4))
    assert fake.launches[0].shared == size
    assert list(fake.opted_in.values()) == [size] * (size > 49_152)


def test_a_layout_for_a_larger_gpu_must_still_fit_this_one(fake, monkeypatch):
    small = nvidia.Card("Small", nvidia.TARGETS["sm_86"])
    monkeypatch.setattr(nvidia, "driver", lambda: nvidia.Driver(99, (small,)))
    with pytest.raises(CompileError, match="101,376"):
        kernels().arena.options(arch="sm_90")[1, 32](np.zeros(1, np.int32), 32768)
    assert not fake.launches


def test_numpy_arrays_keep_their_alignment_and_distance_and_only_outputs_come_back(fake, monkeypatch):
    whole, seen, copies = floats(16), floats(1), []
    copy = fake.memcpyAsync
    monkeypatch.setattr(fake, "memcpyAsync", lambda to, *rest: copies.append(to) or copy(to, *rest))
    kernels().reread[1, 1](whole[1:9], whole[6:], seen)
    a, b = (fake.launches[0].fields[Role.ADDRESS, name, 0] for name in "ab")
    assert (a % 16, b - a) == (whole[1:].ctypes.data % 16, 20)
    assert len(copies) == 4 and (whole[6], seen[0]) == (7, 0)


def test_device_arrays_go_on_the_current_stream_and_nothing_waits(fake):
    k, x = kernels(), fake.array(floats(4))
    k.increment[1, 4](x)
    fake.waits = 0
    for fake.stream in (7, 7, 0):
        k.increment[1, 4](x)
    k.scale[1, 4](x, x)
    assert [launch.stream for launch in fake.launches] == [0, 7, 7, 0, 0]
    assert fake.waits == 0 and x.memory[0] == 1
    assert k.increment._launcher.latest.where == "Stand-in H100"


def test_two_streams_are_ordered_before_and_after(fake):
    fake.stream = 5
    x, out, seen = Foreign(floats(4), stream=9), fake.array(floats(4)), []
    fake.queues[9].append(lambda: x.memory.fill(10))
    kernels().scale[1, 4](x, out)
    fake.queues[9].append(lambda: seen.append(out.memory[0]))
    fake.streamSynchronize(9)
    assert seen == [20] and fake.launches[0].stream == 5


def test_a_foreign_array_lives_until_its_launch_is_over(fake):
    x, out = Foreign(floats(4), stream=9), fake.array(floats(4))
    kernels().scale[1, 4](x, out)
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive()
    synchronize()
    assert not alive() and out.memory[3] == 8


class Capsules:
    """An array on the GPU that has only DLPack."""

    def __init__(self, memory):
        self.__dlpack__ = lambda stream, **request: memory.__dlpack__(**request)
        self.__dlpack_device__ = lambda: (2, 0)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")
@pytest.mark.parametrize("wrapper", [Foreign, Capsules])
def test_a_library_that_names_no_stream_may_use_its_array_once_the_launch_returns(fake, wrapper):
    k, memory, out = kernels(), floats(4), fake.array(floats(4))
    k.increment[1, 4](wrapper(memory))
    assert memory.tolist() == [2, 3, 4, 5]
    k.scale[1, 4](wrapper(memory), out)
    memory.fill(0)
    synchronize()
    assert out.memory.tolist() == [4, 6, 8, 10]


def test_host_and_device_arrays_mix(fake):
    k, x, out = kernels(), fake.array(floats(4)), floats(4)
    k.increment[1, 4](x)
    k.scale[1, 4](x, out)
    assert out.tolist() == [4, 6, 8, 10]


def test_a_launch_goes_to_its_arrays_gpu(fake):
    k, first, second = kernels(), fake.array(floats(4), 0), fake.array(floats(4), 1)
    for array in (first, second, second, first):
        k.increment[1, 4](array)
    assert [launch.device for launch in fake.launches] == [0, 1, 1, 0] and fake.device == 0
    with pytest.raises(ValueError, match="`x` is on GPU 0 and `out` is on GPU 1"):
        k.scale[1, 4](first, second)


def test_device_arrays_can_be_checked_and_simulated(fake):
    k, x = kernels(), fake.array(floats(8))
    k.increment[1, 8](x)
    assert not k.increment.check[1, 4](x[::2]).findings
    k.increment.on("sim")[1, 8](x)
    assert x.memory.tolist() == [4, 4, 6, 6, 8, 8, 10, 10]
    assert [launch.kernel.name for launch in fake.launches].count("increment") == 1


def test_a_fault_is_raised_by_the_next_launch_which_does_not_run(fake):
    k, x = kernels(), fake.array(floats(4))
    k.increment[1, 4](x)
    k.poke[1, 1](x, -3)
    fake.deviceSynchronize()
    with pytest.raises(
        IndexError, match=r"(?s)index -3.*in kernel `poke`.*`increment` did not run"
    ) as caught:
        k.increment[1, 4](x)
    assert isinstance(caught.value, KernelFault) and caught.value.line == 18
    k.increment[1, 4](x)
    synchronize()
    assert x.memory.tolist() == [3, 4, 5, 6]


def test_a_launch_that_waits_hands_back_nothing_from_a_kernel_that_is_still_to_fault(fake):
    k, x, out = kernels(), fake.array(floats(4)), np.zeros(4, np.float32)
    k.poke[1, 1](x, 4)
    with pytest.raises(IndexError, match=r"(?s)in kernel `poke`.*`scale` did not run"):
        k.scale[1, 4](x, out)
    assert not out.any()


def test_a_simulated_launch_spares_what_another_stream_writes_between_its_elements(fake, monkeypatch):
    x, simulate = fake.array(floats(4)), simulator.simulate
    fake.queues[9].append(lambda: x.memory[1::2].fill(0))
    monkeypatch.setattr(simulator, "simulate", lambda *args: (fake.streamSynchronize(9), simulate(*args)))
    kernels().increment.on("sim")[1, 2](x[::2])
    assert x.memory.tolist() == [2, 0, 4, 0]


def test_a_simulated_launch_does_not_spoil_a_capture(fake):
    fake.stream, fake.capturing = 3, {3}
    with pytest.raises(ValueError, match="CUDA graph"):
        kernels().increment.check[1, 2](fake.array(floats(2)))


def test_synchronize_raises_the_first_fault_once_even_if_its_kernel_is_gone(fake):
    x = fake.array(floats(4))
    for index in (4, 5):
        kernels().poke[1, 1](x, index)
    gc.collect()
    with pytest.raises(IndexError, match="index 4"):
        synchronize()
    synchronize()


LAST_LAUNCH = """
import atexit, sys, pytest
from tests.runtime import kernels, stand_in

atexit.register(lambda: print("an earlier handler ran", file=sys.stderr, flush=True))
unflushed = open(sys.argv[1], "w")
unflushed.write("kept")
gpu = (installed := stand_in.installed(pytest.MonkeyPatch())).__enter__()
kernels.kernels().poke[1, 1](gpu.array(kernels.floats(4)), int(sys.argv[2]))
"""


@pytest.mark.parametrize(("index", "status"), [(3, 0), (4, 120)])
def test_a_fault_that_nobody_asked_for_fails_the_script_and_loses_nothing(fake, tmp_path, index, status):
    command = [sys.executable, "-c", LAST_LAUNCH, path := tmp_path / "results", str(index)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, path.read_text()) == (status, "kept")
    assert ("index 4 is out of bounds" in done.stderr) == bool(status)
    assert done.stderr.endswith("an earlier handler ran\n")


def test_nothing_is_raised_or_awaited_during_capture(fake):
    k, x = kernels(), fake.array(floats(4))
    k.poke[1, 1](x, 4)
    fake.deviceSynchronize()
    fake.stream, fake.capturing = 3, {3}
    k.increment[1, 4](x)
    k.increment[1, 4](x)
    synchronize()
    with pytest.raises(ValueError, match=r"CUDA graph.*Remove the `print`"):
        k.speak[1, 1](fake.array(np.zeros(1, np.int32)))
    with pytest.raises(ValueError, match=r"CUDA graph.*`x` is in the host's memory"):
        k.increment[1, 4](floats(4))
    assert [launch.stream for launch in fake.launches] == [0, 3, 3]
    fake.capturing = set()
    with pytest.raises(IndexError):
        synchronize()


def test_modules_out_of_use_are_unloaded_unless_a_graph_holds_them(fake, monkeypatch):
    k, out = kernels(), fake.array(np.zeros(1, np.int32))
    k.store_k[1, 1](out)
    monkeypatch.setattr(sys.modules["cube_magic.runtime.devices.cuda.context"], "UNLOAD_BATCH", 2)
    fake.stream, fake.capturing = 3, {3}
    k.store_k[1, 1](out)
    fake.capturing = set()
    for step in range(10):
        k.globals["K"] = 2 - step % 2
        k.store_k[1, 1](out)
    assert fake.launches[1].function in fake.modules and len(fake.modules) <= 5


def test_a_module_loads_with_a_full_disk(fake, monkeypatch):
    def no_room(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(tempfile, "mkdtemp", no_room)
    monkeypatch.setattr(tempfile, "mkstemp", no_room)
    x = floats(1)
    kernels().increment[1, 7](x)
    assert x[0] == 2


def test_each_thread_packs_into_a_block_of_its_own(fake, monkeypatch):
    k, mine, theirs = kernels(), fake.array(floats(1)), fake.array(floats(1))
    launch = fake.launchKernel

    def interrupted(*arguments):
        if threading.current_thread() is threading.main_thread():
            other = threading.Thread(target=k.increment[1, 1], args=(theirs,))
            other.start()
            other.join()
        launch(*arguments)

    monkeypatch.setattr(fake, "launchKernel", interrupted)
    for _ in range(2):
        k.increment[1, 1](mine)
    synchronize()
    assert (mine.memory[0], theirs.memory[0]) == (3, 3)


@pytest.mark.parametrize(
    ("driver", "cupy", "message"),
    [
        ({"problem": "its driver fails to start"}, True, "present, but its driver fails to start"),
        ({"cuda_version": 11}, True, "older than CUDA 12"),
        ({"cuda_version": 12}, False, r"CuPy cannot use it.*pip install .*cupy-cuda12x"),
        ({"cuda_version": 12}, True, r"NVRTC is 13.*pip uninstall .*nvidia-cuda-nvrtc &&"),
        ({"cuda_version": 13}, False, "cupy-cuda13x"),
    ],
)
def test_a_gpu_that_is_present_but_unusable_is_said(fake, monkeypatch, driver, cupy, message):
    found = nvidia.Driver(cards=nvidia.driver().cards, **driver)
    monkeypatch.setattr(nvidia, "driver", lambda: found)
    monkeypatch.setattr("cube_magic.backends.cuda.nvrtc.version", lambda: (13, 0))
    monkeypatch.setattr("cube_magic.runtime.system.packages.installed", lambda: {"nvidia-cuda-nvrtc": "13.0"})
    if not cupy:
        monkeypatch.setitem(sys.modules, "cupy", None)
    k, x = kernels(), floats(1)
    with pytest.warns(BackendWarning, match=message):
        k.increment[1, 1](x)
    with pytest.raises(BackendUnavailable, match=message):
        k.increment.on("cuda")[1, 1](x)
    assert x[0] == 2


def test_no_gpu_is_no_warning(fake, monkeypatch, recwarn):
    monkeypatch.setattr(nvidia, "driver", nvidia.Driver)
    k = kernels()
    k.increment[1, 1](floats(1))
    assert not recwarn and k.increment._launcher.latest.where != "Stand-in H100"
    with pytest.raises(BackendUnavailable, match="no NVIDIA GPU"):
        k.increment[1, 1](SimpleNamespace(**vars(Foreign(floats(1)))))
