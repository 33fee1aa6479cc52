"""The object that `@autotune` makes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from cube_magic import forking
from cube_magic.language.function import signature_of
from cube_magic.runtime.autotune.space import Config, Configured, Space
from cube_magic.runtime.errors import without_our_frames
from cube_magic.runtime.kernel import Kernel
from cube_magic.runtime.launch.interception import interceptors
from cube_magic.runtime.methods import Launching
from cube_magic.runtime.settings import KernelOptions
from cube_magic.runtime.subscripts import Launchable

if TYPE_CHECKING:
    from inspect import Signature

    from cube_magic.inspector import Inspection
    from cube_magic.runtime.autotune.table import Tuning
    from cube_magic.runtime.autotune.winners import Winners
    from cube_magic.runtime.benchmark import Timing
    from cube_magic.simulator import Report


class Tuned(Launching):
    """Is launched as `tuned[cube_count, cube_dim](...)`, less the `cube_dim` if that is tuned.

    Either may be a function of one object, whose attributes are the configuration and the launch's arguments.
    """

    def __init__(
        self, kernel: Kernel, configs: list[Config], quiet: bool, may_differ: tuple[str, ...] = ()
    ) -> None:
        self.__module__ = kernel.__module__  # `%autoreload` updates only what a module says is its own
        self.__doc__ = kernel.__doc__
        self._show_as(kernel.function)
        self.kernel = kernel
        self.configs = configs
        self.quiet = quiet
        self.best: Config | None = None
        """What the last launch used."""
        self.tuning: Tuning | None = None
        """The last search in this process."""
        self._space = Space(kernel, configs, may_differ)
        self._winners: Winners | None = None

    @property
    def name(self) -> str:
        return self.kernel.name

    @property
    def __signature__(self) -> Signature:
        return signature_of(self.kernel.function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.kernel(*args, **kwargs)

    def on(self, backend: str) -> Tuned:
        return self.options(backend=backend)

    def options(self, **options: Unpack[KernelOptions]) -> Tuned:
        copy = Tuned(self.kernel.options(**options), self.configs, self.quiet, self._space.may_differ)
        copy._winners = self._winners or self._start_remembering()
        return copy

    @property
    def check(self) -> Launchable[Report]:
        """As `Kernel.check`, but of every configuration, since any may win. It times none."""
        return Launchable(self, "check", self._check)

    @property
    def benchmark(self) -> Launchable[Timing]:
        """Times the fastest configuration."""
        return Launchable(self, "benchmark", self._benchmark)

    def inspect(self, /, *examples: Any) -> Inspection:
        return self.kernel.inspect(*examples)

    @without_our_frames
    def _launch(self, shape: Any, /, *args: Any, **kwargs: Any) -> None:
        arguments = self._space.by_name(args, kwargs)
        faulty = (
            self._one_with_findings(shape, arguments) if interceptors and interceptors[-1].check else None
        )
        if launch := faulty or self._fastest(shape, arguments):
            launch.kernel[launch.shape_to_repeat() if interceptors else launch.shape](
                *launch.args, **launch.kwargs
            )

    def _benchmark(self, shape: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Timing:
        arguments = self._space.by_name(args, kwargs)
        launch = self._fastest(shape, arguments) or self._space.configured(self.configs[0], shape, arguments)
        return launch.benchmark()

    def _fastest(self, shape: Any, arguments: dict[str, Any]) -> Configured | None:
        """None for a launch of no cubes, which gives nothing to time."""
        winners = self._winners or self._start_remembering()
        launch, tuning = winners.pick(self._space, shape, arguments, self.quiet)
        if tuning:
            self.tuning = tuning
            if not self.quiet:
                print(tuning)
        if launch:
            self.best = launch.config
        return launch

    @forking.deferred
    def _start_remembering(self) -> Winners:
        """This loads the compiler, and so waits for the first use."""
        from cube_magic.runtime.autotune.winners import Winners

        new = Winners(self._space)
        self._winners = self._winners or new
        return self._winners

    @forking.deferred
    def _check(self, shape: Any, args: Sequence[Any], kwargs: Mapping[str, Any], **options: Any) -> Report:
        from cube_magic.runtime.autotune.checking import check_each

        return check_each(self._space.each(shape, self._space.by_name(args, kwargs)), self.best, **options)

    @forking.deferred
    def _one_with_findings(self, shape: Any, arguments: dict[str, Any]) -> Configured | None:
        from cube_magic.runtime.autotune.checking import reports

        return next(
            (launch for launch, report in reports(self._space.each(shape, arguments)) if report.findings),
            None,
        )

    def _reduce_to_parts(self) -> tuple[Any, ...]:
        return Tuned, (self.kernel, self.configs, self.quiet, self._space.may_differ)

    @forking.deferred
    def __reduce__(self) -> tuple[Any, ...]:
        """The configurations may hold functions and classes that the receiver cannot import."""
        from cube_magic.runtime.pickling import by_value

        return by_value(self)

    def __repr__(self) -> str:
        return repr(self.tuning) if self.tuning else f"<kernel {self.name}, tuned over {len(self.configs)}>"
