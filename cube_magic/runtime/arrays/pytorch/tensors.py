"""A tensor as a view, where its memory holds its values and no tracer would lose the launch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from cube_magic.ir.types import BF16, SCALAR_OF_DTYPE
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.errors import ArgumentTypeError

IN_A_CUSTOM_OP = "Launch from inside a `torch.library.custom_op`"

count_dispatch_modes: Callable[[], int] = torch._C._len_torch_dispatch_stack


def view_of(tensor: Any) -> View:
    if is_recorded():
        raise ArgumentTypeError(f"PyTorch is tracing, and would leave the kernel out. {IN_A_CUSTOM_OP}")
    _require_dense(tensor)
    dtype = _numpy_dtype(tensor.dtype)
    if dtype is None:
        raise ArgumentTypeError(f"the language has no type for {tensor.dtype}. Pass {_retyped(tensor)}")
    held = _bytes_held(tensor)
    gpu = tensor.get_device() if tensor.is_cuda else None
    stream = None if gpu is None else stream_reader()(gpu)
    shape, strides = tuple(map(int, tensor.shape)), tuple(step * dtype.itemsize for step in tensor.stride())
    view = View(tensor, tensor.data_ptr(), dtype, shape, strides, True, gpu, stream, "torch")
    needed = tensor.storage_offset() * dtype.itemsize + view.stop - view.start
    if view.nbytes and held < needed:
        raise ArgumentTypeError(
            f"its storage was freed or shrunk, and holds {held:,} bytes of the {needed:,} that it needs. "
            "Launch while it has its memory"
        )
    return view


def is_recorded() -> bool:
    """Whether a tracer is noting PyTorch's own ops. It rests while a custom op runs."""
    if torch._C._is_tracing():
        # A trace keeps an `autograd.Function` as a call of its Python. That is where forward AD is off.
        return bool(torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
    proxy = torch._C._TorchDispatchModeKey.PROXY
    return bool(torch._C._get_dispatch_mode(proxy) or torch._ops._get_dispatch_mode_pre_dispatch(proxy))


def _require_dense(tensor: Any) -> None:
    if tensor.is_meta:
        problem = "it is on the device `meta`, and has no values. Make it on the CPU or a GPU"
    elif not (tensor.is_cuda or tensor.is_cpu):
        problem = f"it is on the device `{tensor.device}`. Pass `.cpu()` or `.cuda()`"
    elif tensor.is_nested:
        problem = "it is a nested tensor. Pass `.to_padded_tensor(0)`"
    elif tensor.layout is not torch.strided:
        problem = f"its layout is {tensor.layout}. Pass `.to_dense()`"
    elif tensor.is_neg():
        problem = "its memory holds the negatives of its values. Pass `.resolve_neg()`"
    else:
        return
    raise ArgumentTypeError(problem)


@functools.cache
def _numpy_dtype(dtype: Any) -> np.dtype[Any] | None:
    name = str(dtype).removeprefix("torch.")
    if name == "bfloat16":
        return BF16.dtype
    return np.dtype(name) if name in np.sctypeDict and np.dtype(name) in SCALAR_OF_DTYPE else None


def _retyped(tensor: Any) -> str:
    if tensor.is_complex():
        return "`torch.view_as_real(a.resolve_conj())`"
    if tensor.is_quantized:
        return "`.dequantize()`"
    bits = f"its bits as `.view(torch.uint{8 * tensor.itemsize})`"
    return f"`.float()`, or {bits}" if str(tensor.dtype).startswith("torch.float8") else bits


def _bytes_held(tensor: Any) -> int:
    """The tensor's own address does not tell: it may be an offset from a storage that is not there."""
    try:
        storage = tensor.untyped_storage()
        held: int = storage.nbytes()
        if storage.device.type != "meta" and (storage.data_ptr() or not held):
            return held
    except RuntimeError:  # PyTorch's way to say that there is none
        pass
    if isinstance(tensor, torch._subclasses.FakeTensor) or torch._is_functional_tensor(tensor):
        cure = IN_A_CUSTOM_OP
    elif torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        cure = (
            "Under `torch.func`, launch from inside a `torch.autograd.Function` with a rule for the transform"
        )
    else:
        cure = f"Pass a plain tensor, such as one that this {type(tensor).__name__} wraps"
    raise ArgumentTypeError(f"it has no memory of its own. {cure}")


def stream_reader() -> Callable[[int], int]:
    """What Triton and PyTorch's own compiler call: `torch.cuda.current_stream` costs as much as a launch."""
    reader: Callable[[int], int] = torch._C._cuda_getCurrentRawStream
    return reader


def can_guard() -> bool:
    """False where this launch was let through for a reason that a `guard` would not see."""
    return not torch._C._is_tracing() and forward_ad._current_level < 0


def guard(tensors: Sequence[Any]) -> Callable[..., bool]:
    """Tests in one call that as many others are like these, in all but their memory, extents and outer strides.

    That is their class, dtype, device, rank, last stride and `requires_grad`, and the dispatch keys in force:
    those of a layout, a negated view, a `torch.func` transform, `jit.trace` and `export`.
    """
    guards = torch._C._dynamo.guards.TensorGuards(
        *tensors,
        dynamic_dims_sizes=[[None] * each.dim() for each in tensors],
        dynamic_dims_strides=[[*[None] * (each.dim() - 1), *each.stride()[-1:]] for each in tensors],
    )
    check: Callable[..., bool] = guards.check
    return check
