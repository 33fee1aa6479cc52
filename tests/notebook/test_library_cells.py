import numpy as np
import pytest
from IPython.core.error import UsageError

from cube_magic import kernels
from cube_magic.notebook.library import library_names

EXPECTED = {
    "attention": "kernels.attention(q, k, v)",
    "blur": "kernels.blur(image)",
    "cumsum": "np.cumsum(x)",
    "histogram": "np.bincount(x)",
    "hopper_attention": "kernels.attention(q, k, v)",
    "hopper_matmul": "a.astype('f4') @ b",
    "layer_norm": "(x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)",
    "matmul": "a @ b",
    "softmax": "np.exp(x) / np.exp(x).sum(1, keepdims=True)",
    "sort": "np.sort(x)",
    "sum": "x.sum()",
    "transpose": "src.T",
}
RESULTS = {"sort": "merged", "sum": "out.sum()", "transpose": "dst"}


@pytest.mark.parametrize("name", [name for name in library_names() if name != "common"])
def test_a_loaded_cell_launches_its_kernels_and_shows_them(name, notebook, monkeypatch):
    monkeypatch.setenv("CUBE_BACKEND", "cpu")
    notebook.run(f"%cube_load {name}")
    notebook.run(notebook.shell.rl_next_input)
    assert notebook.pictures and not notebook.printed
    assert notebook.controls.parameters or name == "sort"
    notebook.names["kernels"] = kernels
    result, expected = (eval(text, notebook.names) for text in (RESULTS.get(name, "out"), EXPECTED[name]))
    np.testing.assert_allclose(result, expected, rtol=1e-2, atol=1e-2 * np.abs(expected).mean())


def test_the_shared_helpers_load_too(notebook):
    notebook.run("%cube_load common")
    notebook.run(notebook.shell.rl_next_input)
    assert "fetch" in notebook.names


def test_an_unknown_name_lists_the_known(notebook):
    error = notebook.error("%cube_load gemm")
    assert isinstance(error, UsageError)
    assert "matmul, softmax" in str(error)
