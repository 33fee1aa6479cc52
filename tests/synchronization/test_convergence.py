"""An op that only some of its units reach is an error or a fault. An unproved one that all reach is right."""

import numpy as np
import pytest

from cube_magic import CompileError, KernelFault
from cube_magic.backends.cuda import nvrtc
from cube_magic.ir import ops
from tests.allocator.programs import UNITS, compile_source, kernel_of, line_of, run, source_of
from tests.hopper.conftest import hopper  # noqa: F401
from tests.support import load

pytestmark = pytest.mark.filterwarnings("error::cube_magic.CompileWarning")

WORDS = {
    "MMA": "f = Fragment(f16, (16, 16), 1); P = SharedMemory(f32, (8, 16, 16)); P[PLANE_POS] = mma(f, f.T, f32(f))",
    "WGMMA": "g = wgmma_wait(wgmma(tile, tile))",
    "SUM": "out[u] += plane_sum(1)",
    "NAMED": "sync_named(1, 64)",
}
TILE = "(tile = SharedMemory(f16, (64, 64), swizzle=True)) (tile[0, 0] = 1) |"


def source(program):
    text = source_of(f"{TILE} {program}" if "WGMMA" in program else program)
    for word in sorted(WORDS, key=len, reverse=True):
        text = text.replace(word, WORDS[word])
    return text


def line_in_question(text):
    return max(n for n, line in enumerate(text.splitlines(), 1) if "sync_" in line or "mma(" in line)


def is_tested(program, **options):
    kernel = compile_source(source(program), arch="sm_90", **options).kernel
    return any(op.kind is ops.CHECK and op.attr.fault.value == "divergence" for op in kernel.walk())


@pytest.mark.parametrize(
    ("program", "says"),
    [
        ("if (u < 32) { | }", "unit 0 does so without unit 32: the condition `u < 32` on line 3"),
        ("if (PLANE_POS == 0) { (out[u] = 1) } else { | }", "unit 32 does so without unit 0"),
        ("for (range(2 - u // 128)) { | }", "without unit 128: the number of iterations"),
        ("for (range(u, 300, 256)) { | }", "without unit 44"),
        ("for { if (u == 7) { continue } | }", "without unit 7"),
        ("for { if (u == 7) { break } | }", "without unit 7"),
        ("if (CUBE_POS >= n) { return } if (u < 32) { | }", "without unit 32"),
        ("if (u < 64) { return } if (u < 128) { | }", "unit 64 does so without unit 128"),
        ("if (u % 4 < 2) { sync_plane }", "a plane must reach this `sync_plane"),
        ("if (u >= 40) { return } MMA", "unit 32 does so without unit 40"),
        ("if (u < 40) { NAMED }", "`sync_named`"),
        ("if (u >= 160) { return } WGMMA", "unit 128 does so without unit 160"),
        ("if (u == 128) { (out[0] = 1) } else { WGMMA }", "`u == 128`"),
    ],
)
@pytest.mark.parametrize("checked", [True, False])
def test_a_proved_absence_is_an_error(program, says, checked):
    with pytest.raises(CompileError, match=says) as error:
        compile_source(source(program), arch="sm_90", checked=checked)
    assert error.value.line == line_in_question(source(program))


def test_so_is_a_barrier_after_a_helper_s_early_return():
    with pytest.raises(CompileError, match="without unit 9") as error:
        compile_source("""
            def helper():
                if UNIT_POS >= 9:
                    return
                sync_cube()

            def kernel(n: i32):
                helper()
                sync_cube()
        """)
    assert (error.value.line, error.value.span.outermost.line) == (4, 7)


@pytest.mark.parametrize(
    "program",
    [
        "if (u >= n) { return } | sync_plane",
        "if (u >= 32) { return } if (u < 32) { | }",
        "if (u > 1000) { | }",
        "if (u < 32) { if (u > 100) { | } }",
        "for (range(u, 1024, 256)) { | }",
        "if (PLANE_POS < n) { sync_plane MMA }",
        "if (ABSOLUTE_POS // PLANE_DIM >= n) { return } MMA",
        "MMA if (u < n) { return } (out[u] = 1)",
        "if (PLANE_POS == 0) { if (u < n) { return } } else { MMA }",
        "if (u >= 128) { return } WGMMA",
        "if (u == 128) { (out[0] = 1) } else { if (u < 128) { WGMMA } }",
        "if (u == 128) { return } if (u > 128) { return } WGMMA",
        "A! | if (A[0] > n) { WGMMA }",
        "if (uniform(n) > 0) { | }",
    ],
)
def test_what_is_proved_is_not_tested(program):
    assert not is_tested(program)


def assert_only_one_faults(program, right, wrong, **options):
    text = source(program)
    kernel, expected = kernel_of(text).options(**options), np.zeros(UNITS, np.int32)
    assert not kernel.check[1, UNITS](expected, right).findings
    with pytest.raises(KernelFault, match="together, but only some did") as fault:
        run(kernel, wrong)
    assert (type(fault.value), fault.value.line) == (KernelFault, line_in_question(text))
    np.testing.assert_array_equal(run(kernel, right), expected)


@pytest.mark.parametrize(
    ("program", "right", "wrong"),
    [
        ("A! if (u < n) { | } A?", 256, 32),
        ("if (u < n) { | } (out[u] = 1)", 0, 255),
        ("if (u >= n) { | } (out[u] = 1)", 0, 224),
        ("if (n > 5) { if (u < 32) { | } } (out[u] = 1)", 5, 6),
        ("if (u >= n) { return } if (u < 32) { | } (out[u] = 1)", 20, 33),
        ("if (u < n) { for (unroll(3)) { if (n == 256) { | } } if (n > 0) { | } } (out[u] = 1)", 256, 40),
        ("for (range(u, n, 256)) { (out[u] += 1) | }", 512, 300),
        ("for (range(3)) { if (u == n and _ == 2) { continue } | (out[u] += 1) }", -1, 77),
        # Each half makes one barrier, in a pass of its own.
        ("if (u < 256 + n) { for (range(2)) { if (_ == u // n % 2) { continue } | } }", 256, 128),
        ("if (u >= n) { if (n < 100) { return } } else { | (out[u] = 1) }", 37, 137),
        ("while (out[u] < 3 + u // n) { (out[u] += 1) | }", 256, 200),
        # On a GPU the lanes that stay away would wait at the sum for those that wait for them.
        ("if (u < n + 256) { if (u != n) { | } (out[u] = plane_sum(1)) }", 300, 3),
        ("for (range(3)) { if (_ == 1) { if (u == n) { break } | } (out[u] += plane_sum(1)) }", -1, 3),
        ("if (u < n + 256) { if (u % 3 == 0) { return } if (u != n) { | } (out[u] = plane_sum(1)) }", 3, 4),
        ("if (u < n) { sync_plane } (out[u] = 1)", 64, 35),
        ("if (u % 2) { return } if (u < n) { sync_plane } (out[u] = 1)", 63, 35),
    ],
)
def test_an_unproved_barrier_is_tested_as_it_runs(backend, program, right, wrong):
    assert_only_one_faults(program, right, wrong)


def test_units_at_different_barriers_fault(backend):
    kernel = kernel_of(source("A! if (u < n) { | } else { | } A?"))
    assert run(kernel, 0).any()
    with pytest.raises(KernelFault, match="sync_cube"):
        run(kernel, 64)


@pytest.mark.parametrize("where", ["sim", "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("program", "right", "wrong"),
    [
        ("if (u < n) { MMA }", 64, 70),
        ("if (u >= n) { return } MMA", 64, 70),
        ("for (range(2)) { MMA if (u == n) { return } }", -1, 70),
    ],
)
def test_a_matrix_op_needs_its_whole_plane(where, program, right, wrong):
    assert_only_one_faults(program, right, wrong, backend=where)


PRODUCT = """
    @cube(arch="sm_90")
    def kernel(out: Tensor[f32, 2], n: i32):
        tile = SharedMemory(f16, (64, 64), swizzle=True)
        for i in range(UNIT_POS, 64 * 64, CUBE_DIM):
            tile[divmod(i, 64)] = 1
        sync_cube()
        {}
            out[16 * PLANE_POS : 16 * PLANE_POS + 16] = wgmma_wait(wgmma(tile, tile))
        sync_cube()
"""
GUARDS = ["if UNIT_POS < n:", "if UNIT_POS >= n: return\n        for _ in range(2):"]


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("wrong", [160, 140])
def test_a_product_needs_its_whole_group(hopper, guard, wrong):  # noqa: F811
    kernel, out = load(PRODUCT.format(guard)).kernel, np.zeros((128, 64), np.float32)
    with pytest.raises(KernelFault, match="a group must reach this `wgmma`"):
        kernel[1, 256](out.copy(), wrong)
    kernel[1, 256](out, 128)
    assert (set(out[:64].flat), set(out[64:].flat)) == ({64}, {0})


@pytest.mark.skipif(not nvrtc.available(), reason="needs NVRTC")
@pytest.mark.parametrize("guard", GUARDS)
def test_and_builds_with_no_remark(guard):
    assert load(PRODUCT.format(guard)).kernel.compile(cube_dim=256).cubin


@pytest.mark.parametrize(
    "program", ["if (CONDITION) { NAMED }", "if (u < 64) { NAMED } if (CONDITION) { | }"]
)
def test_beside_a_named_barrier_all_must_be_proved(program):
    with pytest.raises(CompileError, match=r"(?s)must be proved.*`u < n`.*uniform"):
        compile_source(source(program.replace("CONDITION", "u < n")), arch="sm_90")
    assert compile_source(source(program.replace("CONDITION", "uniform(u < n)")), arch="sm_90")


@pytest.mark.parametrize(
    ("program", "right", "wrong"),
    [
        ("for (range(3)) { if (u >= n + 100) { continue } (assert n > 0) | SUM }", 156, 100),
        ("for (range(3)) { if (u == n) { continue } if (u >= 200) { return } | SUM }", -1, 7),
        ("for (range(3)) { if (u >= 200) { return } else { if (u == n) { break } } | SUM }", -1, 7),
        ("for (range(3)) { if (u < 230) { if (u >= 200) { return } if (u == n) { break } } | SUM }", -1, 7),
        ("if (u < n + 256) { if (u != n) { | } else { (assert n < 9) } SUM }", 300, 3),
    ],
)
def test_returns_may_mix_with_ways_around_a_barrier(backend, program, right, wrong):
    assert_only_one_faults(program, right, wrong)


def test_a_return_that_goes_unseen_is_named_with_its_fix():
    with pytest.raises(KernelFault, match="`return` on line 7 may count as missing"):
        run(kernel_of(source("if (u < n) { | } else { if (n > 0) { return } } SUM")).on("sim"), 37)
    fixed = kernel_of(source("if (u >= n and n > 0) { return } if (u < n) { | } SUM"))
    assert run(fixed, 37)[:38].tolist() == run(fixed.options(checked=False), 37)[:38].tolist() != [0] * 38


def test_a_barrier_takes_eight_bytes_to_test_and_none_unchecked():
    text = source("A! if (u < n) { | } A?")
    sizes = [compile_source(text, checked=checked).allocation.layout.size for checked in (True, False)]
    assert sizes == [1032, 1024]
    assert not is_tested("if (u < n) { | } if (uniform(u) < n) { MMA }", checked=False)


@pytest.mark.parametrize("type", ["i32", "bool", "u8", "i64", "f16", "f32"])
def test_a_false_uniform_is_a_fault(backend, type):
    text = source(f"A! if (uniform({type}(u >= n)) == 0) {{ | A? }}")
    kernel = kernel_of(text)
    assert run(kernel, 256).any() and not run(kernel, 0).any()
    with pytest.raises(KernelFault, match="`uniform` is not the same") as fault:
        run(kernel, 224)
    assert fault.value.line == line_of(text, "uniform")


def test_under_a_branch_it_is_tested_within_planes(backend):
    kernel = kernel_of(source("if (u < 64) { if (uniform(u < n)) { (out[u] = plane_max(1)) } }"))
    assert run(kernel, 64).sum() == 64
    with pytest.raises(KernelFault, match="`uniform` is not the same"):
        run(kernel, 3)
