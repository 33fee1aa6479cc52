"""Arrays that stay on the Vulkan device between launches."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cube_magic.ir.types import SCALAR_OF_DTYPE
from cube_magic.runtime.arrays import libraries
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices.vulkan import PLATFORM
from cube_magic.runtime.devices.vulkan.resident import Resident
from cube_magic.runtime.errors import ArgumentTypeError, ArgumentValueError, without_our_frames

_ON_HOST = "`.numpy()` copies it to the host, and `to_vulkan` copies it back"


class VulkanArray:
    """Kernels take it as they take a NumPy array. Slices, `T` and `reshape` are views of the same memory."""

    def __init__(self, resident: Resident, shadow: NDArray[Any]) -> None:
        self._resident = resident
        self._shadow = shadow
        self.shape: tuple[int, ...] = shadow.shape
        self.dtype: np.dtype[Any] = shadow.dtype
        self.ndim: int = shadow.ndim
        self.size: int = shadow.size

    def numpy(self) -> NDArray[Any]:
        """A copy in the host's memory."""
        return np.asarray(self._resident.read(self.as_view()), order="C")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an array on the Vulkan device reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __len__(self) -> int:
        return len(self._shadow)

    def __getitem__(self, index: Any) -> VulkanArray:
        parts = index if isinstance(index, tuple) else (index,)
        return self._viewed(
            self._shadow[parts if any(p is ... for p in parts) else (*parts, ...)], "this index"
        )

    @property
    def T(self) -> VulkanArray:
        return VulkanArray(self._resident, self._shadow.T)

    def reshape(self, *shape: Any) -> VulkanArray:
        return self._viewed(self._shadow.reshape(*shape), "this shape")

    def as_view(self) -> View:
        address, strides = self._shadow.ctypes.data, self._shadow.strides
        return View(self._resident, address, self.dtype, self.shape, strides, library=PLATFORM.name)

    def _viewed(self, shadow: NDArray[Any], what: str) -> VulkanArray:
        if shadow.size and not np.may_share_memory(shadow, self._shadow):
            raise ArgumentValueError(
                f"{what} needs a copy, and a Vulkan array has only views. Use `.numpy()`"
            )
        return VulkanArray(self._resident, shadow)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_vulkan, (self.numpy(),)

    # Left to Python, `x[0] == 1` would be false and `if x[:1]` true, whatever x holds.
    def __eq__(self, other: object) -> Any:
        return self.numpy() == other

    def __ne__(self, other: object) -> Any:
        return self.numpy() != other

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy())

    def __float__(self) -> float:
        return float(self.numpy())

    def __dlpack__(self, **request: Any) -> NoReturn:
        """It also marks this as an array, which a kernel may not take as a compile-time value."""
        raise BufferError(f"another library cannot share a Vulkan array; {_ON_HOST}")

    def __getattr__(self, name: str) -> NoReturn:
        cure = f"; {_ON_HOST}" if hasattr(np.ndarray, name) else ""
        raise AttributeError(f"a Vulkan array has no `{name}`{cure}")

    def __repr__(self) -> str:
        return f"<Vulkan array of {self.dtype}, shape {self.shape}>"


libraries.register(VulkanArray, VulkanArray.as_view)


@without_our_frames
def to_vulkan(array: ArrayLike) -> VulkanArray:
    """A copy of an array on the Vulkan device, where it stays between launches. `.numpy()` copies it back.

    >>> to_vulkan(np.arange(3, dtype=np.int32)).numpy().tolist()
    [0, 1, 2]
    """
    host = np.asarray(array, order="C")
    if host.dtype not in SCALAR_OF_DTYPE or np.ma.isMaskedArray(array):
        kind = "a masked array" if host.dtype in SCALAR_OF_DTYPE else host.dtype
        raise ArgumentTypeError(f"`to_vulkan` takes a plain array of bools, integers or floats, not {kind}")
    resident = Resident(PLATFORM.device().queue, host.reshape(-1).view(np.uint8))
    return VulkanArray(resident, resident.shadow[: host.nbytes].view(host.dtype).reshape(host.shape))
