"""The arrays that the library's functions take and make, in the caller's own array library."""

from __future__ import annotations

import importlib
import math
import sys
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

import cube_magic
from cube_magic.ir.types import SCALAR_OF_DTYPE, SCALARS, WIDEST_ACCESS, Scalar
from cube_magic.runtime.arrays.libraries import view_of
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices import cuda
from cube_magic.runtime.errors import ArgumentTypeError, ArgumentValueError

FLOATS = tuple(scalar for scalar in SCALARS if scalar.is_float)


class Operand:
    """An array that a library function was given or has made."""

    def __init__(self, array: Any, name: str = "", types: Sequence[Scalar] = SCALARS) -> None:
        if isinstance(array, np.ndarray) and not array.flags.aligned:
            array = array.copy()
        self.name = name
        self.view = view = _view_of(array, name)
        if SCALAR_OF_DTYPE.get(view.dtype) not in types:
            wanted = ", ".join(map(str, types))
            raise ArgumentTypeError(
                f"`{name}` holds {view.dtype}, and must hold one of {wanted}. Convert it first"
            )
        self.array = _in_a_writable_library(array, view)
        if view.gpu is not None and self.array is not array:
            weakref.finalize(self, cuda.PLATFORM.device(view).hand_back, array, view.library == "jax")
        self.type = SCALAR_OF_DTYPE[view.dtype]
        self.shape = view.shape

    def require_axes(self, count: int, *, or_more: bool = False) -> None:
        if len(self.shape) < count or (len(self.shape) > count and not or_more):
            axes = f"{'at least ' * or_more}{count} {'axis' if count == 1 else 'axes'}"
            raise ArgumentValueError(f"`{self.name}` must have {axes}, and its shape is {self.shape}")

    def reshaped(self, *shape: int) -> Operand:
        """A view where the strides allow one, and else a copy."""
        if shape == self.shape:
            return self
        try:
            return Operand(self.array.reshape(shape))
        except ArgumentValueError:  # a Vulkan array does not copy itself
            return Operand(cube_magic.to_vulkan(self.array.numpy().reshape(shape)))

    def new(self, shape: Sequence[int], type: Scalar | None = None, *, zeroed: bool = False) -> Any:
        """A contiguous array of the same library, on the same device."""
        dtype, make = (type or self.type).dtype, "zeros" if zeroed else "empty"
        if self.view.library == "torch":
            kind = self.array.dtype if dtype == self.view.dtype else getattr(sys.modules["torch"], dtype.name)
            return getattr(self.array, f"new_{make}")(tuple(shape), dtype=kind)
        if self.view.library == "vulkan":
            return cube_magic.to_vulkan(np.zeros(shape, dtype))
        if self.view.gpu is None:
            return getattr(np, make)(shape, dtype)
        with self.array.device:
            return getattr(sys.modules["cupy"], make)(shape, dtype)

    def like(self, result: Any) -> Any:
        """A finished result, in the caller's library."""
        if self.view.library != "jax":
            return result
        jax = sys.modules["jax"]
        if self.view.gpu is None:  # NumPy's DLPack has no bf16
            return jax.device_put(result, jax.local_devices(backend="cpu")[0])
        return jax.numpy.from_dlpack(result)

    def like_if_it_fits(self, total: Any) -> Any:
        """As `like`, for 64-bit sums and counts, which JAX would cut to 32 bits."""
        if self.view.library == "jax":
            kept = sys.modules["jax"].dtypes.canonicalize_dtype(total.dtype)
            if kept != total.dtype:
                with nullcontext() if self.view.gpu is None else total.device:
                    is_cut = bool((total.astype(kept) != total).any())
                if is_cut:
                    raise ArgumentValueError(
                        f"the result does not fit JAX's {kept}. Run `jax.config.update('jax_enable_x64', True)`"
                    )
        return self.like(total)

    def widest(self, *, whole_rows: bool = True) -> int:
        """The most elements that one access can move along the last axis. Rows may have to divide evenly."""
        view, size = self.view, self.type.size
        if view.strides[-1] != size:
            return 1
        strides = [stride for stride, extent in zip(view.strides[:-1], view.shape) if extent > 1]
        steps = [WIDEST_ACCESS, view.address, *strides, view.shape[-1] * size if whole_rows else 0]
        return max(1, math.gcd(*steps) // size)


def _view_of(array: Any, name: str) -> View:
    try:
        view = view_of(array)
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"`{name}` cannot be used: {error}") from None
    if view is None:
        cure = "" if array is None else f". Pass np.asarray({name})"
        raise ArgumentTypeError(f"`{name}` must be an array, not {type(array).__name__}{cure}")
    return view


def _in_a_writable_library(array: Any, view: View) -> Any:
    if view.library in ("numpy", "cupy", "torch", "vulkan"):
        return np.asarray(array) if view.library == "numpy" else array
    if view.gpu is None:
        return view.numpy()
    cupy = importlib.import_module("cupy")
    with cuda.PLATFORM.device(view).current():
        return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)
