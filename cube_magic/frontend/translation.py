"""One specialisation of a cube function, from its arguments to a finished kernel."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cube_magic.diagnostics import CompileError, Diagnostic
from cube_magic.frontend.matrix import fragment_memory  # noqa: F401  (for its rules)
from cube_magic.frontend.memory import buffers  # noqa: F401  (for its rules)
from cube_magic.frontend.memory.views import argument_view
from cube_magic.frontend.numbers import vectors  # noqa: F401  (for its rules)
from cube_magic.frontend.python import records  # noqa: F401  (for its rules)
from cube_magic.frontend.syntax import statements  # noqa: F401  (for its rules)
from cube_magic.frontend.trace.control import leave_kernel
from cube_magic.frontend.trace.emitter import Checks
from cube_magic.frontend.trace.inlining import depend_on, run_body
from cube_magic.frontend.trace.scope import Frame, Scope, locals_of
from cube_magic.frontend.trace.tracer import Left, Tracer
from cube_magic.frontend.trace.values import Number, describe
from cube_magic.frontend.trace.variables import bind
from cube_magic.ir import ops
from cube_magic.ir.memory import ArrayParam, Param
from cube_magic.ir.nodes import KernelIR
from cube_magic.ir.types import INDEX, Scalar, Space
from cube_magic.language.function import CubeFunction
from cube_magic.language.parameters import Comptime
from cube_magic.language.snapshot import Snapshot
from cube_magic.language.source import definition_of

_STACK_FRAMES = 5000
"""Each level of the user's nesting takes a dozen Python frames here."""


def translate(
    function: CubeFunction,
    arguments: Sequence[Param | Comptime],
    *,
    cube_dim: tuple[int, int, int],
    plane_dim: int,
    index_type: Scalar,
    checks: Checks,
) -> tuple[KernelIR, list[Diagnostic], Snapshot]:
    if (
        sys.getrecursionlimit() < _STACK_FRAMES
    ):  # It is never lowered again, since another thread may be deep.
        sys.setrecursionlimit(_STACK_FRAMES)
    definition = definition_of(function.function)
    t = Tracer(definition.span, cube_dim, plane_dim, index_type, checks)
    t.scope = Scope(
        Frame(definition.tree, definition.source, None, 0),
        locals_of(definition.tree),
        None,
        function.function,
    )
    depend_on(t, function.function)
    with t.inside(t.prologue):
        for argument in arguments:
            bind(t, argument.name, _parameter(t, argument))
    try:
        with np.errstate(all="ignore"), suppress(Left):
            if (result := run_body(t, None)) is not None:
                raise t.error(
                    f"a kernel cannot return {describe(result)}", "Write results to an array argument."
                )
            leave_kernel(t)
    except RecursionError:
        raise CompileError(
            definition.span, "expressions, helpers or data nest too deeply to compile"
        ) from None
    _raise_alignments(t)
    _number_namesakes(t)
    params = tuple(argument for argument in arguments if not isinstance(argument, Comptime))
    kernel = KernelIR(
        function.name, definition.span, params, cube_dim, index_type, t.finish(t.region), plane_dim
    )
    kernel.reads_strides = t.reads_strides
    warnings = {(w.span.source, w.line, w.message): w for w in reversed(t.warnings)}
    return kernel, list(warnings.values())[::-1], t.objects.reads


def _parameter(t: Tracer, argument: Param | Comptime) -> Any:
    if isinstance(argument, Comptime):
        t.objects.note_outside(argument.value)
        return t.objects.read_whole(argument.value)
    if isinstance(argument, ArrayParam):
        return argument_view(t, argument)
    value = t.value(ops.SCALAR, type=argument.type, attr=argument)
    return Number(
        value, INDEX if argument.typing == "index" else argument.type, literal=argument.typing == "literal"
    )


def _raise_alignments(t: Tracer) -> None:
    """A buffer is aligned for the widest view that is taken of it, also through a run-time choice."""
    for reference, align in t.alignments:
        pending, seen = [reference], {reference}
        while pending:
            value = pending.pop()
            op = value.op
            assert op is not None
            if op.kind in (ops.SHARED, ops.LOCAL):
                op.attr.align = max(op.attr.align, align)
            sources = t.stored_in.get(op.operands[0], []) if op.kind is ops.SLOT_LOAD else op.operands
            fresh = [source for source in sources if isinstance(source.type, Space) and source not in seen]
            seen.update(fresh)
            pending += fresh


def _number_namesakes(t: Tracer) -> None:
    counts: Counter[str] = Counter()
    for _, buffer in t.buffers:
        counts[buffer.name] += 1
        if counts[buffer.name] > 1:
            buffer.name += f"#{counts[buffer.name]}"
