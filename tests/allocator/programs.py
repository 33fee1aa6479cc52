"""Kernels in a short notation: `A!` writes, `A?` reads what another unit wrote, `|` is `sync_cube()`.

`+A` declares a buffer of 1,024 bytes; one that is not declared so is declared at the top. `if {` and `for {`
are uniform and run-time. `if (condition) {` and `for (range) {` give their own, and `(statement)` stands for
itself.
"""

import re

import numpy as np

from cube_magic import cube
from tests.support import load

UNITS = 256
_TOKEN = re.compile(r"(?:if|for|while) (?:\((.*?)\) )?\{|\} else \{|\((.*?)\)(?= |$)|\S+")
_STATEMENTS = {"|": "sync_cube()", "sync_plane": "sync_plane()"}


def source_of(program):
    """`A?` reads within the plane if the program has a `sync_plane`, and across planes if not."""
    names = sorted(set(re.findall(r"\b([A-Z])[!?]", program)))
    other = "u ^ 1" if "sync_plane" in program else f"(u + 37) % {UNITS}"
    lines = ["def kernel(out: Array[i32], n: i32):", "    u = UNIT_POS"]
    lines += [f"    {name} = SharedMemory(i32, {UNITS})" for name in names if f"+{name}" not in program]
    depth = 1
    for match in _TOKEN.finditer(program):
        token = match[0]
        depth -= token.startswith("}")
        if token != "}":
            lines.append("    " * depth + _statement(token, match[1], match[2], other))
        depth += token.endswith("{")
    return "\n".join(lines) + "\n"


def _statement(token, head, verbatim, other):
    if token.startswith("for"):
        return f"for _ in {head or 'range(n)'}:"
    if token.endswith("{"):
        return "else:" if token.startswith("}") else f"{token.split()[0]} {head or 'n > 1'}:"
    if token.startswith("+"):
        return f"{token[1]} = SharedMemory(i32, {UNITS})"
    if token[1:] == "!":
        return f"{token[0]}[u] = out[u] + u * {ord(token[0])}"
    if token[1:] == "?":
        return f"out[u] += {token[0]}[{other}]"
    return verbatim or _STATEMENTS.get(token, token)


def kernel_of(source):
    return cube(load(source).kernel)


def compile_source(source, units=UNITS, **options):
    """The pipeline's result."""
    return kernel_of(source).options(**options).compile(cube_dim=units)._variant.result


def compile_program(program, **options):
    return compile_source(source_of(program), **options)


def run(kernel, n):
    out = np.zeros(UNITS, np.int32)
    kernel[1, UNITS](out, n)
    return out


def line_of(source, text, nth=0):
    return [number for number, line in enumerate(source.splitlines(), 1) if text in line][nth]
