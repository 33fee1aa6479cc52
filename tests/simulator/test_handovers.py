"""The order that barrier objects and named barriers give: to tile loads, across phases, and with atomics."""

import numpy as np
import pytest

from tests.hopper.support import kernel_of

pytestmark = pytest.mark.filterwarnings("ignore::cube_magic.runtime.errors.CompileWarning")


def messages(*lines, cubes=1, units=64):
    arrays = np.ones(128, np.float32), np.zeros(128, np.int32)
    report = kernel_of("\n".join(lines).replace("U ", "UNIT_POS ")).check[cubes, units](*arrays)
    assert not report.notes
    return [finding.message for finding in report.findings]


LOAD = """
row, landed = SharedMemory(f32, 32), SharedBarrier(1)
if U == 0 and CUBE_POS == 0: copy_tile(row, x, 0, landed)
"""


@pytest.mark.parametrize(
    ("before", "is_sound"),
    [
        ("pass", False),
        ("sync_cube()", False),
        ("if U == 1: landed.wait(0)", False),
        ("if U == 1: landed.wait(0)\nsync_plane()", True),
        ("landed.wait(0)", True),
    ],
)
def test_an_array_is_in_use_until_its_tile_has_been_waited_for(before, is_sound):
    found = messages(LOAD, before, "if U == 0: x[31] = 2\nif U == 1: x[32] = 2", "landed.wait(0)")
    words = "unit 0 of cube 0 writes `x[31]`", "may still be reading", "`.wait(phase)`"
    assert [all(word in message for word in words) for message in found] == [True] * (not is_sound)


def test_each_load_of_an_element_must_be_waited_for():
    (found,) = messages(
        "rows, landed = SharedMemory(f32, (2, 32)), SharedBarrier(1, 2)",
        "copy_tile(rows[0], x, 0, landed[0])",
        "copy_tile(rows[1], x, 16, landed[1])",
        "landed[1].wait(0)",
        "x[20] = 2",
        "landed[0].wait(0)",
        units=1,
    )
    assert "the copy at line 4" in found


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("writer", "units"), [(1, 64), (17, 1024)])
def test_another_cube_may_write_once_it_is_told_that_the_load_is_over(order, writer, units):
    steps = [
        "if U == 5 and CUBE_POS == 0: landed.wait(0)",
        "if U == 5 and CUBE_POS == 0: atomic_store(out[0], 1)",
    ]
    write = f"if U == 0 and CUBE_POS == {writer}:\n    while atomic_load(out[0]) == 0: pass\n    x[3] = 2"
    found = messages(LOAD, *steps[::order], write, cubes=writer + 1, units=units)
    assert ["another cube's copy" in message for message in found] == [True] * (order < 0)


def test_a_stored_tile_races_with_a_copy_out_of_those_elements():
    (found,) = messages(
        "row, one = SharedMemory(f32, 32), SharedMemory(f32, 1)",
        "for i in range(32): row[i] = 0",
        "copy_async(one[0], x[7])",
        "copy_tile(x, row, 0)",
        units=1,
    )
    assert "writes `x[7]`" in found


@pytest.mark.parametrize("release", ["atomic_store(out[0], 1)", "atomic_add(out[0], 1)"])
@pytest.mark.parametrize(("sender", "receiver"), [(True, True), (False, True), (True, False)])
def test_a_named_barrier_chains_with_atomics(release, sender, receiver):
    found = messages(
        "if CUBE_POS == 0:",
        "    x[UNIT_POS] = 2; fence()",
        "    sync_named(1, 64)" * sender,
        f"    if U == 0: {release}",
        "else:",
        "    if U == 0:",
        "        while atomic_load(out[0]) == 0: pass",
        "    sync_named(1, 64)" * receiver,
        "    x[U + 64] = x[63 - UNIT_POS]",
        cubes=2,
    )
    assert len(found) == (not (sender and receiver))


def test_a_wait_that_skips_a_phase_may_pass_early():
    (found,) = messages(
        "done = SharedBarrier(1)",
        "if U == 0:\n    for i in range(3): done.arrive()",
        "if U == 32: done.wait(2)",
    )
    assert "unit 32 of cube 0 waits for phase 2 of `done`" in found


@pytest.mark.parametrize(
    ("between", "is_sound"), [("pass", False), ("done.wait(0)", True), ("sync_cube()", True)]
)
def test_an_arrival_may_not_overtake_the_phase_before(between, is_sound):
    arrival = "if U % 32 == 0: done.arrive()"
    found = messages("done = SharedBarrier(2)", arrival, between, arrival)
    assert ["arrives in phase 1 of `done`" in message for message in found] == [True] * (not is_sound)


@pytest.mark.parametrize(("number", "is_sound"), [("1", False), ("1 + PLANE_POS // 2", True)])
def test_planes_pair_up_by_luck_at_a_named_barrier_for_half_of_them(number, is_sound):
    assert (not messages(f"sync_named({number}, 64)", units=128)) == is_sound
