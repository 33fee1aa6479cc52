"""Turns the text of a `%%cube` cell into ordinary Python, line for line.

The cell stays a real cell, with its own line numbers, no frames of ours, `await` and a last value: its first
line becomes the line magic `%cube`, and functions.py gives its top-level functions a decorator.
"""

from __future__ import annotations

import ast
import io
import linecache
import re
from itertools import takewhile

from IPython.core.inputtransformer2 import TransformerManager

from cube_magic.diagnostics import CompileError, Source, Span
from cube_magic.language import EXPORTS
from cube_magic.runtime.autotune import autotune
from cube_magic.runtime.kernel import cube

LANGUAGE = {**EXPORTS, "cube": cube, "autotune": autotune}
"""What a cell may use with no import."""

_MAGIC = re.compile(r"\s*%%cube(?=\s|$)")
_CUDA = re.compile(
    r"\b(__global__|__device__|__shared__)\b|^\s*#include\s*[<\"]|\b(threadIdx|blockIdx)\.[xyz].*;"
)
_SPELLINGS = """\
Write the kernel as a Python function:
    __global__ void f(float *x, int n)    def f(x: Array[f32], n: int):
    threadIdx.x, blockIdx.x, blockDim.x   UNIT_POS_X, CUBE_POS_X, CUBE_DIM_X
    __shared__ float s[256];              s = SharedMemory(f32, 256)
    __syncthreads();                      sync_cube()
    f<<<cubes, units>>>(x, n);            f[cubes, units](x, n)"""


def is_cube_text(text: str) -> bool:
    """Also under comments, and under magics such as `%%time`."""
    heading = takewhile(
        lambda line: not line.strip() or line.lstrip().startswith(("#", "%%")), text.split("\n")
    )
    return any(map(_MAGIC.match, heading))


def rewrite(lines: list[str]) -> list[str]:
    """Any other cell stays as it is. It leaves CUDA C++ to the cell magic, which explains."""
    at = next((n for n, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")), None)
    if at is None or not _MAGIC.match(lines[at]):
        return lines
    body = tidy("".join(lines[at + 1 :]))
    if cuda_error(body):
        return lines[at:]
    return [*lines[:at], lines[at].strip().removeprefix("%") + "\n", *body]


def tidy(body: str) -> list[str]:
    """The lines with Unix endings, and without the indent that the first line of code has."""
    lines = [f"{line}\n" for line in re.split(r"\r\n?|\n", body.rstrip("\r\n"))]
    code = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    indent = code[: len(code) - len(code.lstrip())]
    return [line.removeprefix(indent) for line in lines]


def mend_cached_lines(text: str) -> None:
    """IPython breaks the text that it keeps of a cell at form feeds and U+2028 too, where Python does not."""
    lines, broken = io.StringIO(text, newline=None).readlines(), [f"{line}\n" for line in text.splitlines()]
    if lines != broken:
        for entry in list(linecache.cache.values()):
            if len(entry) == 4 and entry[2] == broken:
                entry[2][:] = lines


def cuda_error(body: list[str]) -> CompileError | None:
    found = next(((n, match) for n, line in enumerate(body) if (match := _CUDA.search(line))), None)
    if found is None or _is_python(body):
        return None
    position, match = found
    source = Source("%%cube", "this cell", 2, tuple(line.rstrip() for line in body))
    span = Span(source, position + 2, *match.span())
    return CompileError(span, "this is CUDA C++, and a `%%cube` cell holds Python", _SPELLINGS)


def _is_python(body: list[str]) -> bool:
    """Also true of Python with a slip in it, whose SyntaxError says more than we could."""
    try:
        ast.parse(TransformerManager().transform_cell("".join(body)))
    except SyntaxError:
        return any(re.match(r"def \w+\(", line) for line in body) and not any(
            line.rstrip().endswith((";", "{")) for line in body if _CUDA.search(line)
        )
    return True
