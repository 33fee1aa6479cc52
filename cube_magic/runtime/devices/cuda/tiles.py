"""The descriptors that Hopper's copy engine reads, made from a launch's numbers."""

from __future__ import annotations

import ctypes
import functools
import struct
from operator import itemgetter
from typing import Any

from cube_magic.ir.arguments import ArgumentLayout, Role
from cube_magic.ir.hopper import TileMap
from cube_magic.ir.types import WIDEST_ACCESS
from cube_magic.runtime.errors import ArgumentValueError
from cube_magic.runtime.system import nvidia

_SIZE, _ALIGN = 128, 64
_REMEMBERED = 256

# The driver's enumerations. Elements are copied as bits, so only their size matters.
_TYPE_OF_SIZE = {1: 0, 2: 1, 4: 2, 8: 4}
_SWIZZLE_OF_ROW = {32: 1, 64: 2, 128: 3}
_NOT_INTERLEAVED, _FETCH_128_BYTES, _FILL_WITH_ZEROS = 0, 2, 0


class TilePacker:
    """As `layout.packer`, with the descriptors after the fields. They go by value, so a graph keeps its own."""

    def __init__(self, layout: ArgumentLayout) -> None:
        fields = layout.packer
        self._packer = struct.Struct(
            f"{fields.format}{-fields.size % _ALIGN}x{f'{_SIZE}s' * len(layout.tile_maps)}"
        )
        self._encoders = []
        for each in layout.tile_maps:
            places = [
                place
                for role in (Role.ADDRESS, Role.EXTENT, Role.STRIDE)
                for place, field in enumerate(layout.fields)
                if field.role is role and field.param == each.array
            ]
            encode = functools.lru_cache(_REMEMBERED)(functools.partial(_descriptor, each))
            self._encoders.append((encode, itemgetter(*places)))

    def pack_into(self, block: Any, offset: int, *numbers: Any) -> None:
        descriptors = [encode(*pick(numbers)) for encode, pick in self._encoders]
        self._packer.pack_into(block, offset, *numbers, *descriptors)


def _descriptor(tiles: TileMap, address: int, *numbers: int) -> bytes:
    name, rank, size = tiles.array.name, tiles.array.rank, tiles.array.element.size
    shape, strides = numbers[:rank], [stride * size for stride in numbers[rank:]]
    if problem := tiles.problem(address, shape, strides):
        raise ArgumentValueError(f"boxes of `{name}` cannot be copied, since {problem}")
    # The driver's manual has each stride cover the axes after it. It takes any order, overlap and zero all the same.
    steps = [stride if length > 1 else WIDEST_ACCESS for length, stride in zip(shape[:-1], strides)]
    box = [tiles.columns, tiles.rows, *[1] * rank][:rank]
    room = ctypes.create_string_buffer(_SIZE + _ALIGN)
    start = -ctypes.addressof(room) % _ALIGN
    status = nvidia.encode_tensor_map(
        ctypes.byref(room, start),
        _TYPE_OF_SIZE[size],
        rank,
        ctypes.c_void_p(address),
        (ctypes.c_uint64 * rank)(*reversed(shape)),
        (ctypes.c_uint64 * rank)(*reversed(steps)),
        (ctypes.c_uint32 * rank)(*box),
        (ctypes.c_uint32 * rank)(*[1] * rank),
        _NOT_INTERLEAVED,
        _SWIZZLE_OF_ROW[tiles.columns * size] if tiles.swizzled else 0,
        _FETCH_128_BYTES,
        _FILL_WITH_ZEROS,
    )
    if status:
        raise ArgumentValueError(
            f"the driver makes no boxes of `{name}`, with shape {shape} and strides {tuple(strides)} "
            f"(CUDA error {status}). Pass a contiguous copy"
        )
    return room.raw[start : start + _SIZE]
