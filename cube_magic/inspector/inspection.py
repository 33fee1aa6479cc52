"""One compiled kernel's picture, in every form. Nothing is worked out before a form needs it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from cube_magic import advice
from cube_magic.allocator.allocation import allocate
from cube_magic.backends.cuda import CUDA, CudaSource, generate
from cube_magic.diagnostics import CompileError, UnsupportedError
from cube_magic.inspector import characters, page, svg, text, words
from cube_magic.inspector.markup import Markup, prose, tag
from cube_magic.inspector.page import Tab
from cube_magic.inspector.picture import Headline, Note, Picture
from cube_magic.inspector.survey import blocks, cuda, findings, history, variables
from cube_magic.inspector.survey.memory import Memory
from cube_magic.inspector.views import banks, flow, listings, liveness, memory, reasons
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.printer import Printer
from cube_magic.language.parameters import Comptime
from cube_magic.language.source import definition_of
from cube_magic.pipeline import Compiled, collector_paused, compile_kernel, lower
from cube_magic.wording import place

if TYPE_CHECKING:
    from cube_magic.backends.cuda.nvrtc import Binary
    from cube_magic.simulator import Report

_OUTPUT_BYTES = 134_000
"""What one inspector aims to add to a notebook, besides its still pictures.

The listings of IR and CUDA get what the rest leaves.
"""
_LEAST_FOR_LISTINGS = 6_000
_ROWS_IN_A_STILL = 48
_STALE = "Only the last pass is shown, because the kernel or a value that it reads has changed since it was compiled."


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    compiled: Compiled
    ran_on: str | None = None
    build: Callable[[], Binary | None] | None = None
    """Gives NVRTC's figures, where there is an NVRTC."""
    guessed: bool = False
    """The cube's size is a guess."""
    report: Report | None = None
    remarks: tuple[str, ...] = ()

    def text(self) -> str:
        """Buffers, lives, offsets and sizes: the same on every machine."""
        return text.render(self._layout)

    def svg(self) -> str:
        """The summary and the memory view, as a still picture."""
        return svg.render(self.picture)

    def html(self) -> str:
        """A fragment for a notebook, with a still picture for where its stylesheet is stripped."""
        still = svg.render(self.picture, _ROWS_IN_A_STILL)
        drawn = characters.render(self.picture, _ROWS_IN_A_STILL)
        return page.with_fallbacks(self.interactive, still, drawn, self.text())

    def mimebundle(self) -> dict[str, str]:
        return {"text/plain": self.text(), "text/html": str(self.html())}

    def save(self, path: str | PathLike[str]) -> None:
        """Writes one `.html` file that needs nothing else, or the `.svg`."""
        path = Path(path).expanduser()
        forms = {".html": self._document, ".svg": self.svg}
        if path.suffix.lower() not in forms:
            raise ValueError(f"an inspector is saved as .html or .svg, and {path.name!r} ends in neither")
        path.write_text(forms[path.suffix.lower()](), encoding="utf-8")

    def ir(self, stage: str = "allocate") -> str:
        """The IR after the last pass of that name."""
        texts = dict(self._replay[0])
        if stage not in texts:
            raise ValueError(f"there is no pass {stage!r}; the passes are {', '.join(texts)}")
        return texts[stage]

    def why(self, one: str, other: str) -> str:
        """Why the two buffers of these names conflict, or why they may share bytes."""
        names = [buffer.name for buffer in self._memory.buffers]
        for name in one, other:
            if name not in names:
                raise ValueError(
                    f"there is no buffer {name!r}; the buffers are {words.listed(names, 12) or 'none'}"
                )
        return self._memory.reason_of_pair(names.index(one), names.index(other))

    @cached_property
    def interactive(self) -> Markup:
        """The cards and the tabs, cut to the size that a notebook should hold."""
        return self._page(_OUTPUT_BYTES)

    def pair_html(self, one: int, other: int) -> Markup:
        """The reason of two buffers, given by their positions, for a picture that has too many to hold them."""
        return reasons.of_pair(one, other, self._memory.reason_of_pair(one, other))

    def whole_listing(self, tab: str) -> Markup:
        """What the tab "IR" or "CUDA" holds when it is not cut short."""
        return {"IR": self._ir_listing, "CUDA": self._cuda_listing}[tab](math.inf)

    def __repr__(self) -> str:
        return self.text()

    def _repr_mimebundle_(self, **choices: object) -> dict[str, str]:
        return self.mimebundle()

    @cached_property
    def headline(self) -> Headline:
        binary = self._binary
        if binary is None or isinstance(binary, CompileError):
            return self._headline()
        return replace(self._headline(), registers=binary.registers, spill_bytes=binary.spill_bytes)

    @cached_property
    def picture(self) -> Picture:
        """With all that depends on the GPU: registers, the limit and advice."""
        notes = (*self._refusal(), *self._layout.notes, *self._advice())
        return replace(self._layout, headline=self.headline, notes=notes, reasons=self._memory.reasons())

    @cached_property
    def _binary(self) -> Binary | CompileError | None:
        try:
            return self.build() if self.build and not isinstance(self._cuda, CompileError) else None
        except CompileError as error:
            return error

    @cached_property
    def _cuda(self) -> CudaSource | CompileError:
        """A kernel that runs on the CPU may use what this GPU lacks."""
        spec = self.compiled.specialisation
        try:
            return generate(self.compiled.lowered(CUDA), spec.target, spec.options.max_registers)
        except CompileError as error:
            return error

    @cached_property
    @collector_paused()
    def _memory(self) -> Memory:
        return Memory(self.compiled.allocation)

    @cached_property
    def _layout(self) -> Picture:
        survey = self._memory
        notes = [] if self.report is None else list(findings.notes(self.report, survey.listing))
        notes += [
            Note(
                "warning",
                warning.message,
                (survey.listing.row_of(warning.span),),
                place(warning.span),
                "warning",
            )
            for warning in self.compiled.warnings
        ]
        notes += [Note("note", remark) for remark in self.remarks]
        return Picture(
            self._headline(),
            survey.rows(),
            survey.shared_buffers(),
            survey.conflicts,
            survey.peak(),
            tuple(notes),
        )

    def _headline(self) -> Headline:
        spec, layout = self.compiled.specialisation, self.compiled.allocation.layout
        return Headline(
            self.compiled.kernel.name,
            spec.target,
            self.compiled.cube_dim,
            layout.size,
            layout.unshared_size,
            tuple(f"{a.name}={words.value(a.value)}" for a in spec.arguments if isinstance(a, Comptime)),
            None if spec.options.reuse else allocate(self.compiled.kernel, reuse=True).layout.size,
            self.guessed,
            self.ran_on,
            barriers=self.compiled.barriers,
        )

    @property
    def _is_current(self) -> bool:
        """Whether compiling again would give the same kernel."""
        return (
            self.compiled.dependencies.hold()
            and definition_of(self.compiled.function.function).source is self.compiled.kernel.span.source
        )

    def _refusal(self) -> Iterator[Note]:
        if isinstance(error := self._binary, CompileError):
            rows = (self._memory.listing.row_of(error.span),) if error.span else ()
            message = f"It cannot be built for {self.headline.target.name}: {error.message}"
            yield Note("warning", message, rows, tag="warning")

    def _advice(self) -> Iterator[Note]:
        for item in advice.advise(self.compiled, self.headline.registers) if self._is_current else ():
            yield Note("advice", item.message, (self._memory.listing.row_of(item.span),), tag="advice")

    @cached_property
    def _replay(self) -> tuple[list[tuple[str, str]], KernelIR]:
        """The text after each stage, and the kernel as it was before it was optimized."""
        printer = Printer()
        if not self._is_current:
            return [("allocate", printer.print(self.compiled.kernel))], self.compiled.kernel
        texts: list[tuple[str, str]] = []
        unoptimized: list[KernelIR] = []

        def observe(stage: str, kernel: KernelIR) -> None:
            texts.append((stage, printer.print(kernel)))
            if stage == "promote_slots":
                unoptimized.append(kernel.copy())

        spec = self.compiled.specialisation
        final = compile_kernel(self.compiled.function, spec, observe).kernel
        with suppress(UnsupportedError):  # A launch will say so, and the stages until then are still of use.
            lower(final, spec.backend, observe=observe)
        return texts, unoptimized[0]

    def _document(self) -> str:
        return page.document(self.picture.headline.name, self._page(math.inf))

    @collector_paused()
    def _page(self, budget: float) -> Markup:
        picture, listing = self.picture, self._memory.listing
        unoptimized = self._replay[1]
        locals_ = variables.variables(unoptimized, self._memory.folded, listing)
        tabs = [
            Tab("Memory", memory.render(picture), memory.legend(picture), memory.footer(picture)),
            Tab("Liveness", liveness.render(picture, locals_), liveness.legend()),
            Tab("Control flow", flow.render(picture, blocks.blocks(unoptimized, listing)), flow.legend()),
        ]
        last = (
            [Tab("Banks", banks.render(picture, findings.bank_maps(self.report, listing)))]
            if self.report is not None
            else []
        )
        budget = max(_LEAST_FOR_LISTINGS, budget - len(page.render(picture, tabs + last).encode()))
        code = self._cuda_listing(budget / 2)
        ir = self._ir_listing(budget - len(code.encode()))
        return page.render(picture, [*tabs, Tab("IR", ir), Tab("CUDA", code), *last])

    def _ir_listing(self, budget: float) -> Markup:
        stages = self._replay[0]
        return listings.render_ir(history.history(stages), budget, _STALE * (len(stages) == 1))

    def _cuda_listing(self, budget: float) -> Markup:
        if isinstance(self._cuda, CompileError):
            return tag("div", "remark", prose(f"There is no CUDA for it: {self._cuda.message}"))
        return listings.render_cuda(self.picture, cuda.parts(self._cuda, self._memory.listing), budget)
