"""Unwritten reads, faults and divergent barriers; and what a check covers."""

import gc
import itertools
import re
import weakref

import numpy as np
import pytest

from cube_magic.simulator.checks import progress
from cube_magic.simulator.checks.races import detector
from tests.simulator.kernels import checked, kernel_of

pytestmark = pytest.mark.filterwarnings("ignore::cube_magic.runtime.errors.CompileWarning")


def test_a_slot_that_was_never_written():
    run = checked(
        """
        s = SharedMemory(i32, 8)
        if ABSOLUTE_POS < 15:
            s[U] = ABSOLUTE_POS
        sync_cube()
        if U == 0:
            for i in range(8):
                out[CUBE_POS] += s[i]  # A
        """,
        cubes=2,
        units=8,
    )
    assert run.found == [("uninitialized", "s", (run.at.A,))]
    assert "unit 0 of cube 1 reads `s[7]`" in run.report.findings[0].message
    assert (run.report.findings[0].count, run.out[0]) == (1, 28)


@pytest.mark.parametrize(
    ("above", "inside", "below", "stale"),
    [
        ("s = SharedMemory(i32, 64)", "pass", "pass", False),
        ("pass", "s = SharedMemory(i32, 64)", "pass", True),
        ("s = SharedMemory(i32, 64)", "pass", "s.free()", True),
    ],
)
def test_what_an_earlier_life_wrote_does_not_count(above, inside, below, stale):
    run = checked(f"""
        {above}
        for i in range(len(out) // 32):
            {inside}
            if i == 0 or U > 0:
                s[U] = 1
            sync_cube()
            out[U] = s[U]  # A
            sync_cube()
            {below}
    """)
    assert run.found == [("uninitialized", "s", (run.at.A,))] * stale


def test_unwritten_bytes_of_a_word_and_of_an_atomic():
    run = checked("""
        s, t = SharedMemory(u8, 256), SharedMemory(i32, 64)
        for i in range(3):
            s[4 * U + i] = 1
        t[U // 2] = 0
        sync_cube()
        out[U] = s.view(i32)[U]  # A
        atomic_add(t[U], 1)  # B
    """)
    assert run.found == [("uninitialized", "s", (run.at.A,)), ("uninitialized", "t", (run.at.B,))]
    assert "`s[3]`" in run.report.findings[0].message


def test_faults_are_findings_and_the_units_go_on():
    run = checked("""
        a = g[U + 3]  # A
        b = g.unchecked[U - 1]  # B
        c = 8 // U  # C
        assert U < 60, "too far"  # D
        out[U] = a + b + c + 1
    """)
    assert run.found == [
        ("out-of-bounds", "g", (run.at.A,)),
        ("out-of-bounds", "g", (run.at.B,)),
        ("division-by-zero", "", (run.at.C,)),
        ("assertion", "", (run.at.D,)),
    ]
    assert [finding.count for finding in run.report.findings] == [3, 1, 1, 4]
    assert run.out[:60].all()


def test_an_unchecked_kernel_is_checked_all_the_same():
    kernel, at = kernel_of("out[UNIT_POS + 1] = 1  # A", "out: Array[i32]")
    whole = np.zeros(6, np.int32)
    (finding,) = kernel.options(checked=False).check[1, 4](whole[:4]).findings
    assert (finding.kind, finding.lines) == ("out-of-bounds", (at.A,))
    with pytest.raises(IndexError, match="out of bounds for `out`"):
        kernel.options(checked=False).on("sim")[1, 4](whole[:4])
    assert whole.tolist() == [0, 1, 1, 1, 0, 0]


def test_a_fault_cannot_leave_a_loop_spinning():
    run = checked("i = 0\nwhile g[i] != 9:  # A\n    i += 1", units=2)
    assert run.found == [("out-of-bounds", "g", (run.at.A,))]
    assert "stopped" in run.report.notes[0]


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(3):\n    if U == 0 and i == 1:\n        continue\n    sync_cube()  # A",
        "for i in range(3):\n    if U == 0 and i == 2:\n        continue\n    sync_cube()  # A",
        "for i in range(U, 100, 64):\n    sync_cube()  # A",
        "if U < 32:\n    sync_cube()  # A\nout[U] = plane_sum(1)",
        "if U < 16:\n    sync_cube()  # A\nout[U] = plane_sum(1)\nsync_cube()",
        "if U < 16:\n    sync_plane()  # A\nsync_cube()",
        "if U < 16:\n    sync_cube()  # A\n    atomic_store(g[0], 1)\nwhile atomic_load(g[0]) == 0: pass",
        "out[U] = uniform(U // 32)  # A",
    ],
)
def test_a_divergent_barrier_is_found_and_does_not_hang(body):
    run = checked(body)
    assert run.found == [("divergent-barrier", "", (run.at.A,))]


def test_barriers_in_two_arms_are_divergent_and_cause_no_other_finding():
    run = checked("""
        s = SharedMemory(i32, 64)
        s[U] = U
        if U % 2:
            sync_cube()  # A
        else:
            sync_cube()  # B
        out[U] = s[63 - U]
    """)
    assert run.found == [("divergent-barrier", "", (run.at.A,)), ("divergent-barrier", "", (run.at.B,))]


def test_a_true_uniform_is_clean():
    assert checked("if U < 9:\n    out[ABSOLUTE_POS] = uniform(CUBE_POS + U // 9)", cubes=2).found == []


@pytest.mark.parametrize(("value", "differs"), [("U // 32", True), ("CUBE_POS", False)])
def test_uniform_is_held_across_planes_that_have_drifted_apart(value, differs):
    body = f"""
        if U < 32:
            while atomic_load(g[CUBE_POS]) == 0: pass
        out[ABSOLUTE_POS] = uniform({value})  # A
        if U == 63:
            atomic_store(g[CUBE_POS], 1)
    """
    run = checked(body, cubes=2)
    assert run.found == [("divergent-barrier", "", (run.at.A,))] * differs


def test_some_cubes_of_a_huge_grid():
    kernel, _ = kernel_of("out[CUBE_POS_X % 4, CUBE_POS_Y % 4] = CUBE_POS_Y", "out: Tensor[i32, 2]")
    out = np.zeros((4, 4), np.int32)
    report = kernel.check(cubes=[(1, 2), 60_000 * 3, (1, 2, 0)])[(60_000, 60_000), 32](out)
    assert (out[1, 2], out[0, 3], out.sum(), report.findings) == (2, 3, 5, [])
    assert "2 of 3,600,000,000 cubes" in repr(report).splitlines()[0]
    (finding,) = kernel.check(cubes=[(1, 2), (1, 59_998)])[(60_000, 60_000), 32](out).findings
    assert "cube (1, 59998)" in finding.message


@pytest.mark.parametrize("cubes", [[], [4], [-1], [(0, 1)], [(0, 0, 0, 0)]])
def test_cubes_outside_the_launch_are_refused(cubes):
    kernel, _ = kernel_of("out[0] = 1", "out: Array[i32]")
    with pytest.raises(ValueError, match="`cubes`"):
        kernel.check(cubes=cubes)[4, 1](np.zeros(1, np.int32))


@pytest.mark.parametrize("cubes", [2, slice(2), "all"])
def test_cubes_that_are_no_list_are_refused(cubes):
    kernel, _ = kernel_of("out[0] = 1", "out: Array[i32]")
    with pytest.raises(TypeError, match="`cubes` takes a list"):
        kernel.check(cubes=cubes)[4, 1](np.zeros(1, np.int32))


def test_an_endless_loop_shows_where_it_is_and_can_be_interrupted(monkeypatch, capsys):
    seconds = itertools.count()

    def clock():
        if (now := next(seconds)) > 5:
            raise KeyboardInterrupt
        return now

    monkeypatch.setattr(progress, "monotonic", clock)
    with pytest.raises(KeyboardInterrupt) as raised:
        checked("while g[0] == 0:\n    pass")
    assert "while g[0] == 0" in raised.value.__notes__[0]
    assert re.search(r"checking `k`: .* 0/1 .*at line 3", capsys.readouterr().err)


def test_the_report_reads_as_text():
    report = checked("s = SharedMemory(i32, 2048)\ns[U * 32] = U\nout[U] = s[0]").report
    assert repr(report) == (
        "k: 1 finding in 1 cube of 64 units\n\n"
        f"{report.findings[0]}\n\n"
        "line  buffer  access        transactions  least\n"
        "4     s       shared write            64      2  32-way bank conflict\n"
        "5     s       shared read              2      2\n"
        "5     out     global write             8      8\n"
        "per unit: 1 global writes, 1 shared reads, 1 shared writes\n\n"
        "Pad `s`: give it the length `2112`, and write `s[i + i // 32]` for each `s[i]`."
    )
    assert str(report.findings[0]).startswith("race (63 times): unit 32 of cube 0 reads `s[0]` at line 5")
    assert "s[UNIT_POS * 32] = UNIT_POS" in str(report.findings[0])


@pytest.mark.parametrize("body", ["out[U] = 1", "out[0] = U"])
def test_a_report_is_no_condition(body):
    with pytest.raises(TypeError, match=r"assert not report\.findings"):
        assert checked(body).report


def test_many_findings_of_one_cause_do_not_hide_another():
    report = checked("out[0] += U\n" * 20 + "g[64] = 1").report
    assert len(report.findings) == 20 * 21 // 2 + 1
    assert [finding.kind for finding in report.digest] == ["race"] * 4 + ["out-of-bounds"]
    assert "race: 207 more of this kind on `out`, at 20 lines from 3 to 22." in repr(report)
    assert repr(report).count("out[0] += U") <= 6


def test_many_causes_are_summed_up_by_kind():
    report = checked("".join(f"s{n} = SharedMemory(i32)\ns{n}.value = U\n" for n in range(30))).report
    assert report.digest[:8] == report.findings[:8]
    (rest,) = report.digest[8:]
    assert rest.message.startswith("22 more of this kind on 22 buffers")


def test_a_buffer_with_too_many_races_is_given_up_and_the_rest_is_checked(monkeypatch):
    monkeypatch.setattr(detector, "_MOST_PAIRS", 10)
    run = checked("out[0] += U\n" * 20 + "g[0] = U\nout[U] = 7")
    assert [buffer for _, buffer, _ in run.found] == ["out"] * 10 + ["g"]
    assert run.report.notes == ["So many lines race on `out` that no more were looked for."]
    assert (run.out == 7).all()


@pytest.mark.parametrize("way", ["sim", "check"])
def test_a_run_lets_go_of_its_arrays_at_once(way):
    kernel, _ = kernel_of("out[UNIT_POS] += 1", "out: Array[i32]")
    out = np.zeros(32, np.int32)
    alive = weakref.ref(out)
    gc.disable()
    try:
        (kernel.check if way == "check" else kernel.on("sim"))[1, 32](out)
        del out
        assert alive() is None
    finally:
        gc.enable()
