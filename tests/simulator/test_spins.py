"""A wait that can never end is a finding, and one that is only long is not."""

import numpy as np
import pytest

from cube_magic import KernelFault
from tests.simulator.kernels import checked, kernel_of

pytestmark = pytest.mark.filterwarnings("ignore::cube_magic.runtime.errors.CompileWarning")

GRID_BARRIER = """
    if UNIT_POS == 0:
        atomic_add(g[0], 1)
        while atomic_load(g[0]) < CUBE_COUNT: pass  # A
    sync_cube()
"""


def test_waiting_for_a_cube_that_has_not_started():
    run = checked(GRID_BARRIER, cubes=20, units=1024)
    assert run.found == [("deadlock", "", (run.at.A,))]
    assert "4 of the launch's cubes have not started" in run.report.findings[0].message
    assert "ticket" in run.report.findings[0].hint
    assert run.report.cubes_checked == 16


def test_the_simulator_raises_it():
    kernel, at = kernel_of(GRID_BARRIER, "g")
    with pytest.raises(KernelFault, match="spins for ever") as raised:
        kernel.on("sim")[20, 1024](np.zeros(1, np.int32))
    assert raised.value.line == at.A


def test_waiting_for_a_cube_that_was_left_out():
    kernel, _ = kernel_of("while g[0] == 0: pass", "g")
    (finding,) = kernel.check(cubes=[1])[2, 1](np.zeros(1, np.int32)).findings
    assert finding.kind == "deadlock"
    assert "`cubes` leaves out" in finding.hint


STUCK = {
    "a lock that is never freed": "while atomic_exchange(g[0], 1) == 1: pass  # A",
    "counting tries": "n = 0\nwhile atomic_load(g[0]) == 0:  # A\n    if U == 0: n += 1\nout[U] = n",
    "backing off": """
        delay = 1
        while atomic_load(g[0]) == 0:  # A
            for i in range(delay): pass
            delay = min(2 * delay, 16)""",
    "one unit asks for its cube": """
        seen = SharedMemory(i32)
        while True:  # A
            if U == 0: seen.value = atomic_load(g[0])
            sync_cube()
            if seen.value: break
            sync_cube()""",
    "the other unit is behind a barrier": """
        if U == 0:
            while atomic_load(g[0]) == 0: pass  # A
        sync_cube()
        atomic_store(g[0], 1)""",
    "taking a place and giving it back": "while atomic_add(g[0], 1) >= 2: atomic_add(g[0], -1)  # A",
}
IN_THE_WAY = {
    "a lock that is freed and taken again at once": """
        while atomic_exchange(g[0], 1) == 1: pass
        while U == 0 and atomic_load(g[1]) < 3:
            atomic_store(g[0], 0)
            while atomic_exchange(g[0], 1) == 1: pass
        atomic_add(g[1], 1)
        fence()
        out[0] += 1
        atomic_store(g[0], 0)""",
    "all give way at once": """
        left, right = U, (U + 1) % 4
        while True:
            if atomic_exchange(g[left], 1) == 0:
                if atomic_exchange(g[right], 1) == 0: break
                atomic_store(g[left], 0)
        atomic_add(out[0], 1)
        atomic_store(g[right], 0)
        atomic_store(g[left], 0)""",
}
SLOW = {
    "giving up": "n = 0\nwhile atomic_load(g[0]) == 0 and n < 100: n += 1",
    "a count in memory": "while atomic_add(g[0], 1) < 6400: pass",
    "a private count": "n = LocalArray(i32, 1)\nwhile atomic_load(g[0]) == 0 and n[0] < 100: n[0] += 1",
    "a count that steers through another": """
        n, m = 0, 0
        while atomic_load(g[0]) + m == 0:
            m = n // 100
            if U >= 0: n += 1""",
    "another unit is getting there": """
        if U == 0:
            while atomic_load(g[0]) == 0: pass
        else:
            for i in range(40):
                n = 0
                while atomic_load(g[1]) + n < 3: n += 1
            atomic_store(g[0], 1)""",
}


@pytest.mark.parametrize("body", STUCK.values(), ids=STUCK)
def test_a_spin_that_nothing_will_end(body):
    run = checked(body)
    assert run.found == [("deadlock", "", (run.at.A,))]


@pytest.mark.parametrize("body", SLOW.values(), ids=SLOW)
def test_a_long_wait_is_none(body):
    assert checked(body).found == []


@pytest.mark.parametrize("body", IN_THE_WAY.values(), ids=IN_THE_WAY)
def test_a_spin_that_another_order_ends_is_none(body):
    run = checked(body, units=4)
    assert (run.found, run.out[0]) == ([], 4)


def test_a_spin_that_a_fault_caused_is_not_a_second_finding():
    run = checked("while atomic_load(g[64]) == 0: pass  # A")
    assert run.found == [("out-of-bounds", "g", (run.at.A,))]
    assert "stopped" in run.report.notes[0]
