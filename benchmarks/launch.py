"""What a launch and an edit cost beside a bare RawKernel, Triton and Numba, and whether memory stays flat.

    python benchmarks/launch.py [import] [launch] [edit] [memory]

All but `import` need an NVIDIA GPU, CuPy and PyTorch; `edit` needs numba-cuda too, and `memory` psutil.
"""

import gc
import importlib.util
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

SCRATCH = tempfile.TemporaryDirectory()
os.environ["CUBE_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = SCRATCH.name
os.environ["CUDA_CACHE_DISABLE"] = "1"
_numbers = itertools.count()

# Each has the same two kernels, in which EDIT stands for a number that changes with each edit.
SOURCES = {
    "cube_magic": """
from cube_magic import *

@cube
def add(x: Array[f32], y: Array[f32], out: Array[f32], n: int):
    if ABSOLUTE_POS < n:
        out[ABSOLUTE_POS] = x[ABSOLUTE_POS] + y[ABSOLUTE_POS] * EDIT

@cube
def transpose(src: Tensor[f32, 2], dst: Tensor[f32, 2]):
    tile = SharedMemory(f32, (32, 33))
    rows, cols = src.shape
    top, left = CUBE_POS_Y * 32, CUBE_POS_X * 32
    for r in range(UNIT_POS_Y, 32, CUBE_DIM_Y):
        if top + r < rows and left + UNIT_POS_X < cols:
            tile[r, UNIT_POS_X] = src[top + r, left + UNIT_POS_X]
    sync_cube()
    for c in range(UNIT_POS_Y, 32, CUBE_DIM_Y):
        if left + c < cols and top + UNIT_POS_X < rows:
            dst[left + c, top + UNIT_POS_X] = tile[UNIT_POS_X, c] * EDIT

run_add = lambda x, y, out: add[4, 256](x, y, out, 1024)
run_transpose = lambda src, dst: transpose[(1, 1), (32, 8)](src, dst)
""",
    "Triton": """
import triton, triton.language as tl

@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n) * EDIT, i < n)

@triton.jit
def transpose(src, dst, rows, cols):
    r = tl.program_id(1) * 32 + tl.arange(0, 32)
    c = tl.program_id(0) * 32 + tl.arange(0, 32)
    tile = tl.load(src + r[:, None] * cols + c[None, :], (r[:, None] < rows) & (c[None, :] < cols))
    inside = (c[:, None] < cols) & (r[None, :] < rows)
    tl.store(dst + c[:, None] * rows + r[None, :], tl.trans(tile) * EDIT, inside)

run_add = lambda x, y, out: add[(4,)](x, y, out, 1024, BLOCK=256)
run_transpose = lambda src, dst: transpose[(1, 1)](src, dst, 32, 32)
""",
    "Numba": """
from numba import cuda, float32

@cuda.jit
def add(x, y, out, n):
    i = cuda.grid(1)
    if i < n:
        out[i] = x[i] + y[i] * float32(EDIT)

@cuda.jit
def transpose(src, dst):
    tile = cuda.shared.array((32, 33), float32)
    rows, cols = src.shape
    top, left, x = cuda.blockIdx.y * 32, cuda.blockIdx.x * 32, cuda.threadIdx.x
    for r in range(cuda.threadIdx.y, 32, 8):
        if top + r < rows and left + x < cols:
            tile[r, x] = src[top + r, left + x]
    cuda.syncthreads()
    for c in range(cuda.threadIdx.y, 32, 8):
        if left + c < cols and top + x < rows:
            dst[left + c, top + x] = tile[x, c] * float32(EDIT)

run_add = lambda x, y, out: add[4, 256](x, y, out, 1024)
run_transpose = lambda src, dst: transpose[(1, 1), (32, 8)](src, dst)
""",
}
RAW = """extern "C" __global__ void add(const float* x, const float* y, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] + y[i] * 2;
}"""


def edited(tool, edit):
    path = Path(SCRATCH.name, f"edit_{next(_numbers)}.py")
    path.write_text(SOURCES[tool].replace("EDIT", str(edit)))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def time_import():
    code = "import numpy, time; t = time.perf_counter(); import cube_magic; print(time.perf_counter() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5)]
    print(f"import cube_magic after NumPy: {statistics.median(times) * 1e3:.0f} ms")


def time_launch():
    import cupy
    import torch

    arrays = [cupy.random.random(1024, "f4") for _ in range(3)]
    tensors = [torch.rand(1024, device="cuda") for _ in range(3)]
    raw, ours, triton, n = (
        cupy.RawKernel(RAW, "add"),
        edited("cube_magic", 2),
        edited("Triton", 2),
        np.int32(1024),
    )
    side = torch.cuda.Stream()

    foreign = [SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__) for array in arrays]

    cases = {
        "bare RawKernel": (lambda x, y, out: raw((4,), (256,), (x, y, out, n)), arrays, None),
        "cube_magic, CuPy": (ours.run_add, arrays, None),
        "cube_magic, CuPy, by `over`": (lambda x, y, out: ours.add.over(1024)(x, y, out, 1024), arrays, None),
        "cube_magic, PyTorch": (ours.run_add, tensors, None),
        "cube_magic, PyTorch side stream": (ours.run_add, tensors, side),
        "cube_magic, CUDA array interface": (lambda *_: ours.run_add(*foreign), arrays, None),
        "Triton": (triton.run_add, tensors, None),
    }
    times = {name: [] for name in cases}
    for _, (name, (launch, (x, y, out), stream)) in itertools.product(range(15), cases.items()):
        with torch.cuda.stream(stream):
            out *= 0
            launch(x, y, out)
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(500):
                launch(x, y, out)
            times[name].append((time.perf_counter() - start) / 500)
            torch.cuda.synchronize()
        assert abs(out - (x + 2 * y)).max() < 1e-6
    print(f"host time a launch, on {torch.cuda.get_device_name()}")
    for name, each in times.items():
        print(f"  {name:38}{statistics.median(each) * 1e6:6.1f} µs")


def time_edit():
    import warnings

    import torch

    np.row_stack = np.vstack  # numba-cuda 0.30 imports it, and NumPy 2.5 has dropped it
    warnings.simplefilter("ignore")
    x, y, out = (torch.rand(1024, device="cuda") for _ in range(3))
    src, dst = x.view(32, 32), out.view(32, 32)
    kernels = {
        "add": ((x, y, out), lambda edit: x + y * edit),
        "transpose": ((src, dst), lambda edit: src.T * edit),
    }
    print("edit to result")
    for name, (arguments, expected) in kernels.items():
        times = {tool: [] for tool in SOURCES}
        for edit, tool in itertools.product(range(3, 11), SOURCES):
            out.zero_()
            start = time.perf_counter()
            getattr(edited(tool, edit), f"run_{name}")(*arguments)
            torch.cuda.synchronize()
            times[tool].append(time.perf_counter() - start)
            torch.testing.assert_close(arguments[-1], expected(edit))
        print(
            f"  {name:10}",
            *(f"{tool} {statistics.median(each[1:]) * 1e3:.0f} ms;" for tool, each in times.items()),
        )


def measure_memory():
    import cupy
    import psutil

    def used():
        cupy.cuda.runtime.deviceSynchronize()
        gc.collect()
        free, total = cupy.cuda.runtime.memGetInfo()
        return np.array([psutil.Process().memory_info().rss, total - free]) / 2**20

    def recompile(step):
        module.FACTOR = step % 20  # each is compiled and loaded anew; only NVRTC's work is found in the cache
        module.run_add(x, y, out)

    module = edited("cube_magic", "FACTOR")
    x, y, out = (cupy.ones(1024, "f4") for _ in range(3))
    for name, count, work in (
        ("recompilations", 1000, recompile),
        ("more recompilations", 1000, recompile),
        ("launches", 100_000, lambda step: module.run_add(x, y, out)),
    ):
        for step in range(100):
            work(step)
        before = used()
        for step in range(count):
            work(step)
        host, device = used() - before
        assert (out == 20).all()
        print(f"{count:,} {name}: host {host:+.1f} MiB, device {device:+.1f} MiB")


if __name__ == "__main__":
    PARTS = {"import": time_import, "launch": time_launch, "edit": time_edit, "memory": measure_memory}
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
