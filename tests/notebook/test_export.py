import runpy
from pathlib import Path

import numpy as np
import pytest

EARLIER = """\
import math as m
from dataclasses import dataclass
from math import sin
from cube_magic import Vector, f32
@dataclass(frozen=True)
class Config:
    tile: int
    weights: tuple
cfg = Config(4, (1.5, np.float32(2), float("inf")))
T, V = f32, Vector[f32, 2]
halve = lambda v: v / TWO
TWO = 1
TWO += 1
def plain(v):
    return halve(v) + m.floor(sin(0))
"""
CELL = """\
%%cube --export kernels.py --unchecked
def scale(x: Array[T], N: comptime = cfg.tile):
    # kept as written
    x[UNIT_POS] = plain(helper(x[UNIT_POS])) * N + V(0)[0]
raise_if_imported = 1 / len(In)
"""


def test_the_module_has_all_that_the_cell_takes_from_others(notebook):
    notebook.run(EARLIER)
    notebook.run("%%cube\ndef helper(v):\n    return v * cfg.weights[0] * cfg.weights[1]")
    notebook.run(CELL)
    assert "Wrote scale to kernels.py" in notebook.printed
    text = Path("kernels.py").read_text()
    assert "@cube(checked=False)\ndef scale(" in text and "# kept as written" in text
    assert "raise_if_imported" not in text
    x = np.ones(2, np.float32)
    runpy.run_path("kernels.py")["scale"][1, 2](x)
    assert x.tolist() == [6, 6]


def test_it_replaces_its_own_file_and_no_other(notebook):
    cell = "%%cube --quiet --export kernels.py\ndef k(x: Array[f32]):\n    x[0] = {}"
    notebook.run(cell.format(1))
    notebook.run(cell.format(2))
    assert "x[0] = 2" in Path("kernels.py").read_text()
    Path("kernels.py").write_text("mine = 1")
    assert "not written by --export" in str(notebook.error(cell.format(3)))
    assert Path("kernels.py").read_text() == "mine = 1"


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [("my-kernels.py", "1", "can import"), ("no/k.py", "1", "cannot write"), ("k.py", "object()", "`thing`")],
)
def test_what_cannot_be_exported_is_named(notebook, path, value, named):
    error = notebook.error(f"%%cube --export {path}\nthing = {value}\ndef k():\n    return thing")
    assert named in str(error)
    assert not Path(path).exists()


def test_an_autotuned_kernel_is_shown_and_stays_autotuned(notebook):
    notebook.run(
        "%%cube --export tuned.py\n@autotune(N=[1, 2], cube_dim=[4], quiet=True)\n"
        "def k(x: Array[f32], N: comptime):\n    x[UNIT_POS] = N / N\nk[1](np.zeros(4, np.float32))"
    )
    assert len(notebook.pictures) == 1
    x = np.zeros(4, np.float32)
    runpy.run_path("tuned.py")["k"][1](x)
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("earlier", "named"),
    [
        ("N = 1\ndef f(n=N):\n    return n\nN = 2", "f"),
        ("%%cube\nT = f32\ndef f(v: T = 1):\n    return v\nT = f64", "f"),
        ("class C:\n    n = 1\nC.n = 2\ndef f():\n    return C.n", "C"),
        ("N = 1\nclass C:\n    n = N\nN = 2\nf = lambda: C.n", "C"),
        (
            "from dataclasses import dataclass\n@dataclass\nclass C:\n    n: int\n"
            "    def __post_init__(self):\n        self.n *= 2\nc = C(1)\nf = lambda: c.n",
            "c",
        ),
    ],
    ids=["default", "annotation", "class changed", "class body", "post_init"],
)
def test_a_module_that_would_compute_something_else_is_not_written(notebook, earlier, named):
    notebook.run(earlier)
    error = notebook.error("%%cube --export k.py\ndef k(x: Array[f32]):\n    x[0] = f()")
    assert f"cannot write `{named}`" in str(error)
    assert not Path("k.py").exists()


def test_decorated_functions_enums_and_named_tuples_are_exported(notebook):
    notebook.run(
        "import enum, functools, typing\nclass Mode(enum.IntEnum):\n    A = 2\n"
        "class Pair(typing.NamedTuple):\n    a: int\n    b: int = 5\n"
        "    def total(self):\n        return self.a + self.b\n"
        "@functools.cache\ndef size(n, pair=Pair(1)):\n    return n * pair.total()"
    )
    notebook.run("%%cube --export k.py\ndef k(x: Array[f32]):\n    x[0] = size(Mode.A.value)")
    x = np.zeros(1, np.float32)
    runpy.run_path("k.py")["k"][1, 1](x)
    assert x[0] == 12
