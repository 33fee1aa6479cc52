"""Order through fences and atomics, and the spinning that goes with it."""

import numpy as np
import pytest

from tests.simulator.kernels import checked, kernel_of

pytestmark = pytest.mark.filterwarnings("ignore::cube_magic.runtime.errors.CompileWarning")

MESSAGE = """
    if CUBE_POS == 1:
        out[U] = U + 1  # A
        {send}
    if CUBE_POS == 0:
        {receive}
        out[64 + U] = out[63 - U]  # B
"""
LOAD = "while atomic_load(g[0]) == 0: pass"
RELAXED = "while atomic_add(g[0], 0) == 0: pass"


def message(send, receive):
    send, receive = (text.replace("; ", "\n        ") for text in (send, receive))
    run = checked(MESSAGE.format(send=send, receive=receive), cubes=2)
    assert run.out[64:].tolist() == list(range(64, 0, -1))
    return run


@pytest.mark.parametrize(
    "send",
    [
        "sync_cube(); if U == 0: atomic_store(g[0], 1)",
        "sync_cube(); if U == 0: fence(); if U == 0: atomic_add(g[0], 1)",
        "fence(); sync_cube(); if U == 0: atomic_exchange(g[0], 1)",
    ],
)
@pytest.mark.parametrize("receive", [LOAD, f"{RELAXED}; fence()", f"if U == 5:;     {LOAD}; sync_cube()"])
def test_a_release_and_an_acquire_pass_data_between_cubes(send, receive):
    report = message(send, receive).report
    assert (report.findings, report.notes) == ([], [])


@pytest.mark.parametrize(
    "send",
    [
        "sync_cube(); if U == 0: atomic_add(g[0], 1)",
        "sync_cube(); if U == 0: atomic_add(g[0], 1); fence()",
        "fence(); if U == 0: atomic_add(g[0], 1)",
        "sync_plane(); if U == 0: atomic_store(g[0], 1)",
        "if U != 17: fence(); sync_cube(); if U == 0: atomic_add(g[0], 1)",
        "sync_cube(); if U == 0: atomic_store(g[1], 1); if U == 0: atomic_add(g[0], 1)",
    ],
)
def test_a_release_that_misses_a_writer_is_a_race(send):
    run = message(send, LOAD)
    assert run.found == [("race", "out", (run.at.A, run.at.B))]


def test_an_acquire_serves_only_those_who_meet_its_unit():
    body = """
        if CUBE_POS == 0 and U == 0:
            out[0] = 1  # A
            atomic_store(g[0], 1)
        if CUBE_POS == 1:
            if U == 0:
                while atomic_load(g[0]) == 0: pass
            sync_plane()
            if U < {}:
                out[64 + U] = out[0]  # B
    """
    assert checked(body.format(32), cubes=2).found == []
    run = checked(body.format(33), cubes=2)
    assert run.found == [("race", "out", (run.at.A, run.at.B))]
    assert run.report.findings[0].count == 1


@pytest.mark.parametrize("receive", [RELAXED, f"fence(); {RELAXED}", f"{RELAXED}; sync_cube()"])
def test_a_reader_with_no_fence_after_its_atomic_races(receive):
    run = message("sync_cube(); if U == 0: atomic_store(g[0], 1)", receive)
    assert run.found == [("race", "out", (run.at.A, run.at.B))]
    assert f"put `fence()` between that atomic and line {run.at.B}" in run.report.findings[0].hint


TICKETS = """
    last = SharedMemory(bool)
    fence()
    sync_cube()
    if U == 0:
        last.value = atomic_add(g[0], 1) == {ticket}  # A
        {acquire}
    sync_cube()
    if last.value and U == {resetter}:
        g[0] = 0  # B
"""


@pytest.mark.parametrize("resetter", [0, 100])
def test_the_holder_of_the_last_ticket_may_reset_the_counter(resetter):
    run = checked(TICKETS.format(ticket=39, acquire="fence()", resetter=resetter), cubes=40, units=512)
    assert (run.found, run.g[0]) == ([], 0)


@pytest.mark.parametrize(("ticket", "acquire"), [(38, "fence()"), (39, "pass")])
def test_a_reset_races_with_tickets_that_it_has_not_acquired(ticket, acquire):
    run = checked(TICKETS.format(ticket=ticket, acquire=acquire, resetter=0), cubes=40, units=512)
    assert run.found == [("race", "g", (run.at.A, run.at.B))]


def test_one_who_waited_for_a_count_may_reset_it_but_no_other():
    body = """
        if CUBE_POS > 0:
            fence()
            atomic_add(g[1], 1)  # A
            atomic_add(g[0], 1)
        elif U == 0:
            while atomic_load(g[0]) < 128: pass
            g[{}] = 0  # B
    """
    assert checked(body.format(0), cubes=3).found == []
    run = checked(body.format(1), cubes=3)
    assert run.found == [("race", "g", (run.at.A, run.at.B))]


def test_a_plain_flag_is_a_race_and_does_not_hang():
    run = message("if U == 0: g[0] = 1", "while g[0] == 0: pass")
    assert {buffer for _, buffer, _ in run.found} == {"g", "out"}


LAST_CUBE = """
    last = SharedMemory(bool)
    if U == 0:
        out[CUBE_POS] = out[CUBE_COUNT] + 1  # A
        if CUBE_POS != {careless}:
            fence()
        last.value = atomic_add(g[0], 1) == CUBE_COUNT - 1
        fence()
    sync_cube()
    if last.value and U == 1:
        out[CUBE_COUNT] = {total}  # B
"""


def test_the_last_cube_may_gather_what_the_others_left():
    run = checked(LAST_CUBE.format(careless=-1, total="sum(out[i] for i in range(40))"), cubes=40, units=512)
    assert (run.found, run.report.notes, run.out[40]) == ([], [], 40)


@pytest.mark.parametrize("careless", [0, 13, 38])
def test_one_unreleased_reader_among_many_is_found(careless):
    run = checked(LAST_CUBE.format(careless=careless, total=1), cubes=40, units=512)
    assert run.found == [("race", "out", (run.at.A, run.at.B))]
    assert f"unit 0 of cube {careless} reads" in run.report.findings[0].message


LOCK = """
    while atomic_compare_exchange(g[0], 0, 1) != 0:
        pass
    fence()
    out[0] += 1  # A
    {}
"""


@pytest.mark.parametrize("unlock", ["atomic_store(g[0], 0)", "fence(); atomic_exchange(g[0], 0)"])
def test_a_lock_orders_its_holders(unlock):
    run = checked(LOCK.format(unlock), cubes=2, units=40)
    assert (run.found, run.report.notes, run.out[0]) == ([], [], 80)


def test_a_lock_that_does_not_release_is_a_race():
    run = checked(LOCK.format("atomic_exchange(g[0], 0)"), cubes=2, units=8)
    assert run.found == [("race", "out", (run.at.A,))]


CHAIN = """
    ticket = SharedMemory(i32)
    if UNIT_POS == 0:
        ticket.value = CUBE_COUNT - 1 - atomic_add(g[0], 1) if backwards else atomic_add(g[0], 1)
    sync_cube()
    t = ticket.value
    before = 0
    if UNIT_POS == 0 and t > 0:
        while atomic_load(g[t]) == 0:
            pass
        before = out[t - 1]
    total = plane_broadcast(before, 0) + plane_sum(1)
    if UNIT_POS == 31:
        out[t] = total
        atomic_store(g[t + 1], 1)
"""


@pytest.mark.parametrize(("cubes", "backwards"), [(40, False), (8, True)])
def test_cubes_wait_for_each_other_and_planes_come_together_again(cubes, backwards):
    kernel, _ = kernel_of(CHAIN, "g: Array[i32], out: Array[i32], backwards: comptime")
    g, out = np.zeros((2, cubes + 1), np.int32)
    kernel.on("sim")[cubes, 512](g, out, backwards)
    assert out[:-1].tolist() == [32 * (t + 1) for t in range(cubes)]


def test_a_chain_of_cubes_is_clean():
    kernel, _ = kernel_of(CHAIN.replace("== 31", "== 0"), "g, out, backwards: comptime")
    report = kernel.check[40, 512](*np.zeros((2, 41), np.int32), False)
    assert (report.findings, report.notes) == ([], [])


def test_a_plane_may_wait_for_a_later_one_and_lag_past_a_declaration():
    run = checked("""
        if U == 0:
            while atomic_load(g[0]) == 0:
                pass
        s = SharedMemory(i32, 64)
        s[U] = U
        if U == 63:
            atomic_store(g[0], 1)
        sync_cube()
        out[U] = s[63 - U]
    """)
    assert run.found == []
    assert run.out.tolist() == list(range(63, -1, -1))


def test_what_a_lagging_unit_writes_before_its_free_is_of_the_old_life():
    run = checked("""
        s = SharedMemory(i32, 64)
        if U == 0:
            while atomic_load(g[0]) == 0:
                pass
        s[U] = 1
        s.free()
        if U > 0:
            s[U] = 2
        if U == 63:
            atomic_store(g[0], 1)
        sync_cube()
        out[U] = s[U]  # A
    """)
    assert run.found == [("uninitialized", "s", (run.at.A,))]


def test_a_unit_may_read_what_one_that_ran_ahead_wrote_before_leaving():
    run = checked("""
        if U == 0:
            while atomic_load(g[0]) == 0:
                pass
        s = SharedMemory(i32)
        if U == 63:
            s.value = 5
            atomic_store(g[0], 1)
        if U == 0:
            out[0] = s.value
    """)
    assert (run.found, run.out[0]) == ([], 5)
