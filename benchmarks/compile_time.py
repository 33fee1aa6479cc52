"""How long source takes to become CUDA text, beside NVRTC's time, and how that grows with a kernel's size.

Run from the project's root: python -m benchmarks.compile_time [--stages]
Times are the least process CPU time of several warm runs, with the verifier off.
"""

import argparse
import gc
import platform
import time
import tracemalloc
from collections import Counter
from itertools import pairwise

from cube_magic.backends.cuda import CUDA, generate, nvrtc
from cube_magic.language.function import CubeFunction
from cube_magic.pipeline import compile_kernel
from examples import kernels
from tests.support import load

EXAMPLES = {"transpose": (32, 8), "total": 256, "blur_thrice": 256}

# The body of a loop that is unrolled, as many times as gives the wanted size.
GROWING = {
    "arithmetic": "acc = acc * 0.5 + f32(UNIT_POS + i)",
    "checked loads": "acc += x[UNIT_POS + i]",
    "guarded loads": "if UNIT_POS + i < len(x): acc += x[UNIT_POS + i]",
    "early exits": "if x[i] > acc: return",
    "loops": "for j in range(i, len(x), 7): acc += x[j]",
    "barriers": "tile[UNIT_POS] = acc; sync_cube(); acc += tile[(UNIT_POS + i) % 256]; sync_cube()",
}
GROWING_KERNEL = """
@cube
def kernel(x: Array[f32], out: Array[f32]):
    tile, acc = SharedMemory(f32, 256), x[0]
    for i in unroll({passes}):
        {body}
    out[UNIT_POS] = acc
"""


def seconds(work, repeats):
    times = []
    for _ in range(repeats):
        gc.collect()
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def peak_bytes(work):
    gc.collect()
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


class Compile:
    """The whole path, from reading the kernel's source to CUDA text."""

    def __init__(self, kernel, cube_dim):
        self.function = kernel.function
        self.specialisation = kernel._launcher.preview(cube_dim=cube_dim).specialisation

    def __call__(self, observe=None):
        compiled = compile_kernel(CubeFunction(self.function), self.specialisation, observe)
        return generate(compiled.lowered(CUDA), self.specialisation.target).text

    def ops(self):
        counts = []
        self(lambda _, kernel: counts.append(sum(1 for _ in kernel.walk())))
        return counts[0]

    def stage_seconds(self):
        marks = [("", time.process_time())]
        self(lambda stage, _: marks.append((stage, time.process_time())))
        marks.append(("cuda", time.process_time()))
        totals = Counter()
        for (_, start), (stage, end) in pairwise(marks):
            totals[stage] += end - start
        return totals


def show_stages(compile, repeats):
    runs = [compile.stage_seconds() for _ in range(repeats)]
    print("    " + ", ".join(f"{stage} {1e3 * min(run[stage] for run in runs):.1f}" for stage in runs[0]))


def against_nvrtc(name, cube_dim, stages):
    compile = Compile(getattr(kernels, name), cube_dim)
    text, flags = compile(), nvrtc.flags(compile.specialisation.target, False, None)
    ours, theirs = seconds(compile, 20), seconds(lambda: nvrtc.build(text, flags), 5)
    print(f"{name:14} {compile.ops():6} {1e3 * ours:9.1f} {1e3 * theirs:9.1f} {ours / theirs:6.2f}")
    if stages:
        show_stages(compile, 20)


def growth(name, body, stages):
    small, large = (
        Compile(load(GROWING_KERNEL.format(passes=n, body=body)).kernel, 256) for n in (100, 1000)
    )
    short, long = seconds(small, 7), seconds(large, 3)
    size, memory = large.ops() / small.ops(), peak_bytes(large) / peak_bytes(small)
    print(f"{name:14} {large.ops():6} {1e3 * long:9.1f} {size:7.1f} {long / short:7.1f} {memory:9.1f}")
    if stages:
        show_stages(small, 3)
        show_stages(large, 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stages", action="store_true", help="also show the milliseconds of each stage")
    stages = parser.parse_args().stages
    print(f"Python {platform.python_version()}, NVRTC {'.'.join(map(str, nvrtc.version()))}\n")
    print("example           ops   ours ms  NVRTC ms  ratio")
    for name, cube_dim in EXAMPLES.items():
        against_nvrtc(name, cube_dim, stages)
    print("\n1,000 passes, and that over 100 passes")
    print("body              ops        ms   x ops  x time  x memory")
    for name, body in GROWING.items():
        growth(name, body, stages)


if __name__ == "__main__":
    main()
