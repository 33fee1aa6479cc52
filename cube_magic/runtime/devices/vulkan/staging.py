"""Gives each of a shader's bindings a buffer, and brings back what the kernel wrote to the host's arrays."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from cube_magic.backends.spirv.interface import SpirvShader
from cube_magic.ir.types import WIDEST_ACCESS
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.staging import Bytes, StagingBlock
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices.vulkan.queue import Queue
from cube_magic.runtime.devices.vulkan.resident import Resident


class Staged:
    def __init__(
        self, queue: Queue, shader: SpirvShader, arguments: Arguments, written: Collection[str], tables: Any
    ) -> None:
        self._queue = queue
        self._moved: dict[str, View] = {}
        """The arrays, with addresses that count from the start of their buffers."""
        self._sent: list[tuple[StagingBlock, Bytes, Any]] = []
        may_pack = not shader.kernel.reads_strides
        held = {
            names: self._buffer({name: arguments.arrays[name] for name in names}, written, may_pack)
            for names in dict.fromkeys(binding.arrays for binding in shader.bindings)
            if names
        }
        self.written = {held[binding.arrays] for binding in shader.bindings if binding.writable}
        self.buffers = []
        for binding in shader.bindings:
            buffer = held.get(binding.arrays, tables)
            # Two parts of one buffer: wgpu will not bind it both to be read and to be written.
            clashes = not binding.writable and buffer in self.written
            self.buffers.append(queue.copy_of(buffer) if clashes else buffer)
        self.arguments = arguments.with_arrays(self._moved)

    def _buffer(self, views: dict[str, View], written: Collection[str], may_pack: bool) -> Any:
        first = next(iter(views.values()))
        if isinstance(resident := first.owner, Resident) and first.nbytes:
            self._moved |= {name: view.moved(-resident.address, None) for name, view in views.items()}
            return resident.buffer
        staged = StagingBlock(views, written, may_pack)
        at = staged.block.start % WIDEST_ACCESS
        self._queue.require_room(at + staged.block.nbytes, " with ".join(f"`{name}`" for name in views))
        buffer = self._queue.zeros(at + staged.block.nbytes)
        sent = staged.block.numpy().copy() if staged.written else staged.block.numpy()
        self._queue.write(buffer, at, sent)
        self._moved |= staged.views_in(replace(staged.block, address=at))
        self._sent.append((staged, sent, buffer))
        return buffer

    def copy_back(self) -> None:
        for staged, sent, buffer in self._sent:
            if staged.written:
                returned = self._queue.read(buffer)[staged.block.start % WIDEST_ACCESS :]
                staged.take_back([(sent, returned[: len(sent)])])
