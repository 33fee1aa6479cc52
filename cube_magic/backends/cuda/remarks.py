"""What ptxas says about Hopper's instructions, put in the language's words and at a line of the kernel."""

from __future__ import annotations

import re

from cube_magic.backends.cuda.source import CudaSource
from cube_magic.diagnostics import CompileError, Diagnostic, Span

_PRODUCT, _SETTING = "wgmma.mma_async", r"(take|give)_registers<"

# What ptxas says, the code that it is about, and what that means.
_SLOWDOWNS = (
    (
        r"wgmma.mma_async instructions are serialized due to insufficient register",
        _PRODUCT,
        "Each `wgmma` of this kernel waits for itself at once, which is much slower: a unit has too few registers "
        "for the products that run together. Make them narrower, or give their group more with `set_registers`.",
    ),
    (
        r"wgmma.mma_async instructions are serialized due to (?!insufficient register)(.*?) in (?:the )?function",
        _PRODUCT,
        'Each `wgmma` of this kernel waits for itself at once, which is much slower. ptxas blames "{}". '
        "Make `a` and `acc` before the first product starts, and keep a product and its wait in one branch.",
    ),
    (
        r"(?:wgmma.wait_group|warpgroup.wait) is injected",
        _PRODUCT,
        "ptxas adds a wait for a `wgmma` of this kernel, so less overlaps than is written. "
        "Hand each result to just one `wgmma` or `wgmma_wait`.",
    ),
    (
        r"'setmaxnreg' ignored (.*?)\.?$",
        _SETTING,
        "ptxas ignores every `set_registers` of this kernel, {}.",
    ),
)
_TOO_FEW_REGISTERS = r"Insufficient registers \((\d+)\).* register target of (\d+)"


def warnings_in(log: str, source: CudaSource) -> list[Diagnostic]:
    return [
        Diagnostic(span, meaning.format(*found.groups()))
        for said, code, meaning in _SLOWDOWNS
        if (found := re.search(said, log, re.MULTILINE)) and (span := _first(code, source))
    ]


def refusal_in(log: str, source: CudaSource) -> CompileError | None:
    """The error for a failed build, if that is the kernel's doing."""
    found = re.search(_TOO_FEW_REGISTERS, log)
    return found and CompileError(
        _first(_PRODUCT, source),
        f"a `wgmma` of this kernel needs {found[2]} registers in each unit, and a unit has {found[1]}",
        "Make the product narrower or the cube smaller, or raise `max_registers`.",
    )


def _first(code: str, source: CudaSource) -> Span | None:
    lines = zip(source.text.split("\n"), source.spans)
    return next((span for text, span in lines if span and re.search(code, text)), None)
