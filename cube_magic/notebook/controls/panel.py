"""The bar of controls, what its buttons do, and the picture under it."""

from __future__ import annotations

import math
import re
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
from cube_magic.notebook.controls.cube_counts import CubeCounts, written
from cube_magic.notebook.controls.held_arguments import FreedError, HeldArguments
from cube_magic.notebook.controls.live_picture import LivePicture
from cube_magic.notebook.controls.main_thread import in_turn
from cube_magic.notebook.controls.parameters import controls_for, cube_sizes, with_values
from cube_magic.notebook.controls.reruns import Reruns
from cube_magic.notebook.subject import Subject
from cube_magic.runtime.errors import Refusal
from cube_magic.runtime.shapes import Dim3
from cube_magic.targets import TARGETS

CUBE_SIZE = "cube size"
_MOST_POINTS = 9


class Controls:
    def __init__(self, subject: Subject) -> None:
        arrays = [param.name for param in subject.compiled.kernel.params if isinstance(param, ArrayParam)]
        self.arguments = HeldArguments(subject.arguments, subject.arguments.keys() & arrays)
        self.original = replace(subject, arguments=self.arguments)
        can_run = subject.cube_count is not None and 0 not in subject.cube_count
        self._counts = CubeCounts(self.original) if can_run else None
        self._is_following = False
        """Set while one control is moved on behalf of another."""
        self._plotted: object = None
        self.picture = LivePicture(subject.inspection())

        spec = subject.compiled.specialisation
        self.parameters = controls_for(subject.comptime)
        self.cube_dim = widgets.Dropdown(
            description="Units", options=_size_options(subject.cube_dim), value=subject.cube_dim
        )
        self.cubes = _classed(widgets.Text(description="Cubes", continuous_update=False), "cube-count")
        self.rule = _classed(widgets.Label(), "cube-rule")
        self._show_count()
        self._targets = {**TARGETS, spec.target.name: spec.target}
        self.arch = widgets.Dropdown(description="GPU", options=list(self._targets), value=spec.target.name)
        self.reuse = widgets.Checkbox(description="Reuse", value=spec.options.reuse, indent=False)
        inputs = [*self.parameters.values(), self.cube_dim, self.arch, self.reuse]
        for control in inputs:
            control.observe(in_turn(self._redraw), "value")
        self.cubes.observe(in_turn(self._count_typed), "value")

        self.benchmark = self._button("Benchmark", self._benchmark, "Time it, on copies of the arrays")
        self.check = self._button(
            "Check", self._check, "Look for races and bank conflicts, on copies of the arrays"
        )
        self.sweep = self._button("Sweep", self._sweep, "Plot bytes, occupancy and time against a parameter")
        for button in () if can_run else (self.benchmark, self.check):
            button.disabled, button.tooltip = True, "Launch the kernel in this cell first"
        swept = [name for name, control in self.parameters.items() if hasattr(control, "options")]
        self.swept = widgets.Dropdown(description="over", options=[*swept, CUBE_SIZE])
        actions = [self.benchmark, self.check, self.sweep, self.swept]
        self._switched = [each for each in (*inputs, self.cubes, *actions) if not each.disabled]

        self.progress = widgets.FloatProgress(max=1)
        self._stop = _classed(widgets.Button(description="Stop", tooltip="Interrupt the kernel"), "cube-stop")
        self.status, self.plot = _classed(widgets.HTML(), "cube-status"), widgets.HTML()
        self._report = _classed(widgets.HBox([self.progress, self._stop, self.status]), "cube-report")
        count = widgets.HBox([self.cubes, self.rule], layout={"display": None if can_run else "none"})
        bar = widgets.HBox(
            [*inputs[:-2], count, *inputs[-2:], _classed(widgets.HBox(actions), "cube-actions")]
        )
        style = widgets.HTML(
            str(tag("style", "", stylesheet("panel.css", __package__))), layout={"display": "none"}
        )
        parts = [_classed(bar, "cube-bar"), self._report, self.plot, self.picture, style]
        self.box = _classed(widgets.VBox(parts), "cube-controls")
        view = {"model_id": self.box.model_id, "version_major": 2, "version_minor": 0}
        fallback = f"Run the cell for the controls of {subject.kernel.name}."
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": fallback}, raw=True)

    def close(self) -> None:
        _close(self.box)
        self.arguments.clear()

    def _button(self, name: str, job: Callable[[], None], tooltip: str) -> Any:
        def clicked(_: object) -> None:
            with self._reporting("Compiling…"), self._busy():
                job()

        button = _classed(widgets.Button(description=name, tooltip=tooltip), "cube-job")
        button.on_click(in_turn(clicked))
        return button

    def _say(self, *sentences: str) -> None:
        ended = (re.sub(r"(?<![.…])$", ".", sentence) for sentence in sentences if sentence)
        self.status.value = str(prose(" ".join(ended)))

    @contextmanager
    def _reporting(self, message: str) -> Iterator[None]:
        """A callback's traceback would go to a log that nobody reads, so errors go under the controls."""
        self._say(message)
        try:
            yield
        except KeyboardInterrupt:
            self._say("Stopped")
        except Exception as error:
            is_explained = isinstance(error, SourceError | Refusal)
            self.status.value = str(tag("pre", "", str(error) if is_explained else repr(error)))
            if not is_explained:
                raise

    @contextmanager
    def _busy(self) -> Iterator[None]:
        try:
            self.progress.value = 0
            self._report.add_class("cube-busy")
            for control in self._switched:
                control.disabled = True
            yield
        finally:
            for control in self._switched:
                control.disabled = False
            self._report.remove_class("cube-busy")
            self.picture.jobs_done += 1

    @contextmanager
    def _following(self) -> Iterator[None]:
        self._is_following = True
        try:
            yield
        finally:
            self._is_following = False

    def _settings(self, name: str = "", value: Any = None) -> tuple[dict[str, Any], Dim3]:
        """The compile-time values and the cube's size that the controls say, but with `value` for one of them."""
        chosen = {key: control.value for key, control in self.parameters.items()}
        is_parameter = name in self.parameters
        chosen |= {name: value} if is_parameter else {}
        comptime = {key: with_values(key, old, chosen) for key, old in self.original.comptime.items()}
        if is_parameter and self._counts and (size := self._counts.size_at(comptime)):
            return comptime, size
        return comptime, value if name and not is_parameter else self.cube_dim.value

    def _chosen(self, name: str = "", value: Any = None) -> Subject:
        return self.original.varied(
            *self._settings(name, value), self._targets[self.arch.value], self.reuse.value
        )

    def _launchable(self, subject: Subject) -> Subject:
        assert self._counts
        return replace(subject, cube_count=self._counts.at(subject.comptime, subject.cube_dim)[0])

    def _show_count(self) -> None:
        if self._counts:
            count, self.rule.value = self._counts.at(*self._settings())
            with self._following():
                self.cubes.value = written(count)

    def _count_typed(self, change: Any) -> None:
        if self._is_following or not self._counts:
            return
        self.plot.value = ""
        with self._reporting(""):
            try:
                self._counts.type_in(change["new"], *self._settings())
            finally:
                self._show_count()

    def _redraw(self, change: Any) -> None:
        if self._is_following:
            return
        owner = change["owner"]
        if owner is not self._plotted:
            self.plot.value = ""  # it was measured under the old setting
        self.picture.add_class("cube-stale")
        with self._reporting("Compiling…"):
            try:
                if owner in self.parameters.values():
                    self._show_size(self._settings(owner.description, owner.value)[1])
                self._show_count()
            except FreedError:
                self.rule.value = "no longer follows, since an array has been freed"
            self.picture.show(self._chosen().inspection())
            self.picture.remove_class("cube-stale")
            self._say()

    def _show_size(self, size: Dim3) -> None:
        with self._following():
            if size not in dict(self.cube_dim.options).values():
                self.cube_dim.options = _size_options(size)
            self.cube_dim.value = size

    def _benchmark(self) -> None:
        reruns, subject = Reruns(self.original), self._launchable(self._chosen())
        try:
            self._step(1 / 3, "Running once, with every access checked…")
            difference = reruns.difference(subject)
        except KernelFault as fault:
            self._say(
                f"Not timed with {_shape(subject)}: {self._told_of(fault, subject)}",
                self._cure(subject),
                reruns.reminder,
            )
            return
        self._step(2 / 3, "Timing…")
        doubt = difference and f"Its output differs: {difference}. {self._cure(subject)}".strip()
        self._say(f"{reruns.time(subject)}, with {_shape(subject)}", doubt, reruns.reminder)

    def _check(self) -> None:
        reruns, subject = Reruns(self.original), self._launchable(self._chosen())
        self._say("Checking…")
        report = reruns.check(subject, self._show_checked)
        remarks = subject.remarks
        if report.findings and reruns.reminder:
            remarks += (f"In this check {reruns.reminder}. Use `%%cube --check` to check the launch itself.",)
        self.picture.show(replace(subject, report=report, remarks=remarks).inspection())
        self._say(f"Checked {report.summary}", self._cure(subject) * bool(report.findings), reruns.reminder)

    def _show_checked(self, status: str) -> None:
        percent = re.search(r"(\d+)%", status)
        self._step(int(percent[1]) / 100 if percent else 0, "Checking…")

    def _sweep(self) -> None:
        name = self.swept.value
        control = self.parameters.get(name, self.cube_dim)
        try:
            reruns = Reruns(self.original) if self._counts else None
            note = reruns.reminder if reruns else ""
        except FreedError as freed:
            reruns, note = None, f"Not timed, because {freed}"
        options, points = _around(control.options, control.index), []
        for done, (label, value) in enumerate(options):
            self._step(done / len(options), f"Sweeping {name} = {label}, {done + 1} of {len(options)}…")
            points.append(self._measure(Point(label.replace(" ", "")), name, value, reruns))
            waiting = [Point(label.replace(" ", "")) for label, _ in options[done + 1 :]]
            self.plot.value, self._plotted = str(Sweep(name, (*points, *waiting)).html()), control
        self._say(self._fixed_count * any(point.cubes and point.problem for point in points), note)

    def _measure(self, point: Point, name: str, value: Any, reruns: Reruns | None) -> Point:
        try:
            subject = self._chosen(name, value)
            head = subject.inspection().headline
            point = replace(point, size=head.size, occupancy=head.occupancy_at(head.size).fraction)
            if head.excess:
                return replace(point, problem=f"it does not fit on {head.target.name}")
            if reruns is None:
                return point
            subject = self._launchable(subject)
            assert subject.cube_count
            point = replace(point, cubes=words.shape(subject.cube_count))
            difference = reruns.difference(subject)
            timing = reruns.time(subject)
        except KernelFault as fault:
            return replace(point, problem=self._told_of(fault, subject))
        except (SourceError, Refusal) as error:
            return replace(point, problem=_told(error))
        problem = difference and f"its output differs: {difference}"
        return replace(point, seconds=timing.median, timed_on=timing.where, problem=problem)

    def _told_of(self, fault: KernelFault, subject: Subject) -> str:
        """A kernel that is right for its launch may fault under a shape that the controls made up."""
        assert self._counts
        excess = self._counts.excess(subject.comptime, subject.cube_dim)
        return f"{excess}, and {_told(fault)}" if excess else _told(fault)

    def _step(self, fraction: float, message: str) -> None:
        self.progress.value = fraction
        self._say(message)

    def _cure(self, subject: Subject) -> str:
        """For a fault or another output, where the count cannot have followed the settings."""
        launched = self.original
        is_varied = (subject.comptime, subject.cube_dim) != (launched.comptime, launched.cube_dim)
        return self._fixed_count * is_varied

    @property
    def _fixed_count(self) -> str:
        if not self._counts or self._counts.follows:
            return ""
        launch = f"`{self.original.kernel.name}[lambda c: ..., units]`"
        return f"If a setting needs another count, type it into Cubes, or launch with {launch}."


def _classed(widget: Any, name: str) -> Any:
    widget.add_class(name)
    return widget


def _size_options(size: Dim3) -> list[tuple[str, Dim3]]:
    return [(words.shape(each), each) for each in cube_sizes(size)]


def _shape(subject: Subject) -> str:
    assert subject.cube_count
    cubes = "cube" if math.prod(subject.cube_count) == 1 else "cubes"
    return f"{words.shape(subject.cube_count)} {cubes} of {words.units(subject.cube_dim)}"


def _told(error: SourceError | Refusal) -> str:
    if isinstance(error, SourceError):
        return f"on line {error.line}, {error.message}" if error.line else error.message
    return str(error)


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
