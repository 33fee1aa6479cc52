"""One GPU as a device."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cupy.cuda import runtime

from cube_magic.backends.cuda import CUDA
from cube_magic.ir.memory import ArrayParam
from cube_magic.ir.types import I64, U8
from cube_magic.language.builtins.positions import ABSOLUTE_POS
from cube_magic.language.function import CubeFunction
from cube_magic.pipeline import Specialisation
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.copies import HOST, Copies, bytes_of
from cube_magic.runtime.arrays.cuda import cupy_stream
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.compile.variants import Variant, Variants
from cube_magic.runtime.devices.cuda import streams
from cube_magic.runtime.devices.cuda.context import Context
from cube_magic.runtime.devices.cuda.program import CudaProgram
from cube_magic.runtime.devices.interface import Device
from cube_magic.runtime.errors import ArgumentValueError
from cube_magic.runtime.system import nvidia
from cube_magic.targets import Target

_UNITS = 256


def _store_changes(target, before, after):  # type: ignore[no-untyped-def]
    if len(target) > ABSOLUTE_POS and before[ABSOLUTE_POS] != after[ABSOLUTE_POS]:
        target[ABSOLUTE_POS] = after[ABSOLUTE_POS]


_STORE_CHANGES = Variants(CubeFunction(_store_changes))


class Gpu(Context, Device):
    backend = CUDA
    target: Target

    def __init__(self, number: int, card: nvidia.Card) -> None:
        super().__init__(number)
        self.description, self.target, self.multiprocessors = card.name, card.target, card.multiprocessors

    def load(self, variant: Variant) -> CudaProgram:
        if variant.layout.size > self.target.max_shared_per_cube:  # it was laid out for a larger GPU
            variant.varied(target=self.target).require_fit()
        source = variant.cuda(self.target)
        function = self.load_function(variant.binary(self.target, source).cubin, source.entry, variant.kernel)
        return CudaProgram(self, function, variant.kernel, variant.written)

    def hand_back(self, array: object, is_immutable: bool) -> None:
        """For an array whose library knows nothing of launches on CuPy's stream, and may change or reuse it."""
        stream = cupy_stream(self.number)
        if streams.is_capturing(stream):
            return
        with self.current():
            if is_immutable:
                self.release_borrowed()
                self.borrow([array], stream)
            else:
                runtime.streamSynchronize(stream)

    @contextmanager
    def on_host(self, arguments: Arguments, written: Collection[str]) -> Iterator[Arguments]:
        copies = Copies({name: view for name, view in arguments.arrays.items() if view.gpu is not None}, HOST)
        with (
            self.current(),
            streams.joined(streams.streams_of(arguments, written, self.number, False)) as stream,
        ):
            if streams.is_capturing(stream):
                raise ArgumentValueError(
                    "only the `cuda` back end can run while a CUDA graph is being captured"
                )
            copies.fill(streams.mover(stream))
            runtime.streamSynchronize(stream)
            self.raise_earlier_fault()
            outputs = {
                name: bytes_of([copy])
                for name, copy in copies.views.items()
                if name in written and copy.nbytes
            }
            before = Copies(outputs, HOST).fill().views
            yield arguments.with_arrays(copies.views)
            for name, after in outputs.items():
                self._send_changes(bytes_of([arguments.arrays[name]]), before[name], after)

    def _send_changes(self, target: View, before: View, after: View) -> None:
        """Stores the bytes that differ, and waits. A plain copy would undo what other streams write among them."""
        views = {"target": target, "before": before, "after": after}
        params = tuple(ArrayParam(name, U8, 1, aligned=False) for name in views)
        variant = _STORE_CHANGES.get(Specialisation(params, (_UNITS, 1, 1), I64, self.target, backend=CUDA))
        self.program(variant).run((-(-target.nbytes // _UNITS), 1, 1), Arguments(params, I64, views, {}))
