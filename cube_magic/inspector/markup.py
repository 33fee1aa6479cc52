"""Builds HTML and SVG. Every string that is not already `Markup` is escaped."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files


class Markup(str):
    __slots__ = ()


Content = str | None | Iterable["Content"]

_VOID = frozenset({"img", "input", "meta"})
# XML has no way to write these, and a terminal would obey them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text)


def join(*content: Content) -> Markup:
    return Markup("".join(map(_render, content)))


def tag(element: str, classes: str = "", /, *content: Content, **attributes: object) -> Markup:
    """`aria_label=` stands for `aria-label=`. An attribute that is None or False is left out."""
    written = "".join(
        f' {name.replace("_", "-")}="{html.escape(_value(value))}"'
        for name, value in {"class": classes.strip() or None, **attributes}.items()
        if value is not None and value is not False
    )
    if element in _VOID:
        return Markup(f"<{element}{written}>")
    return Markup(f"<{element}{written}>{join(*content)}</{element}>")


def radio(group: str, classes: str, checked: bool) -> Markup:
    """JupyterLab would take the arrow keys for moving between cells."""
    return tag("input", classes, type="radio", name=group, checked=checked, data_lm_suppress_shortcuts=True)


def variables(**values: float) -> str:
    """A `style` that sets numbers for the stylesheet to use."""
    return ";".join(f"--{name}:{_value(value)}" for name, value in values.items())


def prose(message: str) -> Markup:
    """A message with its `code` set apart."""
    parts = re.split(r"`([^`\n]+)`", message)
    return join(tag("code", "", part) if position % 2 else part for position, part in enumerate(parts))


@cache
def stylesheet(name: str, package: str = __package__) -> Markup:
    css = files(package).joinpath(name).read_text(encoding="utf-8")
    return Markup(re.sub(r"/\*.*?\*/|\n\s*|(?<=[:;,{]) | (?=[{}])", "", css, flags=re.DOTALL))


def _render(content: Content) -> str:
    if content is None or isinstance(content, Markup):
        return content or ""
    return html.escape(printable(content), quote=False) if isinstance(content, str) else join(*content)


def _value(value: object) -> str:
    if value is True:
        return ""
    return f"{round(value, 4):g}" if isinstance(value, float) else printable(str(value))
