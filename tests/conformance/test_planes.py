"""Plane ops span the lanes that exist and took the same branches in the same pass."""

import functools
import math

import numpy as np
import pytest

from cube_magic import f32, f64
from tests.conformance.harness import INTEGERS, NUMBERS, assert_all_agree, greatest, least, samples, wrap
from tests.conformance.programs import UNITS, Program
from tests.support import load


def shuffled(source):
    return lambda values, lane: values.get(source(lane), values[lane])


def ballot(values):
    return sum(1 << lane for lane, x in values.items() if x > 1)


# Each rule takes {lane: x} for the lanes that take part, and one of those lanes.
RULES = {
    "plane_sum(x)": lambda values, lane: sum(values.values()),
    "plane_prod(x)": lambda values, lane: math.prod(values.values()),
    "plane_min(x)": lambda values, lane: min(values.values()),
    "plane_max(x)": lambda values, lane: max(values.values()),
    "plane_inclusive_sum(x)": lambda values, lane: sum(x for at, x in values.items() if at <= lane),
    "plane_exclusive_sum(x)": lambda values, lane: sum(x for at, x in values.items() if at < lane),
    "plane_all(x > 1)": lambda values, lane: all(x > 1 for x in values.values()),
    "plane_any(x > 1)": lambda values, lane: any(x > 1 for x in values.values()),
    "plane_ballot(x > 1) >> 16": lambda values, lane: ballot(values) >> 16,
    "plane_ballot(x > 1) & 0xFFFF": lambda values, lane: ballot(values) & 0xFFFF,
    "plane_elect()": lambda values, lane: lane == min(values),
    "plane_broadcast(x, 5)": shuffled(lambda lane: 5),
    "plane_shuffle(x, 40)": shuffled(lambda lane: 40),
    "plane_shuffle(x, UNIT_POS_PLANE * 3 - 9)": shuffled(lambda lane: lane * 3 - 9),
    "plane_shuffle_xor(x, 17)": shuffled(lambda lane: lane ^ 17),
    "plane_shuffle_xor(x, UNIT_POS_PLANE + 7)": shuffled(lambda lane: lane ^ (lane + 7)),
    "plane_shuffle_up(x, 3)": shuffled(lambda lane: lane - 3),
    "plane_shuffle_up(x, 33)": shuffled(lambda lane: lane - 33),
    "plane_shuffle_up(x, UNIT_POS_PLANE % 5 - 2)": shuffled(lambda lane: lane - (lane % 5 - 2)),
    "plane_shuffle_down(x, 3)": shuffled(lambda lane: lane + 3),
    "plane_shuffle_down(x, -1)": shuffled(lambda lane: lane - 1),
}

KERNELS = load(f"""
    @cube
    def every_op(xs, out):
        x = xs[UNIT_POS]
        for row, result in enumerate(({", ".join(RULES)})):
            out[row, UNIT_POS] = result

    @cube
    def in_a_branch(xs, out, takes_part):
        if takes_part[UNIT_POS]:
            every_op(xs, out)

    @cube
    def after_a_return(xs, out, takes_part):
        if UNIT_POS % 2:
            if not takes_part[UNIT_POS]:
                return
        elif not takes_part[UNIT_POS]:
            return
        sync_cube()
        every_op(xs, out)

    @cube
    def extremes(xs, out):
        i = ABSOLUTE_POS
        out[0, i], out[1, i], out[2, i] = plane_min(xs[i]), plane_max(xs[i]), plane_sum(xs[i])

    @cube
    def sum_of_products(xs: Array[f32], out: Array[f32]):
        out[UNIT_POS] = plane_sum(xs[UNIT_POS] * xs[UNIT_POS])

    @cube
    def neighbours(out: Array[i32]):
        tile = SharedMemory(i32, CUBE_DIM)
        if UNIT_POS % 4 < 2:
            tile[UNIT_POS] = UNIT_POS
            sync_plane()
            out[UNIT_POS] = tile[UNIT_POS ^ 1]
        else:
            return

    @cube
    def returns_between_barriers(out: Array[i32], passes: int):
        for k in range(passes):
            if UNIT_POS % 2:
                if UNIT_POS % 5 == k:
                    return
            sync_cube()
            out[UNIT_POS] += plane_sum(1)
""")


def assert_every_op(width, launch, type, takes_part, *arguments):
    """Floats are small powers of two, so that no order of combining them rounds."""
    random = np.random.default_rng(1)
    choices = samples(type) | 1 if type in INTEGERS else np.array([1, -1, 2, 0.5, -2], type.dtype)
    xs = random.choice(choices, len(takes_part))
    out = np.zeros((len(RULES), len(xs)), type.dtype)
    launch(xs, out, *arguments)
    expected = np.zeros_like(out)
    for unit in np.flatnonzero(takes_part).tolist():
        values = {
            u % width: xs[u].item() for u in range(len(xs)) if u // width == unit // width and takes_part[u]
        }
        results = [rule(values, unit % width) for rule in RULES.values()]
        expected[:, unit] = [wrap(result, type) if type in INTEGERS else result for result in results]
    assert_all_agree(dict(zip(RULES, out + 0)), dict(zip(RULES, expected)), np.arange(len(xs)))


def some_lanes():
    """A plane each: all, a few, most, the last alone, none, the upper half; then a short plane."""
    lane, chance = np.arange(32), np.random.default_rng(2).random(32)
    return np.concatenate(
        [lane >= 0, chance < 0.2, chance > 0.2, lane == 31, lane < 0, lane > 15, chance[:11] > 0.3]
    )


@pytest.mark.parametrize("type", NUMBERS, ids=str)
def test_whole_planes(plane_dim, type):
    assert_every_op(plane_dim, KERNELS.every_op[1, 64], type, np.ones(64, bool))


@pytest.mark.parametrize("type", NUMBERS, ids=str)
def test_under_a_branch(plane_dim, type):
    takes_part = some_lanes()
    assert_every_op(plane_dim, KERNELS.in_a_branch[1, len(takes_part)], type, takes_part, takes_part)


@pytest.mark.parametrize("cube_dim", [(1, 1, 1), (7, 1, 1), (5, 3, 3)], ids=str)
def test_partial_planes(plane_dim, cube_dim):
    assert_every_op(plane_dim, KERNELS.every_op[1, cube_dim], f32, np.ones(math.prod(cube_dim), bool))


def test_after_a_return(plane_dim):
    takes_part = some_lanes()
    assert_every_op(plane_dim, KERNELS.after_a_return[1, len(takes_part)], f32, takes_part, takes_part)


@pytest.mark.parametrize("type", [f32, f64], ids=str)
def test_nans_zeros_and_denormals(plane_dim, type):
    tiny = np.finfo(type.dtype).smallest_subnormal
    planes = [[np.nan, -1.0, 3.0], [np.nan], [0.0, -0.0], [-0.0], [tiny], [np.inf, -np.inf]]
    xs = np.array([np.resize(plane, plane_dim) for plane in planes], type.dtype)
    out = np.ones((3, xs.size), type.dtype)
    KERNELS.extremes[len(planes), plane_dim](xs.ravel(), out)
    with np.errstate(invalid="ignore"):
        rules = {"min": least, "max": greatest, "sum": np.add}
        expected = {name: functools.reduce(rule, xs.T).repeat(plane_dim) for name, rule in rules.items()}
    assert_all_agree(dict(zip(rules, out)), expected, xs.ravel())


def test_all_lanes_get_the_same_sum(plane_dim):
    xs, out = np.random.default_rng(0).random(1024, np.float32), np.zeros(1024, np.float32)
    KERNELS.sum_of_products[1, 1024](xs, out)
    np.testing.assert_array_equal(out, out[::plane_dim].repeat(plane_dim))
    np.testing.assert_allclose(out[::plane_dim], (xs * xs).reshape(-1, plane_dim).sum(1), rtol=1e-5)


def test_sync_plane_among_the_lanes_that_have_not_returned(backend):
    out = np.zeros(40, np.int32)
    KERNELS.neighbours[1, 40](out)
    assert out.tolist() == [u ^ 1 if u % 4 < 2 else 0 for u in range(40)]


def test_units_that_returned_hold_up_neither_barriers_nor_plane_ops(plane_dim):
    out, expected, staying = np.zeros(64, np.int32), np.zeros(64, np.int32), np.ones(64, bool)
    KERNELS.returns_between_barriers[1, 64](out, 4)
    for k in range(4):
        staying &= (np.arange(64) % 2 == 0) | (np.arange(64) % 5 != k)
        expected += staying * staying.reshape(-1, plane_dim).sum(1).repeat(plane_dim)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("seed", range(10))
def test_random_branches_loops_and_exits(plane_dim, seed):
    program = Program(seed)
    kernel = load(program.source).kernel
    for n in (2, 3):
        out = np.zeros(UNITS, np.uint64)
        kernel[1, UNITS](out, n)
        assert out.tolist() == program.expected(n, plane_dim), program.source
