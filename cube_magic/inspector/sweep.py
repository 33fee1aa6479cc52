"""Shared bytes, occupancy and time against one parameter."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from cube_magic.inspector import page, words
from cube_magic.inspector.markup import Content, Markup, prose, tag
from cube_magic.targets import KIB

_FIGURES = re.compile(r"(?<!line )(?<!\d)-?\d[\d,.e+-]*")
"""All numbers but those of lines."""
_WIDTH, _BASE, _TALLEST = 280, 118, 100


@dataclass(frozen=True)
class Point:
    """One value of the parameter. What could not be had there is None, and `problem` says why."""

    label: str
    size: int | None = None
    occupancy: float | None = None
    cubes: str = ""
    seconds: float | None = None
    timed_on: str | None = None
    problem: str = ""


@dataclass(frozen=True)
class Sweep:
    parameter: str
    points: tuple[Point, ...]

    def html(self) -> Markup:
        longest = max((point.seconds or 0 for point in self.points), default=0)
        scale, unit = (1, "s") if longest >= 1 else (1e3, "ms") if longest >= 1e-3 else (1e6, "µs")
        charts = [
            self._chart("Shared memory, KiB", [p.size for p in self.points], lambda size: _short(size / KIB)),
            self._chart(
                "Theoretical occupancy, %",
                [p.occupancy for p in self.points],
                lambda part: f"{part * 100:.0f}",
                top=1,
            ),
        ]
        if timed_on := next((point.timed_on for point in self.points if point.timed_on), None):
            times = [point.seconds for point in self.points]
            title = f"Time on {timed_on}, {unit}"
            charts.append(self._chart(title, times, lambda time: _short(time * scale), self._verdict))
        remarks = [tag("div", "remark", prose(remark)) for remark in self._remarks()]
        return page.frame(tag("div", "sweep", charts), remarks)

    @cached_property
    def _fastest(self) -> Point | None:
        """A run that did other work, or less, is not in the race, and one alone makes none."""
        rivals = [point for point in self.points if point.seconds and not point.problem]
        return min(rivals, key=lambda point: point.seconds or 0) if len(rivals) > 1 else None

    def _verdict(self, point: Point) -> str:
        return "doubted" if point.problem else "best" if point is self._fastest else ""

    def _remarks(self) -> Iterator[str]:
        """Problems that differ only in their numbers are told once."""
        facts = [f"Green is the fastest: {self.parameter} = {self._fastest.label}."] if self._fastest else []
        if counts := [point.cubes or "–" for point in self.points if any(p.cubes for p in self.points)]:
            facts.append(f"Cubes: {counts[0] if len(set(counts)) == 1 else ' · '.join(counts)}.")
        if facts:
            yield " ".join(facts)
        alike: dict[str, list[Point]] = {}
        for point in self.points:
            if point.problem:
                alike.setdefault(_FIGURES.sub("", point.problem), []).append(point)
        for first, *others in alike.values():
            also = f" Likewise at {words.listed([p.label for p in others], len(others))}." * bool(others)
            bar = " (hollow)" * bool(first.seconds)
            yield f"{self.parameter} = {first.label}{bar}: {first.problem.removesuffix('.')}.{also}"

    def _chart(
        self,
        title: str,
        values: Sequence[float | None],
        written: Callable[[float], str],
        marked: Callable[[Point], str] = lambda point: "",
        top: float | None = None,
    ) -> Markup:
        top = top or max((value for value in values if value), default=1)
        step = _WIDTH / len(values)
        font_size = min(10, 1.45 * step / max(len(point.label) for point in self.points))

        def bar(position: int, point: Point, value: float | None) -> Content:
            x, height = (position + 0.5) * step, _TALLEST * (value or 0) / top
            width = min(step - 8, 36)
            return tag(
                "g",
                "bad" if point.occupancy == 0 else marked(point),
                tag("rect", x=x - width / 2, y=_BASE - height, width=width, height=height, rx=2),
                tag("text", "figure", "–" if value is None else written(value), x=x, y=_BASE - height - 5),
                tag("text", "", point.label, x=x, y=_BASE + 14, font_size=font_size),
            )

        axis = [
            tag("path", d=f"M0 {_BASE}H{_WIDTH}"),
            tag("text", "", self.parameter, x=_WIDTH / 2, y=_BASE + 30),
        ]
        bars = map(bar, range(len(values)), self.points, values)
        return tag(
            "div",
            "card",
            title,
            tag("svg", "", axis, bars, viewBox=f"0 0 {_WIDTH} {_BASE + 34}", role="img", aria_label=title),
        )


def _short(number: float) -> str:
    """Short enough to stand above a bar."""
    return f"{number:.0f}" if number >= 100 else f"{number:.3g}" if number >= 1 else f"{number:.2g}"
