"""Each library's arrays as views, with no copy. A library is looked at only once the user has imported it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from cube_magic import forking
from cube_magic.ir.types import BF16, SCALAR_OF_DTYPE
from cube_magic.runtime.arrays import cuda, dlpack, masks
from cube_magic.runtime.arrays.views import View, contiguous_strides
from cube_magic.runtime.errors import ArgumentTypeError

Reader = Callable[[Any], View]


def view_of(value: object) -> View | None:
    """None for what is not an array. For an array that cannot be used, the error is a clause about it."""
    reader, is_plain = _reader_of(type(value))  # type: ignore[arg-type]
    if reader is None and not isinstance(value, type | np.generic):
        reader = next((read for name, read in _PROTOCOLS if hasattr(value, name)), None)
    if reader is None:
        if hasattr(type(value), "__array__") and not isinstance(value, np.generic):
            masks.refuse_masked_contents(value)
        return None
    if not is_plain and masks.has_mask(value):
        raise masks.refusal(value)
    return reader(value)


def is_array(value: object) -> bool:
    """Of any library, whether or not a kernel could take it. A constant may convert to an array too."""
    kind: Any = type(value)
    if _reader_of(kind)[0] or (hasattr(kind, "__array__") and kind.__hash__ is None):
        return True
    return any(hasattr(kind, name) for name, _ in _PROTOCOLS) and not isinstance(value, np.generic)


def is_plain(kind: type) -> bool:
    """Whether it is a library's own class, whose meaning no attribute of an instance changes."""
    return _reader_of(kind)[1]


def register(kind: type, reader: Reader) -> None:
    """For a device's own class of arrays."""
    _CLASSES.append((kind.__module__, kind.__name__, reader))


@functools.lru_cache(maxsize=256)
def _reader_of(kind: type) -> tuple[Reader | None, bool]:
    for module, name, reader in _CLASSES:
        known = getattr(sys.modules.get(module), name, ())
        if issubclass(kind, known):
            return reader, kind is known
    return None, False


def _from_numpy(array: np.ndarray[Any, Any]) -> View:
    return View(
        array,
        array.ctypes.data,
        array.dtype,
        array.shape,
        array.strides,
        array.flags.writeable,
        library="numpy",
    )


def _from_cupy(array: Any) -> View:
    gpu = array.data.device_id
    stream = cuda.cupy_stream(gpu)
    return View(array, array.data.ptr, array.dtype, array.shape, array.strides, True, gpu, stream, "cupy")


@functools.cache
def pytorch() -> SimpleNamespace:
    """Our own modules for PyTorch, which import it."""
    with forking.deferred:
        from cube_magic.runtime.arrays.pytorch import autograd, tensors
    return SimpleNamespace(autograd=autograd, tensors=tensors)


def _from_torch(tensor: Any) -> View:
    view: View = pytorch().tensors.view_of(tensor)
    return view


def _from_fx_proxy(proxy: Any) -> View:
    raise ArgumentTypeError(f"it is being traced and has no memory yet. {pytorch().tensors.IN_A_CUSTOM_OP}")


def _from_jax(array: Any) -> View:
    if array.is_deleted():
        raise ArgumentTypeError(
            "it was deleted, or donated to a jitted function. Pass that function's result"
        )
    if len(array.devices()) > 1:
        raise ArgumentTypeError(
            "it is spread over several devices. Pass one part, such as `.addressable_shards[0].data`"
        )
    if not isinstance(array.dtype, np.dtype):
        raise ArgumentTypeError("it holds random keys. Pass `jax.random.key_data(a)`")
    if array.dtype not in SCALAR_OF_DTYPE and array.dtype.kind != "c":
        wider = "int8" if "int" in array.dtype.name else "float32"
        raise ArgumentTypeError(f"the language has no type for {array.dtype}. Pass `.astype('{wider}')`")
    view = _from_dlpack(array)
    view.writable, view.library = False, "jax"
    return view


def _from_tracer(tracer: Any) -> View:
    raise ArgumentTypeError(
        "it is being traced and has no memory yet. Launch outside `jax.jit` and `jax.grad`"
    )


def _from_dlpack(array: Any) -> View:
    kind, number = dlpack.device_of(array)
    if kind in dlpack.HOST_DEVICES:
        return dlpack.read(array, None, None)
    if kind not in dlpack.CUDA_DEVICES:
        raise ArgumentTypeError(f"it is on DLPack's device type {int(kind)}, neither the host nor a CUDA GPU")
    with cuda.using(number):
        return dlpack.read(array, number, cuda.cupy_stream(number))


def _from_cuda_interface(array: Any) -> View:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise masks.refusal(array)
    dtype = np.dtype(interface["typestr"])
    if dtype == "V2" and "bfloat16" in str(getattr(array, "dtype", "")):
        dtype = BF16.dtype
    address, read_only = interface["data"]
    shape = tuple(interface["shape"])
    strides = tuple(interface.get("strides") or contiguous_strides(shape, dtype.itemsize))
    stream = interface.get("stream")
    gpu = cuda.gpu_holding(address)
    return View(array, address, dtype, shape, strides, not read_only, gpu, 0 if stream == 1 else stream)


_CLASSES: list[tuple[str, str, Reader]] = [
    ("numpy", "ndarray", _from_numpy),
    ("cupy", "ndarray", _from_cupy),
    ("torch.nn", "Parameter", _from_torch),
    ("torch", "Tensor", _from_torch),
    ("torch.fx", "Proxy", _from_fx_proxy),
    ("jax.core", "Tracer", _from_tracer),
    ("jax", "Array", _from_jax),
]
# The CUDA array interface goes first because it names the producer's stream.
_PROTOCOLS: tuple[tuple[str, Reader], ...] = (
    ("__cuda_array_interface__", _from_cuda_interface),
    ("__dlpack__", _from_dlpack),
)
