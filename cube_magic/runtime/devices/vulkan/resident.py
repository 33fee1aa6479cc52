"""Memory that stays on the Vulkan device between launches."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from cube_magic.ir.types import WIDEST_ACCESS
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.views import Stretch, View, stretches

if TYPE_CHECKING:
    from cube_magic.runtime.devices.vulkan.queue import Bytes, Queue


class Resident:
    """A buffer on the device, and as many addresses on the host.

    Those addresses let views and overlaps be worked out as for any array. Their pages are never touched, and so
    take no memory, unless the array goes to another back end.
    """

    def __init__(self, queue: Queue, data: Bytes) -> None:
        self.queue = queue
        queue.require_room(len(data), "the array")
        with queue.turn():
            self.buffer = queue.zeros(len(data))
            queue.upload(self.buffer, data)
        room = np.empty(self.buffer.size + WIDEST_ACCESS, np.uint8)
        self.shadow = room[-room.ctypes.data % WIDEST_ACCESS :][: self.buffer.size]
        self.address: int = self.shadow.ctypes.data

    def words(self, part: View | Stretch) -> slice:
        """The bytes of the whole words that hold a part of it, which is what wgpu moves."""
        return slice(part.start - part.start % 4 - self.address, part.stop + -part.stop % 4 - self.address)

    def read(self, view: View) -> NDArray[Any]:
        if view.start == view.stop:
            return view.numpy()
        words = self.words(view)
        with self.queue.turn():
            data = self.queue.read(self.buffer, words.start, words.stop - words.start)
        return view.moved(data.ctypes.data - self.address - words.start, data).numpy()


@contextmanager
def on_host(queue: Queue, arguments: Arguments, written: Collection[str]) -> Iterator[Arguments]:
    """For another back end: fills the addresses that stand for each array, and takes back what was written.

    All threads share those addresses and the buffer, so the device's turn is held throughout.
    """
    views = {name: view for name, view in arguments.arrays.items() if isinstance(view.owner, Resident)}
    parts = [(cast(Resident, views[each.names[0]].owner), each) for each in stretches(views.items())]
    with queue.turn():
        for resident, stretch in parts:
            words = resident.words(stretch)
            resident.shadow[words] = queue.read(resident.buffer, words.start, words.stop - words.start)
        yield arguments
        for resident, stretch in parts:
            if any(name in written for name in stretch.names):
                words = resident.words(stretch)
                queue.upload(resident.buffer, resident.shadow[words], words.start)
