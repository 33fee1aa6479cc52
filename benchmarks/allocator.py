"""CPU time that linting and allocating shared memory take, on kernels of growing size.

python benchmarks/allocator.py
"""

import runpy
import tempfile
import time
from pathlib import Path

from cube_magic import cube, pipeline
from cube_magic.allocator.allocation import allocate
from cube_magic.lint import lint

STAGE = """
    b{k} = SharedMemory(f32, {length})
    for i in range(UNIT_POS, n, CUBE_DIM):
        b{k}[i] = sum(b{previous}[i + j] for j in range({taps}))
    {ending}
"""


def staged(buffers, taps, free):
    """A chain of filters. With `free`, each stage ends in a `free()` as well as a barrier."""
    source = "from cube_magic import *\ndef kernel(out: Array[f32], n: i32):\n"
    source += "    b0 = SharedMemory(f32, 1024)\n    b0[UNIT_POS] = out[UNIT_POS]\n    sync_cube()\n"
    for k in range(1, buffers):
        ending = f"b{k - 1}.free(); " * free + "sync_cube()"
        source += STAGE.format(k=k, previous=k - 1, length=1024 + k % 3 * 32, taps=taps, ending=ending)
    return source + f"    out[UNIT_POS] = b{buffers - 1}[UNIT_POS]\n"


def best_time(action, kernel):
    times = []
    for _ in range(5):
        start = time.process_time()
        action(kernel)
        times.append(time.process_time() - start)
    return 1000 * min(times)


def report(label, kernel):
    compiled = kernel.compile(cube_dim=256)._variant.result
    stages = {}
    pipeline.compile_kernel(
        compiled.function, compiled.specialisation, lambda name, ir: stages.update({name: ir.copy()})
    )
    written, optimized = stages["promote_slots"], stages[pipeline.PASSES[-1].__name__]
    size = sum(1 for _ in written.walk())
    linting, allocating = best_time(lint, written), best_time(allocate, optimized)
    print(f"{label:32} {size:7,} ops  lint {linting:6.2f} ms  allocate {allocating:6.2f} ms")


def main():
    examples = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "kernels.py"))
    for name in "transpose", "total", "blur_thrice":
        report(name, examples[name])
    with tempfile.TemporaryDirectory() as folder:
        for buffers, taps, free in (10, 25, False), (40, 25, False), (40, 100, False), (40, 100, True):
            path = Path(folder, f"staged_{buffers}_{taps}_{free}.py")
            path.write_text(staged(buffers, taps, free))
            kernel = cube(runpy.run_path(str(path))["kernel"])
            report(f"{buffers} buffers, {taps} taps" + ", freed" * free, kernel)


if __name__ == "__main__":
    main()
