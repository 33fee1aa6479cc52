"""A kernel's configurations, and the launch that each stands for."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cube_magic.language.function import parameters_of, signature_of
from cube_magic.language.parameters import Special
from cube_magic.runtime.errors import ArgumentTypeError, ArgumentValueError
from cube_magic.runtime.kernel import Kernel
from cube_magic.runtime.shapes import Names, cube_count_of, evaluated

if TYPE_CHECKING:
    from cube_magic.runtime.benchmark import Timing
    from cube_magic.runtime.launch.request import Request

Config = dict[str, Any]
_OPTIONS = ("max_registers", "reuse")
"""Those that cannot change a result."""


@dataclass(eq=False, slots=True)
class Configured:
    """A launch of the plain kernel."""

    config: Config
    kernel: Kernel
    shape: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    given_shape: Any = None
    """With its functions, if it had any."""

    @property
    def count(self) -> Any:
        return self.shape[0] if isinstance(self.shape, tuple) and self.shape else self.shape

    @property
    def has_no_cubes(self) -> bool:
        """A shape that lacks its size is refused later."""
        return not callable(self.count) and 0 in cube_count_of(self.count)

    def shape_to_repeat(self) -> Any:
        """For the plain kernel, with its functions still functions, so that it can follow other settings."""
        shape, config = self.given_shape, self.config

        def told_of_config(part: Any) -> Any:
            return (lambda names: part(Names(**config | vars(names)))) if callable(part) else part

        return tuple(map(told_of_config, shape)) if isinstance(shape, tuple) else told_of_config(shape)

    def benchmark(self) -> Timing:
        return self.kernel.benchmark[self.shape](*self.args, **self.kwargs)

    def request(self, checking: bool = False) -> Request:
        return self.kernel._launcher.steered().request(self.shape, self.args, self.kwargs, checking)

    def require_fit(self, checking: bool = False) -> None:
        """Raises what the launch would before it runs, with the advice that is too dear to work out for each."""
        self.kernel._launcher.compile(self.request(checking))


class Space:
    def __init__(self, kernel: Kernel, configs: list[Config], may_differ: tuple[str, ...]) -> None:
        self.kernel = kernel
        self.configs = configs
        self.may_differ = may_differ
        self.comptime = {p.name for p in parameters_of(kernel.function) if p.spec is Special.COMPTIME}
        self.tuned = {name for config in configs for name in config}
        for name in sorted(self.tuned - self.comptime - {"cube_dim", *_OPTIONS}):
            raise ArgumentTypeError(
                f"cannot tune `{name}`: it must be a `comptime` parameter of `{kernel.name}`, "
                f"or one of cube_dim, {', '.join(_OPTIONS)}"
            )
        if len({"cube_dim" in config for config in configs}) > 1:
            raise ArgumentValueError("either every configuration has a `cube_dim`, or none has")
        parameters = signature_of(kernel.function).parameters
        for name in may_differ:
            if name not in parameters:
                raise ArgumentValueError(
                    f"`may_differ` takes names of parameters, and `{kernel.name}` has no {name!r}"
                )
        self._positional = [
            name for name, p in parameters.items() if p.kind is not p.KEYWORD_ONLY and name not in self.tuned
        ]
        self._positional_only = [name for name, p in parameters.items() if p.kind is p.POSITIONAL_ONLY]
        self._defaults = {name: p.default for name, p in parameters.items() if p.default is not p.empty}

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        arguments = dict(zip(self._positional, args), **kwargs)
        if len(arguments) < len(args) + len(kwargs) or not self.tuned.isdisjoint(kwargs):
            raise ArgumentTypeError(
                f"`{self.kernel.name}` takes ({', '.join(self._positional)}), each once, and tunes "
                f"{', '.join(sorted(self.tuned))}. To choose those yourself, launch its `.kernel`"
            )
        return arguments

    def each(self, shape: Any, arguments: dict[str, Any]) -> list[Configured]:
        return [self.configured(config, shape, arguments) for config in self.configs]

    def configured(self, config: Config, shape: Any, arguments: dict[str, Any]) -> Configured:
        kwargs = self._defaults | arguments
        if "cube_dim" in config:
            shape = (shape, config["cube_dim"])
        numbers = evaluated(shape, kwargs | config, self.kernel._launcher.steered().settings.cube_dim)
        options = {name: config[name] for name in _OPTIONS if name in config and name not in self.comptime}
        kernel = self.kernel.options(**options) if options else self.kernel
        kwargs |= {name: config[name] for name in config if name in self.comptime}
        args = tuple(map(kwargs.pop, itertools.takewhile(kwargs.__contains__, self._positional_only)))
        return Configured(config, kernel, numbers, args, kwargs, shape)
