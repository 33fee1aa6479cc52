"""The inspector's frame: the cards and the tabs. It needs no JavaScript, so a saved notebook still has it."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from cube_magic.inspector.cards import Card, cards
from cube_magic.inspector.markup import Content, Markup, join, radio, stylesheet, tag
from cube_magic.inspector.picture import Picture
from cube_magic.inspector.views import reasons

# A buffer that is pointed at or pinned lights its lines; a line that is pointed at lights its buffers.
_LINKS = (
    ".cube:has(.t#:is(:hover,:focus)){:is(.t#,.r#){--on:1}.a#{display:block}}"
    ".cube:has(.r#:hover){.t#{--on:1}.a#{display:block}}"
)


@dataclass(frozen=True)
class Tab:
    title: str
    content: Markup
    legend: Content = None
    footer: Content = None
    """What stands below the strip of reasons."""


def render(picture: Picture, tabs: Sequence[Tab]) -> Markup:
    """The strip of reasons belongs to the first two tabs."""
    links = Markup("".join(_LINKS.replace("#", str(index)) for index in range(len(picture.buffers))))
    buttons = [
        tag("label", "", radio("view", f"v{index}", index == 0), tab.title) for index, tab in enumerate(tabs)
    ]
    legends = [tag("div", f"legend v{index}", tab.legend) for index, tab in enumerate(tabs) if tab.legend]
    views = [
        tag("div", f"view v{index}", tab.content, role="region", aria_label=tab.title)
        for index, tab in enumerate(tabs)
    ]
    return frame(
        tag("style", "", links),
        tag("div", "cards", map(_card, cards(picture))),
        tag("form", "tabs", buttons, legends, role="radiogroup", aria_label="View", autocomplete="off"),
        tag("div", "", views, reasons.render(picture)),
        [tag("div", f"footer v{index}", tab.footer) for index, tab in enumerate(tabs) if tab.footer],
    )


def frame(*content: Content) -> Markup:
    """Hidden unless the stylesheet is let through. MathJax is kept out of it."""
    classes = "cube tex2jax_ignore mathjax_ignore"
    root = tag("div", classes, content, hidden=True, style="display:none")
    return join(tag("style", "", stylesheet("inspector.css")), root)


def with_fallbacks(rich: Markup, svg: str, characters: Markup, text: str) -> Markup:
    """Where stylesheets are stripped, as on GitHub and in untrusted notebooks, the still picture shows instead.

    `nbconvert --sanitize-html` lets no image through, and turns the tags that it refuses into text. It also drops
    every `style` attribute, which uncovers `characters` and `text`, and leaves the rest to a class that its own
    stylesheet hides.
    """
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    still = tag("img", "cube-still", src=address, alt=", ".join(text.split("\n")[:2]))
    pictures = tag("div", "jp-LastModified-hidden", still, rich, style="display:block")
    plain = tag("pre", "", tag("code", "", characters, "\n", text))
    return tag("div", "", pictures, tag("div", "jp-RenderedText", plain, hidden=True, style="display:none"))


def document(title: str, body: Markup) -> str:
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width"),
        tag("meta", name="color-scheme", content="light dark"),
        tag("title", "", title),
    ]
    content = tag("body", "", body, style="max-width:1280px;margin:16px auto;padding:0 16px")
    return "<!DOCTYPE html>\n" + tag("html", "", tag("head", "", head), content, lang="en")


def _card(card: Card) -> Markup:
    pips = tag("span", "pips", [tag("i", pip) for pip in card.pips]) if card.pips else None
    return tag(
        "div",
        "card",
        tag("div", "", card.title),
        tag("div", "value", tag("strong", "", card.value), tag("span", card.tone, card.remark)),
        [tag("div", "", detail) for detail in card.details],
        pips,
    )
