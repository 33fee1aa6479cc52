import pickle

import numpy as np
import pytest

from cube_magic import CompileError, autotune, cdiv
from cube_magic.runtime import benchmark
from cube_magic.runtime.devices.sim import Simulator
from cube_magic.runtime.errors import FindingsError
from cube_magic.runtime.launch.interception import Interceptor
from tests.support import load

SOURCE = """
    STEP = 1

    @cube
    def add(x: Array[f32], TILE: comptime, times: int = 1):
        assert TILE != 3, "not three"
        tile = SharedMemory(f32, TILE)
        for i in range(UNIT_POS, TILE, CUBE_DIM):
            at = CUBE_POS * TILE + i
            if at < len(x):
                tile[i] = x[at]
                x[at] = tile[i] + STEP * times
"""


def cubes(c):
    return cdiv(len(c.x), c.TILE)


@pytest.fixture(autouse=True)
def timed(sim, monkeypatch, tmp_path):
    """The (TILE, units) that were timed. Each really runs, and is then given a time that favours 16."""
    monkeypatch.setenv("CUBE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(benchmark, "MOST_RUNS", 1)
    seen, real = [], benchmark.benchmark

    def rigged(launcher, shape, args, kwargs):
        where = real(launcher, shape, args, kwargs).where
        seen.append((kwargs["TILE"], shape[1]))
        return benchmark.Timing((1e-6 * (abs(kwargs["TILE"] - 16) + shape[1]),) * 2, where)

    monkeypatch.setattr(benchmark, "benchmark", rigged)
    return seen


def test_the_fastest_runs_once_on_the_users_arrays(timed, capsys):
    add = autotune(TILE=[8, 16], cube_dim=[8, 4])(load(SOURCE).add)
    x = np.zeros(40, np.float32)
    add[cubes](x, 2)
    assert (x == 2).all() and add.best == {"TILE": 16, "cube_dim": 4} and len(timed) == 4
    shown = capsys.readouterr()
    assert "tuning add" in shown.err
    assert [line.split() for line in shown.out.splitlines()[:3]] == [
        ["add", "on", "the", "simulator"],
        ["TILE", "cube_dim", "shared", "B", "median", "spread"],
        ["16", "4", "64", "4", "µs", "0", "µs", "fastest"],
    ]


def test_parameters_may_be_positional_only():
    source = SOURCE.replace("TILE: comptime, times: int = 1", "times: int = 5, /, TILE: comptime = 1")
    add, x = autotune(TILE=[8, 16], cube_dim=[4])(load(source).add), np.zeros(40, np.float32)
    add[cubes](x)
    add[cubes](x, 2)
    assert (x == 7).all() and add.best["TILE"] == 16


def test_what_does_not_fit_is_dropped_before_it_is_built(timed, monkeypatch):
    loaded, load_program = [], Simulator.load
    monkeypatch.setattr(
        Simulator, "load", lambda self, c: loaded.append(c.layout.size) or load_program(self, c)
    )
    configs = [(1 << 20, 4), (3, 4), (8, 2048), (8, 4)]
    add = autotune([{"TILE": tile, "cube_dim": units} for tile, units in configs])(load(SOURCE).add)
    add[cubes](np.zeros(40, np.float32))
    assert timed == [(8, 4)] and loaded == [32]
    reasons = [trial.dropped for trial in add.tuning.trials[1:]]
    assert "over the limit" in reasons[0] and "not three" in reasons[1] and "2,048 units" in reasons[2]


def test_if_nothing_fits_the_first_says_why():
    add = autotune(TILE=[1 << 20, 3])(load(SOURCE).add)
    with pytest.raises(CompileError, match="shared memory"):
        add[cubes, 4](np.zeros(40, np.float32))


def test_the_winner_is_remembered_by_problem_device_and_code(timed, capsys):
    def tuned(source=SOURCE):
        return autotune(TILE=[8, 16], quiet=True)(load(source).add)

    def searches(add, length=40, units=4):
        timed.clear()
        add[cubes, units](np.zeros(length, np.float32))
        return bool(timed)

    add = tuned()
    assert not searches(add, 0)
    assert [searches(add), searches(add, 50), searches(add, 64)] == [True, False, True]
    assert searches(add, units=8)
    assert not searches(again := pickle.loads(pickle.dumps(tuned()))) and again.best == {"TILE": 16}
    assert searches(tuned(SOURCE.replace("STEP = 1", "STEP = 2")))
    assert searches(add.on("cpu"))
    assert capsys.readouterr() == ("", "")


def test_a_fault_names_its_configuration_and_spares_the_arrays():
    k = load("@cube\ndef f(x, TILE: comptime):\n    x[TILE] = 1")
    x = np.zeros(4)
    with pytest.raises(IndexError, match=r"while tuning, with \{'TILE': 4\}"):
        autotune(TILE=[1, 4])(k.f)[1, 1](x)
    assert not x.any()


@pytest.mark.parametrize(
    ("choices", "error", "message"),
    [
        ({"TILES": [1]}, TypeError, "cannot tune `TILES`"),
        ({"times": [1]}, TypeError, "`comptime` parameter"),
        ({"TILE": 32}, TypeError, r"such as \[32\]"),
        ({"TILE": []}, ValueError, "nothing to try"),
        ({"TILE": range(10**9)}, ValueError, "at most 1,000"),
    ],
)
def test_bad_choices(choices, error, message):
    with pytest.raises(error, match=message):
        autotune(**choices)(load(SOURCE).add)


def test_a_tuned_parameter_cannot_be_passed():
    add = autotune(TILE=[8])(load(SOURCE).add)
    with pytest.raises(TypeError, match="tunes TILE"):
        add[cubes, 4](np.zeros(4, np.float32), TILE=4)


@pytest.mark.parametrize(
    "resave", [lambda b: b + b"\r\n", lambda b: b"\xef\xbb\xbf" + b, lambda b: b.replace(b"[1,", b"[0,")]
)
def test_a_record_that_was_saved_again_by_hand_is_searched_for_anew(timed, tmp_path, resave):
    def launch():
        add = autotune(TILE=[8, 16], quiet=True)(load(SOURCE).add)
        add[cubes, 4](np.zeros(40, np.float32))
        return add.best

    launch()
    for record in tmp_path.glob("v1/*/*"):
        record.write_bytes(resave(record.read_bytes()))
    assert launch() == {"TILE": 16} and len(timed) == 4


def test_a_count_may_subscript_as_in_triton():
    add, x = autotune(TILE=[8, 16])(load(SOURCE).add), np.zeros(40, np.float32)
    add[lambda meta: cdiv(len(meta["x"]), meta["TILE"]), 4](x)
    assert (x == 1).all()


def test_benchmark_times_the_winner_and_inspect_shows_its_launch(timed):
    add, x = autotune(TILE=[8, 16, 32])(load(SOURCE).add), np.zeros(40, np.float32)
    assert add.benchmark[cubes, 4](x).median == 4e-6
    assert timed[3:] == [(16, 4)] and not x.any()
    add[cubes, 4](x)
    assert "TILE=16" in add.inspect().mimebundle()["text/plain"]


def test_check_runs_every_configuration_and_writes_once(timed):
    add, x = autotune(TILE=[8, 3, 1 << 20, 16])(load(SOURCE).add), np.zeros(40, np.float32)
    report = add.check[cubes, 4](x)
    assert not report.findings and "2 could be checked and 0 had" in report.notes[-1]
    add.check(write=False)[cubes, 4](x)
    assert (x == 1).all() and not timed


def test_check_finds_a_race_in_a_configuration_that_loses():
    racy = SOURCE.replace("CUBE_POS * TILE", "CUBE_POS * min(TILE, 16)")
    add, x = autotune(TILE=[8, 32, 16], may_differ=["x"])(load(racy).add), np.zeros(40, np.float32)
    add[cubes, 4](x)
    report = add.check[cubes, 4](x)
    assert add.best == {"TILE": 16} and {finding.kind for finding in report.findings} == {"race"}
    assert "{'TILE': 32}" in report.notes[-1]


def test_a_cell_that_checks_its_launches_checks_every_configuration():
    racy = SOURCE.replace("CUBE_POS * TILE", "CUBE_POS * min(TILE, 16)")
    x = np.zeros(40, np.float32)
    with Interceptor(check=True):
        autotune(TILE=[8, 16])(load(racy).add)[cubes, 4](x)
        assert (x == 1).all()
        with pytest.raises(FindingsError, match="race"):
            autotune(TILE=[16, 32])(load(racy).add)[cubes, 4](x)


def test_check_says_why_no_configuration_compiles():
    with pytest.raises(CompileError, match="not three"):
        autotune(TILE=[3])(load(SOURCE).add).check[cubes, 4](np.zeros(40, np.float32))
