"""The time that the inspector takes to draw a kernel.

Run from the project's root: python -m benchmarks.inspector [--kernel buffers]
Each growing kernel is drawn at a fifth of its size too: work that is linear takes five times as long.
Times are CPU time. The growing kernels are compiled beforehand, and NVRTC is left out.
"""

import argparse
import os
import statistics
import tempfile
import time
from dataclasses import replace

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from tests.support import load

HEAD = "@cube\ndef k(x: Array[i32]):\n    a = x[UNIT_POS]\n"
TAIL = "    x[UNIT_POS] = a\n"
CELL = """\
%%cube --backend cpu
def reverse(x: Array[f32], SHIFT: comptime = {}):
    first = SharedMemory(f32, CUBE_DIM)
    first[UNIT_POS] = x[ABSOLUTE_POS]
    sync_cube()
    second = SharedMemory(f32, CUBE_DIM)
    second[UNIT_POS] = first[CUBE_DIM - 1 - UNIT_POS] + SHIFT
    sync_cube()
    x[ABSOLUTE_POS] = second[UNIT_POS ^ 1]

reverse[4, 256](np.zeros(1024, np.float32))
"""


def elifs(count):
    arms = "".join(f"    elif a == {i}:\n        a = x[UNIT_POS] * {i}\n" for i in range(1, count))
    return f"    if a == 0:\n        a = 5\n{arms}"


def buffers(count):
    return f"""\
    for i in unroll({count}):
        s = SharedMemory(i32, 32 + i % 7)
        s[UNIT_POS] = a
        sync_cube()
        a = s[31 - UNIT_POS]
        s.free()
"""


def passes(count):
    return f"    for i in unroll({count}):\n        a += x[i]\n"


def lines(count):
    return "".join(f"    a = a * {i} + x[{i}]\n" for i in range(count))


GROWING = {
    "elifs": (elifs, 95),
    "buffers": (buffers, 500),
    "passes": (passes, 10_000),
    "lines": (lines, 2000),
}


def seconds(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def compile_and_draw(body):
    kernel = load(HEAD + body + TAIL).k
    compiling = seconds(lambda: kernel._launcher.preview(cube_dim=32))
    return compiling, seconds(replace(kernel._launcher.preview(cube_dim=32).inspect(), build=None).mimebundle)


def ordinary_cell():
    """The median time of a new cell: compiling, launching, drawing, and making the controls."""
    shell = InteractiveShell.instance()
    shell.kernel = object()  # so that it passes for a notebook's
    shell.run_cell("%load_ext cube_magic\nimport numpy as np")
    with capture_output():
        times = [seconds(lambda n=n: shell.run_cell(CELL.format(n)).raise_error()) for n in range(11)]
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernel", action="append", choices=GROWING)
    chosen = parser.parse_args().kernel
    compile_and_draw(buffers(2))
    print(
        f"{'kernel':8} {'size':>6} {'compile s':>9} {'draw s':>7} {'size':>6} {'compile s':>9} {'draw s':>7}"
    )
    for name in chosen or GROWING:
        body, most = GROWING[name]
        cells = ["{:6} {:9.2f} {:7.2f}".format(n, *compile_and_draw(body(n))) for n in (most // 5, most)]
        print(f"{name:8}", *cells, flush=True)
    if not chosen:
        print(f"an ordinary cell, with its launch, picture and controls: {ordinary_cell() * 1e3:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["CUBE_CACHE_DIR"]:
        main()
