"""Places, lists and divergent branches, as messages name them."""

from __future__ import annotations

from collections.abc import Iterable

from cube_magic.analysis.uniformity import Uniformity
from cube_magic.diagnostics import Span
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.ir.types import Space


def place(span: Span) -> str:
    """`line 7`, or inside a helper `line 3 of blur (from line 7)`."""
    if span.caller is None:
        return f"line {span.line}"
    return f"line {span.line} of {span.source.function} (from line {span.outermost.line})"


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *first, last = dict.fromkeys(words)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def why_divergent(uniformity: Uniformity, branch: Op) -> str:
    origin = next(filter(None, map(uniformity.origin, branch.operands[:3])), branch)
    statement = branch.span.source.text_of(branch.span.line).strip()
    what = "the number of passes of" if branch.kind is ops.FOR else "the condition"
    return (
        f"{what} `{branch.span.text or statement}` on {place(branch.span)} can differ between units, "
        f"since it depends on {_describe(origin)}"
    )


def _describe(origin: Op) -> str:
    if origin.kind is ops.UNIT_POS:
        return "the unit's position"
    if origin.kind is ops.LOAD and origin.operands[0].type is Space.SHARED:
        return f"a read on {place(origin.span)} that no proved barrier parts from a write to that buffer"
    if origin.kind is ops.LOAD:
        return f"a read on {place(origin.span)} of an array that the kernel also writes"
    if origin.regions:
        return f"a value that is set under the divergent branch on {place(origin.span)}"
    return f"the result of `{origin.kind}` on {place(origin.span)}"
