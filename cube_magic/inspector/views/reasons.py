"""The strip that says where the peak is, why a buffer has its bytes, or why two buffers conflict."""

from __future__ import annotations

from cube_magic.inspector.geometry import Scale
from cube_magic.inspector.highlight import colour
from cube_magic.inspector.markup import Content, Markup, prose, tag
from cube_magic.inspector.picture import Picture, SharedBuffer

_ASK = "With so many buffers, a pair’s reason needs a running kernel, or `kernel.inspect().why(name, name)`."


def render(picture: Picture) -> Content:
    """The stylesheet shows each element `a3` while buffer 3 is pointed at or pinned."""
    if not picture.peak:
        return None
    hint = "Point at a buffer or a line."
    hint += " Click one buffer and point at another to ask about the pair." * (len(picture.buffers) > 1)
    hint += " Small buffers are drawn wider than they are." * Scale(picture).is_stretched
    idle = tag("div", "idle", prose(picture.peak.sentence), tag("em", "why", hint))
    buffers = [
        tag(
            "div",
            f"about a{index}",
            tag("mark", colour(index), buffer.name),
            tag("em", "", whereabouts(buffer)),
            tag("span", "why", prose(buffer.reason)),
        )
        for index, buffer in enumerate(picture.buffers)
    ]
    pairs = [of_pair(one, other, reason) for (one, other), reason in picture.reasons.items()]
    unanswered = None if pairs else tag("div", "unanswered", prose(_ASK))
    return tag("div", "strip v0 v1", idle, buffers, tag("div", "pairs", pairs, unanswered))


def of_pair(one: int, other: int, reason: str) -> Markup:
    return tag("div", f"a{one}", tag("div", f"pair a{other}", prose(reason)))


def whereabouts(buffer: SharedBuffer) -> str:
    if not buffer.size:
        return "takes no bytes"
    return f"{buffer.type} · bytes {buffer.offset:,}–{buffer.end - 1:,} · alive on {buffer.when}"
