"""A new life of a buffer never overtakes the last one, and a kernel that needs no barrier for that gets none."""

import numpy as np
import pytest

from cube_magic import CompileError, KernelFault
from cube_magic.ir import ops
from tests.allocator.programs import UNITS, compile_source, kernel_of, line_of, run, source_of
from tests.support import load

pytestmark = pytest.mark.filterwarnings("error::cube_magic.CompileWarning")

COPY = "(copy_async(A[u], out[u]))"


def added(program, **options):
    kernel = compile_source(source_of(program), **options).kernel
    barriers = (op for op in kernel.walk() if op.kind in (ops.BARRIER, ops.PLANE_BARRIER))
    return [op.kind for op in barriers if op.attr and op.span != kernel.span]


NEEDING = {
    "A! | A? A.free() A! | A?": [ops.BARRIER],
    "for { +A A! | A? }": [ops.BARRIER],
    "for { A! | A? A.free() }": [ops.BARRIER],
    "for { +A +B A! B! | A? B? A.free() }": [ops.BARRIER],
    "for { if (u >= 250) { (out[u] += 1) } +A A! | if (u < 99) { A? } }": [ops.BARRIER],
    "for { +A A! sync_plane A? }": [ops.BARRIER],
    # Columns and rows that are not each unit's own.
    "for { +A (A[n // 4 * 128 + u] = u) (out[u] += A[u]) }": [ops.BARRIER],
    "for { (A = SharedMemory(i32, 2048)) (A[u * 4 + n % 5] = u) (out[u] += A[u * 4 + 3]) }": [ops.BARRIER],
    # Above the branch, since the planes take turns.
    "for { if (PLANE_POS == _) { +A (A[u % 32] = u) (out[u] += A[u % 32]) } }": [ops.BARRIER],
    # Beside a barrier that is not proved either.
    "for (range(u, n * 256, 256)) { +A A! | A? }": [ops.BARRIER],
    "if (PLANE_POS < n) { for { +A A! sync_plane A? } }": [ops.PLANE_BARRIER],
    f"for {{ +A {COPY} (copy_wait()) | A? }}": [ops.BARRIER],
}


@pytest.mark.parametrize("program", NEEDING)
def test_a_barrier_is_added(program):
    assert added(program) == added(program, reuse=False) == added(program, checked=False) == NEEDING[program]


@pytest.mark.parametrize("program", NEEDING)
@pytest.mark.parametrize("reuse", [True, False])
def test_the_checker_sees_no_race_and_every_back_end_agrees(backend, program, reuse):
    kernel, expected = kernel_of(source_of(program)).options(reuse=reuse), np.zeros(UNITS, np.int32)
    assert not kernel.check[1, UNITS](expected, 3).findings
    np.testing.assert_array_equal(run(kernel, 3), expected)


def test_a_fault_at_an_added_barrier_names_the_written_one(backend):
    kernel = kernel_of(source_of("for (range(u, n * 100, 256)) { +A A! | A? }"))
    with pytest.raises(KernelFault, match=r"reach this line and the `sync_cube\(\)` beside it"):
        run(kernel, 3)


def test_each_call_of_a_helper_in_a_loop_reads_its_own_values(backend):
    kernel = load("""
        def reversed_in_cube(value):
            row = SharedMemory(i32, CUBE_DIM)
            row[UNIT_POS] = value
            sync_cube()
            return row[CUBE_DIM - 1 - UNIT_POS]

        @cube
        def kernel(x, out):
            for r in range(len(x)):
                out[r, UNIT_POS] = reversed_in_cube(x[r, UNIT_POS])
    """).kernel
    x = np.arange(5 * 128, dtype=np.int32).reshape(5, 128)
    kernel[1, 128](x, out := np.zeros_like(x))
    np.testing.assert_array_equal(out, x[:, ::-1])
    assert "barrier added on line 2" in kernel.compile(x, out, cube_dim=128).inspect().text()


@pytest.mark.parametrize(
    "program",
    [
        "for { +A A! | A? | }",
        "for { +A +B A! | A? B! | B? }",
        "A! | A? | A.free() A! | A?",
        "for (range(u, n * 256, 256)) { +A A! | A? | }",
        # Each unit keeps to its own bytes, or each plane does.
        "for { +A A! (out[u] += A[u]) }",
        "for (range(u)) { +A (A[255 - u] = u) (out[u] += A.view(u8)[1021 - 4 * u]) }",
        "for { (A = SharedMemory(i32, (256, 4))) (A[u, n] = 1) (out[u] += A[u, n]) }",
        "for { (A = SharedMemory(i32, 1024)) for (range(u, 1024, 256)) { (A[_] = 1) } (out[u] += A[u]) }",
        "for (range(u)) { (A = SharedMemory(i32, 1024)) (A[n * 256 + u] = 1) (out[u] += A[u + 256 * _]) }",
        "for (range(u)) { (A = SharedMemory(i32, 1024)) (A[u * 4 + n % 4] = 1) (out[u] += A[u * 4 + (n & 3)]) }",
        "if (u == 0) { for { +A (A[n] = 1) (out[u] += A[n]) } }",
        "for { +A A! sync_plane A? sync_plane }",
    ],
)
def test_a_right_kernel_gets_none(program):
    assert added(program, reuse=False) == []


@pytest.mark.parametrize(
    ("program", "why"),
    [
        ("if (u < n) { for { +A (A[u ^ 32 * _] = u) } }", "`u < n` on line 3 can differ"),
        (
            "A! | A? if (u == 0) { while (atomic_load(out[0]) == 0) { pass } } A.free() A! "
            "(atomic_store(out[0], 1))",
            "waiting for a signal",
        ),
    ],
)
def test_where_none_can_be_added_it_is_an_error(program, why):
    with pytest.raises(CompileError, match=f"writes `A` again.*No barrier can be added there: .*{why}"):
        compile_source(source_of(program))


@pytest.mark.parametrize("leaving", ["", "if (u == _ + 5) { return }"])
def test_a_copy_that_would_outlast_its_life_is_waited_for(leaving):
    program = f"for {{ +A (A[u] = _) | (out[u] += A[255 - u]) | (copy_async(A[255 - u], x[u])) {leaving} }}"
    kernel = kernel_of(source_of(program).replace("n: i32", "x: Array[i32], n: i32")).on("sim")
    out, x = np.zeros(UNITS, np.int32), np.full(UNITS, 1000, np.int32)
    assert "race" not in {finding.kind for finding in kernel.check[1, UNITS](out.copy(), x, 4).findings}
    kernel[1, UNITS](out, x, 4)
    assert out[10:240].tolist() == [0 + 1 + 2 + 3] * 230


def test_a_product_that_would_outlast_its_life_is_an_error():
    program = "for { (A = SharedMemory(f16, (64, 64), swizzle=True)) (A[0, 0] = 1) | (wgmma(A, A)) }"
    text = source_of(program).replace("wgmma(", "g = wgmma(")
    with pytest.raises(CompileError, match=r"(?s)may still be using `A`.*wgmma_wait") as error:
        compile_source(text, arch="sm_90")
    assert error.value.line == line_of(text, "wgmma")
