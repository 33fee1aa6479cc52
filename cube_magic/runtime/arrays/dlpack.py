"""Reads a DLPack capsule. NumPy's own reader knows neither device memory nor bf16."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cube_magic.ir.types import BF16, BOOL
from cube_magic.runtime.arrays.views import View, contiguous_strides
from cube_magic.runtime.errors import ArgumentTypeError

HOST_DEVICES = frozenset({1, 3})  # ordinary and pinned memory
CUDA_DEVICES = frozenset({2, 13})  # device and managed memory

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_NOT_NUMPY_NAMES = {"bfloat16": BF16, "bool8": BOOL}
_READ_ONLY, _IS_COPY = 1, 2
_LEGACY_STREAM = 1


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@contextmanager
def _asking_the_producer() -> Iterator[None]:
    """The protocol has it refuse with a BufferError, and libraries raise these too."""
    try:
        yield
    except (BufferError, TypeError, ValueError, RuntimeError) as error:
        raise ArgumentTypeError(f"its library will not share it. {error}") from None


def device_of(array: Any) -> tuple[int, int]:
    with _asking_the_producer():
        kind, number = array.__dlpack_device__()
    return kind, number


def read(array: Any, gpu: int | None, stream: int | None) -> View:
    """The producer makes `stream` wait for the array's contents.

    The view owns the capsule and leaves it unconsumed, so that the capsule's destructor releases the array.
    """
    request = {} if stream is None else {"stream": stream or _LEGACY_STREAM}
    with _asking_the_producer():
        try:
            capsule = array.__dlpack__(max_version=(1, 0), **request)
        except TypeError:  # the protocol's way to tell a producer from before version 1.0
            capsule = array.__dlpack__(**request)
    name = _capsule_name(capsule)
    if name == b"dltensor_versioned":
        versioned = _Versioned.from_address(_capsule_pointer(capsule, name))
        if versioned.version[0] != 1:  # a producer may answer with a newer one, whose layout may be any
            raise ArgumentTypeError(
                f"its library speaks DLPack {versioned.version[0]}, and only 1 is read here"
            )
        tensor, writable = versioned.tensor, not versioned.flags & (_READ_ONLY | _IS_COPY)
    else:  # it has no flags, and libraries whose arrays never change export this kind
        tensor, writable = _Tensor.from_address(_capsule_pointer(capsule, name)), False
    dtype = _dtype(tensor)
    shape = tuple(tensor.shape[: tensor.ndim])
    if tensor.strides:
        strides = tuple(stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim])
    else:
        strides = contiguous_strides(shape, dtype.itemsize)
    address = tensor.data + tensor.byte_offset
    return View(capsule, address, dtype, shape, strides, writable, gpu, stream, "dlpack")


def _dtype(tensor: _Tensor) -> np.dtype[Any]:
    name = f"{_KINDS.get(tensor.code)}{tensor.bits}"
    if tensor.lanes != 1 or not (name in _NOT_NUMPY_NAMES or name in np.sctypeDict):
        raise ArgumentTypeError(
            f"its elements (DLPack code {tensor.code}, {tensor.bits} bits) have no type here"
        )
    return _NOT_NUMPY_NAMES[name].dtype if name in _NOT_NUMPY_NAMES else np.dtype(name)
