"""Units that wait for one another without `sync_cube()`: no barrier is added or advised that would hang them."""

import numpy as np
import pytest

from cube_magic import CompileError
from tests.allocator.programs import UNITS, kernel_of, run, source_of

# A declaration, a wait by the first plane, and the signal that ends it.
MEANS = {
    "barrier object": ("bar = SharedBarrier(32)", "bar.wait(0)", "bar.arrive()"),
    "named barrier": ("pass", "sync_named(1, 64)", "sync_named(1, 64, wait=False)"),
    "spinning": (
        "flag = SharedMemory(i32); flag.value = 0; sync_cube()",
        "while atomic_load(flag.value) == 0: pass",
        "atomic_store(flag.value, 1)",
    ),
    "spinning with a limit": (
        "flag = SharedMemory(i32); flag.value = 0; sync_cube()",
        "for _ in range(1000 + n):\n            if atomic_load(flag.value) == 1: break",
        "atomic_store(flag.value, 1)",
    ),
}


def hopper_kernel(program, means="barrier object"):
    declaration, wait, signal = MEANS[means]
    program = program.replace("WAIT", "if (PLANE_POS == 0) { (WAIT) }")
    program = program.replace("SIGNAL", "if (PLANE_POS == 1) { (SIGNAL) }")
    source = source_of(f"(DECLARE) {program}").replace("DECLARE", declaration)
    return kernel_of(source.replace("WAIT", wait).replace("SIGNAL", signal)).options(arch="sm_90").on("sim")


def added_barriers(kernel):
    return len(kernel.compile(cube_dim=UNITS)._variant.result.allocation.barrier_sites)


@pytest.mark.parametrize("means", MEANS)
@pytest.mark.parametrize(
    ("program", "added"),
    [
        ("A! | A? WAIT A.free() B! SIGNAL | B?", 0),
        ("A! | A? SIGNAL WAIT A.free() B! | B?", 1),
        ("A! | A? A.free() B! WAIT SIGNAL | B?", 1),
    ],
)
def test_a_free_gets_no_barrier_between_a_wait_and_its_signal(program, added, means):
    kernel = hopper_kernel(program, means)
    assert added_barriers(kernel) == added
    np.testing.assert_array_equal(run(kernel, 2), run(kernel.options(reuse=False), 2))


@pytest.mark.parametrize(
    ("program", "added"),
    [
        # The barrier would wait for the first plane to leave.
        ("A! | if (PLANE_POS == 0) { (bar.wait(0)) return } A? A.free() B! SIGNAL | B?", 0),
        ("(other = SharedBarrier(32)) A! | A? SIGNAL WAIT A.free() B! (other.arrive()) | B?", 1),
        ("A! | A? SIGNAL (bar.wait(0)) A.free() B! SIGNAL | B?", 1),
    ],
)
def test_only_a_signal_that_some_unit_may_still_need_counts(program, added):
    assert added_barriers(hopper_kernel(program)) == added


@pytest.mark.parametrize(
    "loop",
    [
        "(i = u) while (i < n) { (atomic_add(out[i % 4], 1)) (i += 256) }",
        "for { (out[atomic_add(out[0], 1)] = u) }",
    ],
)
def test_an_atomic_that_cannot_prolong_its_loop_is_no_wait(loop):
    assert added_barriers(hopper_kernel(f"A! | A? {loop} A.free() B! (atomic_add(out[0], 1)) | B?")) == 1


@pytest.mark.parametrize("means", MEANS)
@pytest.mark.parametrize(
    ("program", "advised"), [("A! | A? WAIT B! SIGNAL | B?", False), ("A! | A? SIGNAL WAIT B! | B?", True)]
)
def test_no_barrier_is_advised_between_a_wait_and_its_signal(program, advised, means):
    assert bool(hopper_kernel(program, means).compile(cube_dim=UNITS).advice) == advised


@pytest.mark.parametrize("means", MEANS)
def test_the_reader_may_stand_above_the_writer(means):
    reader = "if (PLANE_POS == 0) { (out[u] = A[u + 32]) }"
    kernel = hopper_kernel(f"+A WAIT {reader} (A[u] = u) SIGNAL", means)
    assert run(kernel, 0)[:33].tolist() == [*range(32, 64), 0]
    with pytest.raises(CompileError, match="no write can reach"):
        hopper_kernel(f"+A WAIT {reader} SIGNAL | (A[u] = u)", means).compile(cube_dim=UNITS)
