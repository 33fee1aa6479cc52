"""Other libraries' arrays in the host's memory."""

import gc
import re
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

from cube_magic import bf16
from cube_magic import kernels as library
from cube_magic.runtime.arrays.libraries import view_of
from tests.language.kernels import kernel_of
from tests.runtime.kernels import kernels

needs_dlpack_1 = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax", reason="needs JAX")


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OldDLPack:
    def __init__(self, array):
        self.__dlpack__ = lambda stream=None: array.__dlpack__()
        self.__dlpack_device__ = array.__dlpack_device__


@needs_dlpack_1
@pytest.mark.parametrize("wrapper", [OnlyDLPack, OldDLPack])
def test_a_dlpack_array_is_written_in_place(anywhere, wrapper):
    whole = np.zeros((4, 6), np.float32)
    src = np.arange(6, dtype=np.float32).reshape(3, 2)
    kernels().copy[1, 8](wrapper(src), OnlyDLPack(whole[1:, 4:0:-2]))
    np.testing.assert_array_equal(whole[1:, 4:0:-2], 2 * src)
    assert whole.sum() == 2 * src.sum()


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f8"])
def test_dlpack_types(dtype):
    assert view_of(OnlyDLPack(np.zeros(3, dtype))).dtype == dtype


def test_a_dlpack_array_is_held_and_then_released():
    array = np.zeros(3)
    alive, view = weakref.ref(array), view_of(OnlyDLPack(array))
    del array
    gc.collect()
    assert alive() is not None
    del view
    assert alive() is None


@needs_dlpack_1
def test_dlpacks_read_only_flag_is_kept(sim):
    with pytest.raises(ValueError, match="read-only"):
        kernels().increment[1, 1](OnlyDLPack(np.frombuffer(bytes(4), np.float32)))


def test_a_producers_refusal_names_the_parameter(sim):
    with pytest.raises(TypeError, match=r"for `x`.*byte order"):
        kernels().increment[1, 1](OnlyDLPack(np.zeros(1, ">f4")))


def test_torch_tensors_are_written_in_place(anywhere, torch):
    k = kernels()
    src = torch.arange(6.0, requires_grad=True).reshape(2, 3).T
    dst = torch.zeros(3, 4)
    k.copy[1, 8](src, dst[:, 1:3])
    assert torch.equal(dst[:, 1:3], 2 * src) and dst.sum() == 30
    halves = torch.full((4,), 2.5, dtype=torch.bfloat16)
    k.increment[1, 4](halves)
    assert halves.tolist() == [3.5] * 4 and view_of(OnlyDLPack(halves)).dtype == bf16.dtype
    with torch.inference_mode():
        k.increment[1, 4](torch.zeros(4))
    k.increment[1, 4](torch.zeros(0))


def test_a_tensor_and_its_numpy_view_alias(sim, torch):
    tensor, seen = torch.zeros(4), np.zeros(1, np.float32)
    kernels().reread[1, 1](tensor, tensor.numpy()[1:], seen)
    assert seen[0] == 7


def test_autograd_knows_what_a_kernel_overwrote(sim, torch):
    k, x = kernels(), torch.ones(4, requires_grad=True)
    y = x.exp()
    k.scale[1, 4](y, torch.zeros(4))
    y.sum().backward(retain_graph=True)
    with torch.no_grad():
        k.increment[1, 4](y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def follow(error, **names):
    """Runs the first code that a refusal suggests, on the array `a`."""
    code = re.search(r"(?:Pass|with) [^`]*`([^`]+)`", str(error.value))[1]
    return eval("a" * code.startswith(".") + code, {"np": np, **names})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda torch, x: x.double(),
        lambda torch, x: torch.sparse_coo_tensor([[0, 1, 1]], [1.0, 1.0, 1.0]),
        lambda torch, x: x[None].to_sparse_csr(),
        lambda torch, x: torch.nested.nested_tensor([x]),
        lambda torch, x: torch.nested.nested_tensor([x], layout=torch.jagged),
        lambda torch, x: torch.tensor(1 - 2j).conj(),
        lambda torch, x: (-1j * x).conj().imag,
        lambda torch, x: x.to(torch.float8_e4m3fn),
        lambda torch, x: torch.quantize_per_tensor(x, 1.0, 0, torch.qint8),
        lambda torch, x: torch.masked.masked_tensor(x, x < 2),
    ],
)
def test_the_cure_for_a_tensor_that_cannot_be_used_runs(sim, torch, make):
    a, out = make(torch, torch.tensor([1.0, 2.0])), np.zeros(2, np.float32)
    with pytest.raises(TypeError, match="for `x") as error:
        kernels().scale[1, 2](a, out)
    kernels().scale[1, 2](follow(error, a=a, torch=torch, value=2).reshape(2), out)
    assert out.tolist() == [2, 4]


def test_a_tensor_that_cannot_be_written(sim, torch):
    with pytest.raises(TypeError, match=r"`out.*device `meta`.*Make it on the CPU"):
        kernels().poke[1, 1](torch.zeros(4, device="meta"), 0)
    with pytest.raises(ValueError, match=r"`out.*overlap"):
        kernels().poke[1, 1](torch.zeros(1).expand(4), 0)


@pytest.mark.parametrize(
    ("make", "first"),
    [
        (lambda jax: jax.random.key(7), 0),
        (lambda jax: jax.numpy.full(2, 3, "int4"), 3),
        (lambda jax: jax.numpy.full(2, 3, "float8_e5m2"), 3),
    ],
)
def test_the_cure_for_a_jax_array_that_cannot_be_used_runs(sim, jax, make, first):
    k, out = kernel_of("out[0] = x[0]", "out, x"), np.ones(1, np.float32)
    with jax.default_device(jax.devices("cpu")[0]):
        with pytest.raises(TypeError, match="for `x") as error:
            k[1, 1](out, a := make(jax))
        k[1, 1](out, follow(error, a=a, jax=jax))
    assert out[0] == first


def test_an_array_that_never_changes_is_not_written_through_a_wrapper(sim, jax):
    x = jax.device_put(np.ones(4, np.float32), jax.devices("cpu")[0])
    with pytest.raises(ValueError, match="read-only"):
        kernels().increment[1, 4](OnlyDLPack(x))
    assert x.tolist() == [1] * 4


def test_an_old_dlpack_array_is_written_through_pytorch(sim, torch):
    a = OldDLPack(x := np.ones(4, np.float32))
    with pytest.raises(ValueError, match=r"before 1\.0.*`torch.from_dlpack\(a\)`"):
        kernels().increment[1, 4](a)
    kernels().increment[1, 4](torch.from_dlpack(a))
    assert x.tolist() == [2] * 4


class Gappy(np.ndarray):
    """As astropy's masked arrays, it is no `numpy.ma.MaskedArray`."""

    mask = np.array([False, True])

    def filled(self, value):
        return np.where(self.mask, value, self)


class Nullable(OnlyDLPack):
    """As an Arrow array."""

    null_count = 1

    def fill_null(self, value):
        return np.float32([1, value])


class Labelled:
    """As xarray's."""

    data = property(lambda self: np.ma.masked_array(np.float32([1, 9]), [False, True]))

    def __array__(self):
        return self.data.data


def lazy():
    return pytest.importorskip("dask.array", reason="needs Dask").from_array(Labelled().data, asarray=False)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Labelled().data,
        lambda: np.float32([1, 9]).view(Gappy),
        lambda: Nullable(np.float32([1, 9])),
        Labelled,
        lazy,
    ],
)
def test_a_masked_array_of_any_library_is_refused_with_its_own_cure(sim, make):
    a, out = make(), np.zeros(2, np.float32)
    calls = [library.sum, lambda a: kernels().scale[1, 2](a, out), lambda a: kernels().put[1, 1](out, a)]
    for call in calls:
        with pytest.raises(TypeError, match="would not see its mask") as error:
            call(a)
    assert library.sum(follow(error, a=a, value=np.float32(2))) == 3


def test_what_only_looks_masked_is_not(sim):
    @dataclass(frozen=True)
    class Bits:
        mask: int

    class WithALabel(Labelled):
        data = property(lambda self: np.zeros(2))

        def __getattr__(self, name):
            return np.ones(2) if name == "mask" else object.__getattribute__(self, name)

    with pytest.raises(TypeError, match=r"np\.asarray\(a\)"):
        library.sum(WithALabel())
    x, out = np.float32([1, 2]).view(Gappy), np.zeros(1, np.float32)
    x.mask = None
    kernel_of("out[0] = x[1] + bits.mask", "out, x, bits")[1, 1](out, x, Bits(3))
    assert out[0] == 5


@dataclass(frozen=True)
class Layer:
    scales: object


@pytest.mark.parametrize("name", ["numpy", "torch", "jax.numpy"])
@pytest.mark.parametrize("wrap", [lambda a: (1, (a,)), lambda a: [a], lambda a: {"a": a}, Layer])
def test_an_array_inside_a_compile_time_argument_is_refused(sim, name, wrap):
    array = pytest.importorskip(name, reason=f"needs {name}").ones(2)
    with pytest.raises(TypeError, match=r"for `value`.*a parameter of its own"):
        kernels().put[1, 1](np.zeros(1), wrap(array))


def test_jax_arrays_are_inputs_only(anywhere, jax):
    k, out = kernels(), np.zeros(4, np.float32)
    x = jax.device_put(np.arange(4, dtype=np.float32), jax.devices("cpu")[0])
    k.scale[1, 4](x + 1, out)
    assert out.tolist() == [2, 4, 6, 8]
    k.put[1, 1](out, np.float32(view_of(x.astype("bfloat16")).numpy()[3]))
    assert out[0] == 3
    with pytest.raises(ValueError, match="a JAX array never changes"):
        k.increment[1, 4](x)
    with pytest.raises(TypeError, match="being traced"):
        jax.jit(lambda traced: k.scale[1, 4](traced, out))(x)


@pytest.mark.parametrize("name", ["torch", "jax.numpy"])
def test_their_dtypes_stand_for_ours(name):
    theirs = pytest.importorskip(name, reason=f"needs {name}")
    body = """
        held = LocalArray(T, 1)
        held[0] = 257
        out[:] = out.dtype == theirs.float32, out.dtype in (theirs.float16, T), held[0], T(x), T(259)
    """
    out = np.zeros(5, np.float32)
    kernel_of(body, "out, x, T", theirs=theirs)[1, 1](out, 257.0, theirs.bfloat16)
    assert out.tolist() == [1, 0, 256, 256, 260]
