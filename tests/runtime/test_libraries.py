"""Other libraries' arrays in the host's memory."""

import gc
import weakref

import numpy as np
import pytest

from cube_magic import bf16
from cube_magic.runtime.libraries import view_of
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


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda torch: torch.zeros(4).double(), TypeError, r"\.to\(torch.float32\)"),
        (lambda torch: torch.zeros(4, device="meta"), TypeError, "device `meta`"),
        (lambda torch: torch.zeros(4).to_sparse(), TypeError, "sparse"),
        (lambda torch: torch.zeros(4, dtype=torch.complex64), TypeError, "view_as_real"),
        (lambda torch: torch.zeros(4, dtype=torch.complex64).conj().imag, TypeError, "resolve_neg"),
        (lambda torch: torch.zeros(1).expand(4), ValueError, "overlap"),
    ],
)
def test_a_tensor_that_cannot_be_used(sim, torch, make, error, message):
    with pytest.raises(error, match=f"`out.*{message}"):
        kernels().poke[1, 1](make(torch), 0)


def test_a_tensor_under_vmap_is_refused(sim, torch):
    with pytest.raises(TypeError, match=r"autograd\.Function"):
        torch.vmap(lambda row: kernels().poke[1, 1](row, 0))(torch.zeros(2, 2))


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


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_their_dtypes_stand_for_ours(library):
    theirs = pytest.importorskip(library, reason=f"needs {library}")
    body = """
        held = LocalArray(T, 1)
        held[0] = 257
        out[:] = out.dtype == theirs.float32, out.dtype in (theirs.float16, T), held[0], T(x), T(259)
    """
    out = np.zeros(5, np.float32)
    kernel_of(body, "out, x, T", theirs=theirs)[1, 1](out, 257.0, theirs.bfloat16)
    assert out.tolist() == [1, 0, 256, 256, 260]
