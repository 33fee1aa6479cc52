"""Asynchronous copies, and matrix ops that lack part of their plane."""

import numpy as np
import pytest

from cube_magic import KernelFault
from tests.simulator.kernels import checked, kernel_of

COPY = """
    s = SharedMemory(i32, 64)
    s[U] = -1  # W
    {before}
    copy_async(s[{to}], g[ABSOLUTE_POS])  # C
    {after}
    out[ABSOLUTE_POS] = s[{read}]  # R
"""


def copy(after, before="pass", to="U", read="U"):
    return checked(COPY.format(after=after, before=before, to=to, read=read), cubes=2)


@pytest.mark.parametrize(
    ("after", "read"),
    [
        ("copy_wait()", "U"),
        ("copy_commit(); copy_wait()", "U"),
        ("copy_commit(); copy_commit(); copy_wait(1)", "U"),
        ("copy_commit(); copy_wait(); sync_cube()", "63 - U"),
    ],
)
def test_a_copy_that_was_waited_for_is_clean(after, read):
    run = copy(after, read=read)
    assert (run.found, set(run.out)) == ([], {0})


@pytest.mark.parametrize("after", ["sync_cube()", "copy_wait(1)", "copy_commit(); copy_wait(1)"])
def test_a_read_before_the_wait_is_a_race_and_sees_old_data(after):
    run = copy(after)
    assert (run.found, set(run.out)) == ([("race", "s", (run.at.C, run.at.R))], {-1})
    assert "`copy_wait()`" in run.report.findings[0].hint


def test_each_unit_waits_for_its_own_copies_alone():
    run = copy("copy_commit()\n    if U != 9: copy_wait()")
    assert run.report.findings[0].count == 2
    assert np.flatnonzero(run.out).tolist() == [9, 73]


def test_a_barrier_before_the_wait_orders_nothing():
    run = copy("copy_commit(); sync_cube(); copy_wait()", read="63 - U")
    assert run.found == [("race", "s", (run.at.C, run.at.R))]
    assert "between the `copy_wait()` and" in run.report.findings[0].hint


def test_a_barrier_after_the_issue_does_not_protect_earlier_accesses():
    after = "sync_cube(); copy_commit(); copy_wait(); sync_cube()"
    run = copy(after, to="63 - U")
    assert run.found == [("race", "s", (run.at.W, run.at.C))]
    assert copy(after, before="sync_cube()", to="63 - U").found == []


def test_the_source_must_not_change_before_the_wait():
    run = copy("g[ABSOLUTE_POS] = 5  # S\n    copy_commit(); copy_wait()")
    assert run.found == [("race", "g", (run.at.C, run.at.S))]
    assert copy("copy_commit(); copy_wait(); g[ABSOLUTE_POS] = 5").found == []


@pytest.mark.parametrize("pending", [0, 1])
def test_a_source_stays_in_use_until_its_last_copy_has_landed(pending):
    run = checked(f"""
        s = SharedMemory(i32, (2, 64))
        for i in range(2):
            copy_async(s[i, U], g[U])  # C
            copy_commit()
        copy_wait({pending})
        g[U] = 5  # S
        copy_wait()
    """)
    assert run.found == [("race", "g", (run.at.C, run.at.S))] * pending


def test_a_copy_that_nobody_waits_for_races_with_later_cubes():
    body = """
        s = SharedMemory(i32, 1024)
        if CUBE_POS == 0:
            copy_async(s[U], g[U])  # C
        if CUBE_POS == 19:
            g[U] = 1  # S
    """
    run = checked(body, cubes=20, units=1024)
    assert run.found == [("race", "g", (run.at.C, run.at.S))]


def test_a_matrix_op_needs_its_whole_plane():
    body = """
        a = Fragment(f16, (16, 16), 1)
        if UNIT_POS < n:
            out[:16, :16] = mma(a, a.T, f32(a))  # A
    """
    kernel, at = kernel_of(body, "out, n")
    out = np.zeros((16, 16), np.float32)
    assert (kernel.check[1, 64](out, 32).findings, set(out.flat)) == ([], {17})
    (finding,) = kernel.check[1, 64](out, 20).findings
    assert (finding.kind, finding.lines) == ("divergent-barrier", (at.A,))
    with pytest.raises(KernelFault, match="only 20 are here"):
        kernel.options(checked=False).on("sim")[1, 64](out, 20)
