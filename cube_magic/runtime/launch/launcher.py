"""A launch, step by step: its shape, its arguments, the device, the compiled variant, and the run."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from cube_magic.analysis.references import written_arrays
from cube_magic.backends import Backend
from cube_magic.ir.hopper import tile_maps
from cube_magic.pipeline import Options, Specialisation, as_written, choose_cube_dim
from cube_magic.runtime import devices
from cube_magic.runtime.arrays import libraries
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.copies import HOST, Mirror, at_risk
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.compile.compiled import CompiledKernel, options_of
from cube_magic.runtime.devices import Device
from cube_magic.runtime.devices.vulkan import arrays as vulkan_arrays
from cube_magic.runtime.errors import ArgumentValueError, FindingsError
from cube_magic.runtime.launch import fast_path
from cube_magic.runtime.launch.binding import bind
from cube_magic.runtime.launch.dispatch import Shortcuts
from cube_magic.runtime.launch.interception import Call, Launch, watches
from cube_magic.runtime.shapes import Dim3, check_limits, launch_shape
from cube_magic.runtime.system import nvidia
from cube_magic.targets import Target

if TYPE_CHECKING:
    from cube_magic.runtime.devices.cuda.program import CudaProgram
    from cube_magic.runtime.kernel import Kernel
    from cube_magic.simulator import Report

R = TypeVar("R")


@dataclass(slots=True)
class Request:
    """A launch that has passed every check that needs no compiling."""

    cube_count: Dim3
    arguments: Arguments
    specialisation: Specialisation
    device: Device
    gpu: int | None
    """The GPU that holds some of the arrays."""
    title: str
    """The kernel, as an error names it that is raised far from the launch."""

    def admit(self, compiled: CompiledKernel) -> CompiledKernel:
        """The checks that do need it."""
        self.arguments.check_outputs(compiled.kernel.name, compiled.require_fit().written)
        self.arguments.check_tiles(compiled.kernel.name, compiled.tile_maps)
        return compiled

    def run(self, action: Callable[[Arguments], R], written: Collection[str]) -> R:
        """Shows the action arrays that the device can reach, and leaves what it wrote in the caller's."""
        if outputs := self.arguments.tensors(sorted(written)):
            given = self.arguments.tensors(self.arguments.arrays)
            libraries.pytorch().autograd.record_launch(self.title, outputs, given)
        with (
            nullcontext() if self.device.name == "vulkan" else vulkan_arrays.on_host(self.arguments, written)
        ):
            if self.gpu is None or self.device.name == "cuda":
                return action(self.arguments)
            with devices.gpu(self.gpu).on_host(self.arguments, written) as copies:
                return action(copies)


class Launcher:
    """Launches one kernel under one set of options."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._options = options_of(kernel.settings, Options())
        self.title = f"the kernel `{kernel.name}` of `{kernel.function.__module__}`"
        self.shortcuts = Shortcuts(kernel, self._launch)

    def _launch(self, shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any], learn: bool) -> None:
        if watches and watches[-1].check:
            self._launch_checked(shape, args, kwargs)
            return
        request = self.request(shape, args, kwargs)
        compiled = self._compile_for_launch(request, args, kwargs)
        call = self._record(Launch(compiled, request.cube_count, request.device.description), args, kwargs)
        if 0 in request.cube_count:
            return
        program = compiled.program(request.device)
        route = None
        if learn and request.gpu is not None and request.device.name == "cuda":
            # Before the run, which may make an output require a gradient.
            route = fast_path.learn(shape, call, request.arguments, cast("CudaProgram", program))
        request.run(partial(program.run, request.cube_count), compiled.written)
        if route:
            self.shortcuts.add(route)

    def _launch_checked(self, shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        request = self.request(shape, args, kwargs, devices.named("sim"))
        compiled = self._compile_for_launch(request, args, kwargs)
        report = self._check(request)
        self._record(Launch(compiled, request.cube_count, "the checking simulator", report), args, kwargs)
        if report.findings:
            raise FindingsError(report)

    def check(
        self,
        shape: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        cubes: Iterable[int | Dim3] | None = None,
        write: bool = True,
    ) -> Report:
        return self._check(self.steered().request(shape, args, kwargs, devices.named("sim")), cubes, write)

    def _check(
        self, request: Request, cubes: Iterable[int | Dim3] | None = None, write: bool = True
    ) -> Report:
        from cube_magic.simulator import check

        kernel = as_written(self.kernel.original, request.specialisation)
        written = {param.name for param in written_arrays(kernel)}
        request.arguments.check_outputs(kernel.name, written)
        request.arguments.check_tiles(kernel.name, tile_maps(kernel))

        def action(arguments: Arguments) -> Report:
            if not write:
                arguments = arguments.with_arrays(
                    Mirror(at_risk(arguments.arrays, written), HOST).fill().views
                )
            return check(kernel, request.cube_count, arguments.values(), cubes=cubes)

        return request.run(action, written if write else ())

    def preview(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> CompiledKernel:
        kernel = self.steered().kernel
        cube_dim = kernel.settings.cube_dim or choose_cube_dim(kernel.original)
        target = kernel.settings.arch or nvidia.present_target()
        check_limits((1, 1, 1), cube_dim, target)
        arguments = bind(kernel.original, args, kwargs, examples=True)
        options, backend = self.steered()._options, self.steered()._backend(arguments.arrays.values())
        return kernel.variants.get(
            Specialisation(arguments.params, cube_dim, arguments.index_type, target, options, backend)
        )

    def steered(self) -> Launcher:
        """This launcher, or the one for the options that a running cell adds."""
        if watches and watches[-1].steers:
            return self.kernel.with_defaults(watches[-1].defaults).launcher
        return self

    def request(
        self, shape: Any, args: Sequence[Any], kwargs: Mapping[str, Any], device: Device | None = None
    ) -> Request:
        kernel = self.kernel
        cube_count, cube_dim = launch_shape(kernel.name, shape, kernel.settings.cube_dim)
        arguments = bind(kernel.original, args, kwargs, math.prod(cube_count + cube_dim))
        gpu = self._gpu_of(arguments)
        views = arguments.arrays.values()
        backend = device and self._backend(views)
        device = device or self.device(views)
        target: Target = kernel.settings.arch or getattr(device, "target", None) or nvidia.present_target()
        check_limits(cube_count, cube_dim, target)
        specialisation = Specialisation(
            arguments.params,
            cube_dim,
            arguments.index_type,
            target,
            self._options,
            backend or device.backend,
        )
        return Request(cube_count, arguments, specialisation, device, gpu, self.title)

    def compile(self, request: Request) -> CompiledKernel:
        return request.admit(self.kernel.variants.get(request.specialisation))

    def _compile_for_launch(
        self, request: Request, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> CompiledKernel:
        compiled = self.kernel.variants.get(request.specialisation)
        if not compiled.fits:
            self._record(Launch(compiled, request.cube_count, None), args, kwargs)
        return request.admit(compiled)

    def device(self, views: Collection[View]) -> Device:
        backend = self.kernel.settings.backend
        gpu = next((view.gpu for view in views if view.gpu is not None), None)
        if gpu is not None and backend in (None, "cuda"):
            return devices.gpu(gpu)
        if not backend and any(view.library == "vulkan" for view in views):
            backend = "vulkan"
        return devices.named(backend) if backend else devices.default()

    def _backend(self, views: Collection[View]) -> Backend:
        """For a check or a preview: where a launch would run."""
        backend = self.kernel.settings.backend
        if not backend and any(view.gpu is not None for view in views):
            backend = "cuda"
        elif not backend and any(view.library == "vulkan" for view in views):
            backend = "vulkan"
        return devices.described(backend or devices.expected_default())

    def _gpu_of(self, arguments: Arguments) -> int | None:
        holders = {view.gpu: name for name, view in arguments.arrays.items() if view.gpu is not None}
        if len(holders) > 1:
            places = " and ".join(f"`{name}` is on GPU {gpu}" for gpu, name in holders.items())
            raise ArgumentValueError(f"`{self.kernel.name}` runs on one GPU, but {places}. Move them to one")
        return next(iter(holders), None)

    def _record(self, launch: Launch, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        call = Call(launch, self.kernel, args, kwargs)
        self.kernel.variants.last = launch
        if launch.where and 0 not in launch.cube_count:
            launch.compiled.ran_on = launch.where
        if watches:
            watches[-1].calls[self.kernel.original] = call
        return call
