import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest

MODULE = """\
from cube_magic import Array, autotune, comptime, cube, f32, f64

@cube(checked=True)
def fill(x: Array[f64], value: f32 = 0.1):
    x[0] = 1 + helper(value)

@autotune(N=[1], quiet=True)
def tuned(x: Array[f64], N: comptime):
    x[1] = N * 10

def helper(v):
    return f64(v) * 2
"""
LAUNCH = "x = np.zeros(2)\nkernel[1, 1](x)\ntuned[1, 1](x)\nx.tolist()"
TENTH = float(np.float32(0.1))


@pytest.fixture
def edit(notebook, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("edited.py").write_text(MODULE)
    notebook.run("%load_ext autoreload\n%autoreload 1\n%aimport edited\nfrom edited import fill, tuned")
    assert notebook.run(f"kernel, copy = fill, fill.on('sim')\n{LAUNCH}") == [1 + 2 * TENTH, 10]

    def change(old, new):
        Path("edited.py").write_text(MODULE.replace(old, new))
        os.utime("edited.py", (time.time() + 5,) * 2)

    yield change
    del sys.modules["edited"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("1 + helper", "3 + helper", [3 + 2 * TENTH, 10]),
        ("* 2", "* 4", [1 + 4 * TENTH, 10]),
        ("f32 = 0.1", "f64 = 0.2", [1.4, 10]),
        ("N=[1]", "N=[2]", [1 + 2 * TENTH, 20]),
    ],
    ids=["kernel", "helper", "parameter", "choices"],
)
def test_an_imported_kernel_follows_its_file(notebook, edit, old, new, expected):
    edit(old, new)
    assert notebook.run(LAUNCH) == notebook.run(f"kernel = copy\n{LAUNCH}") == expected


def test_so_do_its_options(notebook, edit):
    edit("checked=True", "checked=False")
    assert notebook.run("repr(fill)") == "<kernel fill checked=False>"
