"""The float routines that stand in for an adapter's own instructions, on edges and on random bits."""

import numpy as np
import pytest

from cube_magic import bf16, f16, f32, f64, i32, i64, u32, u64
from cube_magic.backends.spirv.binary import GLSL
from cube_magic.backends.spirv.function import Function
from cube_magic.ir import numerics
from cube_magic.ir.types import convert
from tests.conformance.harness import assert_all_agree, evaluate, pairs
from tests.conformance.test_floats import ROUNDED, by_numpy
from tests.support import load

pytestmark = [pytest.mark.usefixtures("pretend"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

COUNT = 8192
EXACT = {
    "x + y": lambda x, y, z: x + y,
    "x - y": lambda x, y, z: x - y,
    "x * y": lambda x, y, z: x * y,
    "x / y": lambda x, y, z: x / y,
    "sqrt(x)": lambda x, y, z: np.sqrt(x),
    "fma(x, y, z)": numerics.fused_multiply_add,
    "x % y": lambda x, y, z: x % y,
    "np.rint(x)": lambda x, y, z: np.rint(x),
    "floor(x)": lambda x, y, z: np.floor(x),
}


@pytest.fixture(params=["as it is", "flushing", "approximate"])
def any_adapter(request, vulkan, pretend):
    if request.param != "as it is":
        trusted = vulkan.adapter.exact_on_normals if request.param == "flushing" else frozenset()
        pretend(exact=frozenset(), exact_on_normals=trusted)


def random_bits(type, seed):
    return np.random.default_rng(seed).integers(0, 256, COUNT * type.size, np.uint8).view(type.dtype)


def operands(type):
    """Edges; any bits; tiny sums; tiny products and quotients; sums that cancel; products that are ties."""
    random, tiny = np.random.default_rng(0), np.finfo(type.dtype).smallest_subnormal
    x, y = pairs(type)
    a, b, c = (random.normal(size=(3, 2048)) * 2.0 ** random.integers(0, 64, (3, 2048))).astype(type.dtype)
    short = (random.integers(1, 1 << type.size * 7 // 2, (2, 2048)) | 1).astype(type.dtype)
    groups = [
        (x, y, np.resize(y[:26], len(x))),
        [random_bits(type, seed) for seed in range(3)],
        (a * tiny, b * tiny, c * tiny),
        (a * tiny, b / 2**40, c * tiny),
        (a, b, -(a * b)),
        (*short, c * 2.0**-100),
    ]
    return [np.concatenate(column) for column in zip(*groups)]


@pytest.mark.parametrize("type", [f32, f64], ids=str)
def test_arithmetic_is_correctly_rounded(any_adapter, type):
    inputs = operands(type)
    expected = {text: rule(*inputs) for text, rule in EXACT.items()}
    assert_all_agree(evaluate(EXACT, type.dtype, *inputs), expected, *inputs)


@pytest.mark.parametrize("source", [f32, f64, i32, u32, i64, u64], ids=str)
def test_conversions_round_once(pretend, source):
    pretend(exact=frozenset())
    x = random_bits(source, 0)
    if source.is_float:
        ties = np.arange(0, 1 << 16, 7, dtype=np.uint16).view(np.float16).astype(source.dtype) * (
            1 + 2.0**-11
        )
        x = np.concatenate([x, ties, ties * 2.0**-125, np.nextafter(ties, np.inf)])
    else:
        x = x >> (np.arange(COUNT) % source.bits).astype(source.dtype)
    expected = {f"{to}(x)": convert(x, to).astype(np.float64) for to in (f16, bf16, f32, f64)}
    assert_all_agree(evaluate(expected, np.float64, x), expected, x)


@pytest.mark.parametrize("type", [f32, f64], ids=str)
def test_math_is_within_five_units_in_the_last_place(type):
    """The reference for f64 is the C library's own, which may be one of those units off."""
    random = np.random.default_rng(0)
    near_one = 1 + random.normal(size=COUNT) * 2.0 ** random.integers(-20, 0, COUNT)
    xs = [random_bits(type, 0), random.normal(0, 1, COUNT), random.normal(0, 40, COUNT), near_one]
    ys = [
        random_bits(type, 1),
        random.normal(0, 9, COUNT),
        np.rint(xs[2][::-1]),
        xs[2] / (near_one - 0.999999),
    ]
    xs, ys = (np.concatenate([each.astype(type.dtype) for each in column]) for column in (xs, ys))
    results = evaluate(ROUNDED, type.dtype, xs, ys)
    assert_all_agree(results, by_numpy(ROUNDED, np.float64, xs, ys), xs, ys, ulps=5)


def test_erf_is_as_good_where_its_two_polynomials_meet():
    x = np.linspace(0.95, 1.25, 1 << 16)
    assert_all_agree(evaluate(["erf(x)"], np.float64, x), {"erf(x)": numerics.erf(x)}, x, ulps=5)


@pytest.mark.parametrize("name", ["log1p", "arcsinh", "arctanh"])
def test_fast_math_does_not_let_the_driver_rearrange_a_series(name):
    x = np.float32(10.0 ** -np.arange(1, 9))
    expected = getattr(np, name)(x)
    load(f"@cube(fast_math=True)\ndef kernel(x):\n    x[UNIT_POS] = np.{name}(x[UNIT_POS])").kernel[1, 8](x)
    np.testing.assert_allclose(x, expected, rtol=1e-6)


def test_f64_division_and_roots_may_be_only_as_good_as_f32s(pretend, monkeypatch):
    """Vulkan promises no more. This driver's are made that coarse."""
    emit = Function.op

    def coarsely(f, name, type, *operands):
        result = emit(f, name, type, *operands)
        is_root = name == "ExtInst" and operands[1] == GLSL["Sqrt"]
        return (
            (result.bits & -1 << 31).bitcast(f64) if type is f64 and (is_root or name == "FDiv") else result
        )

    pretend(exact=frozenset(), exact_on_normals=frozenset())
    monkeypatch.setattr(Function, "op", coarsely)
    x, y = np.random.default_rng(0).uniform(0.01, 3, (2, 256))
    exact = {"x / y": x / y, "sqrt(x)": np.sqrt(x)}
    assert_all_agree(evaluate(exact, np.float64, x, y), exact, x, y)
    assert_all_agree(evaluate(ROUNDED, np.float64, x, y), by_numpy(ROUNDED, np.float64, x, y), x, y, ulps=5)
