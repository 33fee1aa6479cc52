import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cube_magic import UNIT_POS, cube
from tests.support import load

NOTEBOOK = """
    import dataclasses

    T = f32
    OFFSET = 100

    @dataclasses.dataclass(frozen=True)
    class Affine:
        slope: int

        def of(self, x):
            return self.slope * x + OFFSET

    @cube
    def power(x, n):
        return 1 if n == 0 else x * power(x, n - 1)

    def plain(x):
        return Affine(2).of(power(x, 2))

    @cube(reuse=False)
    def apply(x: Array[T], then: comptime = lambda v: v + 1):
        x[UNIT_POS] = then(plain(x[UNIT_POS]))
"""

RECEIVER = """
import pickle, sys
import numpy as np
kernel = pickle.load(sys.stdin.buffer)
x = np.arange(3, dtype=np.float32)
kernel[1, 3](x)
print(kernel, x)
for shape, wrong in (((1, 4), x), ((1, 3), np.zeros(3))):
    try:
        kernel[shape](wrong)
    except (IndexError, TypeError) as error:
        print(error)
"""


@cube
def importable(out):
    out[UNIT_POS] = 1


def notebook():
    return load(NOTEBOOK.replace("import dataclasses", "import dataclasses; __name__ = '__main__'"))


def test_an_importable_kernel_goes_by_name():
    assert pickle.loads(pickle.dumps(importable)) is importable
    assert pickle.loads(pickle.dumps(importable.on("sim"))) is importable.on("sim")


def test_a_notebooks_kernel_runs_in_a_process_that_never_saw_its_text():
    payload = pickle.dumps(notebook().apply.on("sim"))
    output = subprocess.check_output([sys.executable, "-c", RECEIVER], input=payload).decode()
    assert "<kernel apply backend=sim reuse=False> [101. 103. 109.]" in output
    assert "line 22, in apply\n    x[UNIT_POS] = then(plain(x[UNIT_POS]))" in output
    assert "for `x: Array[f32]`" in output


def test_the_same_bytes_give_the_same_kernel_and_a_new_global_a_new_one(sim):
    k, x = notebook(), np.zeros(1, np.float32)
    k.apply[1, 1](x.copy())
    payload = pickle.dumps(k.apply)
    assert pickle.loads(payload) is pickle.loads(payload)
    k.globals["OFFSET"] = 5
    pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(k.apply))))[1, 1](x)
    assert x[0] == 6


CELLS = [
    "%load_ext cube_magic",
    "%%cube --quiet\ndef twice(x):\n    return 2 * x",
    "%%cube --quiet\ndef apply(x: Array[f64], out: Array[f64]):\n    out[UNIT_POS] = twice(x[UNIT_POS]) + 1",
    """
import os
import dask.array as da, numpy as np
from distributed import Client, LocalCluster

def on_block(block):
    out = np.empty_like(block)
    apply[1, len(block)](block, out)
    return out if os.getpid() != PARENT else None

PARENT = os.getpid()
with (
    LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster,
    Client(cluster),
):
    result = da.arange(100.0, chunks=16).map_blocks(on_block, meta=np.zeros(0)).compute()
np.testing.assert_array_equal(result, 2 * np.arange(100) + 1)
""",
]


def test_a_cells_kernel_runs_under_map_blocks_on_a_cluster_of_processes(tmp_path, monkeypatch):
    pytest.importorskip("distributed", reason="needs Dask's distributed")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    script = (
        "from IPython import InteractiveShell\n"
        f"for cell in {CELLS!r}:\n"
        "    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=300)


WRAPPED = """
    import functools, typing
    __name__ = "__main__"

    @functools.lru_cache(maxsize=8)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    class Table:
        @functools.cached_property
        def unused(self):
            return 0

        @staticmethod
        @functools.cache
        def twice(n):
            return 2 * n

    Count = typing.NewType("Count", int)

    @functools.singledispatch
    def size(value):
        return 0

    size.register(str, lambda text: Count(len(text)))

    def plus_one(value):
        return value + 1

    @autotune(then=[plus_one, lambda value: 1 + value], quiet=True)
    @cube
    def k(x: Array[f32], then: comptime):
        x[UNIT_POS] = then(Table.twice(fibonacci(size("ten things"))))
"""


def test_cached_helpers_and_tuned_functions_travel():
    receiver = "import pickle, sys, numpy; pickle.load(sys.stdin.buffer)(x := numpy.zeros(1, 'f4')); print(x)"
    payload = pickle.dumps(load(WRAPPED).k.on("sim")[1, 1])
    assert subprocess.check_output([sys.executable, "-c", receiver], input=payload).strip() == b"[111.]"


def test_a_kernel_pickles_with_its_shape_and_the_options_of_its_check(sim):
    launch, check = pickle.loads(pickle.dumps([importable[1, 2], importable.check(write=False)[2, 4]]))
    launch(x := np.zeros(4))
    assert not check(x).findings and x.tolist() == [1, 1, 0, 0]


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it holds the bytecode of Python 3.11")
def test_pickles_of_the_first_release_load(sim):
    """They are of `shift` in released/source.txt."""
    released = Path(__file__).with_name("released") / "kernels-3.11.pickle"
    kernel, on_sim, tuned, shaped = pickle.loads(released.read_bytes())
    x = np.arange(4, dtype=np.float32)
    for launch in (kernel[1, 4], on_sim[1, 4], tuned[2, 4], shaped):
        launch(x)
    assert x.tolist() == [404, 405, 406, 407] and repr(on_sim) == "<kernel shift backend=sim reuse=False>"


@pytest.mark.parametrize("name", ["benchmark\nTiming", "autotune\nTuning", "autotune\nTrial"])
def test_the_classes_of_stored_timings_keep_their_names(name):
    assert pickle.loads(f"ccube_magic.runtime.{name}\n.".encode()).__name__ == name.split()[1]
