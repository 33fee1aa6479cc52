"""Fragments, swizzles and asynchronous copies."""

import re

import ml_dtypes
import numpy as np
import pytest

from cube_magic.runtime.system import nvidia
from tests.language.kernels import error_of, kernel_of

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32}


def whole_numbers(shape, dtype, seed=0):
    """Small enough that every product and sum is exact."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("place", ["global", "shared", "swizzled", "transposed", "odd rows"])
def test_a_product(type, place, backend):
    if backend == "cuda" and type != "f16" and nvidia.present_target().capability < 80:
        pytest.skip("needs sm_80")
    tiles = {
        "global": "a[:64, :32], b[:32, :16]",
        "shared": "SharedMemory(T, (64, 32)), SharedMemory(T, (32, 16))",
        "swizzled": "SharedMemory(T, (64, 32), swizzle=True), SharedMemory(T, (32, 16), swizzle=True)",
        "transposed": "SharedMemory(T, (32, 64), swizzle=True).T, SharedMemory(T, (16, 32)).T",
        "odd rows": "SharedMemory(T, (64, 33))[:, 1:], SharedMemory(T, (32, 17))[:, :16]",
    }
    body = f"""
        T, operand = a.dtype, {"tf32" if type == "tf32" else type}
        left, right = {tiles[place]}
        if {place != "global"}:
            left[UNIT_POS] = a[UNIT_POS]
            if UNIT_POS < 32:
                right[UNIT_POS] = b[UNIT_POS]
            sync_cube()
        top = PLANE_POS * 32
        acc = Fragment(f32, (32, 16), 1)
        for k in range(0, 32, 16):
            x = operand(load_fragment(left[top : top + 32, k : k + 16]))
            acc = mma(x, operand(load_fragment(right[k : k + 16], right=True)), acc)
        out[top : top + 32] = acc
    """
    a, b = whole_numbers((64, 32), TYPES[type]), whole_numbers((32, 16), TYPES[type], seed=1)
    out = np.zeros((64, 16), np.float32)
    kernel_of(body, "a, b, out")[1, 64](a, b, out)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32) + 1)


def test_a_masked_softmax_between_two_products(backend):
    body = """
        scores = mma(load_fragment(q[:16, :16]), load_fragment(k[:32, :16]).T, Fragment(f32, (16, 32)))
        scores = select(scores.columns <= scores.rows + 3, scores / 8, -math.inf)
        weights = exp(scores - row_max(scores))
        weights /= row_sum(weights)
        result = Fragment(f32, (16, 8))
        for j in unroll(0, 32, 16):
            result = mma(f16(weights[:, j : j + 16]), load_fragment(v[j : j + 16, :8], right=True), result)
        out[:, :8] = result + load_fragment(v[:1, :8])
        out[:, 8:] = row_min(result)
    """
    q, k, v = (
        whole_numbers(shape, np.float16, seed) for seed, shape in enumerate([(16, 16), (32, 16), (32, 8)])
    )
    out = np.zeros((16, 9), np.float32)
    kernel = kernel_of(body, "q, k, v, out", "import math")
    kernel[1, 32](q, k, v, out)
    weights = np.exp(q.astype(float) @ k.T / 8) * np.tri(16, 32, 3)
    expected = weights / weights.sum(1, keepdims=True) @ v
    np.testing.assert_allclose(out, np.c_[expected + v[0], expected.min(1)], atol=0.01)
    assert not kernel.check[1, 32](q, k, v, out).findings


def test_a_fragment_from_any_column_and_a_choice_between_it_and_a_number(backend):
    body = """
        tile = SharedMemory(f16, (16, 32))
        tile[:] = load_fragment(a[:16, :32])
        sync_plane()
        out[CUBE_POS] = select(CUBE_POS == 0, load_fragment(tile[:, 3:19]), 7)
    """
    a, out = whole_numbers((16, 32), np.float16), np.zeros((2, 16, 16), np.float32)
    kernel_of(body, "a, out")[2, 32](a, out)
    np.testing.assert_array_equal(out, [a[:, 3:19], np.full((16, 16), 7)])


def test_tf32_keeps_eleven_bits(backend):
    x = np.float32([1 + 2**-10, 1 + 2**-11, 1 + 2**-12, -np.inf, np.nan])
    kernel_of("x[UNIT_POS] = tf32(x[UNIT_POS])", "x")[1, 5](x)
    np.testing.assert_array_equal(x, np.float32([1 + 2**-10, 1 + 2**-10, 1, -np.inf, np.nan]))


@pytest.mark.parametrize("columns", [16, 32, 64, 128])
def test_a_swizzle_changes_no_value_and_removes_bank_conflicts(columns):
    body = f"""
        tile = SharedMemory(f16, (2, 32, {columns}), swizzle=SWIZZLE)
        pieces = tile[n].view(Vector[f16, 8])
        for i in range(UNIT_POS, pieces.size, CUBE_DIM):
            pieces.reshape(-1)[i] = a.view(Vector[f16, 8]).reshape(-1)[i]
        sync_cube()
        out[:] = load_fragment(tile[n, :, {columns - 16} :])
    """
    kernel, a = kernel_of(body, "a, out, n, SWIZZLE: comptime"), whole_numbers((32, columns), np.float16)
    for swizzle in (True, False):
        out = np.zeros((32, 16), np.float32)
        report = kernel.check[1, 32](a, out, 1, swizzle)
        np.testing.assert_array_equal(out, a[:, -16:])
        assert not report.findings
        assert report.bank_conflicts == ({} if swizzle else {8: min(8, columns // 8)})


PIPELINE = """
    stages, rows = SharedMemory(Vector[f32, 4], (2, CUBE_DIM)), x.view(Vector[f32, 4])
    copy_async(stages[0, UNIT_POS], rows[0, UNIT_POS])
    copy_commit()
    for k in range(len(rows)):
        if k + 1 < len(rows):
            copy_async(stages[(k + 1) % 2, UNIT_POS], rows[k + 1, UNIT_POS])
        copy_commit()
        copy_wait({pending})
        sync_cube()
        out[UNIT_POS] += sum(stages[k % 2, CUBE_DIM - 1 - UNIT_POS])
        sync_cube()
"""


def test_a_pipeline_of_asynchronous_copies(backend):
    x, out = whole_numbers((5, 256), np.float32), np.zeros(64, np.float32)
    kernel_of(PIPELINE.format(pending=1), "x, out")[1, 64](x, out)
    np.testing.assert_array_equal(out, x.reshape(5, 64, 4).sum((0, 2))[::-1])


def test_check_reports_a_read_before_its_wait():
    x, out = whole_numbers((5, 256), np.float32), np.zeros(64, np.float32)
    assert not kernel_of(PIPELINE.format(pending=1), "x, out").check[1, 64](x, out).findings
    findings = kernel_of(PIPELINE.format(pending=2), "x, out").check[1, 64](x, out).findings
    assert any(
        finding.buffer == "stages" and 12 in finding.lines and "wait" in finding.message
        for finding in findings
    )


@pytest.mark.parametrize(("wait", "size"), [("copy_wait()", 128), ("copy_wait(1)", 256), ("pass", 256)])
def test_a_buffer_is_alive_while_a_copy_can_touch_it(wait, size):
    body = f"""
        a, b = SharedMemory(f32, 32), SharedMemory(f32, 32)
        copy_async(a[UNIT_POS], x[UNIT_POS])
        copy_commit()
        {wait}
        sync_cube()
        b[UNIT_POS] = 1
        sync_cube()
        x[UNIT_POS] = b[31 - UNIT_POS]
    """
    assert kernel_of(body, "x: Array[f32]").compile(cube_dim=32).layout.size == size


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("Fragment(f32, (12, 8))", "multiple of 8"),
        ("Fragment(f32, (512, 512))", "limit"),
        ("load_fragment(out)", "two axes"),
        ("load_fragment(out.reshape(n, -1))", "known at compile time"),
        ("f = Fragment(f16, (16, 16))\nmma(f, f, f32(f))", "right=True"),
        ("f = Fragment(f32, (16, 16))\nmma(f, f.T, f)", r"tf32\(\.\.\.\)"),
        ("f = Fragment(f16, (16, 32))\nmma(f, f.T, f32(f))", "cannot be added"),
        ("Fragment(f32, (16, 8)) + Fragment(f32, (8, 8))", "different shapes"),
        ("Fragment(f32, (16, 8))[0, 0]", "cut in blocks"),
        ("plane_sum(Fragment(f32, (16, 8)))", "row_sum"),
        ("max(Fragment(f32, (16, 8)))", "row_max"),
        (
            "acc = 0\nfor i in range(n): acc += Fragment(f32, (8, 8))",
            "8 x 8 fragment .* starts from Fragment",
        ),
        ("out[0] = Fragment(f32, (16, 8))", "fragment"),
        ("SharedMemory(f32, (4, 33), swizzle=True)", "power of two"),
        ("copy_async(out[0], out[1])", "shared memory here, not global"),
        ("copy_async(SharedMemory(u8, 4)[0], out.view(u8)[0])", r"Vector\[u8, 16\]"),
    ],
)
def test_mistake(body, says):
    assert re.search(says, str(error_of(body)), re.DOTALL)
