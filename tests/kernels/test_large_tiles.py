"""The tilings that only a large product on a GPU gets from the launchers."""

import numpy as np
import pytest

from cube_magic import f32
from cube_magic.kernels import products
from cube_magic.kernels.device.matmul import matmul_in_registers, matmul_on_tensor_cores

LARGE = [
    *((matmul_on_tensor_cores, tiling, 32, np.float16) for tiling in products.TENSOR_TILINGS[:-1]),
    (matmul_in_registers, products.REGISTER_TILINGS[f32][0], 1, np.float32),
]


def ragged(dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(dtype) for shape in [(130, 168), (168, 72)])
    return a, b, np.zeros((130, 72), dtype)


@pytest.mark.parametrize(
    ("kernel", "tiling", "units", "dtype"), LARGE, ids=["widest", "tensor cores", "registers"]
)
def test_a_ragged_product_is_right_and_clean(kernel, tiling, units, dtype):
    a, b, out = ragged(dtype)
    report = kernel.options(arch="sm_90").check[2, tiling.workers * units](a, b, out, tiling)
    np.testing.assert_array_equal(out, a @ b)
    assert not report.findings


def test_the_output_tile_takes_the_bytes_of_the_input_stages():
    tiling, a = products.TENSOR_TILINGS[0], np.zeros((8, 8), np.float16)
    compiled = matmul_on_tensor_cores.compile(a, a.copy(), a.copy(), tiling, cube_dim=256, arch="sm_90")
    assert (compiled.layout.size, compiled.layout.unshared_size) == (196_608, 262_144)
    assert not compiled.warnings


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kernel", "tiling", "units", "dtype"), LARGE, ids=["widest", "tensor cores", "registers"]
)
def test_a_ragged_product_on_a_gpu(kernel, tiling, units, dtype):
    a, b, out = ragged(dtype)
    if not kernel._launcher.preview(a, b, out, tiling, cube_dim=tiling.workers * units).fits:
        pytest.skip("this GPU has too little shared memory for these tiles")
    kernel.on("cuda")[2, tiling.workers * units](a, b, out, tiling)
    np.testing.assert_array_equal(out, a @ b)
