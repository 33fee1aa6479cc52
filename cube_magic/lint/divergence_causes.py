"""Says why the units of a cube may take a branch differently."""

from __future__ import annotations

from cube_magic.analysis.divergence import may_be_overtaken
from cube_magic.analysis.uniformity import Uniformity
from cube_magic.ir import ops
from cube_magic.ir.nodes import Op
from cube_magic.wording import place


def why_divergent(uniformity: Uniformity, branch: Op) -> str:
    origin = next(filter(None, map(uniformity.origin, branch.operands[:3])), branch)
    statement = branch.span.source.text_of(branch.span.line).strip()
    what = "the number of iterations of" if branch.kind is ops.FOR else "the condition"
    return (
        f"{what} `{branch.span.text or statement}` on {place(branch.span)} can differ between units, "
        f"since it depends on {_describe(origin)}"
    )


def _describe(origin: Op) -> str:
    if origin.kind is ops.UNIT_POS:
        return "the unit's position"
    for read in filter(may_be_overtaken, origin.accesses):
        if read.is_shared:
            return (
                f"a read on {place(origin.span)} with no proved barrier between it and a write to that buffer"
            )
        return f"a read on {place(origin.span)} of an array that the kernel also writes"
    if origin.regions:
        return f"a value that is set under the divergent branch on {place(origin.span)}"
    return f"the result of `{origin.kind}` on {place(origin.span)}"
