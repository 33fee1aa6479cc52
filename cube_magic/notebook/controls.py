"""The widgets under a picture. They recompile copies of the kernel, and redraw the picture in place."""

from __future__ import annotations

import html
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from cube_magic.diagnostics import KernelFault, SourceError
from cube_magic.inspector import words
from cube_magic.inspector.markup import prose, stylesheet, tag
from cube_magic.inspector.sweep import Point, Sweep
from cube_magic.ir.memory import ArrayParam
from cube_magic.notebook.choices import cube_sizes, values_like
from cube_magic.notebook.held import FreedError, HeldArguments
from cube_magic.notebook.subject import Subject
from cube_magic.notebook.trials import Trials
from cube_magic.runtime.errors import Refusal
from cube_magic.targets import TARGETS

CUBE_SIZE = "cube size"
_MOST_POINTS = 9


class Controls:
    """The picture is an output of its own, so that a saved notebook shows it when the widgets are gone."""

    def __init__(self, subject: Subject) -> None:
        arrays = [param.name for param in subject.compiled.kernel.params if isinstance(param, ArrayParam)]
        self.arguments = HeldArguments(subject.arguments, subject.arguments.keys() & arrays)
        self.original = replace(subject, arguments=self.arguments)
        self._can_run = subject.cube_count is not None and 0 not in subject.cube_count
        self._picture = display(subject.inspection(), display_id=True)

        spec = subject.compiled.specialisation
        self.parameters = {name: _control(name, value) for name, value in subject.comptime.items()}
        sizes = [(words.shape(size), size) for size in cube_sizes(subject.cube_dim)]
        self.cube_dim = widgets.Dropdown(description="Units", options=sizes, value=subject.cube_dim)
        self._targets = {**TARGETS, spec.target.name: spec.target}
        self.arch = widgets.Dropdown(description="GPU", options=list(self._targets), value=spec.target.name)
        self.reuse = widgets.Checkbox(description="Reuse", value=spec.options.reuse, indent=False)
        inputs = [*self.parameters.values(), self.cube_dim, self.arch, self.reuse]
        for control in inputs:
            control.observe(self._redraw, "value")

        self.benchmark = self._button("Benchmark", self._benchmark, "Time it, on copies of the arrays")
        self.check = self._button(
            "Check", self._check, "Look for races and bank conflicts, on copies of the arrays"
        )
        self.sweep = widgets.Button(
            description="Sweep", tooltip="Plot bytes, occupancy and time against a parameter"
        )
        self.sweep.on_click(self._sweep)
        swept = [name for name, control in self.parameters.items() if hasattr(control, "options")]
        self.swept = widgets.Dropdown(description="over", options=[*swept, CUBE_SIZE])
        self.status, self.plot = widgets.HTML(), widgets.HTML()
        self._plotted: object = None

        actions = [self.benchmark, self.check, self.sweep, self.swept]
        style = widgets.HTML(str(tag("style", "", stylesheet("controls.css"))))
        self.box = widgets.VBox(
            [widgets.HBox([widgets.HBox(inputs), widgets.HBox(actions)]), self.status, self.plot, style]
        )
        self.box.add_class("cube-controls")
        view = {"model_id": self.box.model_id, "version_major": 2, "version_minor": 0}
        fallback = f"Run the cell for the controls of {subject.kernel.name}."
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": fallback}, raw=True)

    def close(self) -> None:
        _close(self.box)
        self.arguments.clear()

    def _button(self, name: str, action: Callable[[Trials], None], tooltip: str) -> Any:
        def clicked(_: object) -> None:
            with self._working(f"{name}ing…"):
                action(Trials(self.original))

        tooltip = tooltip if self._can_run else "Launch the kernel in this cell first"
        button = widgets.Button(description=name, tooltip=tooltip, disabled=not self._can_run)
        button.on_click(clicked)
        return button

    def _say(self, *parts: str) -> None:
        self.status.value = str(prose("; ".join(filter(None, parts))))

    @contextmanager
    def _working(self, message: str) -> Iterator[None]:
        """A callback's traceback would go to a log that nobody reads, so errors go under the controls."""
        self._say(message)
        try:
            yield
        except (SourceError, Refusal) as error:
            self.status.value = f"<pre>{html.escape(str(error))}</pre>"
        except BaseException as error:
            self._say(f"Stopped by {error!r}")
            raise

    def _chosen(self, name: str = "", value: Any = None) -> Subject:
        """What the controls say, but with `value` for the one of that name."""
        values = {key: control.value for key, control in self.parameters.items() if not control.disabled}
        values |= {CUBE_SIZE: self.cube_dim.value} | ({name: value} if name else {})
        size = values.pop(CUBE_SIZE)
        return self.original.varied(values, size, self._targets[self.arch.value], self.reuse.value)

    def _redraw(self, change: Any) -> None:
        if change["owner"] is not self._plotted:
            self.plot.value = ""  # it was measured under the old setting
        with self._working("Compiling…"):
            self._picture.update(self._chosen().inspection())
            self._say()

    def _benchmark(self, trials: Trials) -> None:
        try:
            timing, count = trials.benchmark(self._chosen())
        except KernelFault as fault:
            self._say(f"Not timed, because on line {fault.line} {fault.message}", trials.reminder)
            return
        cubes = f"{words.shape(count.cubes)} {'cube' if math.prod(count.cubes) == 1 else 'cubes'}"
        self._say(f"{timing}, with {cubes}", count.doubt, trials.reminder)

    def _check(self, trials: Trials) -> None:
        subject = self._chosen()
        report, count = trials.check(subject, self._say)
        remarks = subject.remarks
        if report.findings and trials.reminder:
            remarks += (f"In this check {trials.reminder}. Use `%%cube --check` to check the launch itself.",)
        self._picture.update(replace(subject, report=report, remarks=remarks).inspection())
        self._say(report.summary, count.doubt, trials.reminder)

    def _sweep(self, _: object) -> None:
        name = self.swept.value
        control = self.parameters.get(name, self.cube_dim)
        points = []
        with self._working("Sweeping…"):
            try:
                trials = Trials(self.original) if self._can_run else None
                note = trials.reminder if trials else ""
            except FreedError as freed:
                trials, note = None, f"Not timed, because {freed}"
            for label, value in _around(control.options, control.index):
                self._say(f"Sweeping: {name} = {label}")
                points.append(self._measure(Point(label.replace(" ", "")), name, value, trials))
            self.plot.value, self._plotted = str(Sweep(name, tuple(points)).html()), control
            self._say(note)

    def _measure(self, point: Point, name: str, value: Any, trials: Trials | None) -> Point:
        try:
            subject = self._chosen(name, value)
            head = subject.inspection().headline
            point = replace(point, size=head.size, occupancy=head.occupancy_at(head.size).fraction)
            if head.excess:
                return replace(point, problem=f"does not fit on {head.target.name}")
            if trials is None:
                return point
            timing, count = trials.benchmark(subject)
        except (SourceError, Refusal) as error:
            return replace(point, problem=getattr(error, "message", str(error)))
        return replace(point, seconds=timing.median, timed_on=timing.where, problem=count.doubt)


def _control(name: str, value: Any) -> Any:
    options = [(words.value(choice), choice) for choice in values_like(value)]
    if type(value) is int:
        return widgets.SelectionSlider(
            description=name, options=options, value=value, continuous_update=False
        )
    if options:
        return widgets.Dropdown(description=name, options=options, value=value)
    if type(value) is float and math.isfinite(value):  # JSON has no infinity
        return widgets.FloatText(description=name, value=value, continuous_update=False)
    is_text = type(value) is str
    text = value if is_text else words.value(value)
    return widgets.Text(description=name, value=text, continuous_update=False, disabled=not is_text)


def _around(options: Sequence[tuple[str, Any]], chosen: int) -> Sequence[tuple[str, Any]]:
    start = max(0, min(chosen - _MOST_POINTS // 2, len(options) - _MOST_POINTS))
    return options[start : start + _MOST_POINTS]


def _close(widget: Any) -> None:
    """A widget's layout and style are widgets too, which closing it leaves open."""
    for part in (
        *getattr(widget, "children", ()),
        getattr(widget, "layout", None),
        getattr(widget, "style", None),
    ):
        if part is not None:
            _close(part)
    widget.close()
