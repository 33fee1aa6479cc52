import re

import pytest

from cube_magic.notebook.controls.parameters import cube_sizes, values_like
from tests.inspector import gallery

CELL = """\
%%cube --arch sm_86
def stages(x: Array[f32], out: Array[f32], TILE: comptime = 64, PAD: comptime = 1):
    assert TILE != 24, "not 24"
    a = SharedMemory(f32, TILE * PAD)
    b = SharedMemory(f32, TILE * PAD)
    for i in range(UNIT_POS, TILE, CUBE_DIM):
        a[i] = x[min(CUBE_POS * TILE + i, len(x) - 1)]
    sync_cube()
    for i in range(UNIT_POS, TILE, CUBE_DIM):
        b[i] = a[i] + 1
    sync_cube()
    c = SharedMemory(f32, TILE * PAD)
    for i in range(UNIT_POS, TILE, CUBE_DIM):
        c[i] = b[i] * 2
        if CUBE_POS * TILE + i < len(x):
            out[CUBE_POS * TILE + i] = c[i]
x, out = np.arange(256, dtype=np.float32), np.zeros(256, np.float32)
stages[lambda c: cdiv(len(c.x), c.TILE), 32](x, out)
"""


def offsets(notebook):
    (text,) = notebook.texts
    return sorted(int(n.replace(",", "")) for n in re.findall(r"\] +([\d,]+) ", text))


def test_each_control_redraws_the_one_picture(notebook):
    notebook.run(CELL)
    controls = notebook.controls
    assert offsets(notebook) in ([0, 0, 256], [0, 256, 256])
    controls.reuse.value = False
    assert offsets(notebook) == [0, 256, 512]
    controls.parameters["TILE"].value = 128
    assert offsets(notebook) == [0, 512, 1024]
    controls.cube_dim.value = (64, 1, 1)
    assert notebook.texts[0].startswith("stages: 64 units, TILE=128, PAD=1")
    controls.arch.value = "sm_90"
    assert "Fits in 227 KiB on sm_90" in notebook.pictures[0]["text/html"]
    assert "Ran on" not in notebook.pictures[0]["text/html"]


def test_a_gpu_that_is_not_in_the_table_has_controls_too(notebook):
    notebook.run("from dataclasses import replace\nfrom cube_magic.targets import TARGETS")
    notebook.run("new = replace(TARGETS['sm_86'], capability=88)")
    notebook.run("%%cube\n@cube(arch=new)\ndef k(x: Array[f32]):\n    x[0] = 1")
    notebook.controls.reuse.value = False
    assert "sm_88" in notebook.pictures[0]["text/html"] and notebook.controls.status.value == ""


def test_going_back_shows_the_launch_again(notebook):
    notebook.run(CELL)
    before = notebook.pictures
    notebook.controls.reuse.value = False
    notebook.controls.reuse.value = True
    assert notebook.pictures == before


def test_past_the_limit_is_a_picture_and_an_error_is_a_message(notebook):
    notebook.run(CELL.replace("PAD: comptime = 1", "PAD: comptime = 128"))
    controls = notebook.controls
    controls.parameters["TILE"].value = 128
    assert "Does not fit in 99 KiB on sm_86" in notebook.pictures[0]["text/html"]
    assert controls.status.value == ""
    controls.benchmark.click()
    assert "101,376" in controls.status.value
    controls.parameters["TILE"].value = 24
    assert "not 24" in controls.status.value and "cube-stale" in controls.picture._dom_classes
    controls.parameters["TILE"].value = 32
    assert controls.status.value == ""


def test_no_button_changes_the_users_arrays_or_kernel(notebook):
    notebook.run(CELL + "out[:] = -1")
    kernel, controls = notebook.names["stages"], notebook.controls
    latest, settings = kernel._launcher.latest, kernel._settings
    controls.parameters["TILE"].value = 32
    for button in controls.benchmark, controls.check, controls.sweep:
        button.click()
    assert (notebook.names["out"] == -1).all() and notebook.names["x"].tolist() == list(range(256))
    assert kernel._launcher.latest == latest and kernel._settings == settings


@pytest.mark.parametrize(("tile", "cubes"), [(64, 4), (32, 8), (128, 2), (48, 6)])
def test_the_benchmark_covers_the_same_data_at_any_tile_size(notebook, tile, cubes):
    notebook.run(CELL)
    notebook.controls.parameters["TILE"].value = tile
    notebook.controls.benchmark.click()
    assert re.search(
        rf"median of \d+ runs on the simulator.*with {cubes} cubes of 32 units.$",
        notebook.controls.status.value,
    )


def test_a_benchmark_that_computes_something_else_says_so(notebook):
    notebook.run(CELL.replace("b[i] * 2", "b[i] * PAD"))
    notebook.controls.parameters["PAD"].value = 2
    notebook.controls.benchmark.click()
    assert "output differs" in notebook.controls.status.value


def test_check_adds_findings_and_a_bank_map(notebook):
    notebook.run(CELL.replace("PAD: comptime = 1", "PAD: comptime = 32").replace("a[i] + 1", "a[i * 32]"))
    notebook.controls.check.click()
    html = notebook.pictures[0]["text/html"]
    assert "1 finding in 4 cubes" in notebook.controls.status.value
    assert (
        'class="flag finding">uninitialized<' in html and ">32-way<" in html and 'aria-label="Banks"' in html
    )


def test_a_sweep_plots_bytes_occupancy_and_time(notebook):
    notebook.run(CELL)
    notebook.controls.sweep.click()
    plot = notebook.controls.plot.value
    assert re.findall(r'aria-label="([^,"]+)', plot) == [
        "Shared memory",
        "Theoretical occupancy",
        "Time on the simulator",
    ]
    sizes = re.findall(r'class="figure"[^>]*>([^<]+)', plot)[:9]
    assert sizes == ["0.12", "–", "0.25", "0.38", "0.5", "0.75", "1", "1.5", "2"]
    assert "TILE = 24: " in plot


def test_a_preview_has_nothing_to_run_but_can_be_swept(notebook):
    notebook.run(CELL.removesuffix("stages[lambda c: cdiv(len(c.x), c.TILE), 32](x, out)\n"))
    controls = notebook.controls
    assert controls.benchmark.disabled and controls.check.disabled
    controls.reuse.value = False
    assert "(preview)" in notebook.texts[0]
    controls.swept.value = "cube size"
    controls.sweep.click()
    assert "Theoretical occupancy" in controls.plot.value and "Time on" not in controls.plot.value


def test_every_kind_of_parameter_has_a_control(notebook):
    notebook.run(
        "%%cube\ndef k(x: Array[f32], T: comptime = f32, on: comptime = True, scale: comptime = 0.5,\n"
        "      mode: comptime = 'a', *, f: comptime = abs):\n    x[0] = f(scale)"
    )
    parameters = notebook.controls.parameters
    for name, value in {"T": notebook.names["f32"], "on": False, "scale": 2.0, "mode": "b"}.items():
        parameters[name].value = value
    assert "T=f32, on=False, scale=2.0, mode='b', f=abs" in notebook.texts[0]
    assert "f" not in parameters


@pytest.mark.parametrize("head", ["class Tiling(NamedTuple)", "@dataclass(frozen=True)\nclass Tiling"])
def test_a_record_has_a_control_for_each_field_and_the_shape_follows(notebook, head):
    notebook.run(
        "from dataclasses import dataclass\nfrom typing import NamedTuple\n"
        f"{head}:\n    rows: int\n    share: tuple"
    )
    notebook.run(
        "%%cube\ndef k(x: Array[f32], T: comptime):\n    assert T.share[0] == CUBE_DIM\n    x[ABSOLUTE_POS] = 1\n"
        "k[lambda c: 240 // c.T.share[0], lambda c: c.T.share[0]](np.zeros(240, np.float32), Tiling(4, (16, 2)))"
    )
    controls = notebook.controls
    assert list(controls.parameters) == ["T.rows", "T.share[0]", "T.share[1]"]
    controls.parameters["T.share[0]"].value = 24
    assert notebook.texts[0].startswith("k: 24 units, T=Tiling(rows=4, share=(24, 2))")
    assert (controls.cube_dim.value, controls.cubes.value) == ((24, 1, 1), "10")


def test_a_count_function_that_fails_or_gives_no_cubes_spoils_only_its_own_point(notebook):
    notebook.run(
        CELL.replace("cdiv(len(c.x), c.TILE)", "(c.TILE < 256) * cdiv(256, c.TILE) + 0 // (c.TILE - 16)")
    )
    notebook.controls.sweep.click()
    plot = notebook.controls.plot.value
    assert "ZeroDivisionError" in plot and "TILE = 256: it has no cubes" in plot and "the fastest" in plot


def test_the_kernel_answers_for_a_pair_that_the_picture_has_no_room_for(notebook, monkeypatch):
    notebook.run(gallery.chain(13).replace("@cube", "%%cube"))
    picture, answers = notebook.controls.picture, []
    assert "conflict." not in picture.html
    monkeypatch.setattr(picture, "send", answers.append)
    picture._handle_custom_msg({"pair": [11, 12]}, [])
    assert "<code>s11</code> and <code>s12</code> conflict." in answers[0]["html"]


def test_an_infinite_parameter_has_no_control_since_json_cannot_hold_it(notebook):
    notebook.run("%%cube\ndef k(x: Array[f32], low: comptime = -np.inf):\n    x[0] = low")
    assert "low=-inf" in notebook.texts[0] and not notebook.controls.parameters


@pytest.mark.parametrize("cell_id", ["cell-1", None])
def test_running_a_cell_again_leaks_no_widget(notebook, open_widgets, cell_id):
    notebook.run(CELL, cell_id)
    once = open_widgets()
    for _ in range(3):
        notebook.run(CELL, cell_id)
    assert open_widgets() == once > 0
    notebook.run("%unload_ext cube_magic")
    assert open_widgets() == 0


def test_a_cell_closes_its_own_widgets_only(notebook, open_widgets):
    notebook.run(CELL, "cell-1")
    once = open_widgets()
    notebook.run(CELL, "cell-2")
    assert open_widgets() == 2 * once
    notebook.run("'no longer a kernel'", "cell-1")
    assert open_widgets() == once


@pytest.mark.parametrize("value", [-100, -1, 0, 1, 7, 8, 100, 2**40])
def test_a_slider_offers_its_own_value_among_others(value):
    values = values_like(value)
    assert value in values and values == sorted(set(values)) and 3 <= len(values) <= 20


def test_cube_sizes_keep_their_axes_and_can_launch():
    assert cube_sizes((32, 8, 1)) == [(32, y, 1) for y in (1, 2, 4, 8, 16, 32)]
    assert cube_sizes((7, 1, 1))[:2] == [(7, 1, 1), (32, 1, 1)]


def test_a_union_of_flags_is_among_its_controls_values(notebook):
    notebook.run("import enum\nMode = enum.Flag('Mode', 'A B')")
    notebook.run("%%cube\ndef k(x: Array[f32], MODE: comptime = Mode.A | Mode.B):\n    x[0] = MODE.value")
    control = notebook.controls.parameters["MODE"]
    assert [mode.value for _, mode in control.options] == [1, 2, 3] and control.value.value == 3
