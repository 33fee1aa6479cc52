"""`@cube` and plain helpers in cells that IPython's own magics compile, with no file."""

import pickle

import numpy as np
import pytest

MAGICS = ["%%time", "%%capture", "%%prun -q", "%%capture\n%%time"]
SETUP = "from cube_magic import *\nx = np.zeros(2, np.int32)\nBY = 2"
HELPERS = "def times(v):\n    return v * BY\nplus = lambda v: v + {}\n"
KERNEL = "@cube\ndef k(x: Array[i32], n):\n    x[0] = times(n)\n    x[1] = plus(n) + times({})\n"
LAUNCH = "k[1, 1](x, 3)\nx.tolist()"


@pytest.mark.parametrize("magic", MAGICS)
def test_a_kernel_and_its_helpers_follow_their_cells(notebook, magic):
    notebook.run(SETUP)
    notebook.run(f"{magic}\n{HELPERS.format(1)}{KERNEL.format(10)}")
    assert notebook.run(LAUNCH) == [6, 24]
    notebook.run(f"{magic}\n{HELPERS.format(2)}BY = 3")
    assert notebook.run(LAUNCH) == [9, 35]
    notebook.run("old = k")
    notebook.run(f"{magic}\n{KERNEL.format(0)}")
    assert notebook.run(LAUNCH) == [9, 5]
    assert notebook.run(f"k = old\n{LAUNCH}") == [9, 35]


def test_under_timeit_they_are_local_to_its_loop(notebook):
    notebook.run(SETUP)
    notebook.run(f"%%timeit -n1 -r2\n{HELPERS.format(1)}{KERNEL.format(10)}k[1, 1](x, 3)")
    assert notebook.names["x"].tolist() == [6, 24]


def test_a_helper_from_a_line_magic(notebook):
    notebook.run(f"{SETUP}\n%time times = lambda v: v * 5\n%time plus = lambda v: v + 7\n{KERNEL.format(1)}")
    assert notebook.run(LAUNCH) == [15, 15]


@pytest.mark.parametrize("magic", MAGICS)
def test_an_error_shows_its_line(notebook, magic):
    notebook.run(SETUP)
    notebook.run(f"{magic}\n@cube\ndef k(x, n):\n    x[0] = missing")
    assert "x[0] = missing" in str(notebook.error(LAUNCH))


@pytest.mark.parametrize("magic", MAGICS)
def test_a_pickle_has_the_text(notebook, magic):
    notebook.run(SETUP)
    notebook.run(f"{magic}\n{HELPERS.format(1)}{KERNEL.format(10)}")
    stored = pickle.dumps(notebook.names["k"])
    notebook.run("%reset -f")
    pickle.loads(stored)[1, 1](x := np.zeros(2, np.int32), 3)
    assert x.tolist() == [6, 24]
