"""All that the rest of the package asks of the places where kernels run."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, TypeVar

from cube_magic import forking
from cube_magic.runtime.arrays.arguments import Arguments, Number
from cube_magic.runtime.arrays.copies import HOST, Copies, at_risk
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.shapes import Dim3
from cube_magic.targets import Target

if TYPE_CHECKING:
    from cube_magic.backends import Backend
    from cube_magic.ir.arguments import Field
    from cube_magic.runtime.compile.variants import Variant

Stopwatch = Callable[[int], list[float]]
"""Runs a kernel so many times, and gives the seconds that each run took."""
_CACHE_LINE = 64


class Repeat(NamedTuple):
    """How a launch is made again with other numbers."""

    fields: dict[Field, Number]
    """As this launch has them."""
    enqueue: Callable[..., bool]
    """Takes three cube counts and a number for each field. It declines what needs more than packing and launching."""


class Program(ABC):
    """A variant that is loaded on a device."""

    @abstractmethod
    def run(self, cube_count: Dim3, arguments: Arguments) -> None:
        """Runs the kernel, prints through `printing.write`, and raises its KernelFault.

        The count is not zero, the arguments are checked, and each array is on the host or on this device.
        """

    @contextmanager
    def stopwatch(
        self, cube_count: Dim3, arguments: Arguments, written: Collection[str]
    ) -> Iterator[Stopwatch]:
        """Every run starts from the arrays as they were given, and works on copies of those that it writes."""
        scratch = Copies(at_risk(arguments.arrays, written), HOST, _CACHE_LINE)
        copies = arguments.with_arrays(scratch.views)

        def once() -> float:
            scratch.fill()
            start = time.perf_counter()
            self.run(cube_count, copies)
            return time.perf_counter() - start

        yield lambda count: [once() for _ in range(count)]

    def repeat(self, arguments: Arguments) -> Repeat | None:
        """None unless such a launch is only put in a queue, which is when a fast path pays."""
        return None


class Device(ABC):
    description: str
    """As a person would name it after the words "ran on"."""
    backend: Backend
    target: Target | None = None
    """Its architecture, if it is an NVIDIA GPU."""
    multiprocessors: int | None = None
    stands_in_for: Target | None = None
    """The GPU whose choice of kernels the library should make here."""
    prefers_few_cubes = False

    @property
    def name(self) -> str:
        """Its platform's."""
        return self.backend.name

    def program(self, variant: Variant) -> Program:
        return variant.once(self, lambda: self.load(variant))

    @abstractmethod
    def load(self, variant: Variant) -> Program: ...

    def on_host(self, arguments: Arguments, written: Collection[str]) -> AbstractContextManager[Arguments]:
        """Lends the arrays in its own memory to another device. What that one changes comes back."""
        return nullcontext(arguments)

    def synchronize(self) -> None:  # noqa: B027
        """Waits for the launches that did not wait themselves, and raises the fault of one that had any."""

    def is_capturing(self) -> bool:
        """Whether launches are being recorded in a graph, and so cannot be run and read."""
        return False


D = TypeVar("D", bound=Device, covariant=True)


class Platform(ABC, Generic[D]):
    """A kind of device, which users call a back end. Making one imports nothing heavy, and cannot fail."""

    name: ClassVar[str]
    manner: ClassVar[str]
    """Completes "Kernels run ..."."""

    def __init__(self) -> None:
        self.opened: dict[int, D] = {}
        self._opening = forking.Lock()

    def device(self, held: View | None = None) -> D:
        """The one that holds this array, or else the current one."""
        number = self.number_of(held)
        if number not in self.opened:
            with self._opening:
                if number not in self.opened:
                    self.opened[number] = self.open(number)
        return self.opened[number]

    @abstractmethod
    def open(self, number: int = 0) -> D:
        """Raises BackendUnavailable if it cannot run on this machine."""

    def backend(self) -> Backend:
        """For compiling with no launch. A platform that can tell without a device should not open one."""
        return self.device().backend

    def is_present(self) -> bool:
        """Whether it should work here, and is worth choosing unasked."""
        return True

    def holds(self, view: View) -> bool:
        """Whether the array is in the memory of one of its devices."""
        return False

    def number_of(self, held: View | None) -> int:
        return 0
