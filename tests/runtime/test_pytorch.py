"""Launches under autograd, PyTorch's tracers and `torch.compile`, by the slow path and by a fast path."""

import dataclasses
import io
import subprocess
import sys

import pytest

from cube_magic import kernels as library
from cube_magic import synchronize
from cube_magic.runtime.arrays import libraries
from cube_magic.runtime.launch import launcher
from tests.language.kernels import kernel_of
from tests.runtime.kernels import kernels

torch = pytest.importorskip("torch", reason="needs PyTorch")
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated", "ignore::torch.jit.TracerWarning")

NO_GRADIENT = r"kernel `\w+`.*has no gradient"


@pytest.fixture(params=["host", "stand-in", pytest.param("cuda", marks=pytest.mark.gpu)])
def scale(request, monkeypatch):
    """`scale(x, out)` doubles four floats and gives `out`. On a GPU it has learnt a fast path for plain tensors."""
    if request.param == "host":
        monkeypatch.setenv("CUBE_BACKEND", "sim")
    elif request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("needs PyTorch with CUDA")
        torch.set_default_device("cuda")
        request.addfinalizer(lambda: torch.set_default_device(None))
    else:
        request.getfixturevalue("fake")
        tensors = libraries.pytorch().tensors
        read = tensors.view_of
        monkeypatch.setattr(tensors, "view_of", lambda x: dataclasses.replace(read(x), gpu=0, stream=0))
        monkeypatch.setattr(tensors, "stream_reader", lambda: lambda gpu: 0)
    kernel = kernels().scale

    def scale(x, out=None):
        out = torch.zeros_like(x) if out is None else out
        kernel[1, 4](x, out)
        synchronize()
        return out

    scale(torch.ones(4))
    scale.has_fast_paths = request.param != "host"
    return scale


def weights(*shape):
    return torch.ones(shape or 4, requires_grad=True)


def as_a_function(scale):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return scale(x)

        @staticmethod
        def setup_context(context, inputs, output):
            pass

        @staticmethod
        def backward(context, gradient):
            return Scale.apply(gradient.contiguous())

        jvp = backward

        @staticmethod
        def vmap(info, axes, x):
            return torch.stack([Scale.apply(row) for row in x.unbind(axes[0])]), 0

    return Scale.apply


def as_a_custom_op(scale):
    op = torch.library.custom_op("cube_test::scale", scale, mutates_args=(), schema="(Tensor x) -> Tensor")
    op.register_fake(torch.empty_like)
    op.register_autograd(lambda context, gradient: op(gradient.contiguous()))
    return torch.ops.cube_test.scale.default, op


def shrunk(size):
    whole = torch.ones(8)
    part = whole[4:]
    whole.untyped_storage().resize_(size)
    return part


def fake_slice():
    with torch._subclasses.FakeTensorMode():
        return torch.ones(8)[4:]


def wrapper_slice():
    from torch.testing._internal.two_tensor import TwoTensor

    return TwoTensor(torch.ones(8), torch.ones(8))[4:]


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: shrunk(0), "holds 0 bytes of the 32"),
        (lambda: shrunk(28), "holds 28 bytes of the 32"),
        (fake_slice, "no memory.*custom_op"),
        (wrapper_slice, "no memory.*TwoTensor wraps"),
        (lambda: torch._efficientzerotensor(8)[4:], "no memory"),
        (lambda: torch._neg_view(torch.ones(4)), "resolve_neg"),
    ],
)
def test_a_tensor_whose_storage_lacks_its_values_is_refused(scale, make, says):
    with pytest.raises(TypeError, match=f"for `x.*{says}"):
        scale(make(), torch.zeros(4))
    with pytest.raises(TypeError, match=f"for `out.*{says}"):
        scale(torch.zeros(4), make())
    assert scale(shrunk(32)).tolist() == [2] * 4


def test_a_fast_path_is_not_taken_by_a_tensor_of_another_kind(scale):
    ramp = torch.arange(12.0)
    for x in (ramp[:8:2], ramp[4:8], ramp[4:5].expand(4), ramp[:1], ramp[::12], ramp[:3], ramp[:0]):
        assert torch.equal(scale(x), 2 * x)
    for x in (ramp.int(), ramp.view(3, 4), ramp[0], ramp.to_sparse(), ramp.to("meta"), None):
        with pytest.raises(TypeError, match="for `x"):
            scale(x, torch.zeros(4))


def test_a_fast_path_looks_for_the_mask_of_a_subclass(scale):
    class Gappy(torch.Tensor):
        mask = None

    x, weight = torch.ones(4).as_subclass(Gappy), torch.nn.Parameter(torch.ones(4))
    scale(x, torch.zeros(4))
    x.mask = weight.mask = torch.ones(4, dtype=torch.bool)
    with pytest.raises(TypeError, match="its mask"):
        scale(x, torch.zeros(4))
    assert scale(weight).tolist() == [2] * 4


def through_a_view(scale, w):
    out = torch.zeros(2, 4)
    scale(w, out[1])
    return out


def through_rows(scale, w):
    out = torch.zeros(2, 4)
    for row in out:
        scale(w, row)
    return out


def through_chunks(scale, w):
    first, second = torch.zeros(8).chunk(2)
    scale(w, first)
    scale(first, second)
    return first + second


@pytest.mark.parametrize(
    "forward",
    [
        lambda scale, w: scale(w),
        lambda scale, w: scale(y := w + 0, y),
        lambda scale, w: scale(torch.ones(4), w + 0),
        lambda scale, w: scale(w, weights()),
        lambda scale, w: scale(scale(w[:])),
        lambda scale, w: torch.vmap(lambda row: row * scale(w))(torch.ones(2, 4)),
        through_a_view,
        through_rows,
        through_chunks,
    ],
    ids=[
        "output",
        "in place",
        "overwritten",
        "into a leaf",
        "twice",
        "beside vmap",
        "view",
        "rows",
        "chunks",
    ],
)
def test_a_backward_pass_that_reaches_a_kernel_raises(scale, forward):
    for _ in range(2):
        y = forward(scale, w := weights())
        assert y.max() >= 2
        with pytest.raises(RuntimeError, match=NO_GRADIENT):
            (y.sum() + w.sum()).backward()


@pytest.mark.parametrize("make", [weights, lambda: weights() + 1], ids=["leaf", "result"])
def test_a_gradient_of_one_input_finds_the_kernel_in_a_buffer_that_is_used_again(scale, make):
    first, second, out = make(), make(), torch.zeros(4)
    node = scale(first, out).grad_fn
    assert scale(first, out).grad_fn is node, "the graph grew"
    with pytest.raises(RuntimeError, match=NO_GRADIENT):
        torch.autograd.grad(scale(second, out).sum() + second.sum(), second)


def test_a_kernel_that_updates_a_parameter_blocks_only_its_other_outputs(sim):
    step = kernel_of("moment[0] += w[0]; w[0] -= moment[0] / 2", "w, moment")
    w, moment = weights(1), torch.zeros(1)
    for _ in range(2):
        step[1, 1](w, moment)
        assert torch.autograd.grad(3 * w, w)[0] == 3
        with pytest.raises(RuntimeError, match=NO_GRADIENT):
            torch.autograd.grad(moment + w, w)


def test_a_backward_pass_that_avoids_the_kernel_works(scale):
    w, leaf = weights(), weights()
    scale(w)
    scale(w, w)
    scale(w, leaf)
    with torch.no_grad():
        constant = scale(w)
        scale(w, leaf)
    (w * constant + leaf + scale(w.detach())).sum().backward()
    assert w.grad.tolist() == [4] * 4 and leaf.grad.tolist() == [1] * 4
    torch.save(leaf, io.BytesIO())


def test_launches_under_autograd_keep_to_their_fast_path(scale, monkeypatch):
    scale(w := weights())
    slow_paths, bind = [], launcher.bind
    monkeypatch.setattr(launcher, "bind", lambda *args: slow_paths.append(1) or bind(*args))
    assert scale(w).requires_grad and not scale(torch.ones(4)).requires_grad
    assert len(slow_paths) == (0 if scale.has_fast_paths else 2)


def test_a_function_or_a_custom_op_gives_the_gradient(scale):
    op, _definition = as_a_custom_op(scale)
    for forward in (op, as_a_function(scale)):
        forward(w := weights()).sum().backward()
        assert w.grad.tolist() == [2] * 4


@pytest.mark.parametrize(
    "call",
    [
        *(library.transpose, library.softmax, library.sum, library.cumsum, library.blur),
        lambda w: library.sort(w)[0],
        lambda w: library.layer_norm(torch.ones(2, 3), torch.ones(3), w[0]),
        lambda w: library.matmul(torch.ones(3, 2), w),
        lambda w: library.attention(torch.ones(2, 3), w, torch.ones(2, 3)),
    ],
)
def test_the_librarys_results_have_no_gradient(sim, call):
    with torch.no_grad():
        expected = call(w := weights(2, 3))
    result = call(w)
    assert torch.equal(result, expected) and not expected.requires_grad
    with pytest.raises(RuntimeError, match=NO_GRADIENT):
        (result.sum() + w.sum()).backward()


def exported(function, x):
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, x: function(x)})()
    return torch.export.export(module, (x,), strict=False).module()


def by_make_fx(**options):
    from torch.fx.experimental.proxy_tensor import make_fx

    return lambda function, x: make_fx(function, **options)(x)


TRACERS = {
    "jit": torch.jit.trace,
    "make_fx": by_make_fx(),
    "before dispatch": by_make_fx(pre_dispatch=True),
    "symbolic sizes": by_make_fx(tracing_mode="symbolic"),
    "export": exported,
    "fx": lambda function, x: torch.fx.symbolic_trace(function),
}


@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_tracer_is_refused_and_takes_a_custom_op(scale, trace):
    op, _definition = as_a_custom_op(scale)
    assert trace(lambda x: op(x), torch.ones(4))(torch.full((4,), 5.0)).tolist() == [10] * 4
    for function in (lambda x: scale(x), lambda x: library.sum(x)):
        with pytest.raises(TypeError, match="custom_op"):
            trace(function, torch.ones(4))


def test_a_jit_trace_keeps_a_function_and_learns_no_fast_path_from_it(scale):
    function = as_a_function(scale)
    assert torch.jit.trace(lambda x: function(x), torch.ones(4))(torch.full((4,), 5.0)).tolist() == [10] * 4
    with pytest.raises(TypeError, match="custom_op"):
        torch.jit.trace(lambda x: scale(x), torch.ones(4))


def tangent_of(function):
    from torch.autograd import forward_ad

    with forward_ad.dual_level():
        function(torch.ones(4))
        return forward_ad.unpack_dual(function(forward_ad.make_dual(torch.ones(4), torch.ones(4)))).tangent


@pytest.mark.parametrize(
    "transformed",
    [
        lambda f: torch.vmap(f)(torch.ones(2, 4))[1],
        lambda f: torch.func.grad(lambda x: f(x).sum())(torch.ones(4)),
        lambda f: torch.func.jvp(f, (torch.ones(4),), (torch.ones(4),))[1],
        tangent_of,
    ],
    ids=["vmap", "grad", "jvp", "dual"],
)
def test_a_transform_is_refused_and_takes_a_function(scale, transformed):
    assert transformed(as_a_function(scale)).tolist() == [2] * 4
    with pytest.raises(TypeError, match=r"autograd\.Function"):
        transformed(scale)


def test_functionalization_is_refused_and_takes_a_custom_op(scale):
    op, _definition = as_a_custom_op(scale)
    assert torch.func.functionalize(op)(torch.ones(4)).tolist() == [2] * 4
    with pytest.raises(TypeError, match="custom_op"):
        torch.func.functionalize(scale)(torch.ones(4))


COMPILED = """
import importlib.util, sys
import numpy as np
from cube_magic import *
from cube_magic import kernels

def offset():
    return np.arange(2.0).sum()

def make(factor):
    @cube(backend="sim" if sys.argv[1] == "cpu" else "cuda")
    def scale(x, out):
        out[ABSOLUTE_POS] = x[ABSOLUTE_POS] * factor + offset()
    return scale

many, on_host = [make(n) for n in range(10)], np.zeros(4)
tuned = autotune(cube_dim=[2, 4], quiet=True)(make(3))

import torch

class Layer(torch.nn.Module):
    @cube(backend="sim" if sys.argv[1] == "cpu" else "cuda")
    def copy(self, x, out):
        out[ABSOLUTE_POS] = x[ABSOLUTE_POS]

    def forward(self, x):
        self.copy[1, 4](x, out := torch.empty_like(x))
        return out

layer = Layer()

@torch.compile(backend="eager")
def f(x):
    y, z = torch.empty_like(x), torch.empty_like(x)
    many[0].options(cube_dim=4).over(len(x))(on_host, on_host)
    for kernel in many:
        kernel[1, 4](x, y)
    many[-1][lambda c: len(c.x) // 4, 4](x, y)
    tuned[lambda c: 4 // c.cube_dim](y + 1, z)
    return kernels.sum(layer(z)) + 1

# CuPy has a lazy module, on which Dynamo fails if it is led to read `sys.modules`.
spec = importlib.util.find_spec("mailbox")
spec.loader = importlib.util.LazyLoader(spec.loader)
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])

print(*(int(f(torch.full((4,), n, device=sys.argv[1]))) for n in (1.0, 2.0)), on_host[0])
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_first_launches_under_torch_compile_run_between_its_graphs_in_silence(tmp_path, device):
    (script := tmp_path / "script.py").write_text(COMPILED)
    done = subprocess.run([sys.executable, script, device], capture_output=True, text=True, check=False)
    assert done.stdout == "137 245 1.0\n" and "_dynamo" not in done.stderr, done.stderr
