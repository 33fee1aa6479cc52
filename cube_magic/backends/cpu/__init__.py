"""Lowered IR to LLVM IR, for the processor of this machine. `native` turns that into object code.

A plane is one masked vector of 32 lanes, and the planes of a cube take turns on one worker. To read it, start
with launch.py (how the code is called), schedule.py (barriers), vector_shapes.py (what stays scalar) and control.py
(masks).
"""

from __future__ import annotations

from dataclasses import dataclass

from cube_magic.backends import Backend, Lack
from cube_magic.backends.cpu import atomics, collectives, inputs, matrices, memory, reports
from cube_magic.backends.cpu.arithmetic import expand_vector_math
from cube_magic.backends.cpu.control import NESTED, Control
from cube_magic.backends.cpu.elementwise import ELEMENTWISE, apply
from cube_magic.backends.cpu.emitter import Emitter, Rule
from cube_magic.backends.cpu.llvm import Module
from cube_magic.backends.cpu.locals import Locals
from cube_magic.backends.cpu.plane import Lanes, held_as
from cube_magic.backends.cpu.preemption import Waits
from cube_magic.backends.cpu.schedule import Schedule
from cube_magic.backends.cpu.shape_analysis import ShapeAnalysis
from cube_magic.backends.cpu.vector_shapes import LANES
from cube_magic.diagnostics import CompileError
from cube_magic.ir import ops
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.lowering.async_copies import copy_at_once
from cube_magic.lowering.sections import add_sections

CPU = Backend("cpu", LANES, (Lack.of_hopper("the CPU"),), (copy_at_once, add_sections, expand_vector_math))


@dataclass(frozen=True)
class CpuSource:
    text: str
    frame_bytes: int
    """What each worker needs besides the arena: local arrays, and values that are alive across a barrier."""
    imports: tuple[str, ...]
    """The functions of the C library that it calls."""


def _elementwise(e: Emitter, op: Op) -> Lanes:
    return apply(e, op.kind, *e.all(op.operands), to=held_as(op.result.type))


RULES: dict[ops.OpDef, Rule] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **inputs.RULES,
    **memory.RULES,
    **atomics.RULES,
    **collectives.RULES,
    **matrices.RULES,
    **reports.RULES,
}

HANDLED = frozenset({*RULES, *NESTED, *ops.kinds(lambda kind: kind.is_terminator)})


def generate(kernel: KernelIR, *, converts_f16: bool = False) -> CpuSource:
    assert kernel.plane_dim == LANES, kernel.plane_dim
    for op in kernel.walk():
        if op.kind not in HANDLED:
            raise CompileError(
                op.span, f"`{op.kind}` does not run on the CPU", 'Launch it with `.on("sim")`.'
            )
    module, locals = Module(converts_f16=converts_f16), Locals.of(kernel)
    analysis = ShapeAnalysis(kernel)
    schedule = Schedule(module, kernel, locals.plane_bytes, Waits.of(kernel, analysis))
    Control(Emitter(kernel, analysis, schedule, locals, RULES)).region(kernel.body)
    frame_bytes = schedule.close()
    imports = tuple(name for name in module.declarations if name.isidentifier())
    return CpuSource(str(module), frame_bytes, imports)
