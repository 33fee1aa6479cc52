"""`@autotune`: times a kernel under several configurations, and launches the fastest."""

from __future__ import annotations

import hashlib
import itertools
import json
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from cube_magic.diagnostics import CompileError, KernelFault
from cube_magic.language.parameters import Special
from cube_magic.language.snapshot import fingerprint
from cube_magic.runtime.errors import (
    ArgumentTypeError,
    ArgumentValueError,
    LimitError,
    without_our_frames,
)
from cube_magic.runtime.kernel import Kernel, Launchable, Shaped, cube
from cube_magic.runtime.shapes import cube_dim_of, launch_shape

if TYPE_CHECKING:
    from cube_magic.inspector import Inspection
    from cube_magic.runtime.benchmark import Timing
    from cube_magic.runtime.compiled import CompiledKernel
    from cube_magic.simulator import Report

Config = dict[str, Any]
MOST_CONFIGS = 1000
_OPTIONS = ("max_registers", "reuse")
"""Those that cannot change a result."""


@dataclass(frozen=True)
class Trial:
    config: Config
    timing: Timing | None
    shared_bytes: int | None = None
    dropped: str = ""
    """Why it has no timing."""


@dataclass(frozen=True, repr=False)
class Tuning:
    """The trials for one problem on one device, the fastest first."""

    kernel: str
    trials: tuple[Trial, ...]

    def __repr__(self) -> str:
        from cube_magic.runtime.benchmark import duration

        names = list(dict.fromkeys(name for trial in self.trials for name in trial.config))
        rows = [[*names, "shared B", "median", "spread", ""]]
        for trial in self.trials:
            times = (trial.timing.median, trial.timing.spread) if trial.timing else ()
            rows.append([
                *(str(trial.config.get(name, "")) for name in names),
                "" if trial.shared_bytes is None else f"{trial.shared_bytes:,}",
                *([*map(duration, times)] or ["", ""]),
                "fastest" if trial is self.trials[0] else trial.dropped,
            ])  # fmt: skip
        widths = [*(max(map(len, column)) for column in list(zip(*rows))[:-1]), 0]
        lines = ("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)
        assert self.trials[0].timing
        return "\n".join([f"{self.kernel} on {self.trials[0].timing.where}", *lines])


def autotune(
    configs: Iterable[Mapping[str, Any]] = ({},), /, *, quiet: bool = False, **choices: Iterable[Any]
) -> Callable[[Callable[..., Any]], Tuned]:
    """Tries every combination of `choices`, for each of `configs` if these are given.

        @autotune(TILE=[32, 64], cube_dim=[128, 256])
        @cube
        def blur(image, out, TILE: comptime): ...

        blur[lambda c: cdiv(len(c.image), c.TILE)](image, out)

    A name is a `comptime` parameter, `cube_dim`, `max_registers` or `reuse`.
    """
    if callable(configs):
        raise ArgumentTypeError("say what to try, as in `@autotune(TILE=[32, 64], cube_dim=[128, 256])`")
    for name, values in choices.items():
        if not isinstance(values, Iterable) or isinstance(values, str):
            raise ArgumentTypeError(f"`{name}` takes a list of the values to try, such as [{values!r}]")
    most = MOST_CONFIGS + 1
    axes = [list(itertools.islice(values, most)) for values in choices.values()]
    every = (
        dict(base) | dict(zip(choices, values)) for base in configs for values in itertools.product(*axes)
    )
    chosen = list(itertools.islice(every, most))
    if not any(chosen):
        raise ArgumentValueError("`autotune` was given nothing to try")
    if len(chosen) == most:
        raise ArgumentValueError(f"`autotune` tries at most {MOST_CONFIGS:,} configurations")
    return lambda function: Tuned(cube(function), chosen, quiet)


class _Names(SimpleNamespace):
    """A configuration and the launch's arguments: `c.TILE`, or as in Triton `c["TILE"]`."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


class Tuned:
    """Is launched as `tuned[cube_count, cube_dim](...)`, less the `cube_dim` if that is tuned.

    Either may be a function of one object, whose attributes are the configuration and the launch's arguments.
    """

    __iter__ = None

    def __init__(self, kernel: Kernel, configs: list[Config], quiet: bool) -> None:
        self.__module__ = kernel.__module__  # `%autoreload` updates only what a module says is its own
        self.kernel = kernel
        self.configs = configs
        self.quiet = quiet
        self.best: Config | None = None
        """What the last launch used."""
        self.tuning: Tuning | None = None
        """The last search in this process."""
        self._comptime = {p.name for p in kernel.parameters if p.spec is Special.COMPTIME}
        self._tuned = {name for config in configs for name in config}
        self._winners: dict[Hashable, Config] = {}
        self._lock = threading.Lock()
        for name in sorted(self._tuned - self._comptime - {"cube_dim", *_OPTIONS}):
            raise ArgumentTypeError(
                f"cannot tune `{name}`: it must be a `comptime` parameter of `{kernel.name}`, "
                f"or one of cube_dim, {', '.join(_OPTIONS)}"
            )
        if len({"cube_dim" in config for config in configs}) > 1:
            raise ArgumentValueError("either every configuration has a `cube_dim`, or none has")
        parameters = kernel.signature.parameters.values()
        self._positional = [
            p.name for p in parameters if p.kind is not p.KEYWORD_ONLY and p.name not in self._tuned
        ]
        self._positional_only = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}

    def __getitem__(self, shape: Any) -> Callable[..., None]:
        return Shaped(self._launch, shape)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.kernel(*args, **kwargs)

    def on(self, backend: str) -> Tuned:
        return self.options(backend=backend)

    def options(self, **options: Any) -> Tuned:
        copy = Tuned(self.kernel.options(**options), self.configs, self.quiet)
        copy._winners = self._winners
        return copy

    @property
    def check(self) -> Launchable[Report]:
        """As `Kernel.check`, but of every configuration, since any may win. It times none."""
        return Launchable(f"{self.kernel.name}.check", self._check)

    @property
    def benchmark(self) -> Launchable[Timing]:
        """Times the fastest configuration."""
        return Launchable(f"{self.kernel.name}.benchmark", self._benchmark)

    def inspect(self) -> Inspection:
        return self.kernel.inspect()

    @without_our_frames
    def _launch(self, shape: Any, /, *args: Any, **kwargs: Any) -> None:
        arguments = self._by_name(args, kwargs)
        if (config := self._fastest(shape, arguments)) is not None:
            self.best = config
            kernel, shape, args, kwargs = self._configured(config, shape, arguments)
            kernel[shape](*args, **kwargs)

    def _benchmark(self, shape: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Timing:
        arguments = self._by_name(args, kwargs)
        self.best = self._fastest(shape, arguments) or self.configs[0]
        kernel, shape, args, kwargs = self._configured(self.best, shape, arguments)
        return kernel.benchmark[shape](*args, **kwargs)

    def _check(
        self, shape: Any, args: Sequence[Any], kwargs: Mapping[str, Any], write: bool = True, **options: Any
    ) -> Report:
        arguments = self._by_name(args, kwargs)

        def check(config: Config, write: bool) -> Report:
            kernel, its_shape, args, kwargs = self._configured(config, shape, arguments)
            cube_dim = launch_shape(kernel.name, its_shape, kernel.settings.cube_dim)[1]
            kernel.options(cube_dim=cube_dim).launcher.preview(args, kwargs).require_fit()
            return kernel.check(write=write, **options)[its_shape](*args, **kwargs)

        checked: list[tuple[Config, Report]] = []
        for config in self.configs:
            with suppress(CompileError, LimitError):
                checked.append((config, check(config, False)))
        if not checked:
            return check(self.configs[0], False)  # raises what dropped the first
        config, report = max(checked, key=lambda pair: (bool(pair[1].findings), pair[0] == self.best))
        report = check(config, True) if write else report
        faulty = sum(bool(other.findings) for _, other in checked)
        note = (
            f"Of {len(self.configs)} configurations, {len(checked)} could be checked and {faulty} had findings. "
            f"This report is of {config}."
        )
        return replace(report, notes=[*report.notes, note])

    def _fastest(self, shape: Any, arguments: Config) -> Config | None:
        """None for a launch of no cubes, which gives nothing to time."""
        problem = self._problem(shape, arguments)
        if problem not in self._winners:
            if self._is_empty(shape, arguments):
                return None
            with self._lock:
                if problem not in self._winners:
                    self._winners[problem] = self._choose(problem, shape, arguments)
        return self._winners[problem]

    def _is_empty(self, shape: Any, arguments: Config) -> bool:
        kernel, shape, *_ = self._configured(self.configs[0], shape, arguments)
        return 0 in launch_shape(kernel.name, shape, kernel.settings.cube_dim)[0]

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        arguments = dict(zip(self._positional, args), **kwargs)
        if len(arguments) < len(args) + len(kwargs) or not self._tuned.isdisjoint(kwargs):
            raise ArgumentTypeError(
                f"`{self.kernel.name}` takes ({', '.join(self._positional)}), each once, and tunes "
                f"{', '.join(sorted(self._tuned))}. To choose those yourself, launch its `.kernel`"
            )
        return arguments

    def _problem(self, shape: Any, arguments: Mapping[str, Any]) -> tuple[Hashable, ...]:
        """Launches share a winner if their sizes lie between the same powers of two."""
        from cube_magic.runtime.binding import inferred_spec
        from cube_magic.runtime.libraries import view_of

        launcher = self.kernel.launcher.steered()
        views = []
        fixed_size = (
            isinstance(shape, tuple) and "cube_dim" not in self._tuned and not any(map(callable, shape[1:]))
        )
        parts: list[Hashable] = [*map(cube_dim_of, shape[1:2])] if fixed_size else []
        for name, value in sorted(arguments.items()):
            if name in self._comptime:
                parts.append((name, fingerprint(value)))
            elif view := view_of(value):
                views.append(view)
                packed = view.strides[-1:] == (view.dtype.itemsize,)
                parts.append((name, view.dtype, packed, *map(int.bit_length, view.shape)))
            elif inferred_spec(value) is Special.COMPTIME:
                parts.append((name, fingerprint(value)))
            else:
                parts.append((name, value.bit_length() if isinstance(value, int) else type(value).__name__))
        return launcher.device(views).description, launcher.kernel.settings, *parts

    def _configured(
        self, config: Config, shape: Any, arguments: Config
    ) -> tuple[Kernel, Any, tuple[Any, ...], Config]:
        """The launch that a configuration stands for: its kernel, shape, `args` and `kwargs`."""
        kwargs = self._defaults | arguments
        names = _Names(**kwargs | config)
        if "cube_dim" in config:
            shape = (shape, config["cube_dim"])
        if isinstance(shape, tuple):
            shape = tuple(part(names) if callable(part) else part for part in shape)
        elif callable(shape):
            shape = shape(names)
        options = {name: config[name] for name in _OPTIONS if name in config and name not in self._comptime}
        kernel = self.kernel.options(**options) if options else self.kernel
        kwargs |= {name: config[name] for name in config if name in self._comptime}
        args = tuple(map(kwargs.pop, itertools.takewhile(kwargs.__contains__, self._positional_only)))
        return kernel, shape, args, kwargs

    def _compile(self, config: Config, shape: Any, arguments: Config) -> CompiledKernel:
        """As far as the layout, which says whether it fits. No machine code is built."""
        kernel, shape, args, kwargs = self._configured(config, shape, arguments)
        request = kernel.launcher.steered().request(shape, args, kwargs)
        return kernel.variants.get(request.specialisation)

    def _choose(self, problem: Hashable, shape: Any, arguments: Config) -> Config:
        """An earlier process's winner stands if it still compiles to the same IR."""
        from cube_magic.runtime import cache

        def record(number: int) -> list[Any]:
            ir = self._compile(self.configs[number], shape, arguments).ir
            return [number, hashlib.sha256(ir.encode()).hexdigest()]

        key = ("tuning 1", *self.kernel.source.lines, repr(self.configs), repr(problem))
        if stored := cache.load(key):
            remembered: list[Any] = json.loads(stored)
            with suppress(CompileError, LimitError):
                if record(remembered[0]) == remembered:
                    return self.configs[int(remembered[0])]
        self.tuning = self._search(shape, arguments)
        winner = self.tuning.trials[0].config
        number = next(number for number, config in enumerate(self.configs) if config is winner)
        cache.store(key, json.dumps(record(number)).encode())
        if not self.quiet:
            print(self.tuning)
        return winner

    def _search(self, shape: Any, arguments: Config) -> Tuning:
        from tqdm.auto import tqdm

        with tqdm(self.configs, f"tuning {self.kernel.name}", leave=False, disable=self.quiet) as configs:
            trials = [self._try(config, shape, arguments) for config in configs]
        if not any(trial.timing for trial in trials):
            self._compile(self.configs[0], shape, arguments).require_fit()  # raises what dropped the first
        trials.sort(key=lambda trial: trial.timing.median if trial.timing else float("inf"))
        return Tuning(self.kernel.name, tuple(trials))

    def _try(self, config: Config, shape: Any, arguments: Config) -> Trial:
        try:
            compiled = self._compile(config, shape, arguments)
        except (CompileError, LimitError) as error:
            return Trial(config, None, dropped=getattr(error, "message", str(error)))
        size, limit = compiled.layout.size, compiled.specialisation.target.max_shared_per_cube
        if not compiled.fits:
            return Trial(config, None, size, f"over the limit of {limit:,} B")
        kernel, shape, args, kwargs = self._configured(config, shape, arguments)
        try:
            return Trial(config, kernel.benchmark[shape](*args, **kwargs), size)
        except KernelFault as fault:
            raise type(fault)(fault.span, fault.message, f"This was while tuning, with {config}.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Tuned, (self.kernel, self.configs, self.quiet)

    def __repr__(self) -> str:
        return (
            repr(self.tuning)
            if self.tuning
            else f"<kernel {self.kernel.name}, tuned over {len(self.configs)}>"
        )
