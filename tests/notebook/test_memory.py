"""No cell keeps alive a big array that the user has let go of."""

import gc

import pytest

KERNEL = "def k(x: Array[f32], N: comptime = 4):\n    x[UNIT_POS] = N / N\n"
BIG = "import weakref\nbig = np.zeros(64, np.float32)\nref = weakref.ref(big)"


@pytest.fixture(autouse=True)
def all_is_big(notebook, monkeypatch):
    """And nothing may wait for the collector of cycles."""
    monkeypatch.setattr("cube_magic.notebook.controls.held_arguments.SMALL", 32)
    monkeypatch.setenv("CUBE_BACKEND", "cpu")
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    "cell",
    [
        "%%cube --quiet\n{}k[1, 8](big)",
        "%%cube\n{}k[1, 8](big)",
        "%%cube\n{}k[1, 8](x=big[:8])",
        "%%cube\n{}for _ in range(3):\n    k[1, 8](big)",
        "%%cube --check\n{}k[1, 8](big)",
        "%%time\n%%cube\n{}k[1, 8](big)",
        "%%cube\n@autotune(N=[1, 2], quiet=True)\n{}k[1, 8](big)",
        "%%cube\n{}k[1, 8](big)\n1 / 0",
        "%%cube\n{}k[1, 128](big)",
        "%%cube --check\n{}    x[0] = UNIT_POS\nk[1, 8](big)",
        "%%cube\n{}    s = SharedMemory(f32, 1 << 20)\n    s[0] = 1\n    x[0] = s[0]\nk[1, 1](big)",
        "%%cube\n{}    x[0] = missing\nk[1, 8](big)",
    ],
    ids=[
        "quiet",
        "controls",
        "view",
        "repeated",
        "check",
        "timed",
        "tuned",
        "error",
        "fault",
        "findings",
        "too_big",
        "compile_error",
    ],
)
def test_del_frees_an_array(notebook, cell):
    notebook.run(BIG)
    notebook.attempt(cell.format(KERNEL))
    notebook.run("del big")
    if "--check" in cell:
        gc.collect()  # the simulator's state has cycles
    assert notebook.names["ref"]() is None


def test_a_cell_with_no_controls_can_free_it_before_it_ends(notebook):
    assert notebook.run(f"%%cube --quiet\n{BIG}\n{KERNEL}k[1, 8](big)\ndel big\nref() is None")


def test_a_rerun_lets_go_of_small_arrays_too(notebook):
    notebook.run(BIG.replace("64", "8"))
    notebook.run(f"%%cube\n{KERNEL}k[1, 8](big)\ndel big", "cell")
    notebook.run("pass")
    assert notebook.names["ref"]() is not None
    assert notebook.run("ref() is None", "cell")


@pytest.mark.parametrize("argument", ["big", "big[8:]", "held[0]"])
def test_the_buttons_work_until_the_array_is_freed(notebook, argument):
    notebook.run(f"{BIG}\nheld = [big]")
    notebook.run(f"%%cube\n{KERNEL}k[1, 8]({argument})")
    notebook.run("pass")
    controls = notebook.controls
    controls.benchmark.click()
    assert "with 1 cube" in controls.status.value
    notebook.run("del big, held")
    assert notebook.names["ref"]() is None
    for button in controls.benchmark, controls.check, controls.sweep:
        button.click()
        assert "has been freed" in controls.status.value
    assert controls.plot.value


def test_a_big_temporary_lasts_until_the_next_cell(notebook):
    notebook.run(f"%%cube\n{KERNEL}k[1, 8](np.zeros(64, np.float32))")
    notebook.controls.benchmark.click()
    assert "with 1 cube" in notebook.controls.status.value
    notebook.run("pass")
    notebook.controls.benchmark.click()
    assert "has been freed" in notebook.controls.status.value


def test_a_slice_of_a_tensor_does_not_pin_it(notebook):
    pytest.importorskip("torch")
    notebook.run("import torch\n" + BIG.replace("np.zeros(64, np.float32)", "torch.zeros(64)"))
    notebook.run(f"%%cube\n{KERNEL}k[1, 8](big[:8])")
    notebook.run("del big")
    assert notebook.names["ref"]() is None
