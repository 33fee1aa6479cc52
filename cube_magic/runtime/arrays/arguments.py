"""A launch's arguments once they are checked, and the forms in which devices take them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cube_magic.ir.arguments import ArgumentLayout, Field, Role
from cube_magic.ir.hopper import TileMap
from cube_magic.ir.memory import ArrayParam, Param
from cube_magic.ir.types import HALVES, Scalar
from cube_magic.language.parameters import Comptime
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.errors import ArgumentValueError

Number = bool | int | float

_READ_ONLY = {
    "numpy": "the array is read-only. Pass a writable one, such as its `.copy()`",
    "jax": "a JAX array never changes. Write to a CuPy or NumPy array, then convert that",
    "dlpack": (
        "its library shares it as read-only, or by a DLPack from before 1.0, which cannot allow a write. "
        "Write to a CuPy or NumPy array, or to `torch.from_dlpack(a)` if the library's arrays may change"
    ),
}


@dataclass(slots=True)
class Arguments:
    params: tuple[Param | Comptime, ...]
    """What the kernel is specialised on, one for each parameter."""
    index_type: Scalar
    arrays: dict[str, View]
    """By the parameter's name. The lanes of a vector element are one more last axis."""
    scalars: dict[str, Number]
    """Each is exact in its parameter's type."""

    def values(self) -> dict[str, Any]:
        """NumPy arrays over the caller's own memory, and Python numbers."""
        return {name: view.numpy() for name, view in self.arrays.items()} | self.scalars

    def numbers(self, layout: ArgumentLayout, reports: Mapping[Role, int]) -> list[Number]:
        """What `layout.packer` packs. `reports` has the device's own fields: for faults and for printing."""
        return [self._number(field) if field.param else reports[field.role] for field in layout.fields]

    def _number(self, field: Field) -> Number:
        assert field.param is not None
        if not isinstance(field.param, ArrayParam):
            number = self.scalars[field.param.name]
            return half_bits(field.type, number) if field.type in HALVES else number
        view = self.arrays[field.param.name]
        if field.role is Role.ADDRESS:
            return view.address
        if field.role is Role.EXTENT:
            return view.shape[field.axis]
        return view.strides[field.axis] // field.param.element.size

    def with_arrays(self, arrays: Mapping[str, View]) -> Arguments:
        return replace(self, arrays={**self.arrays, **arrays})

    def check_one_gpu(self, kernel: str) -> None:
        holders = {view.gpu: name for name, view in self.arrays.items() if view.gpu is not None}
        if len(holders) > 1:
            places = " and ".join(f"`{name}` is on GPU {gpu}" for gpu, name in holders.items())
            raise ArgumentValueError(f"`{kernel}` runs on one GPU, but {places}. Move them to one")

    def check_outputs(self, kernel: str, written: Collection[str]) -> None:
        for name, view in self.arrays.items():
            if name not in written:
                continue
            if view.overlaps_itself():
                problem = "its elements overlap one another, as in a broadcast. Pass a copy"
            elif not view.writable:
                problem = _READ_ONLY.get(view.library, "the array is read-only. Pass a writable copy")
            else:
                continue
            raise ArgumentValueError(f"`{kernel}` writes to `{name}`, but {problem}")

    def check_tiles(self, kernel: str, maps: Iterable[TileMap]) -> None:
        for each in maps:
            view = self.arrays[each.array.name]
            if problem := each.problem(view.address, view.shape, view.strides):
                raise ArgumentValueError(f"`{kernel}` copies boxes of `{each.array.name}`, but {problem}")

    def tensors(self, names: Iterable[str]) -> list[Any]:
        """Those of the arrays that are PyTorch's."""
        return [self.arrays[name].owner for name in names if self.arrays[name].library == "torch"]


def half_bits(type: Scalar, number: Number) -> int:
    return int(type(number).view(np.uint16))
