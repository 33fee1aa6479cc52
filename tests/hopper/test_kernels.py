"""The library's Hopper kernels, on ragged shapes."""

from dataclasses import replace

import numpy as np
import pytest

from cube_magic import bf16, f16, kernels
from cube_magic.backends.cuda import nvrtc
from cube_magic.ir.hopper import HOPPER
from cube_magic.ir.parser import parse_kernel
from cube_magic.ir.printer import print_kernel
from cube_magic.ir.types import I64
from cube_magic.kernels import hopper as launchers
from cube_magic.kernels.arrays import Operand
from cube_magic.kernels.destination import Destination
from cube_magic.kernels.device.hopper_attention import UNITS, attention_on_hopper
from cube_magic.kernels.device.hopper_matmul import matmul_on_hopper
from cube_magic.pipeline import compile_kernel, verifier
from cube_magic.runtime import devices
from cube_magic.runtime.launch.interception import Interceptor
from cube_magic.simulator import simulate
from cube_magic.targets import TARGETS
from tests.cuda.support import needs_nvrtc
from tests.hopper.support import whole_numbers


@pytest.fixture
def chosen(hopper, monkeypatch):
    """The library takes the simulator for a Hopper GPU. Gives the names of the kernels that have been launched."""
    if hopper == "sim":
        monkeypatch.setattr(devices.named("sim"), "target", HOPPER, raising=False)
    with Interceptor() as watch:
        yield lambda: {function.name for function in watch.calls}


def normal(*shape, dtype=bf16):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def softmax_product(q, k, v, causal):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]))
    weights = np.tril(weights) if causal else weights
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"), [(1, 1, 1, f16), (70, 130, 75, bf16), (300, 329, 520, f16)]
)
def test_matmul(chosen, m, k, n, dtype):
    a, b = whole_numbers((m, k), dtype), whole_numbers((k, n), dtype, 1)
    assert (kernels.matmul(a, b) == (a.astype(np.float32) @ b.astype(np.float32)).astype(dtype)).all()
    assert "matmul_on_hopper" in chosen()


@pytest.mark.parametrize("pipeline", launchers.PIPELINES)
def test_each_pipeline(hopper, pipeline):
    a, b, out = whole_numbers((200, 456), f16), whole_numbers((456, 264), f16, 1), np.zeros((200, 264), f16)
    matmul_on_hopper[2, pipeline.units](a, b, out, pipeline)
    assert (out == a.astype(np.float32) @ b).all()


@pytest.mark.parametrize(
    ("count", "length", "depth", "width", "causal"),
    [(1, 1, 8, 8, False), (130, 530, 128, 100, False), (390, 390, 50, 64, True), (300, 140, 64, 24, True)],
)
def test_attention(chosen, count, length, depth, width, causal):
    q, k, v = normal(2, count, depth), normal(2, length, depth), normal(2, length, width)[::-1].copy()
    out = kernels.attention(q, k, v, causal)
    np.testing.assert_allclose(out.astype(np.float64), softmax_product(q, k, v, causal), atol=2e-2)
    assert "attention_on_hopper" in chosen()


def test_heads_that_share_their_keys(chosen):
    q, k = normal(2, 9, 16), np.broadcast_to(normal(20, 16), (2, 20, 16))
    out = kernels.attention(q, k, k)
    np.testing.assert_allclose(out.astype(np.float64), softmax_product(q, k, k, False), atol=2e-2)
    assert "attention_on_hopper" in chosen()


@pytest.mark.parametrize(("arch", "step"), [("sm_89", 1), ("sm_100", 1), ("sm_90", -1)])
def test_other_gpus_and_backward_strides_get_other_kernels(arch, step):
    assert not launchers.takes(Destination(None, (TARGETS[arch],)), Operand(normal(8, 8)[::step]))


def launches():
    pipeline = launchers.PIPELINES[0]
    return {
        "matmul": (
            matmul_on_hopper,
            pipeline.units,
            (normal(130, 328), normal(328, 264), normal(130, 264), pipeline),
        ),
        "attention": (attention_on_hopper, UNITS, (*(normal(1, n, 128) for n in (140, 400, 401, 141)), 0.1)),
    }


@pytest.fixture(params=launches())
def launch(request):
    return launches()[request.param]


def outputs(kernel, arguments, **options):
    values = {p.name: np.copy(x) if np.ndim(x) else x for p, x in zip(kernel.params, arguments)}
    simulate(kernel, (2, 1, 1), values, **options)
    return values["out"]


def test_check_finds_nothing(launch):
    kernel, units, arguments = launch
    report = kernel.check[2, units](*arguments)
    assert not report.findings and not report.bank_conflicts and not report.notes


def test_the_ir_is_sound_at_each_stage_and_planes_may_run_in_any_order(launch):
    kernel, units, arguments = launch
    compiled = kernel.options(cube_dim=units).compile(*arguments)
    final = compile_kernel(kernel._original, compiled._variant.specialisation, verifier).kernel
    assert print_kernel(parse_kernel(print_kernel(final))) == print_kernel(final)
    assert not compiled.warnings

    assert (outputs(final, arguments, shuffle=1, guard_arena=True) == outputs(final, arguments)).all()


def test_a_wide_index_changes_nothing(launch):
    kernel, units, arguments = launch
    narrow = kernel.options(cube_dim=units).compile(*arguments)
    wide = compile_kernel(
        kernel._original, replace(narrow._variant.specialisation, index_type=I64), verifier
    ).kernel
    assert (outputs(wide, arguments) == outputs(narrow._variant.kernel, arguments)).all()


@needs_nvrtc
def test_ptxas_keeps_the_products_asynchronous_and_the_registers_as_set(launch):
    kernel, units, arguments = launch
    compiled = kernel.options(cube_dim=units).compile(*arguments)
    _, log = nvrtc._compile(
        compiled.cuda_source, nvrtc.flags(HOPPER, compiled._variant.kernel.fast_math), "CUBIN"
    )
    assert "C75" not in log and "Used 168 registers" in log
    assert "check[" not in compiled.ir
