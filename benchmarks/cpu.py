"""The CPU back end, with checks on, beside the same kernels in OpenCL on PoCL, and NumPy. Prints Markdown.

    python benchmarks/cpu.py [--threads 1 2]

It needs `threadpoolctl`, and for PoCL's column `pyopencl` and Debian's `pocl-opencl-icd`. Each thread count
runs in a process of its own, with all three held to it. Every result is verified before it is timed.
"""

import argparse
import itertools
import json
import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

import cpu_kernels as ours
import kernels as examples

from cube_magic import cube

OPENCL = Path(__file__).with_name("cpu_kernels.cl")
ROUNDS, SECONDS_EACH = 8, 0.1


@dataclass
class Case:
    title: str
    kernel: object
    cube_count: tuple[int, ...]
    cube_dim: tuple[int, ...]
    arrays: tuple[np.ndarray, ...]
    """The last is the output."""
    sizes: tuple[int, ...]
    """What the OpenCL kernel takes after the arrays."""
    numpy: Callable[[], np.ndarray]
    tolerance: float = 1e-4

    def launch(self):
        self.kernel.on("cpu")[self.cube_count, self.cube_dim](*self.arrays)


def blurred(image):
    image = np.pad(image, 3, mode="edge")
    for _ in range(3):
        rows = image[:-2] + image[1:-1] + image[2:]
        image = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9
    return image


def softmax(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def cases():
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, 512, 512), np.float32)
    square, out = rng.random((2, 2048, 2048), np.float32)
    x, total = rng.random(1 << 24, np.float32), np.zeros(1, np.float32)
    matmul = (a, b, c), (512,), lambda: np.matmul(a, b, out=c)
    reduction = (x, total), (len(x),), x.sum
    whole = (square, out), (2048,)

    def transposed():
        out[:] = square.T
        return out

    return [
        Case("tiled matmul 512³, (32, 32) cubes", ours.matmul, (16, 16), (32, 32), *matmul),
        Case("tiled matmul 512³, (16, 16) cubes", ours.matmul, (32, 32), (16, 16), *matmul),
        Case("reduction 2^24, a loop in 256 cubes", examples.total, (256,), (256,), *reduction),
        Case("reduction 2^24, a tree in each of 65,536 cubes", ours.tree_sum, (65536,), (256,), *reduction),
        Case("transpose 2048²", examples.transpose, (64, 64), (32, 8), *whole, transposed, 0),
        Case("softmax 2048²", ours.softmax, (2048,), (256,), *whole, lambda: softmax(square)),
        Case(
            "three 3×3 blurs 2048²", examples.blur_thrice, (32, 32), (256,), *whole, lambda: blurred(square)
        ),
    ]


def least_time(run, clock):
    """In milliseconds."""
    times, deadline = [], time.perf_counter() + SECONDS_EACH
    while len(times) < 2 or time.perf_counter() < deadline:
        start = clock()
        run()
        times.append(clock() - start)
    return 1e3 * min(times)


def open_pocl():
    try:
        import pyopencl as cl
    except ImportError:
        return None
    return next((p for p in cl.get_platforms() if "Portable" in p.name), None)


def pocl_launcher(pocl, case):
    """The buffers are the arrays' own memory, so that nothing is copied."""
    import pyopencl as cl

    context = cl.Context(pocl.get_devices())
    queue = cl.CommandQueue(context)
    program = cl.Program(context, OPENCL.read_text()).build([f"-DDIM={case.cube_dim[0]}"])
    kernel = cl.Kernel(program, case.kernel.__name__)
    buffers = [cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=array) for array in case.arrays]
    dim = (*case.cube_dim, 1)[: len(case.cube_count)]
    units = tuple(count * size for count, size in zip(case.cube_count, dim))
    return lambda: kernel(queue, units, dim, *buffers, *map(np.int32, case.sizes)).wait()


def measure_runs(clock):
    import threadpoolctl

    pocl, runs = open_pocl(), {}
    for case in cases():
        expected = np.array(case.numpy())
        row = runs[case.title] = {}
        for name, run in (("ours", case.launch), ("PoCL", pocl and pocl_launcher(pocl, case))):
            if run:
                case.arrays[-1][:] = 0
                run()
                np.testing.assert_allclose(case.arrays[-1], expected, rtol=case.tolerance, err_msg=name)
                row[name] = run
        row["NumPy"] = case.numpy
    # In rounds, so that a slow spell of the machine does not fall on one contestant alone.
    times = {title: dict.fromkeys(row, math.inf) for title, row in runs.items()}
    for _, (title, row) in itertools.product(range(ROUNDS), runs.items()):
        for name, run in row.items():
            times[title][name] = min(times[title][name], least_time(run, clock))
        time.sleep(0.2)  # OpenBLAS's threads spin for a while after a call
    blas = [
        f"{i['internal_api']} {i['version']}, {i.get('architecture')}"
        for i in threadpoolctl.threadpool_info()
    ]
    return {"times": times, "blas": ", ".join(blas), "pocl": pocl and " ".join(pocl.version.split()[2:4])}


def measure_compiles(clock):
    """Each stage at its best of a few. LLVM and the imports are warm."""
    from cube_magic.backends.cpu import CPU, generate, native
    from cube_magic.pipeline import lower
    from cube_magic.runtime.devices.cpu.program import NativeProgram

    times, processor = {}, native.host()

    def back(kernel):
        native.build(generate(lower(kernel.copy(), CPU), converts_f16=processor.converts_f16).text, processor)

    for case in cases():

        def front(case=case):
            return cube(case.kernel.function).compile(*case.arrays, cube_dim=case.cube_dim)._variant.kernel

        kernel = front()
        NativeProgram(lower(kernel.copy(), CPU))
        times[case.title] = [
            least_time(front, clock),
            least_time(lambda k=kernel: back(k), clock),
            least_time(lambda k=kernel: NativeProgram(lower(k.copy(), CPU)), clock),
        ]
    return times


def in_child(task, threads, cpu_time):
    """OpenBLAS is left to pick its own kernels for this processor."""
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    limits = ("CUBE_CPU_THREADS", "OPENBLAS_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT")
    with tempfile.TemporaryDirectory() as cache:
        environment |= dict.fromkeys(limits, str(threads)) | {"CUBE_CACHE_DIR": cache}
        command = [sys.executable, __file__, "--child", task, *["--cpu-time"] * cpu_time]
        return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def print_table(head, rows):
    for row in (head, ["---", *["--:"] * (len(head) - 1)], *rows):
        print("| " + " | ".join(row) + " |")
    print()


def report(thread_counts, cpu_time):
    import llvmlite
    import llvmlite.binding

    runs = {threads: in_child("runs", threads, cpu_time) for threads in thread_counts}
    first = runs[thread_counts[0]]
    print(
        f"{platform.machine()} {llvmlite.binding.get_host_cpu_name()}, llvmlite {llvmlite.__version__}, "
        f"{first['pocl'] or 'no PoCL'}, NumPy {np.__version__} ({first['blas']}). "
        f"Least {'CPU' if cpu_time else 'wall'} time, in ms.\n"
    )
    rows = []
    for title, alone in first["times"].items():
        for threads in thread_counts:
            row = runs[threads]["times"][title]
            mine, pocl, numpy = row["ours"], row.get("PoCL", math.nan), row["NumPy"]
            figures = (mine, pocl, numpy, pocl / mine, mine / numpy, alone["ours"] / mine)
            rows.append([title, str(threads), *(f"{figure:.2f}" for figure in figures)])
    head = [
        "Kernel",
        "Threads",
        "cube_magic",
        "PoCL",
        "NumPy",
        "PoCL ÷ ours",
        "ours ÷ NumPy",
        "Gain from threads",
    ]
    print_table(head, rows)
    print_table(
        ["Kernel", "Python to final IR", "IR to machine code", "Whole compile", "Load from the cache"],
        [
            [title, *(f"{ms:.1f}" for ms in (front, back, front + back, load))]
            for title, (front, back, load) in in_child("compiles", 1, cpu_time).items()
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--child", choices=["runs", "compiles"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        measure = measure_runs if options.child == "runs" else measure_compiles
        print(json.dumps(measure(time.process_time if options.cpu_time else time.perf_counter)))
    else:
        report(options.threads, options.cpu_time)
