"""Each form gives the same on Hopper as in the simulator."""

import numpy as np
import pytest

from cube_magic import (
    CUBE_DIM,
    PLANE_POS,
    UNIT_POS,
    KernelFault,
    SharedBarrier,
    SharedMemory,
    bf16,
    comptime,
    copy_tile,
    cube,
    f16,
    load_fragment,
    sync_cube,
    synchronize,
    wgmma,
    wgmma_wait,
)
from tests.hopper.support import PIPELINE, edited, kernel_of, pipeline_arrays, whole_numbers


@cube(arch="sm_90")
def load_tile(x, out, top, left, SHAPE: comptime, SWIZZLE: comptime):
    tile, landed = SharedMemory(x.dtype, SHAPE, swizzle=SWIZZLE), SharedBarrier(1)
    if UNIT_POS == 0:
        copy_tile(tile, x, (1, top, left), landed)
    landed.wait(0)
    for i in range(UNIT_POS, out.size, CUBE_DIM):
        row, column = divmod(i, out.shape[1])
        out[row, column] = tile[column // SHAPE[2], row, column % SHAPE[2]]


@cube(arch="sm_90")
def store_tile(x, out, top, left, SHAPE: comptime, SWIZZLE: comptime):
    tile = SharedMemory(x.dtype, SHAPE, swizzle=SWIZZLE)
    for i in range(UNIT_POS, x.size, CUBE_DIM):
        row, column = divmod(i, x.shape[1])
        tile[column // SHAPE[2], row, column % SHAPE[2]] = x[row, column]
    sync_cube()
    if UNIT_POS == 0:
        copy_tile(out, tile, (1, top, left))


def placed(array, backend):
    """On the GPU itself, so that the bytes beside a view are those that the copy engine meets."""
    return pytest.importorskip("cupy").asarray(array) if backend == "cuda" else array


TILES = [
    (np.float16, (2, 16, 64), True),
    (np.float32, (1, 24, 16), True),
    (np.uint8, (3, 8, 32), True),
    (np.float64, (2, 8, 6), False),
]


@pytest.mark.parametrize(("dtype", "shape", "swizzle"), TILES)
def test_a_load_gives_zeros_outside_the_array(hopper, dtype, shape, swizzle):
    x = np.random.default_rng(0).integers(1, 200, (3, 21, 112)).astype(dtype)
    padded, x = np.pad(x[1, :, :99], 300), placed(x, hopper)[:, :, :99]
    out = np.empty((shape[1], shape[0] * shape[2]), dtype)
    for top, left in [(0, 0), (9, 80), (-3, -16), (40, 0)]:
        load_tile[1, 64](x, out, top, left, shape, swizzle)
        assert (out == padded[300 + top :, 300 + left :][: out.shape[0], : out.shape[1]]).all()


@pytest.mark.parametrize(("dtype", "shape", "swizzle"), TILES)
def test_a_store_writes_nothing_outside_the_array(hopper, dtype, shape, swizzle):
    x = np.random.default_rng(0).integers(1, 200, (shape[1], shape[0] * shape[2])).astype(dtype)
    for top, left in [(0, 0), (15, 80), (40, 0)]:
        whole, expected = np.zeros((2, 3, 21, 112), dtype)
        part = expected[1, top : top + len(x), left : min(96, left + x.shape[1])]
        part[:] = x[: len(part), : part.shape[1]]
        whole = placed(whole, hopper)
        store_tile[1, 64](x, whole[:, :, :96], top, left, shape, swizzle)
        assert whole.tolist() == expected.tolist()


def test_a_store_is_refused_where_it_would_run_past_a_row(hopper):
    x, out = np.ones((8, 64), np.float16), np.zeros((3, 21, 112), np.float16)
    with pytest.raises(ValueError, match="its rows have 198 bytes"):
        store_tile[1, 64](x, out[:, :, :99], 0, 0, (1, 8, 64), True)


@cube(arch="sm_90")
def product(a, b, out, A: comptime, B: comptime, FORM: comptime):
    left, right = SharedMemory(a.dtype, A, swizzle=True), SharedMemory(b.dtype, B, swizzle=True)
    landed = SharedBarrier(2)
    if UNIT_POS == 0:
        copy_tile(left, a, (0, 0), landed)
        copy_tile(right, b, (0, 0), landed)
    landed.wait(0)
    top = 16 * PLANE_POS
    x = load_fragment(left[0, top : top + 16]) if "registers" in FORM else left.T if "a.T" in FORM else left
    y = right.T if "b.T" in FORM else right
    out[top : top + 16] = wgmma_wait(wgmma(x, y, wgmma(x, y)))


@pytest.mark.parametrize(
    ("dtype", "a_shape", "b_shape", "form"),
    [
        (bf16, (2, 64, 64), (2, 128, 64), ""),
        (f16, (2, 64, 64), (2, 24, 64), "b.T"),
        (f16, (1, 32, 64), (4, 32, 64), "a.T"),
        (bf16, (2, 32, 32), (1, 40, 32), "a.T b.T"),
        (f16, (2, 64, 32), (3, 64, 32), ""),
        (f16, (2, 64, 16), (3, 32, 16), ""),
        (bf16, (4, 32, 16), (2, 8, 16), "a.T b.T"),
        (bf16, (1, 64, 64), (2, 64, 64), "registers"),
        (f16, (1, 64, 32), (1, 16, 32), "registers b.T"),
    ],
)
def test_products_in_each_order_and_swizzle(hopper, dtype, a_shape, b_shape, form):
    a, b = (whole_numbers((s[1], s[0] * s[2]), dtype, seed) for seed, s in enumerate((a_shape, b_shape)))
    x, y = (
        m.astype(np.float32).T if f"{n}.T" in form else m.astype(np.float32) for n, m in zip("ab", (a, b))
    )
    out = np.empty((64, y.shape[1]), np.float32)
    product[1, 128](a, b, out, a_shape, b_shape, form)
    assert (out == 2 * x @ y).all()


def test_a_producer_and_a_consumer(hopper):
    x, out = pipeline_arrays()
    kernel_of(PIPELINE)[1, 256](x, out)
    assert (out == x.astype(np.float32) @ x.T).all()


def test_roles_trade_registers_and_meet_at_a_named_barrier(hopper):
    kernel = kernel_of("""
        passed = SharedMemory(i32, 128)
        if PLANE_POS // 4 == 2:
            set_registers(24)
            passed[UNIT_POS - 256] = x[UNIT_POS - 256]
            sync_named(3, 384, wait=False)
        else:
            set_registers(240)
            sync_named(3, 384)
            out[UNIT_POS] = passed[127 - UNIT_POS % 128]
    """)
    x, out = np.arange(128, dtype=np.int32), np.zeros(256, np.int32)
    kernel[1, 384](x, out)
    assert (out == np.tile(x[::-1], 2)).all()
    assert not kernel.check[1, 384](x, out).findings


def test_ordinary_stores_feed_a_product_and_a_tile_is_reused(hopper):
    kernel = kernel_of("""
        tile, result = SharedMemory(f16, (64, 64), swizzle=True), SharedMemory(f32, (64, 64))
        top = 16 * PLANE_POS
        for i in range(len(x)):
            tile[top : top + 16] = load_fragment(x[i, top : top + 16, :64])
            copy_wait()
            sync_cube()
            result[top : top + 16] = wgmma_wait(wgmma(tile, tile))
            sync_cube()
            if UNIT_POS == 0:
                copy_tile(out, result, (i, 0, 0))
                copy_commit()
    """)
    x, out = whole_numbers((3, 64, 64), np.float16), np.zeros((3, 64, 64), np.float32)
    kernel[1, 128](x, out)
    assert (out == x.astype(np.float32) @ x).all()
    assert not kernel.check[1, 128](x, out).findings


def test_a_row_of_an_array_with_one_axis(hopper):
    kernel = kernel_of("""
        row, landed = SharedMemory(f32, 64), SharedBarrier(1)
        if UNIT_POS == 0:
            copy_tile(row, x, 64 * CUBE_POS, landed)
            landed.wait(0)
            copy_tile(out, row, 64 * CUBE_POS)
    """)
    x, out = np.arange(150, dtype=np.float32), np.ones(160, np.float32)
    kernel[3, 32](x, out)
    assert (out == np.pad(x, (0, 10))).all()


def test_barriers_are_set_up_after_the_first_units_have_left(hopper):
    kernel = kernel_of("""
        if UNIT_POS < 40: return
        row, landed = SharedMemory(f32, 64), SharedBarrier(1)
        if UNIT_POS == 50: copy_tile(row, x, 0, landed)
        landed.wait(0)
        out[UNIT_POS - 40] = row[UNIT_POS - 40]
    """)
    x, out = np.arange(64, dtype=np.float32), np.zeros(64, np.float32)
    kernel[1, 104](x, out)
    assert (out == x).all()
    assert "is_elected" in kernel.compile(x, out, cube_dim=104).cuda_source


@pytest.mark.parametrize(
    ("old", "new", "error", "words"),
    [
        ("empty[step % 2].arrive()", "empty[step].arrive()", IndexError, "out of bounds for `empty`"),
        ("(0, 64 * step)", "(0, 4 * step)", KernelFault, "multiple of 8, not on 4"),
    ],
)
def test_a_fault_is_reported_and_leaves_nobody_waiting(hopper, old, new, error, words):
    with pytest.raises(error, match=words):
        kernel_of(edited(PIPELINE, old, new))[1, 256](*pipeline_arrays())


@pytest.mark.gpu
@pytest.mark.parametrize("hopper", ["cuda"], indirect=True)
def test_descriptors_follow_the_arrays_of_each_launch_and_stay_in_a_graph(hopper):
    cupy = pytest.importorskip("cupy")
    out = cupy.zeros((16, 64), np.float32)
    arrays = [cupy.random.random((2, 20, width), np.float32) for width in (64, 80, 64)]
    for x in arrays * 2:
        load_tile[1, 64](x, out, 0, 0, (2, 16, 32), True)
        assert (out == x[1, :16, :64]).all()
    with pytest.raises(ValueError, match="steps by 260 bytes"):
        load_tile[1, 64](cupy.zeros((2, 20, 65), np.float32), out, 0, 0, (2, 16, 32), True)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        load_tile[1, 64](arrays[0], out, 0, 0, (2, 16, 32), True)
        graph = stream.end_capture()
        load_tile[1, 64](arrays[1], out, 0, 0, (2, 16, 32), True)
        graph.launch(stream)
        synchronize()
        assert (out == arrays[0][1, :16]).all()
