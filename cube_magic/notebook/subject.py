"""A kernel with the arguments and options that a picture shows it under."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from cube_magic.inspector import Inspection
from cube_magic.language.function import signature_of
from cube_magic.language.parameters import Comptime
from cube_magic.runtime.compile.variants import Variant
from cube_magic.runtime.kernel import Kernel
from cube_magic.runtime.launch.interception import Call
from cube_magic.runtime.shapes import Dim3
from cube_magic.simulator import Report
from cube_magic.targets import Target


@dataclass(frozen=True)
class Subject:
    kernel: Kernel
    compiled: Variant
    cube_count: Dim3 | None = None
    """None if it was not launched."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The launch's own, by name. They are never written to."""
    ran_on: str | None = None
    guessed: bool = False
    report: Report | None = None
    remarks: tuple[str, ...] = ()
    shape: Any = None
    """The launch's `[...]` as it was written, with its functions."""

    @staticmethod
    def launched(call: Call) -> Subject:
        launch, kernel = call.launch, cast(Kernel, call.function).options(**call.settings.given())
        bound = signature_of(kernel.function).bind_partial(*call.args, **call.kwargs)
        bound.apply_defaults()
        ran_on = None if 0 in launch.cube_count else launch.where
        return Subject(
            kernel,
            launch.variant,
            launch.cube_count,
            bound.arguments,
            ran_on,
            report=launch.report,
            shape=call.shape,
        )

    @property
    def comptime(self) -> dict[str, Any]:
        return {a.name: a.value for a in self.compiled.specialisation.arguments if isinstance(a, Comptime)}

    @property
    def cube_dim(self) -> Dim3:
        return self.compiled.kernel.cube_dim

    def inspection(self) -> Inspection:
        shown = self.compiled.inspect()
        return replace(
            shown, ran_on=self.ran_on, guessed=self.guessed, report=self.report, remarks=self.remarks
        )

    def varied(self, comptime: Mapping[str, Any], cube_dim: Dim3, arch: Target, reuse: bool) -> Subject:
        """Compiled again under other values and options. The user's kernel keeps its own."""
        old = self.compiled.specialisation
        arguments = tuple(
            Comptime(a.name, comptime[a.name]) if a.name in comptime else a for a in old.arguments
        )
        options = replace(old.options, reuse=reuse)
        size = old.cube_dim if cube_dim == self.cube_dim else cube_dim  # `over` leaves it to the compiler
        compiled = self.kernel._launcher.variants.get(
            replace(old, arguments=arguments, cube_dim=size, target=arch, options=options)
        )
        if compiled is self.compiled:
            return self
        kernel = self.kernel.options(cube_dim=cube_dim, arch=arch, reuse=reuse)
        guessed = self.guessed and cube_dim == self.cube_dim
        values = ChainMap(dict(comptime), self.arguments)  # type: ignore[arg-type]
        return Subject(kernel, compiled, self.cube_count, values, guessed=guessed)

    def call_with(self, arguments: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Arguments by name, as a call takes them."""
        kinds = signature_of(self.kernel.function).parameters
        by_name = {
            name: value for name, value in arguments.items() if kinds[name].kind is kinds[name].KEYWORD_ONLY
        }
        return [arguments[name] for name in kinds if name not in by_name], by_name
