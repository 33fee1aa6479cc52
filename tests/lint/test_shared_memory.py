"""Errors about shared memory."""

import pytest

from cube_magic import CompileError
from tests.allocator.programs import compile_program, compile_source, kernel_of, line_of, run, source_of


@pytest.mark.parametrize(
    ("program", "at", "says"),
    [
        ("A?", "+= A[", "no write can reach"),
        ("A? | A!", "+= A[", "no write can reach"),
        ("+A (A[u] += 1)", "A[u] += 1", "no write can reach"),
        ("+A if (u < n) { (A[u] += 1) }", "A[u] += 1", "no write can reach"),
        ("+A (atomic_add(A[0], 1))", "atomic_add", "no write can reach"),
        ("+A (unused = A[0])", "unused", "no write can reach"),
        ("if { A! } else { A? }", "+= A[", "no write can reach"),
        ("for { +A A? | A! | }", "+= A[", "no write can reach"),
        ("A! | A.free() A?", "+= A[", r"after its `free\(\)` on line 6"),
        ("A! B! (p = A if n > 1 else B) (p.free())", "free", "chosen at run time"),
        ("A! (A[0:4].free())", "free", "whole"),
        ("A! if (u < n) { A.free() }", "free", "`u < n` on line 5 can differ"),
        ("A! for { if (u < n) { break } A.free() }", "free", "`u < n` on line 6 can differ"),
        ("A! | for { +B (B[u] = A[0]) | (A = B) }", "= A[0]", r"(?s)`B` from an earlier iteration.*unroll"),
        ("A! | for { +B B! | if { (A = B) } } A?", "+= A[", "`B` from an earlier iteration"),
        ("A! for { +B B! (A = B) if (u < n) { break } } | A?", "+= A[", "`B` from an earlier iteration"),
    ],
)
def test_error(program, at, says):
    source = source_of(program)
    with pytest.raises(CompileError, match=says) as error:
        compile_source(source)
    assert error.value.line == line_of(source, at)


@pytest.mark.parametrize(
    "program",
    [
        "if { A! } | A?",
        "for { if { A? } | A! | }",
        "if (u < 32) { A! } else { A? }",
        "if (u < 32) { A? } else { A! }",
        "if (u == 0) { A! return } | A?",
        "+A (atomic_exchange(A[u], 1)) | A?",
        "+B A! | (p = A if n > 1 else B) (out[u] = p[0])",
        "A! | A? | A.free() A! | A?",
        "if (u >= n) { return } A! | A? A.free()",
        "A! | for { +B B! | (A = B) A? | }",
        "A! | for { +B B! | (A = B) } A?",
        "A! | for (unroll(3)) { +B (B[u] = A[0]) | (A = B) } A?",
        "for { +A +B A! | A? | B! | B? }",
        "for { A! | A? A.free() B! | B? B.free() }",
        "if (u < CUBE_DIM) { | }",
        "if (CUBE_POS < n) { | }",
        "if (uniform(out[0]) > 0) { | } (out[u] = 1)",
    ],
)
def test_accepted_without_a_warning(program):
    assert compile_program(program).warnings == ()


BLUR = """
    def blur(src):
        dst = SharedMemory(f32, 256)
        dst[UNIT_POS] = src[UNIT_POS] + src[255 - UNIT_POS]
        sync_cube()
        return dst

    def kernel(out: Array[f32], n: i32):
        cur = SharedMemory(f32, 256)
        cur[UNIT_POS] = out[UNIT_POS]
        sync_cube()
        for _ in {}:
            cur = blur(cur)
        out[UNIT_POS] = cur[UNIT_POS]
"""


def test_a_helper_s_buffer_cannot_be_carried_round_a_loop():
    with pytest.raises(CompileError, match=r"(?s)earlier iteration.*called from.*unroll.*swap"):
        compile_source(BLUR.format("range(n)"))
    assert compile_source(BLUR.format("unroll(5)")).allocation.layout.size == 2048


@pytest.mark.filterwarnings("ignore:.*stays in local memory")
def test_a_unit_may_keep_the_local_array_of_its_own_last_pass():
    program = (
        "(a = LocalArray(i32, 2)) for (range(u)) { (a = LocalArray(i32, 2)) (a[0] = _) } (out[u] = a[0])"
    )
    assert run(kernel_of(source_of(program)).on("sim"), 0)[:4].tolist() == [0, 0, 1, 2]


def test_a_local_array_cannot_be_carried_round_a_loop():
    source = """
        def step(old):
            new = LocalArray(i32, 2)
            new[0] = old[1] + 1
            return new

        def kernel(out: Array[i32], n: i32):
            cur = LocalArray(i32, 2)
            for _ in {}:
                cur = step(cur)
            out[0] = cur[0]
    """
    with pytest.raises(
        CompileError, match="from an earlier iteration, after its declaration on line 2"
    ) as error:
        compile_source(source.format("range(n)"))
    assert error.value.line == 3
    assert compile_source(source.format("unroll(3)")).warnings == ()


@pytest.mark.parametrize(
    ("program", "says"),
    [
        ("if (u < n) { FREE }", ["`u < n` on line 5", "position", "uniform("]),
        ("if (PLANE_POS == 0) { FREE }", ["`PLANE_POS == 0`"]),
        ("if (plane_sum(n) > 3) { FREE }", ["`plane_sum` on line 5"]),
        ("if (atomic_add(out[0], 1) > 3) { FREE }", ["`atomic_add` on line 5"]),
        ("(k = 0) if (u < 3) { (k = 1) } if (k == 1) { FREE }", ["`k == 1` on line 8", "branch on line 6"]),
        ("for (range(u)) { FREE }", ["number of iterations of `range(u)`"]),
        ("for { FREE if (u == 0) { break } }", ["`u == 0` on line 7"]),
        ("for { if (u == 0) { continue } FREE }", ["`u == 0` on line 6"]),
        ("while (out[0] < 3) { FREE (out[0] += 1) }", ["`out[0] < 3`", "also writes"]),
        ("if (A[0] > 3) { FREE }", ["`A[0] > 3`", "no proved barrier between"]),
    ],
)
def test_an_error_says_why_units_may_part(program, says):
    source = source_of(f"A! {program}".replace("FREE", "A.free()"))
    with pytest.raises(CompileError) as error:
        compile_source(source)
    assert error.value.line == line_of(source, "free")
    assert all(words in str(error.value) for words in says), error.value
