"""A launch, step by step: its shape, its arguments, the device, the compiled variant, and the run."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from cube_magic.analysis.references import written_arrays
from cube_magic.diagnostics import SourceError
from cube_magic.float_mode import in_default_mode, is_default_mode
from cube_magic.ir.hopper import tile_maps
from cube_magic.ir.memory import INDEX_LIMIT
from cube_magic.language.function import CubeFunction
from cube_magic.pipeline import Options, Specialisation, as_written
from cube_magic.runtime import devices, dynamo
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.copies import HOST, Copies, at_risk
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.compile.variants import Variant, Variants
from cube_magic.runtime.devices import sim
from cube_magic.runtime.devices.interface import Device
from cube_magic.runtime.errors import FindingsError, Refusal, without_our_frames
from cube_magic.runtime.launch import fast_path
from cube_magic.runtime.launch.binding import bind, by_name
from cube_magic.runtime.launch.fast_path import FastPath
from cube_magic.runtime.launch.interception import Call, Launch, interceptors
from cube_magic.runtime.launch.request import Request
from cube_magic.runtime.settings import Settings
from cube_magic.runtime.shapes import (
    Dim3,
    check_limits,
    cube_count_of,
    evaluated,
    has_functions,
    launch_shape,
)
from cube_magic.runtime.system import nvidia
from cube_magic.targets import Target

if TYPE_CHECKING:
    from cube_magic.inspector import Inspection
    from cube_magic.simulator import Report

MOST_FAST_PATHS = 64
_ONE = (1, 1, 1)


class Launcher:
    """Launches one function under one set of options. Those for its other options share its variants."""

    def __init__(self, function: CubeFunction, settings: Settings, sibling: Launcher | None = None) -> None:
        self.function = function
        self.settings = settings
        self.variants: Variants = sibling.variants if sibling else Variants(function)
        self._siblings: dict[Settings, Launcher] = sibling._siblings if sibling else {settings: self}
        self._options = _options_of(settings, Options())
        self._title = f"the kernel `{function.name}` of `{function.function.__module__}`"
        self._fast_paths: tuple[FastPath, ...] = ()
        """The most recently used first. Threads replace it whole, and so at worst forget one."""
        self._dropped = 0

    def under(self, settings: Settings) -> Launcher:
        known = self._siblings.get(settings)
        return known or self._siblings.setdefault(settings, Launcher(self.function, settings, self))

    def steered(self) -> Launcher:
        """This launcher, or the one for the options that a running cell adds."""
        if interceptors and interceptors[-1].steers:
            return self.under(self.settings.over(interceptors[-1].defaults))
        return self

    @property
    def latest(self) -> Launch | None:
        """The function's last launch, under any options."""
        return Launch(*self.variants.last_launch) if self.variants.last_launch else None

    @dynamo.graph_break
    def launch(self, shape: Any, /, *args: Any, **kwargs: Any) -> None:
        """Does all that `without_our_frames` does, without the cost of its call."""
        try:
            if dynamo.is_active():
                dynamo.outside(self.launch)(shape, *args, **kwargs)
            elif interceptors:
                self.steered()._launch_intercepted(shape, args, kwargs)
            elif not ((paths := self._fast_paths) and is_default_mode() and paths[0](shape, args, kwargs)):
                self._dispatch(shape, args, kwargs)
        except (SourceError, Refusal) as error:
            error.__traceback__ = None
            raise

    @in_default_mode
    def _launch_intercepted(self, shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if interceptors[-1].check:
            request = self.request(shape, args, kwargs, checking=True)
            variant = self._compile_for_launch(request, shape, args, kwargs)
            report = self._check(request)
            self._record(
                Launch(variant, request.cube_count, "the checking simulator", report), shape, args, kwargs
            )
            if report.findings:
                raise FindingsError(report)
        elif self._dispatch(shape, args, kwargs):
            self._record(Launch(*self.variants.last_launch), shape, args, kwargs)

    @in_default_mode
    def _dispatch(self, shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Launches, and says whether it was by a fast path."""
        paths, launched = self._fast_paths, None
        for place, path in enumerate(paths):
            launched = path(shape, args, kwargs)
            if launched and place:
                self._fast_paths = (path, *paths[:place], *paths[place + 1 :])
            if launched is not None:
                break
        if not launched:
            self._slow_path(shape, args, kwargs, learn=launched is None)
        return bool(launched)

    def _slow_path(self, shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any], learn: bool) -> None:
        request = self.request(shape, args, kwargs)
        variant = self._compile_for_launch(request, shape, args, kwargs)
        call = self._record(
            Launch(variant, request.cube_count, request.device.description), shape, args, kwargs
        )
        if 0 in request.cube_count:
            return
        program = request.device.program(variant)
        # Before the run, which may make an output require a gradient.
        path = learn and fast_path.learn(call, request, program, self.variants)
        request.run(partial(program.run, request.cube_count), variant.written)
        if path:
            if self._dropped != self.variants.dropped:  # a fast path would keep its variant alive
                self._fast_paths, self._dropped = (), self.variants.dropped
            self._fast_paths = (path, *self._fast_paths[: MOST_FAST_PATHS - 1])

    def _compile_for_launch(
        self, request: Request, shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Variant:
        variant = self.variants.get(request.specialisation)
        if not variant.fits:
            self._record(Launch(variant, request.cube_count, None), shape, args, kwargs)
        return request.admit(variant)

    def _record(self, launch: Launch, shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        call = Call(launch, self.function, self.settings, shape, args, kwargs)
        self.variants.last_launch = launch
        if launch.where and 0 not in launch.cube_count:
            launch.variant.ran_on = launch.where
        if interceptors:
            interceptors[-1].calls[self.function] = call
        return call

    def request(
        self, shape: Any, args: Sequence[Any], kwargs: Mapping[str, Any], checking: bool = False
    ) -> Request:
        """For `checking` it runs in the simulator, as it would be compiled for its own device."""
        function, settings = self.function, self.settings
        if has_functions(shape):
            shape = evaluated(shape, by_name(function, args, kwargs), settings.cube_dim)
        count, cube_dim = launch_shape(function.name, shape, settings.cube_dim)
        cube_count = cube_count_of(count, cube_dim or _ONE)
        arguments = bind(function, args, kwargs, math.prod(cube_count + (cube_dim or _ONE)))
        arguments.check_one_gpu(function.name)
        views = arguments.arrays.values()
        device = sim.PLATFORM.device() if checking else self.device(views)
        target = self._target(device)
        backend = devices.expected_backend(settings.backend, views) if checking else device.backend
        spec = Specialisation(
            arguments.params, cube_dim, arguments.index_type, target, self._options, backend
        )
        if cube_dim is None:
            cube_dim = (as_written(function, spec) if checking else self.variants.get(spec).kernel).cube_dim
            cube_count = cube_count_of(count, cube_dim)
            if (
                math.prod(cube_count + cube_dim) >= INDEX_LIMIT
            ):  # it may take wider indices, now that it is known
                return self.request((count, cube_dim), args, kwargs, checking)
        check_limits(cube_count, cube_dim, target)
        return Request(cube_count, arguments, spec, device, self._title)

    def device(self, views: Collection[View]) -> Device:
        return devices.choose(self.settings.backend, views)

    def _target(self, device: Device | None = None) -> Target:
        return self.settings.arch or (device and device.target) or nvidia.present_target()

    def compile(self, request: Request) -> Variant:
        return request.admit(self.variants.get(request.specialisation))

    def check(
        self,
        shape: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        cubes: Iterable[int | Dim3] | None = None,
        write: bool = True,
    ) -> Report:
        return self._check(self.steered().request(shape, args, kwargs, checking=True), cubes, write)

    def _check(
        self, request: Request, cubes: Iterable[int | Dim3] | None = None, write: bool = True
    ) -> Report:
        from cube_magic.simulator import check

        kernel = as_written(self.function, request.specialisation)
        written = {param.name for param in written_arrays(kernel)}
        request.arguments.check_outputs(kernel.name, written)
        request.arguments.check_tiles(kernel.name, tile_maps(kernel))

        def action(arguments: Arguments) -> Report:
            if not write:
                arguments = arguments.with_arrays(
                    Copies(at_risk(arguments.arrays, written), HOST).fill().views
                )
            return check(kernel, request.cube_count, arguments.values(), cubes=cubes)

        return request.run(action, written if write else ())

    @without_our_frames
    def preview(self, /, *args: Any, cube_dim: Any = None, arch: Any = None, **kwargs: Any) -> Variant:
        """As `kernel.compile`, but it shows no warning, and the variant may need too much shared memory."""
        own = self.under(Settings.of(cube_dim=cube_dim, arch=arch).over(self.settings)).steered()
        cube_dim, target = own.settings.cube_dim, own._target()
        check_limits(_ONE, cube_dim or _ONE, target)
        arguments = bind(self.function, args, kwargs, examples=True)
        backend = devices.expected_backend(own.settings.backend, arguments.arrays.values())
        return self.variants.get(
            Specialisation(arguments.params, cube_dim, arguments.index_type, target, own._options, backend)
        )

    @without_our_frames
    def inspect(self, examples: Sequence[Any], as_launched: bool) -> Inspection:
        """Unless `as_launched`, the last launch is shown under this launcher's options."""
        latest, settings = self.latest, self.settings
        if latest is None:
            return replace(self.preview(*examples).inspect(), guessed=settings.cube_dim is None)
        if as_launched and latest.variant.is_current():
            return replace(latest.variant.inspect(), report=latest.report)
        old = latest.variant.specialisation
        varied = latest.variant.varied(
            target=settings.arch or old.target, options=_options_of(settings, old.options)
        )
        return varied.inspect()


def _options_of(settings: Settings, defaults: Options) -> Options:
    given = settings.given()
    return replace(defaults, **{f.name: given[f.name] for f in fields(Options) if f.name in given})
