"""Tuning refuses configurations that do different work, passes over those that cannot run, and lets the rest be."""

import gc
import os
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest

from cube_magic import autotune, cdiv, f16
from cube_magic.runtime import benchmark
from tests.support import load

RELEASED = Path(__file__).with_name("released")
RANDOM = np.random.default_rng(0).standard_normal(640).astype(np.float32)


@pytest.fixture(autouse=True)
def timed(sim, monkeypatch, tmp_path):
    """Each EACH that was timed. The largest wins."""
    monkeypatch.setenv("CUBE_CACHE_DIR", str(tmp_path))
    seen = []

    def rigged(launcher, shape, args, kwargs):
        seen.append(kwargs.get("EACH", 1))
        return benchmark.Timing((1 / seen[-1],) * 2, "paper")

    monkeypatch.setattr(benchmark, "benchmark", rigged)
    return seen


def tuned(parameters, body, after="pass", **options):
    """Each unit runs `body` on EACH elements `i` of x, and then `after`."""
    source = f"""
@cube
def k({parameters}, EACH: comptime):
    total = x.dtype(0)
    for j in unroll(EACH):
        i = ABSOLUTE_POS * EACH + j
        if i < len(x):
            {body}
    {after}
"""
    return autotune(EACH=[1, 4], quiet=True, **options)(load(source).k)


def every(c):
    return cdiv(len(c.x), 32 * c.EACH)


def whole_tiles(c):
    return len(c.x) // (32 * c.EACH)


def zeros(size, dtype=np.float32):
    return np.zeros(size, dtype)


LAST_CUBE_SUMS = """total = plane_sum(total)
    if UNIT_POS == 0:
        parts[CUBE_POS] = total
        fence()
        if atomic_add(done[0], 1) == CUBE_COUNT - 1:
            fence()
            out[0] = sum(parts[:CUBE_COUNT])"""
PER_CUBE = "total = plane_{}(total)\n    if UNIT_POS == 0:\n        out[CUBE_POS] = total"
APPEND = "out[atomic_add(n[0], 1)] = x[i]"

KERNELS = {
    "in place": (("x", "x[i] += 1"), lambda: [zeros(160, np.int32)]),
    "a small update": (("x", "x[i] += 1e-5"), lambda: [np.ones(160, np.float32)]),
    "an output that is already right": (("x, out", "out[i] = 2 * x[i]"), lambda: [zeros(160), zeros(160)]),
    "NaNs": (("x, out", "out[i] = sqrt(x[i])"), lambda: [RANDOM[:160], zeros(160)]),
    "halves": (
        ("x, out", "out[i] = x[i] * 3"),
        lambda: [RANDOM[:160].astype(f16.dtype), zeros(160, f16.dtype)],
    ),
    "a float sum": (
        ("x, out", "total += x[i]", "atomic_add(out[0], total)"),
        lambda: [RANDOM[:160], zeros(1)],
    ),
    "a sum that cancels": (
        ("x, out", "total += x[i]", "atomic_add(out[0], total)"),
        lambda: [RANDOM[:160] - RANDOM[:160].mean(), zeros(1)],
    ),
    "a sum for each cube": (
        ("x, out", "total += x[i]", PER_CUBE.format("sum")),
        lambda: [RANDOM[:160], zeros(5)],
    ),
    "a sum for each unit": (
        ("x, out", "total += x[i]", "out[ABSOLUTE_POS] = total"),
        lambda: [np.arange(160), zeros(160, np.int64)],
    ),
    "scratch": (
        ("x, parts, done, out", "total += x[i]", LAST_CUBE_SUMS),
        lambda: [RANDOM[:160], zeros(5), zeros(1, np.int32), zeros(1)],
    ),
    "a queue": (("x, n, out", APPEND), lambda: [RANDOM[:160], zeros(1, np.int32), zeros(160)]),
    "in place, with a summary": (
        ("x, top", "x[i] += 1; atomic_max(top[0], x[i])"),
        lambda: [zeros(160, np.int32), zeros(1, np.int32)],
    ),
}


@pytest.mark.parametrize("case", KERNELS)
def test_skipped_work_is_refused_and_nothing_is_written(case):
    text, arrays = KERNELS[case]
    given = arrays()
    with pytest.raises(ValueError, match=r"different results with \{'EACH': 1\} and with \{'EACH': 4\}"):
        tuned(*text)[whole_tiles, 32](*given)
    np.testing.assert_equal(given, arrays())


@pytest.mark.parametrize("case", KERNELS)
def test_the_same_work_in_another_order_is_not(case):
    text, arrays = KERNELS[case]
    k, given, expected = tuned(*text), arrays(), arrays()
    k[every, 32](*given)
    k.kernel[2, 32](*expected, EACH=4)
    np.testing.assert_equal(given, expected)


@pytest.mark.parametrize(
    "text",
    [
        ("x, out", "total = max(total, x[i])", PER_CUBE.format("max")),
        ("x, out", "x[i] += 1", "if UNIT_POS == 0:\n        out[CUBE_POS] = 1"),
        ("x, out", "atomic_exchange(out[0], x[i])"),
        ("x, out", "if atomic_add(out[0], 1) == 40: out[1] = x[i]"),
    ],
)
def test_outputs_that_tell_how_the_work_was_split(text):
    (k := tuned(*text))[every, 32](RANDOM.copy(), zeros(20))
    assert k.best == {"EACH": 4}


def test_partial_sums_of_zeros():
    (k := tuned("x, out", "total += x[i]", PER_CUBE.format("sum")))[every, 32](zeros(640), zeros(20))
    assert k.best == {"EACH": 4}


@pytest.mark.parametrize(
    "body",
    ["out[i] = x[i] * (1 + EACH / 100)", "out[i] = sqrt(x[i] + 2) * EACH", "out[i ^ (EACH - 1)] = x[i]"],
)
def test_other_values_and_other_places_are_refused(body):
    with pytest.raises(ValueError, match="different results"):
        tuned("x, out", body)[every, 32](RANDOM, zeros(640))


def test_the_refusal_shows_an_element_and_its_cure_runs():
    text, out = ("x, out", "out[i] = EACH"), zeros(160, np.int32)
    message = r"`out\[0\]` is 1 with the first and 4 .* 160 of 160 .*may_differ=\[\"out\"\]"
    with pytest.raises(ValueError, match=message):
        tuned(*text)[every, 32](zeros(160), out)
    tuned(*text, may_differ=["out"])[every, 32](zeros(160), out)
    assert (out == 4).all()
    with pytest.raises(ValueError, match="has no 'y'"):
        tuned(*text, may_differ=["y"])


def test_what_does_not_repeat_is_not_compared(monkeypatch):
    from cube_magic.runtime.devices.sim import Simulation

    real, ticks = Simulation.run, iter(range(100))

    def noisy(self, cube_count, arguments):
        real(self, cube_count, arguments)
        arguments.values()["x"][0] = next(ticks)

    monkeypatch.setattr(Simulation, "run", noisy)
    tuned("x", "x[i] += 1")[every, 32](x := zeros(160))
    assert (x[1:] == 1).all()


def test_every_back_end_compares_and_stays_quiet(anywhere, capsys):
    k, x = tuned("x", "x[i] += 1", "if ABSOLUTE_POS == 0: print('ran')"), zeros(160, np.int32)
    with pytest.raises(ValueError, match=r"`x\[128\]` is 1 with the first and 0"):
        k[whole_tiles, 32](x)
    k[every, 32](x)
    assert (x == 1).all() and capsys.readouterr().out == "ran\n"


def test_device_arrays_are_compared_and_a_capture_uses_the_winner(fake):
    k, x = tuned("x", "x[i] += 1"), fake.array(zeros(160, np.int32))
    with pytest.raises(ValueError, match="different results"):
        k[whole_tiles, 32](x)
    k[every, 32](x)
    fake.deviceSynchronize()
    assert (x.memory == 1).all()
    fake.stream, fake.capturing = 3, {3}
    k[every, 32](x[:131])
    assert fake.launches[-1].stream == 3
    with pytest.raises(ValueError, match="cannot be tuned while a CUDA graph"):
        k[every, 32](x[:8])


@pytest.mark.parametrize("remembered", ["in memory", "on disk"])
def test_a_winner_may_not_skip_work_on_another_size(timed, remembered):
    (k := tuned("x", "x[i] += 1"))[whole_tiles, 32](zeros(128))
    k = k if remembered == "in memory" else tuned("x", "x[i] += 1")
    with pytest.raises(ValueError, match="different results"):
        k[whole_tiles, 32](zeros(160))
    assert timed == [1, 4]


def test_a_winner_may_not_skip_work_under_another_count():
    (k := tuned("x", "x[i] += 1"))[every, 32](zeros(160))
    with pytest.raises(ValueError, match="different results"):
        k[whole_tiles, 32](zeros(160))


@pytest.mark.parametrize("count", [5, lambda c: min(every(c), 5)], ids=["fixed", "capped"])
def test_a_winner_may_not_skip_work_under_a_count_that_no_longer_covers(count):
    (k := tuned("x", "x[i] += 1"))[count, 32](zeros(131))
    with pytest.raises(ValueError, match="different results"):
        k[count, 32](zeros(251))


@pytest.mark.parametrize("body", ["x[i] *= 2", "x[i] += y[i]"])
def test_a_warm_up_on_zeros_hides_no_skipped_work(body):
    x, y = zeros(160), np.broadcast_to(np.float32(0), 160)
    tuned("x, y", body)[every, 32](x, y)
    with pytest.raises(ValueError, match=r"different results.*with 0\.75 for the zeros in `x`, `y`"):
        tuned("x, y", body)[whole_tiles, 32](x, y)
    assert not x.any() and not y.any()


def test_a_fault_on_numbers_that_are_not_the_users_is_not_raised(timed):
    tuned("x", "x[i + int(1000 * x[i])] *= 2")[every, 32](zeros(160))
    assert timed == [1, 4]


def test_sizes_of_one_kind_are_tried_once():
    from cube_magic.runtime.devices.sim import Simulation

    k, runs, real = tuned("x", "x[i] += 1"), [], Simulation.run
    k[every, 32](zeros(129))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Simulation, "run", lambda *args: runs.append(real(*args)))
        for size in range(131, 141, 2):
            k[every, 32](zeros(size))
    assert len(runs) == 5


VECTORS = """
@cube
def k(x, EACH: comptime):
    pieces = x.view(Vector[i32, EACH])
    for i in range(UNIT_POS, len(pieces), CUBE_DIM):
        pieces[i] += 1
"""
ASSERTS = VECTORS.replace("pieces = x.view(Vector[i32, EACH])", "assert len(x) % EACH == 0; pieces = x")


@pytest.mark.parametrize("source", [VECTORS, ASSERTS])
@pytest.mark.parametrize("sizes", [(12, 14, 12), (22,)])
def test_a_configuration_that_cannot_take_the_array_is_passed_over(source, sizes):
    k = autotune(EACH=[4, 1], quiet=True)(load(source).k)
    for size in sizes:
        k[1, 8](x := zeros(size, np.int32))
        assert (x == 1).all() and k.best == {"EACH": 1 if size % 4 else 4}
    report = k.check[1, 8](zeros(14, np.int32))
    assert not report.findings and "1 could be checked" in report.notes[-1]


def test_a_misaligned_array_passes_over_the_winner():
    k, x = autotune(EACH=[4, 1], quiet=True)(load(VECTORS).k), zeros(13, np.int32)
    k[1, 8](x[:12])
    k[1, 8](x[1:])
    assert x.tolist() == [1, *[2] * 11, 1] and k.best == {"EACH": 1}


def test_if_none_can_take_the_array_the_first_says_why():
    with pytest.raises(AssertionError, match=r"while tuning, with \{'EACH': 4\}"):
        autotune(EACH=[4, 2], quiet=True)(load(ASSERTS).k)[1, 8](zeros(7, np.int32))


def test_a_search_keeps_no_array_alive():
    k, x = autotune(EACH=[4, 2, 1], quiet=True)(load(VECTORS).k.on("cpu")), zeros(14, np.int32)
    gc.disable()
    try:
        k[1, 8](x)
        x = weakref.ref(x)
        assert x() is None
    finally:
        gc.enable()


def test_a_changed_global_tunes_again(timed):
    module = load(
        "WIDTH = 4\n@cube\ndef k(x, EACH: comptime):\n    assert WIDTH % EACH == 0\n    x[0] = WIDTH"
    )
    k, x = autotune(EACH=[4, 1], quiet=True)(module.k), zeros(1)
    for width, best in ((4, 4), (3, 1), (8, 4)):
        module.globals["WIDTH"] = width
        k[1, 1](x)
        assert (x[0], k.best["EACH"]) == (width, best)


@pytest.mark.parametrize("sizes", [(32,), (128, 32, 0)])
def test_a_configuration_with_no_cubes_is_passed_over(sizes):
    k = tuned("x", "x[i] += 1")
    for size in sizes:
        k[whole_tiles, 32](x := zeros(size))
        assert (x == 1).all()
    assert k.tuning.trials[-1].dropped == "it has no cubes"


def test_a_record_of_the_first_release_still_saves_the_search(timed):
    shutil.copytree(RELEASED / "cache", os.environ["CUBE_CACHE_DIR"], dirs_exist_ok=True)
    fill = autotune(cube_dim=[1, 32], quiet=True)(load((RELEASED / "source.txt").read_text()).fill)
    fill[lambda c: len(c.x) // c.cube_dim](x := zeros(64, np.int32), 7)
    assert (x == 7).all() and fill.best == {"cube_dim": 32} and not timed
