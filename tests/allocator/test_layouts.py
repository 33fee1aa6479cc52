"""The bytes that kernels need, and that they compute the same in them as with reuse off."""

import os
import subprocess
import sys

import numpy as np
import pytest

from cube_magic import CompileError
from cube_magic.ir import ops
from tests.allocator.programs import compile_program, compile_source, kernel_of, run, source_of

# program, bytes, barriers added
TABLE = [
    ("A! | A? | B! | B?", 1024, 0),
    ("A! | A? B! | B?", 2048, 0),
    ("A! | A? A.free() B! | B?", 1024, 1),
    ("A! | if { B! | B? } | A? A.free()", 2048, 0),
    ("A! B! | A? | C! | B? C?", 2048, 0),
    ("if { A! | A? } else { B! | B? }", 1024, 0),
    ("if (UNIT_POS < 32) { A! sync_plane A? } else { B! sync_plane B? }", 2048, 0),
    ("for { +A +B A! | A? | B! | B? | }", 1024, 0),
    ("for { A! | A? | B! | B? | }", 2048, 0),
    ("for { A! | A? A.free() | B! | B? B.free() | }", 1024, 0),
    ("for { +A +B A! | A? | B! | B? }", 2048, 0),
    ("A! | for { A? | B! | B? | }", 2048, 0),
    ("A! | A? if (UNIT_POS < n * 128) { | } B! | B?", 2048, 0),
    ("if (UNIT_POS >= n * 128) { return } A! | A? | B! | B?", 1024, 0),
    ("if (UNIT_POS < 32) { A! sync_plane A? return } B! sync_plane B?", 2048, 0),
    ("for { A! | A? A.free() B! | B? B.free() }", 1024, 2),
]

BEYOND_THE_TABLE = [
    # Units that leave
    ("if (u < 32) { A! sync_plane A? return } | B! sync_plane B?", 1024, 0),
    ("if (u < n * 128) { A! | A? | B! | B? } else { return }", 1024, 0),
    ("if (u >= 32) { B! sync_plane B? } else { A! sync_plane A? return }", 2048, 0),
    ("if (u >= 32) { | B! sync_plane B? } else { A! sync_plane A? return }", 1024, 0),
    ("if (u < 32) { A! return } | B! | (out[u] += B[255]) | (out[u] += A[0])", 2048, 0),
    ("for { if (u >= n * 128) { return } +A +B A! | A? | B! | B? | }", 1024, 0),
    # Jumps
    ("for { +A +B A! | A? | if { break } B! | B? | }", 1024, 0),
    ("for { +A +B A! | A? | B! | B? | if (u >= n * 128) { break } }", 2048, 0),
    ("for { +A +B A! | A? | B! | B? | if (u < 7) { continue } (out[u] += 1) }", 1024, 0),
    ("for { +A +B if (u >= n * 128) { continue } A! | A? | B! | B? | }", 2048, 0),
    ("for { +A +B A! | A? | if { continue } B! | B? | }", 1024, 0),
    ("for { +A +B if (u < 32) { A! sync_plane A? break } B! sync_plane B? break }", 2048, 0),
    # Loops that may make no pass, or as many in every unit
    ("A! | A? for { | } B! | B?", 2048, 0),
    ("A! | A? for (range(100)) { | } B! | B?", 1024, 0),
    ("for (range(u, 1024, 256)) { +A +B A! | A? | B! | B? | }", 1024, 0),
    ("for (range(u, n * 256, 256)) { +A +B A! | A? | B! | B? | }", 2048, 0),
    ("for (range(uniform(n + u // (n * 128)))) { +A +B A! | A? | B! | B? | }", 1024, 0),
    # Lives
    ("A! | A? | B! | B? | A! | A?", 2048, 0),
    ("A! | A? A.free() B! | B? B.free() A! | A?", 1024, 2),
    ("A! | A? if { A.free() } B! | B?", 2048, 0),
    ("A! | A? | A.free() B! | B?", 1024, 0),
    ("A! B! | A? B? A.free() B.free() C! | C?", 2048, 1),
    ("A! | A? if (u < n * 128) { | } A.free() B! | B?", 2048, 0),
    ("A! if (u < n * 128) { | } | A? A.free() B! | B?", 1024, 1),
    # Views and choices
    ("A! | (v = A.view(u8)[4:8]) B! | B? | (out[u] += v[0])", 2048, 0),
    ("A! B! | (p = A if n > 1 else B) C! | C? | (out[u] += p[0])", 3072, 0),
    ("+B A! | for { (B[u] = A[255 - u]) | (A, B = B, A) } A? | C! | C?", 2048, 0),
]


CASES = TABLE + BEYOND_THE_TABLE


@pytest.mark.parametrize(("program", "size", "added"), CASES)
def test_size(program, size, added):
    """Unchecked, since the test of an unproved barrier takes bytes of its own."""
    compiled = compile_program(program, checked=False)
    assert compiled.allocation.layout.size == compiled.kernel.arena_size == size
    assert compiled.allocation.layout.optimal
    assert sum(op.kind is ops.BARRIER and bool(op.attr) for op in compiled.kernel.walk()) == added


@pytest.mark.parametrize("program", [program for program, *_ in CASES])
def test_same_result_as_with_reuse_off(program, backend):
    kernel = kernel_of(source_of(program))
    expected = run(kernel.options(reuse=False).on("sim"), 2)
    assert expected.any()
    np.testing.assert_array_equal(run(kernel, 2), expected)


def test_reuse_off_shares_nothing_and_adds_no_barrier():
    allocation = compile_program("A! | A? A.free() B! | B?", reuse=False).allocation
    assert (allocation.layout.size, allocation.barrier_sites) == (2048, frozenset())


def test_a_kernel_without_shared_memory_asks_for_none():
    assert compile_program("(out[u] = 1) |").kernel.arena_size == 0


def test_a_buffer_that_is_never_accessed_gets_no_bytes():
    layout = compile_program("+B A! | A? B.free()").allocation.layout
    assert (layout.size, layout.unshared_size) == (1024, 1024)


def test_each_call_of_a_helper_has_its_own_buffers():
    layout = compile_source("""
        def reverse(x):
            tile = SharedMemory(i32, 256)
            tile[UNIT_POS] = x
            sync_cube()
            return tile[255 - UNIT_POS]

        def kernel(out: Array[i32]):
            out[UNIT_POS] = reverse(reverse(reverse(out[UNIT_POS])))
    """).allocation.layout
    assert (len(layout.buffers), layout.size) == (3, 2048)


def test_five_stages_take_three_buffers(backend):
    kernel = kernel_of("""
        def kernel(out: Array[i32]):
            u, v = UNIT_POS, 1023 - UNIT_POS
            A, B, C, D, E = [SharedMemory(i32, 1024) for _ in range(5)]
            A[u] = u
            B[u] = 3 * u
            sync_cube()
            C[u] = A[v] + B[u]
            sync_cube()
            D[u] = C[v] + B[u]
            sync_cube()
            E[u] = D[v] + B[u]
            sync_cube()
            out[u] = E[v]
    """)
    layout = kernel.compile(cube_dim=1024).layout
    assert (layout.size, layout.unshared_size) == (12_288, 20_480)
    a = np.arange(1024)
    expected = (((a[::-1] + 3 * a)[::-1] + 3 * a)[::-1] + 3 * a)[::-1]
    for reuse in True, False:
        out = np.zeros(1024, np.int32)
        kernel.options(reuse=reuse)[1, 1024](out)
        np.testing.assert_array_equal(out, expected)


SUM_OF_INDICES = """
    def kernel(out: Array[i64], length: comptime):
        numbers = SharedMemory(i32, length)
        for i in range(UNIT_POS, length, CUBE_DIM):
            numbers[i] = i
        sync_cube()
        total = i64(0)
        for i in range(UNIT_POS, length, CUBE_DIM):
            total += numbers[length - 1 - i]
        atomic_add(out[0], total)
"""


@pytest.mark.parametrize("size", [49_148, 49_152, 49_156, 65_536])
def test_arenas_round_48_kib_run(size, backend):
    kernel, out = kernel_of(SUM_OF_INDICES), np.zeros(1, np.int64)
    kernel[1, 1024](out, size // 4)
    assert out[0] == sum(range(size // 4))
    assert kernel.compile(out, size // 4, cube_dim=1024).layout.size == size


def test_the_limit_runs_and_one_element_more_does_not(backend):
    kernel, out = kernel_of(SUM_OF_INDICES), np.zeros(1, np.int64)
    limit = kernel.compile(out, 1, cube_dim=1024)._variant.result.specialisation.target.max_shared_per_cube
    kernel[1, 1024](out, limit // 4)
    assert out[0] == sum(range(limit // 4))
    with pytest.raises(
        CompileError, match=f"needs {limit + 4:,} B .* allows {limit:,} B a cube: 4 B too much"
    ):
        kernel[1, 1024](out, limit // 4 + 1)


def test_a_size_that_follows_the_cube(backend):
    kernel = kernel_of("""
        def kernel(out: Array[f32]):
            tile = SharedMemory(f32, CUBE_DIM)
            tile[UNIT_POS] = UNIT_POS
            sync_cube()
            out[UNIT_POS] = tile[CUBE_DIM - 1 - UNIT_POS]
    """)
    for units, size in (8, 32), (16, 64):
        out = np.zeros(units, np.float32)
        kernel[1, units](out)
        assert out.tolist() == list(range(units))[::-1]
        assert kernel.compile(cube_dim=units).layout.size == size


def test_a_size_from_a_run_time_argument_is_refused():
    with pytest.raises(CompileError, match=r"(?s)`n`.*comptime"):
        compile_program("(A = SharedMemory(f32, n))")


def test_mixed_alignments_need_no_padding(backend):
    kernel = kernel_of("""
        def kernel(out: Array[f64]):
            small, wide, vector = SharedMemory(u8, 3), SharedMemory(f64, 1), SharedMemory(Vector[f32, 4])
            small[UNIT_POS] = UNIT_POS + 1
            if UNIT_POS == 0:
                wide[0] = 0.5
                vector.value = Vector[f32, 4](10, 20, 30, 40)
            sync_cube()
            out[UNIT_POS] = small[2 - UNIT_POS] + wide[0] + sum(vector.value)
    """)
    layout = kernel.compile(cube_dim=3).layout
    assert layout.size == 27
    assert [(b.name, b.align, b.offset % b.align) for b in layout.buffers] == [
        ("small", 1, 0),
        ("wide", 8, 0),
        ("vector", 16, 0),
    ]
    out = np.zeros(3)
    kernel[1, 3](out)
    assert out.tolist() == [103.5, 102.5, 101.5]


@pytest.mark.parametrize(
    ("declaration", "read", "align"),
    [
        ("SharedMemory(u8, 64, align=128)", "b[1]", 128),
        ("SharedMemory(u8, 64)", "b.view(u64)[1]", 8),
        ("SharedMemory(u8, 64)", "b.view(Vector[u32, 4])[1][0]", 16),
    ],
)
def test_alignment_is_raised(declaration, read, align):
    program = f"(a = SharedMemory(u8, 67)) (b = {declaration}) (a[u] = 1) (b[u] = 2) | "
    program += f"(out[u] = a[0] + i32({read}))"
    placement = compile_source(source_of(program), units=64).allocation.layout["b"]
    assert (placement.align, placement.offset % align, placement.size) == (align, 0, 64)


def test_two_declarations_on_one_line_are_two_buffers(backend):
    kernel = kernel_of(
        source_of(
            "(a, b = SharedMemory(i32, 256), SharedMemory(i32, 256)) "
            "(a[u] = 1) (b[u] = 2) | (out[u] = 10 * a[0] + b[0])"
        )
    )
    assert kernel.compile(cube_dim=256).layout.size == 2048
    assert (run(kernel, 0) == 12).all()


def test_a_write_past_a_buffer_faults_and_spares_its_neighbours(backend):
    kernel = kernel_of("""
        def kernel(out: Array[i32]):
            below, one, above = SharedMemory(i32, 1), SharedMemory(i32, 1), SharedMemory(i32, 1)
            if UNIT_POS == 0:
                below[0] = above[0] = 7
            sync_cube()
            one[UNIT_POS] = 5
            sync_cube()
            out[UNIT_POS] = 100 * below[0] + 10 * one[0] + above[0]
    """)
    out = np.zeros(2, np.int32)
    with pytest.raises(IndexError, match="unit 1") as fault:
        kernel[1, 2](out)
    assert fault.value.line == 6
    assert "index 1" in fault.value.message and "length 1" in fault.value.message
    # A back end may stop at the fault. If it goes on, the neighbours hold what they held.
    assert set(out.tolist()) <= {0, 757}


def test_offsets_are_the_same_in_every_process():
    script = (
        "from tests.allocator.programs import compile_program;"
        "print(compile_program('A! B! | A? A.free() C! | B? | D! E! | C? D? E?').allocation.layout)"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(outputs) == 1
