"""The limits of Hopper's hardware, and how its ops are taken apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cube_magic.diagnostics import UnsupportedError
from cube_magic.ir import ops
from cube_magic.ir.attributes import Box
from cube_magic.ir.memory import ArrayParam
from cube_magic.ir.nodes import KernelIR, Op, Value
from cube_magic.ir.types import WIDEST_ACCESS
from cube_magic.targets import TARGETS, Target

HOPPER = TARGETS["sm_90"]
GROUP = 128
"""The units of four planes, which multiply together and set their registers together."""
PRODUCT_ROWS = 64
PRODUCT_STEP = 16
"""The depth of one instruction."""
SWIZZLE_ROWS = 8
"""After so many rows a swizzle repeats."""
BARRIER_BYTES = 8
NAMED_BARRIERS = 16
"""Number 0 is the cube's own."""
MOST_REGISTERS = 256
REGISTER_STEP = 8
LONGEST_AXIS = (1 << 31) - 1
"""Of an array that tiles are copied from or to, since a corner has 32 bits."""


@dataclass(frozen=True, slots=True)
class TileMap:
    """What the copy engine is told of an array: a launch makes one descriptor for each."""

    array: ArrayParam
    rows: int
    columns: int
    swizzled: bool
    is_stored_to: bool

    @staticmethod
    def of(copy: Op) -> TileMap:
        array, tile = copy.operand("array").op, copy.attr
        assert array is not None
        return TileMap(array.attr, tile.rows, tile.columns, tile.swizzled, copy.kind is ops.TILE_STORE)

    def problem(self, address: int, shape: Sequence[int], strides: Sequence[int]) -> str:
        """Why the copy engine cannot reach an array, if it cannot. Strides count bytes."""
        if not all(0 < length <= LONGEST_AXIS for length in shape):
            return f"each axis must have from 1 to {LONGEST_AXIS:,} elements, and its shape is {tuple(shape)}"
        if shape[-1] > 1 and strides[-1] != self.array.element.size:
            return "its last axis is not contiguous. Pass a contiguous copy"
        if address % WIDEST_ACCESS:
            return f"its address is not a multiple of {WIDEST_ACCESS}. Pass a copy"
        if self.is_stored_to and shape[-1] * self.array.element.size % WIDEST_ACCESS:
            return (
                f"its rows have {shape[-1] * self.array.element.size} bytes, and a store writes whole pieces of "
                f"{WIDEST_ACCESS}, even past a row's end. Pass an array whose rows are padded to that"
            )
        for axis, (length, stride) in enumerate(zip(shape[:-1], strides)):
            if length > 1 and (stride < 0 or stride % WIDEST_ACCESS):
                return (
                    f"axis {axis} steps by {stride} bytes, and must step forwards by a multiple of "
                    f"{WIDEST_ACCESS}. Pass a copy whose rows are padded to that"
                )
        return ""


def tile_maps(kernel: KernelIR) -> tuple[TileMap, ...]:
    return tuple({TileMap.of(op): None for op in kernel.walk() if op.kind in ops.TILE_COPIES})


def corner_of(copy: Op) -> list[Value]:
    return copy.operands[copy.kind.position_of("corner") :]


def boxes_of(op: Op) -> list[tuple[Box, list[Value]]]:
    """The tiles that an op reads or writes, each with its reference, offset and guard."""
    tiles = op.attr if op.kind is ops.WGMMA else (op.attr,)
    return [(tile, op.operands[3 * place : 3 * place + 3]) for place, tile in enumerate(tiles)]


def registers_of(product: Op) -> tuple[list[Value], list[Value]]:
    """The words of a product's left side, if it is a fragment, and the sums that it adds to, if any."""
    rest = product.operands[3 * len(product.attr) :]
    words = 0 if len(product.attr) == 2 else product.attr[0].shape[0] // 4
    return rest[:words], rest[words:]


def registers_at_entry(units: int) -> int:
    """What each unit has in a kernel that sets its registers: an equal share of the multiprocessor's."""
    return min(MOST_REGISTERS, HOPPER.registers_per_multiprocessor // units // REGISTER_STEP * REGISTER_STEP)


def needs_hopper(where: str) -> tuple[str, str]:
    """An error's message and hint."""
    return (
        f"this needs a Hopper GPU ({HOPPER.name}), and the kernel is compiled for {where}",
        'Without one, give it `arch="sm_90"` and launch it with `.on("sim")`.',
    )


def require_hopper(kernel: KernelIR, target: Target) -> None:
    """Refuses a kernel with Hopper's ops on any other target."""
    op = next((op for op in kernel.walk() if op.kind.hopper), None)
    if op is not None and target.capability != HOPPER.capability:
        raise UnsupportedError(op.span, *needs_hopper(target.name))
