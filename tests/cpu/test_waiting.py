"""Barriers, spins and locks: everything ends, and with the right result."""

import numpy as np
import pytest

from tests.support import load

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("on_cpu")]


def test_a_plane_that_spins_on_a_later_one_holds_the_barrier():
    kernel = load("""
        @cube
        def kernel(out: Array[i32]):
            turn = SharedMemory(i32, 2)
            if UNIT_POS < 2:
                turn[UNIT_POS] = 0
            sync_cube()
            while atomic_load(turn[0]) != 3 - PLANE_POS:
                pass
            if plane_elect():
                turn[1] = turn[1] * 10 + PLANE_POS + 1
                atomic_add(turn[0], 1)
            sync_cube()
            out[ABSOLUTE_POS] = turn[1]
    """).kernel
    out = np.zeros(256, np.int32)
    kernel[2, 128](out)
    assert (out == 4321).all()


@pytest.mark.parametrize("units", [2, 32, 70])
def test_every_unit_takes_one_lock_in_turn(units):
    kernel = load("""
        @cube
        def kernel(state: Array[i32], out: Tensor[i32, 2], n: int):
            seen = SharedMemory(i32, CUBE_DIM)
            mine = UNIT_POS
            for turn in range(n):
                if UNIT_POS % 3 != turn:
                    while atomic_compare_exchange(state[0], 0, 1) != 0:
                        pass
                    own = LocalArray(i32, 40)
                    own[UNIT_POS % 40] += 100
                    fence()
                    state[1] += 1
                    atomic_store(state[0], 0)
                    mine += own[(UNIT_POS + n - 2) % 40]
                else:
                    mine += 1000
                seen[UNIT_POS] = mine
                sync_cube()
                out[CUBE_POS, UNIT_POS] = seen[CUBE_DIM - 1 - UNIT_POS]
                sync_cube()
    """).kernel
    state, out = np.zeros(2, np.int32), np.zeros((5, units), np.int32)
    kernel[5, units](state, out, 2)
    u = np.arange(units)
    skipped = u % 3 < 2
    assert state.tolist() == [0, 5 * (2 * units - skipped.sum())]
    assert (out == (u + 200 + 900 * skipped)[::-1]).all()


@pytest.mark.parametrize("units", [2, 32, 70])
@pytest.mark.parametrize("unlock", ["atomic_store(state[0], 0)", "fence(); state[0] = 0"])
def test_the_holders_of_a_lock_meet_again_for_a_plane_op(units, unlock):
    kernel = load(f"""
        @cube
        def kernel(state: Array[i32], out: Array[i32], n: int):
            for _ in range(n):
                while atomic_compare_exchange(state[0], 0, 1) != 0:
                    pass
                fence()
                ticket = state[1]
                state[1] = ticket + 1
                {unlock}
                total = plane_sum(ticket)
                if plane_elect():
                    atomic_add(out[0], total)
                    atomic_add(out[1], 1)
    """).kernel
    state, out = np.zeros((2, 2), np.int32)
    kernel[3, units](state, out, 5)
    assert out.tolist() == [sum(range(15 * units)), 15 * -(-units // 32)]


@pytest.mark.parametrize("leave", ["continue", "break", "return"])
def test_lanes_that_skip_a_lock_or_leave_from_it_keep_in_step(leave):
    kernel = load(f"""
        @cube
        def kernel(lock: Array[i32], out: Array[i32], n: int):
            mine = i32(UNIT_POS)
            for turn in range(n):
                mine += plane_sum(mine) % 7
                if mine % 5 == 0:
                    continue
                while atomic_exchange(lock[0], 1) != 0:
                    pass
                mine += 3
                if mine % 4 == 0:
                    atomic_store(lock[0], 0)
                    mine += 100
                    {leave}
                atomic_store(lock[0], 0)
            out[UNIT_POS] = 1000 * plane_sum(mine) + mine
    """).kernel
    got, expected = np.zeros((2, 40), np.int32)
    kernel[1, 40](np.zeros(1, np.int32), got, 3)
    kernel.on("sim")[1, 40](np.zeros(1, np.int32), expected, 3)
    assert got.tolist() == expected.tolist()


def test_a_lane_may_wait_for_one_in_another_arm_that_has_a_plane_op():
    kernel = load("""
        @cube
        def kernel(flags: Array[i32], out: Array[i32]):
            if UNIT_POS < 8:
                while (seen := atomic_load(flags[0])) == 0:
                    pass
                atomic_store(flags[1], plane_sum(seen))
            else:
                atomic_store(flags[0], plane_sum(1))
                while (seen := atomic_load(flags[1])) == 0:
                    pass
            out[UNIT_POS] = plane_sum(seen)
    """).kernel
    kernel[1, 32](np.zeros(2, np.int32), out := np.zeros(32, np.int32))
    assert (out == 8 * 24 + 24 * 8 * 24).all()


def test_what_a_plane_op_gave_before_a_lock_stays_as_it_was():
    kernel = load("""
        @cube
        def kernel(lock: Array[i32], out: Tensor[u64, 2]):
            leads, lanes = plane_elect(), plane_ballot(True)
            while atomic_exchange(lock[0], 1) != 0:
                pass
            atomic_store(lock[0], 0)
            out[0, UNIT_POS], out[1, UNIT_POS] = u64(leads), u64(lanes)
    """).kernel
    kernel[1, 8](np.zeros(1, np.int32), out := np.zeros((2, 8), np.uint64))
    assert out.tolist() == [[1] + [0] * 7, [255] * 8]


def test_lanes_that_spun_for_long_still_meet_for_a_plane_op():
    kernel = load("""
        @cube
        def kernel(counts: Array[i32]):
            while atomic_add(counts[UNIT_POS], 1) < 10 * UNIT_POS:
                pass
            counts[UNIT_POS] = plane_sum(1)
    """).kernel
    counts = np.zeros(32, np.int32)
    kernel[1, 32](counts)
    assert (counts == 32).all()


def test_a_lane_that_spun_for_long_still_joins_a_matrix_product():
    kernel = load("""
        @cube
        def kernel(count: Array[i32], x: Tensor[f16, 2], out: Tensor[f32, 2]):
            if UNIT_POS == 0:
                while atomic_add(count[0], 1) < 100:
                    pass
            sync_cube()
            a, b = load_fragment(x[0:16, 0:16]), load_fragment(x[0:16, 0:16], right=True)
            out[0:16, 0:16] = mma(a, b, Fragment(f32, (16, 16)))
    """).kernel
    x, out = np.arange(256.0).reshape(16, 16) % 7, np.zeros((16, 16), np.float32)
    kernel[1, 32](np.zeros(1, np.int32), x.astype(np.float16), out)
    assert (out == x @ x).all()


@pytest.mark.parametrize(("cubes", "waiting"), [(6, 6), (200, 2)])
def test_cubes_may_wait_for_more_cubes_than_there_are_threads(cubes, waiting, monkeypatch):
    monkeypatch.setenv("CUBE_CPU_THREADS", "1")
    kernel = load("""
        @cube
        def kernel(arrived: Array[i32], parts: Array[i32], out: Array[i32]):
            if CUBE_POS < len(parts):
                if UNIT_POS == 0:
                    parts[CUBE_POS] = CUBE_POS + 1
                    fence()
                    atomic_add(arrived[0], 1)
                    while atomic_load(arrived[0]) < len(parts):
                        pass
                sync_cube()
                out[CUBE_POS] = sum(parts)
    """).kernel
    parts, out = np.zeros((2, waiting), np.int32)
    kernel[cubes, 64](np.zeros(1, np.int32), parts, out)
    assert (out == waiting * (waiting + 1) // 2).all()


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_cube_waits_for_the_one_that_started_before_it(threads, monkeypatch):
    monkeypatch.setenv("CUBE_CPU_THREADS", str(threads))
    kernel = load("""
        @cube
        def kernel(tickets: Array[i32], sums: Array[i32]):
            if UNIT_POS == 0:
                ticket = atomic_add(tickets[0], 1)
                while atomic_load(sums[ticket]) == 0:
                    pass
                atomic_store(sums[ticket + 1], sums[ticket] + ticket)
    """).kernel
    sums = np.zeros(101, np.int32)
    sums[0] = 1
    kernel[100, 64](np.zeros(1, np.int32), sums)
    assert sums[-1] == 1 + 4950


def test_barriers_that_units_disagree_on_do_not_hang_even_unchecked():
    kernel = load("""
        @cube(checked=False)
        def kernel(out: Array[i32]):
            passes = 0
            for i in range(UNIT_POS % 5 + PLANE_POS):
                if (UNIT_POS + i) % 3 == 0:
                    sync_cube()
                    passes += 1
                    continue
                sync_cube()
                passes += 10
            out[UNIT_POS] = passes
    """).kernel
    out = np.zeros(100, np.int32)
    kernel[1, 100](out)
    assert out.tolist() == [sum(10 if (u + i) % 3 else 1 for i in range(u % 5 + u // 32)) for u in range(100)]


def test_a_barrier_waits_for_lanes_of_its_own_plane_that_are_about_to_return():
    kernel = load("""
        @cube
        def kernel(out: Array[i32]):
            left = SharedMemory(i32, 64)
            if UNIT_POS % 2 == 0:
                sync_cube()
                out[UNIT_POS] = left[63 - UNIT_POS]
            else:
                left[UNIT_POS] = UNIT_POS
                return
    """).kernel
    out = np.zeros(64, np.int32)
    kernel[1, 64](out)
    assert out[::2].tolist() == list(range(63, 0, -2))


def test_a_fault_ends_a_cube_that_waits_for_the_one_that_faulted(monkeypatch):
    monkeypatch.setenv("CUBE_CPU_THREADS", "2")
    kernel = load("""
        @cube
        def kernel(flag: Array[i32]):
            if CUBE_POS == 1:
                atomic_store(flag[1], 1)
            while atomic_load(flag[0]) == 0:
                pass
    """).kernel
    with pytest.raises(IndexError, match=r"index 1 .* cube 1"):
        kernel[2, 64](np.zeros(1, np.int32))
