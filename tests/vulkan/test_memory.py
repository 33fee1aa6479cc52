"""Parts of words, the three ways to do atomics, unrolled loops, and the examples."""

import numpy as np
import pytest

from cube_magic import cdiv
from examples.kernels import blur_thrice, total, transpose
from tests.support import load

pytestmark = pytest.mark.usefixtures("pretend")

SOURCE = """
    @cube
    def fill(x):
        if ABSOLUTE_POS < len(x):
            x[ABSOLUTE_POS] = x.dtype(ABSOLUTE_POS % 100)

    @cube
    def accumulate(x, out, update: comptime):
        total = SharedMemory(x.dtype)
        if UNIT_POS == 0:
            total.value = 0
        sync_cube()
        update(total, out, x[ABSOLUTE_POS])
        sync_cube()
        if UNIT_POS == 0:
            x[ABSOLUTE_POS] = total.value

    def add(total, out, x):
        atomic_add(total.value, x)
        atomic_add(out[0], x)

    def least(total, out, x):
        atomic_min(total.value, x)
        atomic_min(out[0], x)

    @cube
    def strided(x: Array[i32], out: Array[i32], start: int, step: int):
        total = 0
        for i in range(start + UNIT_POS, len(x), max(step, 1)):
            if i % 3:
                total = total * 3 + x[i] + x[x[i]]
        out[UNIT_POS] = total
"""


@pytest.mark.parametrize("dtype", ["u1", "i2"])
@pytest.mark.parametrize("part", [np.s_[1:-2], np.s_[3::2], np.s_[-2:4:-3]], ids=str)
def test_the_rest_of_a_word_is_left_alone(dtype, part):
    x, expected = np.full((2, 1001), 111, dtype)
    load(SOURCE).fill[400, 3](x[part])
    expected[part] = np.arange(len(expected[part])) % 100
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("update", "dtype", "scale"),
    [("add", "f4", 1), ("add", "f4", 2.0**-149), ("add", "f8", 1), ("least", "i4", 1), ("least", "f4", 1)],
)
def test_contended_updates_whose_old_value_is_not_used(update, dtype, scale):
    kernels, reduce = load(SOURCE), {"add": np.sum, "least": np.min}[update]
    given = (np.random.default_rng(0).integers(-999, 999, (40, 96)) * scale).astype(dtype)
    x, out = given.copy(), np.zeros(1, dtype)
    kernels.accumulate[40, 96](x.ravel(), out, getattr(kernels, update))
    np.testing.assert_array_equal(x[:, 0], reduce(given, axis=1))
    assert out[0] == reduce(given)


def test_an_unrolled_loop_makes_each_pass_once_and_in_order():
    kernel, x = load(SOURCE).strided, np.random.default_rng(0).permutation(50).astype(np.int32)
    for start, step in ((0, 1), (3, 7), (45, 2), (0, 2**29), (60, 1)):
        ours, expected = np.zeros((2, 16), np.int32)
        kernel[1, 16](x, ours, start, step)
        kernel.on("sim")[1, 16](x, expected, start, step)
        np.testing.assert_array_equal(ours, expected)
    x[5] = 10**8
    with pytest.raises(IndexError, match="index 100000000 "):
        kernel[1, 16](x, ours, 0, 1)


def test_the_examples_agree_with_the_simulator():
    a = np.random.default_rng(0).random((100, 70), np.float32)
    b = np.empty((70, 100), np.float32)
    transpose[(cdiv(70, 32), cdiv(100, 32)), (32, 8)](a, b)
    np.testing.assert_array_equal(b, a.T)
    out = np.zeros(1, np.float32)
    total[4, 256](a.ravel(), out)
    assert out[0] == pytest.approx(a.sum(), rel=1e-5)
    ours, expected = np.empty((2, *a.shape), np.float32)
    blur_thrice[(2, 3), 256](a, ours, 48)
    blur_thrice.on("sim")[(2, 3), 256](a, expected, 48)
    np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("space", ["x", "SharedMemory(i32, 8)"], ids=["global", "shared"])
@pytest.mark.parametrize("index", ["k", "k + UNIT_POS"], ids=["uniform", "varying"])
def test_checked_loads_and_stores_keep_their_order(space, index):
    kernel = load(f"""
        @cube
        def shuffle(x: Array[i32], y: Array[i32], k: int):
            b, i = {space}, {index}
            for j in unroll(8):
                b[j] = y[j]
            b[i + 1], b[i + 2], b[i + 3] = b[i], b[i + 1], b[i + 2]
            for j in range(len(y)):
                b[i] += j * y[j]
            for j in unroll(8):
                x[j] = b[j]
    """).shuffle
    x, y = np.zeros(8, np.int32), np.arange(10, 19, dtype=np.int32)
    kernel[1, 1](x, y, 0)
    assert x.tolist() == [10 + y @ np.arange(9), 10, 11, 12, 14, 15, 16, 17]


def test_an_array_that_is_read_and_written_is_coherent(disassemble):
    """What keeps that order on NVIDIA's driver, seen without one."""
    kernels = load("""
        @cube
        def copy(x: Array[i32], y: Array[i32]):
            x[UNIT_POS] = y[UNIT_POS]

        @cube
        def add(x: Array[i32], y: Array[i32]):
            x[UNIT_POS] += y[UNIT_POS]
    """)
    assert "Coherent" not in disassemble(kernels.copy)
    assert disassemble(kernels.add).count("Coherent") == 1


@pytest.mark.parametrize("buffer", ["LocalArray", "SharedMemory"])
@pytest.mark.filterwarnings("ignore:.*stays in local memory")
def test_a_constant_index_past_the_end_is_only_a_fault_if_it_is_reached(buffer):
    kernel = load(f"""
        @cube
        def first_few(x: Array[i32], n: int):
            b = {buffer}(i32, 3)
            for i in range(n % 4):
                b[i] = x[i]
            for i in range(5):
                if i < n:
                    x[3] += b[i]
    """).first_few
    x = np.array([1, 2, 4, 8], np.int32)
    kernel[1, 1](x, 3)
    assert x[3] == 15
    with pytest.raises(IndexError, match="index 3 "):
        kernel[1, 1](x, 7)
