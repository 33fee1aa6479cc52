"""Carries a launch's host arrays to a GPU, and brings back only what the kernel changed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from cupy.cuda import runtime

from cube_magic.runtime.arrays.copies import HOST, Copies, Memory
from cube_magic.runtime.arrays.staging import Bytes, StagingBlock
from cube_magic.runtime.arrays.views import View, stretches
from cube_magic.runtime.devices.cuda import streams
from cube_magic.runtime.system import nvidia

_PIECE = 4 << 20
_PORTABLE = 1
_LARGEST_KEPT_ON_THE_GPU = 1 << 30
"""A large copy on the host is slow, for its page faults. But past this size it might not fit on the GPU."""

_spare: list[Bytes] = []


class Upload:
    """Copies of a launch's host arrays on its GPU. It must live until the stream has taken them."""

    def __init__(
        self,
        on_host: Mapping[str, View],
        written: Collection[str],
        may_pack: bool,
        memory: Memory,
        stream: int,
    ) -> None:
        self.views: dict[str, View] = {}
        self._stream = stream
        self._staged: list[StagingBlock] = []
        self._written: list[tuple[StagingBlock, View, View]] = []
        """Each with the block as it was sent, and the copy that the kernel gets."""
        self._move = streams.mover(stream)
        for stretch in stretches(on_host.items()):
            staged = StagingBlock({name: on_host[name] for name in stretch.names}, written, may_pack)
            block, is_kept_on_the_gpu = staged.block, _PIECE < staged.block.nbytes <= _LARGEST_KEPT_ON_THE_GPU
            if staged.written and not is_kept_on_the_gpu:
                block = Copies({"": block}, HOST).fill().views[""]
            copy = self._copy(block, memory)
            self.views |= staged.views_in(copy)
            self._staged.append(staged)
            if staged.written:
                self._written.append(
                    (staged, self._copy(copy, memory) if is_kept_on_the_gpu else block, copy)
                )

    def take_back(self) -> None:
        """Waits for the stream."""
        for staged, sent, copy in self._written:
            with _pinned() as room:
                staged.take_back(self._pieces(sent, copy, room))

    def _copy(self, block: View, memory: Memory) -> View:
        return Copies({"": block}, memory).fill(self._move).views[""]

    def _pieces(self, sent: View, copy: View, room: Bytes) -> Iterator[tuple[Bytes, Bytes]]:
        for start in range(0, copy.nbytes, _PIECE):
            before, after = room.reshape(2, _PIECE)[:, : copy.nbytes - start]
            if sent.gpu is None:
                before = sent.numpy()[start : start + _PIECE]
            else:
                self._move(before.ctypes.data, sent.start + start, len(before))
            self._move(after.ctypes.data, copy.start + start, len(after))
            runtime.streamSynchronize(self._stream)
            yield before, after


@contextmanager
def _pinned() -> Iterator[Bytes]:
    """Room for two pieces. Pinning takes milliseconds, so it is kept for the next launch."""
    try:
        room = _spare.pop()
    except IndexError:
        with nvidia.beside_any_capture():
            address = runtime.hostAlloc(2 * _PIECE, _PORTABLE)
        room = View(None, address, np.dtype(np.uint8), (2 * _PIECE,), (1,)).numpy()
    yield room
    _spare.append(room)  # Not after an error, when a copy into it may still be on its way.
