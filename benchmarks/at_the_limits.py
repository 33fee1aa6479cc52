"""The time and memory that each back end, the simulator and the checker take for the largest kernels allowed.

Run from the project's root: python -m benchmarks.at_the_limits [--stage cpu] [--kernel stores]
Each kernel is measured at a quarter of its size too: work that is linear takes four times as long, and more is a cliff.
Each measurement gets a process of its own. Times are CPU time; memory is the growth of its peak resident size.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
import warnings

import numpy as np

from benchmarks.compile_time import GROWING, GROWING_KERNEL
from cube_magic import CompileError
from cube_magic.backends import spirv
from cube_magic.backends.cuda import nvrtc
from cube_magic.backends.spirv.adapter import Adapter
from cube_magic.frontend.trace.limits import MAX_OPS, MAX_SHARED_BUFFERS, MAX_UNROLL
from cube_magic.pipeline import as_written, lower
from cube_magic.runtime import devices
from cube_magic.simulator import check, simulate
from tests.support import load

UNITS = 64
GIVE_UP_SECONDS = 30
BODIES = GROWING | {
    "loops": "for j in range(i, min(i + 2, len(x))): acc += x[j]",
    "stores": "out[UNIT_POS + i] = i",
    "updates": "out[UNIT_POS] += x[i]",
    "branches": "if x[UNIT_POS] > i: out[UNIT_POS] = acc; acc += 1",
    "atomics": "acc += atomic_add(out[i], acc)",
    "plane ops": "acc = plane_shuffle_xor(acc, i % 32) + plane_sum(acc)",
    "math": "acc = sin(acc) + exp(acc)",
    "spins": "while atomic_load(out[i]) > acc: pass",
    "buffers": "own = SharedMemory(f32, 64); own[UNIT_POS] = acc; sync_cube(); acc += own[i % 64]",
}


def arrays():
    return {"x": np.zeros(2 * MAX_UNROLL, np.float32), "out": np.zeros(2 * MAX_UNROLL, np.float32)}


def on_the_cpu(compiled):
    devices.named("cpu").load(compiled)


def simulated(compiled):
    simulate(compiled.kernel, (2, 1, 1), arrays())


def checked(compiled):
    check(as_written(compiled.result.function, compiled.specialisation), (1, 1, 1), arrays(), None, len)


def through_nvrtc(compiled):
    nvrtc.build(
        compiled.cuda(compiled.specialisation.target).text,
        nvrtc.flags(compiled.specialisation.target, False, None),
    )


def to_spirv(compiled):
    adapter = Adapter(plane_dim=32, max_shared=1 << 18, has_int64=True)
    spirv.generate(lower(compiled.kernel.copy(), spirv.backend_of(adapter)), adapter)


STAGES = {"cpu": on_the_cpu, "sim": simulated, "check": checked, "nvrtc": through_nvrtc, "spirv": to_spirv}


def compile_with(body, passes):
    return load(GROWING_KERNEL.format(passes=passes, body=body)).kernel._launcher.preview(cube_dim=UNITS)


def largest(name):
    """The passes of a body that come near the first limit that it meets, and that kernel."""
    compiled = compile_with(BODIES[name], 50)
    ops = sum(1 for _ in as_written(compiled.result.function, compiled.specialisation).walk())
    passes = min(MAX_OPS * 45 // ops, MAX_SHARED_BUFFERS - 1 if name == "buffers" else MAX_UNROLL)
    while True:
        try:
            return passes, compile_with(BODIES[name], passes)
        except CompileError:
            passes = passes * 3 // 4


def measure(stage, compiled):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (GIVE_UP_SECONDS, GIVE_UP_SECONDS))
    start, before = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    STAGES[stage](compiled)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f" {seconds:9.2f} {(peak - before) / 1024:6.0f}", end="", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stage", action="append", choices=STAGES)
    parser.add_argument("--kernel", action="append", choices=BODIES)
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{'kernel':14} {'passes':>6} {'stage':6} {'quarter s':>9} {'MiB':>6} {'whole s':>9} {'MiB':>6}")
    for name in chosen.kernel or BODIES:
        passes, whole = largest(name)
        quarter = compile_with(BODIES[name], passes // 4)
        for stage in chosen.stage or STAGES:
            print(f"{name:14} {passes:6} {stage:6}", end="", flush=True)
            for compiled in (quarter, whole):
                process = multiprocessing.get_context("fork").Process(target=measure, args=(stage, compiled))
                process.start()
                process.join()
                if process.exitcode:
                    print(f"   ended with status {process.exitcode}", end="")
                    break
            print(flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["CUBE_CACHE_DIR"]:
        main()
