"""Device arrays, streams and graphs on a real GPU."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cube_magic import autotune, synchronize
from cube_magic.runtime.system import nvidia
from tests.runtime.kernels import kernels

pytestmark = pytest.mark.gpu

SLOW_CYCLES = 300_000_000
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch with CUDA")
    return torch


def test_cupy_views_in_place(cupy):
    k = kernels()
    for _ in range(2):
        src = cupy.arange(12, dtype="f4").reshape(3, 4)[::-1].T
        whole = cupy.zeros((4, 7), "f4")
        k.copy[1, 16](src, whole[:, 1::2])
        assert (whole[:, 1::2] == 2 * src).all() and whole.sum() == 132
    assert k.copy._launcher.latest.where == nvidia.driver().cards[0].name


def test_torch_tensors_in_place(torch):
    k = kernels()
    for dtype in (torch.bfloat16, torch.float16, torch.int64):
        x = torch.ones(5, dtype=dtype, device="cuda")
        for _ in range(3):
            k.increment[1, 8](x)
        assert x.tolist() == [4] * 5 and x._version == 3
    weights, out = torch.nn.Parameter(torch.ones(4, device="cuda")), torch.zeros(4)
    k.scale[1, 4](weights, out)
    assert out.tolist() == [2] * 4


def test_torch_tensors_of_changing_shapes_and_kinds(torch):
    k = kernels()
    views = [lambda t: t, lambda t: t.T, lambda t: t[1:], lambda t: t[:, ::2], lambda t: t.cpu()]
    for rows, columns in [(4, 8), (5, 3), (1, 7), (7, 1), (4, 8)]:
        for view in views:
            src = view(torch.rand(rows, columns, device="cuda"))
            dst = torch.zeros(src.shape, device="cuda")
            k.copy[1, 32](src, dst)
            assert torch.equal(dst.cpu(), 2 * src.cpu())
    x = torch.ones(4, 8, device="cuda")
    for unusable in (x.to_sparse(), torch._neg_view(x), x.double(), x[0], x.to("meta")):
        with pytest.raises(TypeError, match="for `src"):
            k.copy[1, 32](unusable, torch.zeros_like(x))


def test_a_torch_side_stream_needs_no_synchronisation(torch):
    k, x = kernels(), torch.zeros(1024, device="cuda")
    k.increment[4, 256](x)
    torch.cuda.synchronize()
    for increment in (k.increment, k.increment.options(checked=True)):  # by a fast path, and by the slow path
        with torch.cuda.stream(side := torch.cuda.Stream()):
            torch.cuda._sleep(SLOW_CYCLES)
            x.fill_(1)
            increment[4, 256](x)
            assert not side.query(), "the launch waited"
            assert x.tolist() == [2] * 1024


def test_cupy_and_torch_on_streams_of_their_own(cupy, torch):
    k, x, out = kernels(), torch.zeros(4, device="cuda"), cupy.zeros(4, "f4")
    k.scale[1, 4](x, out)
    synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(SLOW_CYCLES)
        x.fill_(3)
        k.scale[1, 4](x, out)
        x.fill_(0)
        assert out.get().tolist() == [6] * 4


def test_a_torch_graph_captures_even_a_first_launch(torch):
    k, x = kernels(), torch.zeros(4, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        k.increment[1, 4](x)
        k.increment[1, 4](x)
        synchronize()
    for _ in range(3):
        graph.replay()
    assert x.tolist() == [6] * 4


def test_a_first_launch_in_a_process_can_be_captured():
    script = """if True:
        import cupy
        from tests.runtime.kernels import kernels
        x, stream = cupy.zeros(4, "f4"), cupy.cuda.Stream()
        with stream:
            stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
            kernels().poke[1, 1](x, 4)
            stream.end_capture().launch(stream)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 120 and done.stderr.startswith("KernelIndexError: index 4"), done.stderr


def test_a_fault_comes_with_the_next_launch_and_harms_nothing(cupy):
    k, whole = kernels(), cupy.zeros(6, "f4")
    k.increment[1, 4](whole[1:5])
    k.poke[1, 1](whole[1:5], 4)
    cupy.cuda.runtime.deviceSynchronize()
    with pytest.raises(IndexError, match=r"(?s)in kernel `poke`.*did not run"):
        k.increment[1, 4](whole[1:5])
    k.increment[1, 4](whole[1:5])
    k.poke[1, 1](whole[1:5], -1)
    with pytest.raises(IndexError, match="index -1"):
        synchronize()
    assert whole.get().tolist() == [0, 2, 2, 2, 2, 0]


def test_threads_launch_at_once_and_each_gets_its_own_fault(cupy):
    k, arrays = kernels(), [cupy.zeros(4, "f4") for _ in range(4)]
    k.increment[1, 4](cupy.zeros(4, "f4"))

    def work(number):
        for _ in range(500):
            k.increment[1, 4](arrays[number])
        for _ in range(20):
            with pytest.raises(IndexError, match=f"index {number + 1} "):
                k.poke[1, 1](np.zeros(1, np.float32), number + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert all((array == 500).all() for array in arrays)


@pytest.mark.parametrize("protocol", [["__cuda_array_interface__"], ["__dlpack__", "__dlpack_device__"]])
def test_an_array_with_only_a_protocol(cupy, protocol):
    x = cupy.zeros(8, "f4")
    with cupy.cuda.Stream():
        wrapped = type("Wrapped", (), {name: getattr(x[::2], name) for name in protocol})()
        kernels().increment[1, 4](wrapped)
    if "__dlpack__" not in protocol:  # the other names a stream, which this one does not follow
        synchronize()
    assert x.get().tolist() == [1, 0] * 4


def test_jax_as_an_input(cupy):
    jax = pytest.importorskip("jax", reason="needs JAX")
    k, out = kernels(), cupy.zeros(4, "f4")
    k.scale[1, 4](jax.numpy.arange(4.0) + 1, out)
    assert out.get().tolist() == [2, 4, 6, 8]
    with pytest.raises(ValueError, match="JAX"):
        k.increment[1, 4](jax.numpy.zeros(4))


def test_device_arrays_can_be_checked(cupy):
    x = cupy.zeros(8, "f4")
    assert not kernels().increment.check[1, 4](x[::-2]).findings
    assert x.get().tolist() == [0, 1] * 4


def test_arenas_up_to_the_limit():
    limit = nvidia.present_target().max_shared_per_cube
    for size in (49_148, 49_152, 49_156, 65_536, limit):
        out = np.zeros(1, np.int32)
        kernels().arena[1, 256](out, size // 4)
        assert out[0] == sum(range(size // 4))


def test_fill_an_array_past_two_to_the_thirty_one(cupy):
    x = cupy.zeros(2**31 + 1, "u1")
    kernels().increment[2**21 + 1, 1024](x)
    assert (x[0], x[-1]) == (1, 1)


def test_tuning_on_device_arrays_leaves_one_launchs_worth(cupy):
    x = cupy.zeros(1 << 22, "f4")
    tuned = autotune(cube_dim=[1, 256], quiet=True)(kernels().increment)
    tuned[lambda c: len(c.x) // c.cube_dim](x)
    assert tuned.best == {"cube_dim": 256} and (x == 1).all()


MAIN = """
#include <cstdio>
int main() {
  Arguments args = {};
  cudaMalloc(&args.out, 4);
  cudaMemset(args.out, 0, 4);
  cudaError_t status = launch_arena(args, dim3(1));
  int sum = 0;
  cudaMemcpy(&sum, args.out, 4, cudaMemcpyDeviceToHost);
  std::printf("%d %d", status, sum);
}
"""


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_builds_an_exported_file_that_runs(tmp_path):
    kernels().arena.options(checked=False).compile(N=16_384).save(source := tmp_path / "arena.cu")
    text = source.read_text()
    source.write_text(text + MAIN)
    command = text.partition("Build with: ")[2].partition("\n")[0].split()
    subprocess.run([*command, source, "-o", tmp_path / "arena"], check=True)
    assert subprocess.check_output(tmp_path / "arena", text=True) == "0 134209536"


def test_a_launch_that_waits_raises_the_fault_of_one_that_was_still_queued(torch):
    k, x, out = kernels(), torch.ones(4, device="cuda"), np.zeros(4, np.float32)
    k.poke[1, 1](x, 0)
    k.scale[1, 4](x, np.empty_like(out))
    torch.cuda._sleep(SLOW_CYCLES)
    k.poke[1, 1](x, 4)
    with pytest.raises(IndexError, match="`scale` did not run"):
        k.scale[1, 4](x, out)
    assert not out.any()
