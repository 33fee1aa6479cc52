"""Benchmark, Check and Sweep: the cube counts that they find, on arrays of each kind."""

import re

import numpy as np
import pytest

from cube_magic import to_vulkan
from cube_magic.backends.cuda import nvrtc
from tests.runtime import stand_in

TRANSPOSE = """\
%%cube
def transpose(src: Tensor, dst: Tensor, seen: Array[i32], TILE: comptime = 16):
    tile = SharedMemory(src.dtype, (TILE, TILE))
    top, left = CUBE_POS_Y * TILE, CUBE_POS_X * TILE
    for i in range(UNIT_POS, TILE * TILE, CUBE_DIM):
        r, c = divmod(i, TILE)
        if top + r < len(src) and left + c < len(dst):
            tile[r, c] = src[top + r, left + c]
    sync_cube()
    for i in range(UNIT_POS, TILE * TILE, CUBE_DIM):
        c, r = divmod(i, TILE)
        if top + r < len(src) and left + c < len(dst):
            dst[left + c, top + r] = tile[r, c]
            atomic_add(seen[0], 1)
transpose[(4, 2), 64](src, dst[:, ::2], seen)
"""
COMPACT = """\
%%cube --unchecked
def compact(x: Array, out: Array, count: Array[i32]):
    out[atomic_add(count[0], 1)] = x[ABSOLUTE_POS % len(x)] + len(out)
compact[2, 32](x, out, count)
"""


def on_gpu(name):
    return pytest.param(name, marks=pytest.mark.gpu)


@pytest.fixture(
    params=[
        "numpy",
        "vulkan",
        "stand-in",
        *map(on_gpu, ["cupy", "torch", "torch bf16", "torch on a side stream"]),
    ]
)
def library(request, notebook, monkeypatch):
    """How to move a NumPy array there and back, and the words for where launches run."""
    if request.param == "numpy":
        yield np.array, np.array, "the simulator"
    elif request.param == "vulkan":
        yield to_vulkan, np.asarray, re.escape(request.getfixturevalue("vulkan").description)
    elif request.param == "stand-in":
        if not nvrtc.available():
            pytest.skip("needs NVRTC")
        with stand_in.installed(monkeypatch) as fake:
            yield (lambda a: fake.array(a.copy())), (lambda a: a.memory.copy()), "Stand-in H100"
    elif request.param == "cupy":
        import cupy

        yield cupy.array, cupy.asnumpy, "NVIDIA"
    else:
        torch = pytest.importorskip("torch")
        floats = torch.bfloat16 if "bf16" in request.param else torch.float32

        def put(array):
            return torch.tensor(array, device="cuda", dtype=floats if array.dtype.kind == "f" else None)

        with torch.cuda.stream(torch.cuda.Stream() if "stream" in request.param else None):
            yield put, (lambda tensor: tensor.float().cpu().numpy()), "NVIDIA"


def status_after(controls, button):
    getattr(controls, button).click()
    return re.sub("<.*?>", "", controls.status.value)


def test_each_button_works_on_copies(notebook, library):
    put, get, where = library
    src = np.arange(32 * 64, dtype=np.float32).reshape(32, 64) % 251
    arrays = {"src": put(src), "dst": put(np.zeros((64, 64), np.float32)), "seen": put(np.zeros(1, np.int32))}
    notebook.names.update(arrays)
    notebook.run(TRANSPOSE)
    before = {name: get(array) for name, array in arrays.items()}
    assert np.array_equal(before["dst"][:, ::2], src.T) and before["seen"] == src.size
    controls = notebook.controls

    assert re.search(rf"{where}.*with 4 × 2 cubes; seen started", status_after(controls, "benchmark"))
    controls.parameters["TILE"].value = 32
    assert re.search(rf"{where}.*with 2 cubes; seen started", status_after(controls, "benchmark"))
    assert "no findings in 2 cubes" in status_after(controls, "check")
    assert re.search(r"read of `tile` has a \d+-way bank conflict", notebook.texts[0])
    controls.swept.value = "cube size"
    controls.cube_dim.options = controls.cube_dim.options[:2]
    status_after(controls, "sweep")
    assert (
        re.search(rf"Time on [^<]*{where}", controls.plot.value)
        and 'class="remark"' not in controls.plot.value
    )

    assert all(np.array_equal(get(arrays[name]), array) for name, array in before.items())


def test_a_counter_that_the_launch_moved_is_named_and_harms_nothing(notebook, library):
    put, get, _ = library
    x, count = np.ones(64, np.float32), put(np.zeros(1, np.int32))
    notebook.names.update(x=put(x), out=put(x), count=count)
    notebook.run(COMPACT)
    reminder = "count started with what the launch left there"
    assert re.fullmatch(
        f"Not timed.*out of bounds.*; {reminder}", status_after(notebook.controls, "benchmark")
    )
    assert re.search(f"1 finding.*; {reminder}", status_after(notebook.controls, "check"))
    assert "%%cube --check" in notebook.texts[0]
    assert get(count) == 64
    notebook.run("pass")  # no fault is left waiting for the next cell


@pytest.mark.parametrize(("flags", "target"), [("--unchecked", "x"), ("", "x.unchecked")])
def test_a_setting_that_overruns_an_array_is_not_run_unchecked(notebook, flags, target):
    notebook.run(
        f"%%cube --backend cpu {flags}\ndef k(x: Array[f32], STEP: comptime = 1):\n"
        f"    {target}[ABSOLUTE_POS + (STEP - 1) * 100_000_000] = 1\nk[2, 32](np.zeros(64, np.float32))"
    )
    notebook.controls.parameters["STEP"].value = 8
    assert status_after(notebook.controls, "benchmark").startswith("Not timed, because on line 3 index 7")


def elementwise(notebook, statement, x):
    notebook.names.update(x=x, out=np.zeros_like(x))
    notebook.run(
        "%%cube\ndef k(x: Array[f32], out: Array[f32], SCALE: comptime = 8):\n"
        f"    if (i := ABSOLUTE_POS) < len(x):\n        {statement}\nk[4, 128](x, out)"
    )
    return notebook.controls


@pytest.mark.parametrize(
    ("statement", "ending"),
    [
        ("out[i] = x[i] * 0", "16 cubes"),
        ("x[i] += 1", "16 cubes; x started with what the launch left there"),
        (
            "x[i] = max(x[i], 0)",
            "16 cubes; no output shows how many cubes it needs, so the count is a guess; x",
        ),
    ],
    ids=["output of zeros", "in place", "in place to no effect"],
)
def test_smaller_cubes_are_timed_on_all_the_data(notebook, statement, ending):
    controls = elementwise(notebook, statement, np.arange(512, dtype=np.float32))
    controls.cube_dim.value = (32, 1, 1)
    assert f"with {ending}" in status_after(controls, "benchmark")


def test_arrays_that_change_between_clicks_are_compared_anew(notebook):
    controls = elementwise(notebook, "out[i] = x[i]", np.arange(512, dtype=np.float32))
    controls.cube_dim.value = (32, 1, 1)
    for _ in range(2):
        assert status_after(controls, "benchmark").endswith("with 16 cubes")
        notebook.names["x"] += 1


def test_only_a_run_with_the_right_output_is_the_fastest_and_an_old_plot_goes(notebook):
    controls = elementwise(notebook, "out[i] = x[i] * SCALE", np.arange(512, dtype=np.float32))
    controls.parameters["SCALE"].options = [("8", 8), ("4", 4), ("2", 2)]
    controls.sweep.click()
    assert re.findall(r'<g class="best">.*?([^>]+)</text></g>', controls.plot.value) == ["8"]
    controls.parameters["SCALE"].value = 4
    assert controls.plot.value
    controls.reuse.value = False
    assert controls.plot.value == ""
