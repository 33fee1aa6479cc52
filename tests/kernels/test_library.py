"""The library's functions against NumPy, on every back end and under the checker."""

import subprocess
import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import cube_magic
from cube_magic import kernels
from cube_magic.runtime import devices
from cube_magic.runtime.launch.interception import Interceptor
from cube_magic.runtime.settings import Settings
from cube_magic.targets import TARGETS
from tests.conftest import BACKENDS

BF16 = ml_dtypes.bfloat16
TOLERANCE = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-5, "float64": 1e-13}

pytestmark = pytest.mark.filterwarnings("error::cube_magic.CompileWarning")


def random(shape, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iub":
        return rng.integers(-100, 256, shape).astype(dtype)
    return rng.standard_normal(shape).astype(dtype)


def assert_close(result, expected, dtype):
    assert (result.shape, result.dtype) == (np.shape(expected), dtype)
    if np.dtype(dtype).kind in "iub":
        np.testing.assert_array_equal(result, expected)
    else:
        scale = np.nanmax(np.abs(expected), initial=1)
        np.testing.assert_allclose(result.astype(float), expected, 0, TOLERANCE[np.dtype(dtype).name] * scale)


def softmax_of(x):
    weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True)


@pytest.fixture(params=[*BACKENDS, "check"])
def backend(request, monkeypatch):
    """Every back end, and the checker, where a finding is an error."""
    monkeypatch.setenv("CUBE_BACKEND", request.param.replace("check", "sim"))
    with Interceptor(check=request.param == "check"):
        yield


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((128, 68), "f4"), ((67, 130), "f4"), ((5, 36), "f8"), ((0, 3), "f4"), ((8, 4), "u1")],
)
def test_transpose(shape, dtype, backend):
    a = random(shape, dtype)
    result = kernels.transpose(a)
    assert result.flags.c_contiguous
    np.testing.assert_array_equal(result, a.T, strict=True)


ROWS = [
    ((2, 3, 1000), "f4"),
    ((3, 7), "f4"),
    ((1, 20_001), "f4"),
    ((2, 64), BF16),
    ((2, 6), "f8"),
    ((0, 4), "f4"),
    ((4, 0), "f4"),
]


@pytest.mark.parametrize(("shape", "dtype"), ROWS)
def test_softmax(shape, dtype, backend):
    a = (random(shape) * 30).astype(dtype)
    a[..., 1:2] = -np.inf
    assert_close(kernels.softmax(a), softmax_of(a.astype(float)), dtype)


@pytest.mark.parametrize(("shape", "dtype"), ROWS)
def test_layer_norm(shape, dtype, backend):
    a, weight, bias = (
        (random(shape) + 20).astype(dtype),
        random(shape[-1], dtype, 1),
        random(shape[-1], dtype, 2),
    )
    centred = a - a.sum(-1, float, keepdims=True) / max(1, shape[-1])
    variance = (centred**2).sum(-1, keepdims=True) / max(1, shape[-1])
    assert_close(
        kernels.layer_norm(a, weight, bias), centred / np.sqrt(variance + 1e-5) * weight + bias, dtype
    )


def test_layer_norm_of_a_constant_row_is_the_bias(backend):
    a, weight, bias = np.repeat(random((8, 1)) * 1e4, 1000, 1), random(1000), random(1000, seed=1)
    np.testing.assert_array_equal(kernels.layer_norm(a, weight, bias), np.broadcast_to(bias, a.shape))


FLAT = [
    ((3, 9001), "f4"),
    (3, "f4"),
    (0, "f4"),
    ((), "f4"),
    (8195, "i2"),
    (300, "u1"),
    (99, "?"),
    (5000, "f8"),
    (700, "f2"),
]


@pytest.mark.parametrize(("shape", "dtype"), FLAT)
def test_sum_and_cumsum(shape, dtype, backend):
    a = random(shape, dtype)
    exact = a.astype(float) if a.dtype.kind == "f" else a
    assert_close(kernels.sum(a), exact.sum(), a.sum().dtype)
    assert_close(kernels.cumsum(a), exact.cumsum(), a.sum().dtype)


@pytest.mark.parametrize("size", [0, 5, 140_003])
def test_histogram(size, backend):
    a = random(size, np.uint8)
    np.testing.assert_array_equal(kernels.histogram(a), np.bincount(a, minlength=256), strict=True)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((2, 1024), "f4"),
        ((3, 2, 21), "f4"),
        (6500, "f4"),
        ((2, 100), "f8"),
        (70, "i1"),
        (40, "u8"),
        (9, "f2"),
        ((2, 0), "f4"),
    ],
)
def test_sort(shape, dtype, backend):
    a = random(shape, dtype)
    if a.dtype.kind == "f":
        a = a.round(1)
        a[..., 2:7] = np.array([np.nan, np.inf, -np.nan, -np.inf, -0.0])[: a[..., 2:7].shape[-1]]
    values, places = kernels.sort(a)
    np.testing.assert_array_equal(places, a.argsort(kind="stable"), strict=True)
    assert values.tobytes() == np.take_along_axis(a, places, -1).tobytes()


@pytest.mark.parametrize(
    ("shape", "dtype"), [((100, 200), "f4"), ((1, 2), "f4"), ((20, 9), "f8"), ((0, 2), "f4")]
)
def test_blur(shape, dtype, backend):
    image = random(shape, dtype)
    expected = image.astype(float)
    for _ in range(3 if image.size else 0):
        expected = np.lib.stride_tricks.sliding_window_view(np.pad(expected, 1, "symmetric"), (3, 3)).mean(
            (2, 3)
        )
    assert_close(kernels.blur(image), expected, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16, np.float64])
@pytest.mark.parametrize(("m", "k", "n"), [(64, 128, 64), (70, 37, 131), (3, 0, 2), (0, 2, 2)])
def test_matmul(m, k, n, dtype, backend):
    a, b = random((m, k), dtype), random((k, n), dtype, 1)
    assert_close(kernels.matmul(a, b), a.astype(float) @ b.astype(float), dtype)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("batch", "queries", "keys", "depth", "width", "dtype"),
    [
        ((2,), 64, 64, 32, 32, BF16),
        ((), 70, 45, 20, 11, "f2"),
        ((2, 1), 5, 9, 40, 33, "f4"),
        ((), 3, 0, 8, 8, "f4"),
    ],
)
def test_attention(batch, queries, keys, depth, width, dtype, causal, backend):
    shapes = (queries, depth), (keys, depth), (keys, width)
    q, k, v = (random((*batch, *shape), dtype, seed) for seed, shape in enumerate(shapes))
    scores = q.astype(float) @ k.astype(float).mT / depth**0.5
    scores = np.where(np.tri(queries, keys, dtype=bool) | (not causal), scores, -np.inf)
    assert_close(kernels.attention(q, k, v, causal), softmax_of(scores) @ v.astype(float), dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("arch", [None, "sm_80"])
@pytest.mark.parametrize(("dtype", "size"), [("f2", 1e4), (BF16, 1e6), ("f4", 1e6)])
def test_attention_with_huge_scores(dtype, size, arch):
    """Only a GPU fuses the multiply and the subtraction in the exponent."""
    (q, k), v = (random((2, 300, 128)) * size).astype(dtype), random((300, 128), dtype, 1)
    with Interceptor(Settings.of(backend="cuda", arch=arch)):
        result = kernels.attention(q, k, v)
    assert_close(result, v[(q.astype(float) @ k.astype(float).T).argmax(1)], dtype)


def test_views_with_any_strides(backend):
    a = random((40, 70))[::-1, 1::2].T
    np.testing.assert_array_equal(kernels.transpose(a), a.T)
    assert_close(kernels.softmax(a), softmax_of(a.astype(float)), "f4")
    assert_close(kernels.cumsum(a[0]), a[0].astype(float).cumsum(), "f4")
    assert_close(kernels.matmul(a, a.T), a.astype(float) @ a.T, "f4")
    np.testing.assert_array_equal(kernels.sort(a)[0], np.sort(a))


def test_a_field_of_packed_records():
    records = np.zeros(5, [("tag", "u1"), ("value", "f4")])
    records["value"] = range(5)
    assert kernels.sum(records["value"]) == 10


@pytest.mark.parametrize(
    ("options", "kernel"),
    [({"backend": "cpu"}, "matmul_in_registers"), ({"arch": "sm_86"}, "matmul_on_tensor_cores")],
)
def test_a_cells_options_decide_the_kernel(options, kernel, monkeypatch):
    monkeypatch.setenv("CUBE_BACKEND", "sim")
    monkeypatch.setattr(devices.named("sim"), "target", TARGETS["sm_90"], raising=False)
    a = np.ones((8, 8), np.float16)
    with Interceptor(Settings.of(**options)) as watch:
        assert (kernels.matmul(a, a) == 8).all()
    assert kernel in {function.name for function in watch.calls}


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda: kernels.sum([1, 2]), TypeError, "`a` must be an array"),
        (lambda: kernels.softmax(np.arange(3)), TypeError, "int64"),
        (lambda: kernels.histogram(random(3)), TypeError, "u8"),
        (lambda: kernels.transpose(random(3)), ValueError, "2 axes"),
        (lambda: kernels.matmul(random((2, 3)), random((2, 3))), ValueError, r"\(2, 3\)"),
        (lambda: kernels.matmul(random((2, 2)), random((2, 2), "f8")), TypeError, "one type"),
        (lambda: kernels.layer_norm(random((2, 3)), random(2), random(3)), ValueError, "`weight`"),
        (lambda: kernels.attention(random((2, 3)), random((2, 4)), random((2, 4))), ValueError, "depth"),
        (lambda: kernels.attention(*random((3, 2, 2)), 0.125), TypeError, "no mask and no scale"),
        (lambda: kernels.sum(np.ma.ones(3)), TypeError, "`a` cannot be used: .* mask"),
    ],
)
def test_bad_arguments(call, error, says):
    with pytest.raises(error, match=says):
        call()


@pytest.mark.parametrize(
    "library",
    [
        "torch",
        "jax",
        pytest.param("torch on a GPU", marks=pytest.mark.gpu),
        pytest.param("cupy", marks=pytest.mark.gpu),
    ],
)
def test_results_are_the_callers_kind_of_array(library):
    module, a = pytest.importorskip(library.split()[0]), random((9, 7))
    given = (module.numpy if library == "jax" else module).asarray(a)
    given = given.cuda().requires_grad_() if library == "torch on a GPU" else given
    cases = [
        (kernels.softmax(given), softmax_of(a)),
        (kernels.sum(given), a.sum()),
        (kernels.cumsum(given), a.cumsum()),
        (kernels.sort(given)[1], a.argsort()),
        (kernels.matmul(given, kernels.transpose(given)), a @ a.T),
        (kernels.attention(given, given, given), softmax_of(a @ a.T / 7**0.5) @ a),
    ]
    for result, expected in cases:
        assert (type(result), result.device) == (type(given), given.device)
        np.testing.assert_allclose(result.tolist(), expected, atol=1e-5)


def test_bf16_comes_back_to_jax():
    jnp = pytest.importorskip("jax.numpy")
    result = kernels.softmax(jnp.ones(4, jnp.bfloat16))
    assert (type(result), result.dtype, result.tolist()) == (type(jnp.ones(1)), BF16, [0.25] * 4)


def test_a_sum_that_jax_would_cut_short_is_refused():
    jax = pytest.importorskip("jax")
    large = jax.numpy.full(2, 1 << 30, "int32")
    assert kernels.sum(large - 1) == (1 << 31) - 2
    for total in (kernels.sum, kernels.cumsum):
        with pytest.raises(ValueError, match="jax_enable_x64"):
            total(large)
        with jax.enable_x64():
            assert total(large).max() == 1 << 31


def test_bytes_are_summed_in_a_type_that_pytorch_can_compute_with():
    torch = pytest.importorskip("torch")
    assert kernels.sum(torch.full((3,), 200, dtype=torch.uint8)) + 1 == 601


@pytest.mark.gpu
def test_another_library_may_change_its_array_once_a_function_returns():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")

    def foreign(x):
        return SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)

    with cupy.cuda.Stream(non_blocking=True) as side:
        for _ in range(3):
            with torch.cuda.stream(torch.cuda.ExternalStream(side.ptr)):
                torch.cuda._sleep(200_000_000)
            total = kernels.sum(foreign(ones := torch.ones(1000, device="cuda")))
            ones.zero_()  # on a stream that knows nothing of the launches
            assert total == 1000


def test_vulkan_arrays_stay_on_their_device(vulkan):
    a = random((9, 7))
    given = cube_magic.to_vulkan(a)
    for result, expected in [
        (kernels.cumsum(given.T), a.T.cumsum()),
        (kernels.matmul(given, given.T), a @ a.T),
    ]:
        assert type(result) is type(given)
        np.testing.assert_allclose(np.asarray(result), expected, atol=1e-5)


def test_the_library_needs_no_import_of_its_own():
    script = "import cube_magic; assert 'matmul' in cube_magic.kernels.__all__"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
