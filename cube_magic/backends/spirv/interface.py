"""What the host binds to a shader, and where each number lies in those buffers.

binding 0   the arguments, read-only: the words of `Header`, then the kernel's `ArgumentLayout`, in which an
            array's address counts from the start of its buffer
binding 1   the reports: the words of `Report`, then the print log of ir/records.py
the rest    one `Binding` each
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from cube_magic.backends.spirv.values import ZERO_WORDS
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Value
from cube_magic.ir.records import FAULT_WORDS

REPORTS_BINDING = 1
FIRST_BINDING = 2
LOCK_COUNT = 1024


class Header(IntEnum):
    FIRST_CUBE = ZERO_WORDS
    """Three words. A launch with more cubes than Vulkan takes at once is dispatched in parts."""
    CUBE_COUNT = FIRST_CUBE + 3
    WORDS = 12


class Report(IntEnum):
    """In u32 words. Up to the claim it is the fault record, without the details that the host knows."""

    SITE = 0
    MISHAP = 1
    CLAIM = 2 * FAULT_WORDS
    SCRATCH = CLAIM + 1
    LOCKS = CLAIM + 2
    LOG = LOCKS + LOCK_COUNT


class Mishap(IntEnum):
    """The driver did not run the shader as it was written."""

    PLANES_DIFFER = 1
    LOOP_CUT_SHORT = 2


def is_known_to_host(detail: Value) -> bool:
    """A constant, or the extent of an argument."""
    return detail.op.kind is ops.EXTENT if detail.op else isinstance(detail, Constant)


@dataclass(frozen=True)
class Binding:
    arrays: tuple[str, ...]
    """The parameters that lie in it. There are several if they overlap, and none if it holds the tables."""
    writable: bool


@dataclass(frozen=True)
class SpirvShader:
    binary: bytes
    kernel: KernelIR
    bindings: tuple[Binding, ...]
    tables: bytes
