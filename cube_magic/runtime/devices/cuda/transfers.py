"""Carries arrays between the host and a GPU. Only what a kernel changed is written back, in either direction."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from cupy.cuda import runtime

from cube_magic import ABSOLUTE_POS
from cube_magic.ir.memory import ArrayParam
from cube_magic.ir.types import I64, U8
from cube_magic.pipeline import Specialisation
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.copies import Mirror
from cube_magic.runtime.arrays.staging import Parcel
from cube_magic.runtime.arrays.views import View, stretches
from cube_magic.runtime.devices.cuda import streams
from cube_magic.runtime.kernel import cube

if TYPE_CHECKING:
    from cube_magic.runtime.devices.cuda.gpu import Gpu
    from cube_magic.runtime.devices.cuda.program import CudaProgram

_UNITS = 256


class Upload:
    """Copies of a launch's host arrays on its GPU. It must live until the stream has taken them."""

    def __init__(self, program: CudaProgram, on_host: Mapping[str, View], stream: int) -> None:
        self.views: dict[str, View] = {}
        self._stream = stream
        self._sent: list[tuple[Parcel, View]] = []
        for stretch in stretches(on_host.items()):
            group = {name: on_host[name] for name in stretch.names}
            parcel = Parcel(group, program.written, may_pack=not program.kernel.reads_strides)
            (copy,) = (
                Mirror({"": parcel.block}, program.gpu.memory).fill(streams.mover(stream)).views.values()
            )
            self.views |= parcel.views_in(copy)
            self._sent.append((parcel, copy))

    def take_back(self) -> None:
        """Waits for the stream."""
        for parcel, copy in self._sent:
            if parcel.written:
                returned = np.empty(copy.nbytes, np.uint8)
                streams.mover(self._stream)(returned.ctypes.data, copy.start, copy.nbytes)
                runtime.streamSynchronize(self._stream)
                parcel.take_back(returned)


@cube
def _store_changes(target, before, after):  # type: ignore[no-untyped-def]
    if len(target) > ABSOLUTE_POS and before[ABSOLUTE_POS] != after[ABSOLUTE_POS]:
        target[ABSOLUTE_POS] = after[ABSOLUTE_POS]


def send_changes(gpu: Gpu, target: View, before: View, after: View) -> None:
    """Stores the bytes that differ, and waits. A plain copy would undo what other streams write among them."""
    views = {"target": target, "before": before, "after": after}
    params = tuple(ArrayParam(name, U8, 1, aligned=False) for name in views)
    compiled = _store_changes.variants.get(
        Specialisation(params, (_UNITS, 1, 1), I64, gpu.target, backend=gpu.backend)
    )
    compiled.program(gpu).run((-(-target.nbytes // _UNITS), 1, 1), Arguments(params, I64, views, {}))
