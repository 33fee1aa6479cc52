"""Carries a launch's host arrays to a GPU, and brings back only what the kernel changed."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
from cupy.cuda import runtime

from cube_magic.runtime.arrays.copies import Copies, Memory
from cube_magic.runtime.arrays.staging import StagingBlock
from cube_magic.runtime.arrays.views import View, stretches
from cube_magic.runtime.devices.cuda import streams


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
        self._sent: list[tuple[StagingBlock, View]] = []
        for stretch in stretches(on_host.items()):
            group = {name: on_host[name] for name in stretch.names}
            staged = StagingBlock(group, written, may_pack)
            (copy,) = Copies({"": staged.block}, memory).fill(streams.mover(stream)).views.values()
            self.views |= staged.views_in(copy)
            self._sent.append((staged, copy))

    def take_back(self) -> None:
        """Waits for the stream."""
        for staged, copy in self._sent:
            if staged.written:
                returned = np.empty(copy.nbytes, np.uint8)
                streams.mover(self._stream)(returned.ctypes.data, copy.start, copy.nbytes)
                runtime.streamSynchronize(self._stream)
                staged.take_back(returned)
