"""What a running kernel tells the host, faults and printed text, and how the host reads it.

Both travel as 64-bit words. A site is the number of a `check` or `print` op in `sites(kernel)`.

The fault record is written by the one unit that claims it:

    word 0      (tag << 32) | (site + 1), written last; 0 while there is no fault
    word 1      the unit's position in its cube
    words 2-4   the cube's position
    words 5-    the check's details, each extended to 64 bits by its own signedness

In the print log, word 0 counts the words that units have reserved after it, by atomic addition. An entry is a
site + 1, then the bits of each operand in the low end of a word. An entry that does not fit is not written.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cube_magic.diagnostics import (
    KernelAssertionError,
    KernelFault,
    KernelIndexError,
    KernelZeroDivisionError,
)
from cube_magic.ir import ops
from cube_magic.ir.attributes import Fault
from cube_magic.ir.guards import guard_hint
from cube_magic.ir.memory import MAX_RANK
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.types import Scalar

FAULT_HEADER_WORDS = 5
FAULT_WORDS = FAULT_HEADER_WORDS + 2 * MAX_RANK
PRINT_LOG_WORDS = 1 << 17


_ERRORS: dict[Fault, type[KernelFault]] = {
    Fault.INDEX: KernelIndexError,
    Fault.SLICE: KernelIndexError,
    Fault.VIEW: KernelIndexError,
    Fault.ZERO_DIVISION: KernelZeroDivisionError,
    Fault.ASSERTION: KernelAssertionError,
    Fault.DIVERGENCE: KernelFault,
}


def sites(kernel: KernelIR) -> list[Op]:
    return [op for op in kernel.walk() if op.kind is ops.CHECK or op.kind is ops.PRINT]


def position_text(position: Sequence[int]) -> str:
    """`3` for (3, 0, 0), and `(3, 1)` for (3, 1, 0)."""
    x, y, z = position
    return str((x, y, z) if z else (x, y) if y else x)


def fault_error(
    kernel: KernelIR, check: Op, details: Sequence[int], unit: int, cube: Sequence[int]
) -> KernelFault:
    """The exception for a check that failed. `unit` is a flat position in the cube."""
    width, height, _ = kernel.cube_dim
    position = (unit % width, unit // width % height, unit // (width * height))
    where = f"unit {position_text(position)} of cube {position_text(cube)}, in kernel `{kernel.name}`"
    hint = guard_hint(check.span, details) if check.attr.fault is Fault.INDEX else ""
    return _ERRORS[check.attr.fault](check.span, f"{check.attr.describe(details)} ({where})", hint)


def read_fault(kernel: KernelIR, words: Sequence[int]) -> KernelFault:
    """Decodes a fault record, given as unsigned words, whose tag is that of `kernel`."""
    check = sites(kernel)[(words[0] & 0xFFFF_FFFF) - 1]
    details = [
        word - (1 << 64) if detail.scalar.is_signed and word >> 63 else word
        for detail, word in zip(check.operands[1:], words[FAULT_HEADER_WORDS:])
    ]
    return fault_error(kernel, check, details, words[1], words[2:FAULT_HEADER_WORDS])


def printed_text(site: Op, values: Sequence[np.generic]) -> str:
    """What one unit prints at a `print` op."""
    template: str = site.attr
    return template.format(*map(_printable, values))


def read_print_log(kernel: KernelIR, log: np.ndarray[Any, np.dtype[np.uint64]]) -> str:
    """Decodes a print log that was all zeros before the launch."""
    all_sites = sites(kernel)
    reserved = int(log[0])
    parts = []
    at = 1
    while at < min(reserved + 1, len(log)) and log[at]:
        site = all_sites[int(log[at]) - 1]
        words = log[at + 1 : at + 1 + len(site.operands)]
        parts.append(printed_text(site, [_from_bits(w, v.scalar) for w, v in zip(words, site.operands)]))
        at += 1 + len(site.operands)
    if reserved >= len(log):
        parts.append(f"[`{kernel.name}` printed more than fits in one launch; the rest is dropped]\n")
    return "".join(parts)


def _from_bits(word: np.uint64, type: Scalar) -> np.generic:
    number: np.generic = np.frombuffer(word.tobytes(), type.dtype, 1)[0]
    return number


class _ShortestFloat(float):
    """Prints with the fewest digits that its own type needs: an f32 tenth is 0.1. A format sees every digit."""

    text: str

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if spec else self.text


def _printable(value: Any) -> object:
    if value.dtype.kind in "biu":
        return value.item()
    number = _ShortestFloat(value)
    number.text = repr(float(str(value)))
    return number
