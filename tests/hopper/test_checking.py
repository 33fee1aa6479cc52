"""Each way to break a pipeline gets its finding."""

import re

import numpy as np
import pytest

from cube_magic import KernelFault
from tests.hopper.support import PIPELINE, edited, kernel_of, pipeline_arrays


def findings(body, units=256, arrays=None, cubes=1):
    return kernel_of(body).check[cubes, units](*(arrays or pipeline_arrays())).findings


def test_the_sound_pipeline_has_none():
    assert not findings(PIPELINE)


ARRIVAL = "        if UNIT_POS_PLANE == 0:\n            empty[step % 2].arrive()\n"
WAIT = "        acc = wgmma_wait(acc)\n"


@pytest.mark.parametrize(
    ("old", "new", "kind", "words"),
    [
        ("full[step % 2].wait(step // 2)", "pass", "race", "the copy at line 9 may still be writing"),
        ("full[step % 2].wait(step // 2)", "full[step % 2].wait(0)", "deadlock", "names its own phase"),
        ("empty[step % 2].wait(step // 2 - 1)", "pass", "race", "overwrites `stages[0, 0, 0]` at line 9"),
        (WAIT + ARRIVAL, ARRIVAL + WAIT, "race", "the `wgmma` at line 14 may still be reading"),
        (
            "SharedBarrier(4, 2)",
            "SharedBarrier(5, 2)",
            "deadlock",
            "`empty[0]`, whose phase 0 has 4 of its 5",
        ),
        ("SharedBarrier(1, 2)", "SharedBarrier(2, 2)", "deadlock", "`full[0]`, whose phase 0 has 1 of its 2"),
        ("step // 2 - 1", "step // 2", "deadlock", "unit 128 of cube 0 waits at line 8"),
        (
            "        for step in range(5)",
            "        for step in range(6)",
            "race",
            "the cube ends before any unit",
        ),
        ("wgmma(stages[step % 2],", "wgmma(stages[PLANE_POS % 2],", "divergent-barrier", "the same views"),
    ],
)
def test_a_broken_pipeline(old, new, kind, words):
    found = findings(edited(PIPELINE, old, new))
    assert any(finding.kind == kind and words in finding.message for finding in found), found


def test_one_plane_cannot_release_a_stage_for_its_group():
    body = edited(
        edited(PIPELINE, "SharedBarrier(4, 2)", "SharedBarrier(1, 2)"), "UNIT_POS_PLANE", "UNIT_POS"
    )
    (found,) = findings(body)
    assert found.lines == (9, 14) and "in each of its planes" in found.hint


def test_the_simulator_raises_a_deadlock_and_lands_copies_late():
    with pytest.raises(KernelFault, match="no unit can go on"):
        kernel_of(edited(PIPELINE, "step // 2 - 1", "step // 2")).on("sim")[1, 256](*pipeline_arrays())
    x, out = np.ones(32, np.float32), np.zeros(32, np.float32)
    kernel_of("""
        row, landed = SharedMemory(f32, 32), SharedBarrier(1)
        if UNIT_POS == 0:
            copy_tile(row, x, 0, landed)
        out[UNIT_POS] = row[UNIT_POS]
        landed.wait(0)
    """).on("sim")[1, 32](x, out)
    assert np.isnan(out).all()


HANDOVER = """
box, filled = SharedMemory(f32, 32), SharedBarrier(1)
if PLANE_POS == 1:
    box[UNIT_POS_PLANE] = x[UNIT_POS_PLANE]
    sync_plane()
    if UNIT_POS_PLANE == 0:
        filled.arrive()
else:
    filled.wait(0)
    out[UNIT_POS] = box[31 - UNIT_POS]
"""


def rows():
    return np.ones(64, np.float32), np.zeros(64, np.float32)


def test_an_arrival_orders_only_what_its_unit_knows_of():
    assert not findings(HANDOVER, 64, rows())
    (found,) = findings(edited(HANDOVER, "sync_plane()", "pass"), 64, rows())
    assert found.kind == "race" and found.count == 31
    assert "An arrival releases only its own unit's accesses" in found.hint


STORE = """
row = SharedMemory(f32, 32)
for i in range(2):
    row[UNIT_POS] = x[UNIT_POS]
    sync_cube()  # written
    if UNIT_POS == 0:
        copy_tile(out, row, 32 * i)
        copy_commit()
        copy_wait()
    sync_cube()  # read
"""


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("sync_cube()  # written", "pass", "with nothing to order them"),
        ("copy_wait()", "pass", "`copy_wait()`"),
        ("sync_cube()  # read", "pass", "only then arrive at a barrier"),
        ("32 * i", "16 * i", "touches `out[16]` at line 8, which the copy at line 8 may still be writing"),
        ("row[UNIT_POS] = x[UNIT_POS]", "row[UNIT_POS // 2] = 1", "which nothing has written"),
    ],
)
def test_a_broken_store(old, new, words):
    assert not findings(STORE, 32, rows())
    found = findings(edited(STORE, old, new), 32, rows())
    assert any(words in finding.message for finding in found), found


@pytest.mark.parametrize(("source", "is_sound"), [("CUBE_POS", True), ("1 - CUBE_POS", False)])
def test_a_cube_may_update_only_its_own_tiles_in_place(source, is_sound):
    body = f"""
        row, landed = SharedMemory(f32, 32), SharedBarrier(1)
        copy_tile(row, x, 32 * ({source}), landed)
        landed.wait(0)
        copy_tile(x, row, 32 * CUBE_POS)
    """
    assert (not findings(body, 1, rows(), cubes=2)) == is_sound


@pytest.mark.parametrize("order", [1, -1])
def test_a_free_comes_after_the_wait(order):
    ending = "\n".join(["landed.wait(0)", "row.free()"][::order])
    body = "row, landed = SharedMemory(f32, 32), SharedBarrier(1)\nif UNIT_POS == 0: copy_tile(row, x, 0, landed)\n"
    messages = [finding.message for finding in findings(body + ending, 64, rows())]
    assert ["`row` is freed or declared again at line 5" in message for message in messages] == [True] * (
        order < 0
    )


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        (
            "if PLANE_POS == 0:\n    sync_named(2, 64)",
            "deadlock",
            "named barrier 2, whose phase 0 has 32 of its 64",
        ),
        (
            "if PLANE_POS < 8:\n    set_registers(240)\nelse:\n    set_registers(40)",
            "deadlock",
            "too few are given",
        ),
        ("if PLANE_POS < 3:\n    wgmma_wait()", "divergent-barrier", "needs all four planes"),
        ("if UNIT_POS < 40:\n    sync_named(1, 64)", "divergent-barrier", "only 8 are here"),
    ],
)
def test_roles_that_do_not_add_up(body, kind, words):
    assert [(found.kind, words in found.message) for found in findings(body, 384, rows())] == [(kind, True)]


@pytest.mark.parametrize(("between", "races"), [("sync_cube()", False), ("pass", True)])
def test_a_stored_tile_is_there_for_those_who_know_of_its_wait(between, races):
    body = f"""
        tile = SharedMemory(i32, (1, 32))
        tile[0, UNIT_POS] = UNIT_POS
        sync_cube()
        if UNIT_POS == 0:
            copy_tile(out, tile, (0, 0))
            copy_wait()
        {between}
        x[0, UNIT_POS] = out[0, 31 - UNIT_POS]
    """
    report = kernel_of(body).check[1, 32](*np.zeros((2, 1, 32), np.int32))
    assert [finding.kind for finding in report.findings] == ["race"] * races


@pytest.mark.parametrize(
    ("body", "cycle"),
    [
        (edited(PIPELINE, "step // 2 - 1", "step // 2"), [(8, 17, 13), (13, 9, 8)]),
        ("b = SharedBarrier(256)\nb.wait(0)\nb.arrive()", [(4, 5, 4)]),
        (
            "b = SharedBarrier(1)\nif UNIT_POS > 0: b.wait(0)\nsync_cube()\nif UNIT_POS == 0: b.arrive()",
            [(4, 6, 5), (5, 5, 4)],
        ),
        ("b = SharedBarrier(2)\nif UNIT_POS > 0: b.wait(0)\nif UNIT_POS == 0: b.arrive()", []),
    ],
)
def test_a_deadlock_names_its_cycle(body, cycle):
    (found,) = (finding for finding in findings(body) if finding.kind == "deadlock")
    links = re.findall(
        r"line (\d+) needs units to reach line (\d+), and they wait at line (\d+)", found.message
    )
    assert sorted(tuple(map(int, link)) for link in links) == cycle
