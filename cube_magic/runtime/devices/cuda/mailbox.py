"""Where kernels leave a fault. The host can look at any time, without waiting for the GPU."""

from __future__ import annotations

import ctypes

from cupy.cuda import runtime

from cube_magic.ir.arguments import Role
from cube_magic.ir.records import FAULT_WORDS
from cube_magic.runtime.system import nvidia

_CLAIM_SIZE = 4
_PORTABLE_AND_MAPPED = 1 | 2
_NON_BLOCKING = 1


class Mailbox:
    """Lives as long as the process, since a captured graph may hold its addresses."""

    def __init__(self) -> None:
        with nvidia.beside_any_capture():
            self._claim = runtime.malloc(_CLAIM_SIZE)
            self._record = runtime.hostAlloc(8 * FAULT_WORDS, _PORTABLE_AND_MAPPED)
            self._stream = runtime.streamCreateWithFlags(_NON_BLOCKING)
        self.words = (ctypes.c_uint64 * FAULT_WORDS).from_address(self._record)
        """The fault record. Its first word is not 0 once there is a fault."""
        self.clear()

    def fields(self, tag: int) -> dict[Role, int]:
        return {Role.FAULT_CLAIM: self._claim, Role.FAULT_RECORD: self._record, Role.FAULT_TAG: tag}

    def clear(self) -> None:
        """Only once every kernel that was given this mailbox has finished."""
        self.words[0] = 0
        with nvidia.beside_any_capture():
            runtime.memsetAsync(self._claim, 0, _CLAIM_SIZE, self._stream)
            runtime.streamSynchronize(self._stream)
