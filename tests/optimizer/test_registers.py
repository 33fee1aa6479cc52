import numpy as np
import pytest

from cube_magic.backends.cuda import nvrtc
from cube_magic.ir import ops
from tests.support import load

MATMUL = """
@cube
def matmul(a: Tensor[f32, 2], b: Tensor[f32, 2], c: Tensor[f32, 2]):
    top, left = UNIT_POS_Y * 8, UNIT_POS_X * 8
    acc = LocalArray(f32, (8, 8))
    for k in range(a.shape[1]):
        column, row = LocalArray(f32, 8), LocalArray(Vector[f32, 4], 2).view(f32)
        for i in range(8):
            column[i], row[i] = a[top + i, k], b[k, left + i]
        for i in range(8):
            for j in range(8):
                acc[i, j] += column[i] * row[j]
    for i in range(64):
        c[top + i // 8, left + i % 8] = acc[i // 8, i % 8]
"""


def test_a_tiled_matmul_keeps_its_tiles_in_registers(backend):
    matmul = load(MATMUL).matmul
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 16, 16)).astype(np.float32)
    c = np.zeros_like(a)
    matmul[1, (2, 2)](a, b, c)
    np.testing.assert_array_equal(c, a @ b)
    compiled = matmul._launcher.latest.variant
    assert not compiled.result.warnings
    assert not any(op.kind is ops.LOCAL for op in compiled.kernel.walk())


@pytest.mark.skipif(not nvrtc.available(), reason="needs NVRTC")
def test_nvrtc_gives_those_tiles_no_local_memory():
    compiled = load(MATMUL).matmul.compile(cube_dim=(2, 2))._variant
    assert compiled.binary(compiled.specialisation.target).local_bytes == 0


def test_the_warning_points_at_the_index_that_is_to_blame():
    source = """
        @cube
        def kernel(out: Array[i32]):
            counts = LocalArray(i32, 4)
            for i in range(4):
                counts[i] = i
            out[0] = counts[UNIT_POS % 4]
    """
    (warning,) = load(source).kernel._launcher.preview().result.warnings
    assert warning.line == 6
    assert "`counts` stays in local memory" in warning.message


def test_the_warning_for_loops_too_long_to_unroll():
    source = """
        @cube
        def kernel(out: Array[i32]):
            counts = LocalArray(i32, 8)
            for i in range(128):
                for j in range(128):
                    counts[(i + j) % 8] += out[j]
            out[0] = counts[3]
    """
    (warning,) = load(source).kernel._launcher.preview().result.warnings
    assert "too many iterations to unroll" in warning.message


def test_a_long_chain_of_ops_needs_no_recursion():
    source = """
        @cube
        def kernel(x: Array[i32]):
            i, j = UNIT_POS, UNIT_POS * 4
            for _ in unroll(4000):
                i, j = i + 1, j + 4
            if i < len(x):
                x[i - 1] = j % 4
    """
    x = np.ones(4002, np.int32)
    kernel = load(source).kernel.on("sim")
    kernel[1, 2](x)
    assert list(x[-4:]) == [1, 0, 0, 1]
    assert not any(op.kind is ops.CHECK for op in kernel._launcher.latest.variant.kernel.walk())
