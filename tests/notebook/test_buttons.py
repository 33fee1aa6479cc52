"""Benchmark, Check and Sweep: the cube counts that they use, on arrays of each kind."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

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
transpose[lambda c: (cdiv(64, c.TILE), cdiv(32, c.TILE)), 64](src, dst[:, ::2], seen)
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

    assert re.search(
        rf"{where}.*with 4 × 2 cubes of 64 units. seen started", status_after(controls, "benchmark")
    )
    controls.parameters["TILE"].value = 32
    assert re.search(rf"{where}.*with 2 cubes of 64 units. seen started", status_after(controls, "benchmark"))
    assert "no findings in 2 cubes" in status_after(controls, "check")
    assert re.search(r"read of `tile` has a \d+-way bank conflict", notebook.texts[0])
    controls.swept.value = "cube size"
    controls.cube_dim.options = controls.cube_dim.options[:2]
    status_after(controls, "sweep")
    assert (
        re.search(rf"Time on [^<]*{where}", controls.plot.value)
        and "Green is the fastest" in controls.plot.value
    )

    assert all(np.array_equal(get(arrays[name]), array) for name, array in before.items())


def test_a_counter_that_the_launch_moved_is_named_and_harms_nothing(notebook, library):
    put, get, _ = library
    x, count = np.ones(64, np.float32), put(np.zeros(1, np.int32))
    notebook.names.update(x=put(x), out=put(x), count=count)
    notebook.run(COMPACT)
    reminder = "count started with what the launch left there"
    assert re.fullmatch(
        f"Not timed.*out of bounds.*. {reminder}.", status_after(notebook.controls, "benchmark")
    )
    assert re.search(f"1 finding.*. {reminder}", status_after(notebook.controls, "check"))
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
    assert status_after(notebook.controls, "benchmark").startswith(
        "Not timed with 2 cubes of 32 units: on line 3, index 7"
    )


def elementwise(notebook, statement, x):
    notebook.names.update(x=x, out=np.zeros_like(x))
    notebook.run(
        "%%cube\ndef k(x: Array[f32], out: Array[f32], SCALE: comptime = 8):\n"
        f"    if (i := ABSOLUTE_POS) < len(x):\n        {statement}\nk[4, 128](x, out)"
    )
    return notebook.controls


TREE_SUM = """\
%%cube
def tree_sum(x: Array[f32], partial: Array[f32]):
    s = SharedMemory(f32, CUBE_DIM)
    s[UNIT_POS] = x[{}]
    sync_cube()
    step = CUBE_DIM // 2
    while step:
        if UNIT_POS < step:
            s[UNIT_POS] += s[UNIT_POS + step]
        sync_cube()
        step //= 2
    if UNIT_POS == 0:
        partial[CUBE_POS] = s[0]
tree_sum[8, 128](np.arange(1024, dtype=np.float32), np.zeros(8, np.float32))
"""


def shown_count(controls):
    return controls.cubes.value, controls.rule.value


@pytest.mark.parametrize("index", ["ABSOLUTE_POS", "CUBE_POS * CUBE_DIM + UNIT_POS"])
def test_larger_cubes_are_fewer_and_their_partial_sums_agree(notebook, index):
    notebook.run(TREE_SUM.format(index))
    controls = notebook.controls
    assert shown_count(controls) == ("8", "as launched")
    controls.cube_dim.value = (256, 1, 1)
    assert shown_count(controls) == ("4", "for as many units")
    assert status_after(controls, "benchmark").endswith("with 4 cubes of 256 units.")
    assert "no findings in 4 cubes" in status_after(controls, "check")


def test_too_few_places_for_smaller_cubes_is_a_fault_and_no_time(notebook):
    notebook.run(TREE_SUM.format("ABSOLUTE_POS"))
    notebook.controls.cube_dim.value = (64, 1, 1)
    assert status_after(notebook.controls, "benchmark").startswith(
        "Not timed with 16 cubes of 64 units: it takes more than 8 cubes"
    )


def test_a_size_that_does_not_divide_the_launch_says_so_with_its_fault(notebook):
    notebook.run(TREE_SUM.format("ABSOLUTE_POS"))
    status_after(notebook.controls, "sweep")
    assert "cube size = 192: it does not divide 1,024 units" in notebook.controls.plot.value


def test_a_click_on_another_thread_waits_for_the_main_one(notebook):
    notebook.run(TREE_SUM.format("ABSOLUTE_POS"))
    controls, queue = notebook.controls, []
    notebook.shell.kernel.io_loop = SimpleNamespace(add_callback=lambda *call: queue.append(partial(*call)))
    with ThreadPoolExecutor() as subshell:
        subshell.submit(controls.check.click).result()
    assert controls.status.value == ""
    (check,) = queue
    check()
    assert "no findings" in controls.status.value


def test_a_typed_count_is_used_and_bad_text_loses_nothing(notebook):
    controls = elementwise(notebook, "out[i] = x[i]", np.arange(512, dtype=np.float32))
    controls.cubes.value = "3"
    assert shown_count(controls) == ("3", "as typed")
    assert re.search(
        r"with 3 cubes.*differs: out\[384\] is 384.0 in the launch", status_after(controls, "benchmark")
    )
    for text in "<b>", "0", "-1", "1,024", "1 x 2 x 3 x 4", "2.5", "4 x":
        controls.cubes.value = text
        assert controls.cubes.value == "3" and "Cubes takes" in controls.status.value
        assert "<b>" not in controls.status.value
    controls.cubes.value = "1 x 70000"
    assert all("the limit there is 65,535" in status_after(controls, job) for job in ("benchmark", "check"))
    controls.cubes.value = ""
    assert shown_count(controls) == ("4", "as launched")


def test_a_count_follows_over(notebook):
    notebook.run(
        "%%cube\ndef k(x: Array[f32]):\n    if ABSOLUTE_POS < len(x):\n        x[ABSOLUTE_POS] = 1\n"
        "k.over(1000)(np.zeros(1000, np.float32))"
    )
    notebook.controls.cube_dim.value = (192, 1, 1)
    assert status_after(notebook.controls, "benchmark").endswith("with 6 cubes of 192 units.")
    notebook.controls.cube_dim.value = notebook.controls.original.cube_dim
    assert "Ran on" in notebook.controls.picture.html


def test_a_count_that_cannot_follow_is_in_doubt_with_the_cure(notebook):
    notebook.run(
        "%%cube\ndef k(out: Array[f32], TILE: comptime = 64):\n"
        "    for i in range(UNIT_POS, TILE, CUBE_DIM):\n        out[CUBE_POS * TILE + i] = 0\n"
        "k[4, 32](np.zeros(256, np.float32))"
    )
    controls = notebook.controls
    controls.cube_dim.value = (64, 1, 1)
    controls.parameters["TILE"].value = 32
    assert shown_count(controls) == ("4", "as launched")
    assert re.search(r"output differs.*k\[lambda c", status_after(controls, "benchmark"))
    assert "k[lambda c" in status_after(controls, "sweep")
    assert controls.plot.value.count('class="remark"') == 3  # the counts, too few cubes, too many
    assert 'class="best"' not in controls.plot.value


def test_an_interrupt_keeps_the_points_so_far_and_frees_the_buttons(notebook):
    controls = elementwise(notebook, "out[i] = x[i]", np.arange(512, dtype=np.float32))
    buttons = controls.benchmark, controls.check, controls.sweep

    def interrupt(change):
        assert all(button.disabled for button in buttons)
        if change["new"] > 0.2:
            raise KeyboardInterrupt

    controls.progress.observe(interrupt, "value")
    assert status_after(controls, "sweep") == "Stopped."
    assert "Cubes: 4 · 4 · –" in controls.plot.value and not any(button.disabled for button in buttons)


def test_arrays_that_change_between_clicks_are_compared_anew(notebook):
    controls = elementwise(notebook, "out[i] = x[i]", np.arange(512, dtype=np.float32))
    controls.cube_dim.value = (32, 1, 1)
    for _ in range(2):
        assert status_after(controls, "benchmark").endswith("with 16 cubes of 32 units.")
        notebook.names["x"] += 1


def test_only_a_run_with_the_right_output_is_the_fastest_and_an_old_plot_goes(notebook):
    controls = elementwise(notebook, "out[i] = x[i] * min(SCALE, 4)", np.arange(512, dtype=np.float32))
    controls.parameters["SCALE"].options = [("8", 8), ("4", 4), ("2", 2)]
    controls.sweep.click()
    assert re.findall(r'<g class="doubted">.*?([^>]+)</text></g>', controls.plot.value) == ["2"]
    assert re.search("Green is the fastest: SCALE = [48]", controls.plot.value)
    controls.parameters["SCALE"].value = 4
    assert controls.plot.value
    controls.reuse.value = False
    assert controls.plot.value == ""
