"""Turns a lowered kernel into a SPIR-V compute shader, in the part of SPIR-V that wgpu can translate.

wgpu does not hand a binary to the driver: it reads it and writes another, with no 8- or 16-bit integers, no
float controls and no order on atomics. What the language promises is therefore built from what is left.
"""

from __future__ import annotations

from cube_magic.backends import Backend, Lack
from cube_magic.backends.spirv import control, emitter
from cube_magic.backends.spirv.adapter import Adapter
from cube_magic.backends.spirv.arithmetic import expand_math
from cube_magic.backends.spirv.function import Function
from cube_magic.backends.spirv.interface import Header, SpirvShader
from cube_magic.backends.spirv.lockstep import VOTE_BYTES, Lockstep
from cube_magic.backends.spirv.values import Shader
from cube_magic.ir import ops
from cube_magic.ir.arguments import ArgumentLayout
from cube_magic.ir.nodes import KernelIR, Op
from cube_magic.ir.types import F64, I64, U64
from cube_magic.lowering.async_copies import copy_at_once
from cube_magic.lowering.early_loads import load_ahead_of_choices, unroll_small_loops
from cube_magic.lowering.host_values import leave_to_host

MAX_LOCAL_BYTES = 8192
"""Vulkan states no limit. NVIDIA's driver 580 takes 12 KiB, and at 16,000 B fails in a way that loses the device."""

LOWERINGS = (copy_at_once, leave_to_host, unroll_small_loops, load_ahead_of_choices, expand_math)


def backend_of(adapter: Adapter) -> Backend:
    no_fragments = adapter.wording("has no matrix fragments", "Multiply tiles with ordinary loops")
    lacks = [Lack.of_hopper("Vulkan"), Lack(ops.MATRIX_OPS, *no_fragments)]
    if not adapter.plane_dim:
        plane_ops = frozenset(ops.kinds(lambda kind: kind.among is ops.Among.PLANE))
        lacks += [
            Lack(plane_ops, *adapter.wording("has no plane ops", "Exchange values through shared memory"))
        ]
    return Backend("vulkan", adapter.plane_dim or 1, tuple(lacks), LOWERINGS)


def generate(kernel: KernelIR, adapter: Adapter) -> SpirvShader:
    """Raises UnsupportedError for what the adapter or wgpu cannot do."""
    for op in sorted(kernel.walk(), key=lambda op: op.span == kernel.span):
        _require_support(op, adapter)
    _require_local_room(kernel, adapter)
    _require_shared_room(kernel, adapter, 0)

    argument_words = Header.WORDS + ArgumentLayout.of(kernel).packer.size // 4
    shader = Shader(adapter, argument_words, kernel.fast_math, kernel.definitions)
    main = emitter.Emitter(Function(shader), kernel)
    lockstep = Lockstep(main)
    lockstep.kernel()
    main.reports.finish()
    _require_shared_room(kernel, adapter, VOTE_BYTES * lockstep.holds_votes)
    binary = shader.module.assemble(main.f.finish(), main.invocations)
    return SpirvShader(binary, kernel, tuple(main.memory_map.bindings), main.memory_map.tables)


def _require_support(op: Op, adapter: Adapter) -> None:
    types = {value.type for value in (*op.operands, *op.results)}
    if op.kind not in emitter.RULES and op.kind not in control.HANDLED:
        raise adapter.refusal(op.span, f"cannot do `{op.kind}`")
    if F64 in types and not (adapter.has_float64 and adapter.has_int64):
        raise adapter.refusal(op.span, "has no f64", "Use f32, also as the annotation of a float argument")
    if types & {I64, U64} and not adapter.has_int64:
        raise adapter.refusal(op.span, "has no 64-bit integers", "Use i32 or u32, on arrays below 1 GiB")


def _require_local_room(kernel: KernelIR, adapter: Adapter) -> None:
    arrays = dict.fromkeys(op.attr for op in kernel.walk() if op.kind is ops.LOCAL)
    if (size := sum(array.size for array in arrays)) > MAX_LOCAL_BYTES:
        problem = f"allows a unit {MAX_LOCAL_BYTES:,} B of local arrays, and `{kernel.name}` needs {size:,} B"
        largest = max(arrays, key=lambda array: array.size)
        raise adapter.refusal(largest.span, problem, "Give each unit a row of an argument instead")


def _require_shared_room(kernel: KernelIR, adapter: Adapter, for_votes: int) -> None:
    """Not every driver checks this."""
    if kernel.arena_size + for_votes > adapter.max_shared:
        top = max(kernel.offsets, key=lambda buffer: kernel.offsets[buffer] + buffer.size)
        votes = f", and {for_votes} B more for units that skip a loop's barrier" if for_votes else ""
        problem = (
            f"has {adapter.max_shared:,} B of shared memory for a cube, "
            f"and `{kernel.name}` needs {kernel.arena_size:,} B{votes}"
        )
        raise adapter.refusal(top.span, problem, "Make its buffers smaller")
