"""The `if` that keeps a failed access in bounds, in the words of its line."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from cube_magic.diagnostics import Span

_NEGATIVE = "A negative index does not count from the end."


def guard_hint(access: Span, details: Sequence[int]) -> str:
    """`details` has an index and a length for each axis that is indexed."""
    try:
        node = ast.parse(access.text, mode="eval").body
    except SyntaxError:  # it goes on in the next line, or is a whole statement
        return ""
    if not isinstance(node, ast.Subscript):
        return ""
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    indices = [(axis, part) for axis, part in enumerate(parts) if not isinstance(part, ast.Slice)]
    if len(indices) != len(details[::2]):
        return ""
    buffer, tests = ast.unparse(node.value), []
    for (axis, part), value in zip(indices, details[::2]):
        if any(isinstance(inner, ast.Name) for inner in ast.walk(part)):
            length = ast.Name(f"len({buffer})" if len(parts) == 1 else f"{buffer}.shape[{axis}]")
            tests.append("0 <= " * (value < 0) + ast.unparse(ast.Compare(part, [ast.Lt()], [length])))
    guard = f"Put the lines that need this element under `if {' and '.join(tests)}:`." * bool(tests)
    return " ".join(filter(None, [_NEGATIVE * (min(details[::2]) < 0), guard]))
