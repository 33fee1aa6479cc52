"""Numbers and lists as people read them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cube_magic.targets import KIB


def exact(size: int) -> str:
    return f"{size:,} B"


def rounded(size: int) -> str:
    if size < KIB:
        return exact(size)
    places = 2 if size % (KIB // 4) == 0 else 1
    return f"{size / KIB:,.{places}f}".removesuffix(".00").replace(".50", ".5") + " KiB"


def percent(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int = 4) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def shape(sizes: Sequence[int]) -> str:
    """`32 × 8` for (32, 8, 1)."""
    last = max((axis for axis, size in enumerate(sizes) if size != 1), default=0)
    return " × ".join(f"{size:,}" for size in sizes[: last + 1])


def units(cube_dim: Sequence[int]) -> str:
    return "1 unit" if shape(cube_dim) == "1" else f"{shape(cube_dim)} units"


def value(comptime: object) -> str:
    """A compile-time argument, without the address that would differ from run to run."""
    text = getattr(comptime, "__name__", None) or re.sub(r" at 0x\w+", "", repr(comptime))
    return clipped(text, 80)


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(0, width - 1)] + "…"
