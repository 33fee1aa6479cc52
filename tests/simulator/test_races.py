import numpy as np
import pytest

from tests.simulator.kernels import checked, kernel_of

pytestmark = pytest.mark.filterwarnings("ignore::cube_magic.runtime.errors.CompileWarning")

EXCHANGE = """
    s = SharedMemory(i32, CUBE_DIM)
    s[U] = U  # A
    {between}
    out[ABSOLUTE_POS] = s[U ^ {distance}]  # B
"""


@pytest.mark.parametrize(
    ("between", "distance", "cure"),
    [
        ("pass", 0, None),
        ("pass", 1, "`sync_plane()` or `sync_cube()`"),
        ("_ = plane_sum(1)", 1, "`sync_plane()` or `sync_cube()`"),
        ("sync_plane()", 1, None),
        ("sync_plane()", 32, "`sync_cube()`"),
        ("fence()", 32, "`sync_cube()`"),
        ("sync_cube()", 32, None),
    ],
)
def test_an_exchange_needs_a_barrier_that_spans_it(between, distance, cure):
    run = checked(EXCHANGE.format(between=between, distance=distance), cubes=3)
    assert run.found == ([("race", "s", (run.at.A, run.at.B))] if cure else [])
    assert run.out.tolist() == [u ^ distance for u in range(64)] * 3
    for finding in run.report.findings:
        assert finding.count == 3 * 64
        assert f"unit 0 of cube 0 reads `s[{distance}]` at line {run.at.B}" in finding.message
        assert f"unit {distance} of cube 0 writes it at line {run.at.A}" in finding.message
        assert f"Put {cure} between line {run.at.A} and line {run.at.B}" in finding.message


def test_a_read_races_with_the_next_pass():
    run = checked(
        """
        s = SharedMemory(i32, 2)
        for i in range(len(out) + 3):
            s[U] = i  # A
            sync_cube()
            out[U] += s[1 - U]  # B
        """,
        units=2,
    )
    assert run.found == [("race", "s", (run.at.A, run.at.B))]
    assert (
        f"after line {run.at.B}, before the next iteration reaches line {run.at.A}"
        in run.report.findings[0].hint
    )


@pytest.mark.parametrize(("cubes", "reader"), [(2, 1), (40, 39)])
def test_no_barrier_orders_two_cubes(cubes, reader):
    run = checked(
        f"""
        if CUBE_POS == 0 and U == 0:
            g[0] = 5  # A
        sync_cube()
        if CUBE_POS == {reader}:
            out[U] = g[0]  # B
        """,
        cubes=cubes,
        units=1024,
    )
    assert run.found == [("race", "g", (run.at.A, run.at.B))]
    assert "No barrier orders two cubes" in run.report.findings[0].message


COUNTER = """
    s = SharedMemory(i32)
    if U == 0:
        s.value = 0  # A
    {before}
    {update}  # B
    {after}
    out[U] = s.value  # C
"""


def count(before="sync_cube()", update="atomic_add(s.value, 1)", after="sync_cube()"):
    return checked(COUNTER.format(before=before, update=update, after=after))


def test_atomics_do_not_race_with_each_other():
    run = count()
    assert run.found == []
    assert set(run.out) == {64}


def test_a_plain_update_races_and_the_cure_is_an_atomic():
    run = count(update="s.value += 1")
    assert run.found == [("race", "s", (run.at.B,))]
    assert "`atomic_add`" in run.report.findings[0].hint


def test_atomics_race_with_plain_accesses():
    run = count(before="pass")
    assert run.found == [("race", "s", (run.at.A, run.at.B))]
    run = count(after="pass")
    assert run.found == [("race", "s", (run.at.B, run.at.C))]


def test_each_pair_of_lines_is_found():
    run = checked("""
        s = SharedMemory(i32, 64)
        s[U] = 0
        sync_cube()
        a = s[63 - U]  # A
        b = s[U ^ 1]  # B
        c = s[U]
        s[U] = a + b + c  # C
    """)
    assert run.found == [("race", "s", (run.at.A, run.at.C)), ("race", "s", (run.at.B, run.at.C))]


def test_two_buffers_on_one_pair_of_lines_are_one_finding():
    run = checked("""
        a, b = SharedMemory(i32, 64), SharedMemory(i32, 64)
        a[U], b[U] = U, U
        out[U] = a[63 - U] + b[63 - U]
    """)
    (finding,) = run.report.findings
    assert "`a[63]`" in finding.message
    assert "`b`" in finding.message


@pytest.mark.parametrize("writer", [0, 31, 63])
@pytest.mark.parametrize("barrier", ["pass", "sync_plane()"])
def test_a_writer_races_with_the_other_readers_whoever_read_last(writer, barrier):
    run = checked(f"""
        for i in range(2):
            if i == 0 or U == {writer}:
                out[U] = g[0]  # A
        {barrier}
        if U == {writer}:
            g[0] = 0  # B
    """)
    assert run.found == [("race", "g", (run.at.A, run.at.B))]


def test_an_unused_read_is_not_optimized_away():
    run = checked("""
        s = SharedMemory(i32, 64)
        s[U] = 1  # A
        unused = s[63 - U]  # B
    """)
    assert run.found == [("race", "s", (run.at.A, run.at.B))]


def test_stores_race_only_if_their_values_differ():
    run = checked("g[0] = U  # A")
    assert run.found == [("race", "g", (run.at.A,))]
    run = checked("g[0] = CUBE_POS  # A", cubes=2)
    assert run.found == [("race", "g", (run.at.A,))]
    run = checked("g[U] = 1  # A\ng[63 - U] = 2  # B")
    assert run.found == [("race", "g", (run.at.A, run.at.B))]


def test_a_store_of_what_is_already_there_still_races_with_a_read():
    run = checked("out[U] = g[63 - U]  # A\ng[U] = 0  # B")
    assert run.found == [("race", "g", (run.at.A, run.at.B))]


@pytest.mark.parametrize("other", [0, 63])
def test_a_value_that_was_since_overwritten_still_races(other):
    run = checked(f"""
        for turn in range(64):
            if U == turn == 32:
                for i in range(3):
                    g[0] = i  # A
            if U == turn == {other}:
                g[0] = 2  # B
    """)
    assert run.found == [("race", "g", (run.at.A, run.at.B))]


def test_cubes_of_a_later_batch_may_store_what_others_read_back():
    assert checked("g[0] = 7\nout[ABSOLUTE_POS] = g[0]", cubes=20, units=1024).found == []


def test_one_reader_that_did_not_store_is_found_among_those_that_did():
    run = checked("""
        for turn in range(2):
            if turn == 0:
                if U != 9:
                    g[0] = 0
                out[U] = g[0]  # A
            elif U == 0:
                g[0] = 0  # B
    """)
    assert ("race", "g", (run.at.A, run.at.B)) in run.found


@pytest.mark.parametrize("other", ["U == 32 and CUBE_POS == 0", "U == 0 and CUBE_POS == 1"])
def test_a_value_that_was_changed_and_put_back_is_not_read_back(other):
    run = checked(
        f"""
        if ABSOLUTE_POS == 0:
            out[0] = 5
            atomic_store(g[0], 1)
        if {other}:
            while atomic_load(g[0]) == 0: pass
            out[0] = 7
            atomic_store(g[1], 1)
            out[0] = 5  # A
        if ABSOLUTE_POS == 0:
            while atomic_load(g[1]) == 0: pass
            out[1] = out[0]  # B
        """,
        cubes=2,
    )
    assert run.found == [("race", "out", (run.at.A, run.at.B))]


def test_zeros_do_not_hide_a_plain_update_after_a_barrier():
    run = checked("out[0] = 0\nsync_cube()\nout[0] += g[U]  # A")
    assert run.found == [("race", "out", (run.at.A,))]


def test_the_arms_of_a_branch_run_at_once():
    run = checked("""
        if U < 32:
            g[U] = 1  # A
        else:
            out[U] = g[U - 32]  # B
    """)
    assert run.found == [("race", "g", (run.at.A, run.at.B))]
    assert "different arms" in run.report.findings[0].hint


def test_a_race_between_helpers_is_cured_between_their_calls():
    run = checked(
        """
        s = SharedMemory(i32, 64)
        put(s)  # C
        out[U] = get(s)  # D
        """,
        helpers="""
        def put(s):
            s[UNIT_POS] = 1  # A
        def get(s):
            return s[63 - UNIT_POS]  # B
        """,
    )
    assert run.found == [("race", "s", (run.at.A, run.at.B))]
    assert f"between line {run.at.C} and line {run.at.D}" in run.report.findings[0].hint


def test_races_are_by_byte():
    body = """
        s = SharedMemory(u8, 64)
        s[U] = u8(U)  # A
        {}
        out[U] = s[U] + s.view(i32)[U // 4]  # B
    """
    assert checked(body.format("sync_plane()")).found == []
    run = checked(body.format("pass"))
    assert run.found == [("race", "s", (run.at.A, run.at.B))]
    assert "reads `s[1]`" in run.report.findings[0].message


def test_arguments_race_where_their_bytes_overlap():
    copy, _ = kernel_of("out[UNIT_POS] = g[UNIT_POS] + 1")
    x = np.zeros(128, np.int32)
    assert copy.check[1, 64](x, x).findings == []
    assert copy.check[1, 64](x[::2], x[1::2]).findings == []
    (finding,) = copy.check[1, 64](x[63::-1], x).findings
    assert "writes `out[0]`" in finding.message
    assert "unit 63 of cube 0 reads it, as part of `g`," in finding.message


def test_a_run_time_choice_of_buffer_is_followed():
    body = """
        src, dst = SharedMemory(i32, 64), SharedMemory(i32, 64)
        src[U] = U
        sync_cube()
        for i in range(len(out) // 20):
            dst[U] = src[(U + 1) % 64]  # A
            {}
            src, dst = dst, src
        out[U] = src[U]
    """
    run = checked(body.format("sync_cube()"))
    assert run.found == []
    assert run.out.tolist() == [(u + 3) % 64 for u in range(64)]
    assert [(kind, lines) for kind, _, lines in checked(body.format("pass")).found] == [("race", (run.at.A,))]


CLEAN = {
    "neighbouring bytes": "s = SharedMemory(u8, 64)\ns[U] = u8(U)\nout[ABSOLUTE_POS] = s[U]",
    "lanes of one vector": "s = SharedMemory(Vector[f32, 4], 16)\ns[U // 4][U % 4] = U\nout[0] = 0",
    "one value from everyone": "g[0] = 7",
    "one value from two lines": "if U % 2:\n    g[0] = 7\nelse:\n    g[0] = 7",
    "reading back one value": "s = SharedMemory(i32)\ns.value = 7\nout[ABSOLUTE_POS] = s.value",
    "reading it back in a loop": "for i in range(len(g) // 64):\n    g[0] = 7\n    out[ABSOLUTE_POS] += g[0]",
    "reading back from two lines": "if U % 2:\n    g[0] = 7\nelse:\n    g[0] = 7\nout[ABSOLUTE_POS] = g[0]",
    "reading back past a barrier": "g[0] = 7\nsync_cube()\nout[ABSOLUTE_POS] = g[0]",
    "a table that everyone fills": """
        s = SharedMemory(Vector[i32, 4], 48)
        for i in range(len(g) // 4):
            s[i] = Vector[i32, 4](i)
        out[ABSOLUTE_POS] = s[U % 48][1]""",
    "a guard that all pass": "if U < len(out):\n    sync_cube()",
    "a barrier in some cubes": "if CUBE_POS == 1:\n    sync_cube()",
    "a barrier in some planes": "if PLANE_POS == 1:\n    sync_plane()",
    "returning first": "if U >= 40:\n    return\nsync_cube()\nsync_plane()",
    "returning in the other arm": "if U < 40:\n    sync_cube()\nelse:\n    return\nout[ABSOLUTE_POS] = 1",
    "returning from a loop": "for i in range(64):\n    if i == U:\n        return\n    sync_cube()",
    "writing, then returning": """
        if U >= 32:
            g[ABSOLUTE_POS] = 1
            return
        sync_cube()
        out[ABSOLUTE_POS] = g[ABSOLUTE_POS + 32]""",
    "global memory": "g[ABSOLUTE_POS] = 1\nsync_cube()\nout[ABSOLUTE_POS] = g[ABSOLUTE_POS ^ 63]",
    "a private array": "a = LocalArray(i32, 4)\na[U % 4] = U\nout[ABSOLUTE_POS] = a[0]",
}


@pytest.mark.parametrize("body", CLEAN.values(), ids=CLEAN)
def test_no_false_alarm(body):
    report = checked(body, cubes=3).report
    assert (report.findings, report.notes) == ([], [])
