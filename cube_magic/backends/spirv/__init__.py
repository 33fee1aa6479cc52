"""Turns a kernel into a SPIR-V compute shader, in the part of SPIR-V that wgpu can translate.

wgpu does not hand a binary to the driver: it reads it and writes another, with no 8- or 16-bit integers, no
float controls and no order on atomics. What the language promises is therefore built from what is left.
"""

from __future__ import annotations

from cube_magic.backends import Backend
from cube_magic.backends.lowering.copies import copy_at_once
from cube_magic.backends.spirv import control, emitter
from cube_magic.backends.spirv.adapter import Adapter
from cube_magic.backends.spirv.early_loads import load_ahead_of_choices, unroll_small_loops
from cube_magic.backends.spirv.function import Function, Shader
from cube_magic.backends.spirv.host_values import leave_to_host
from cube_magic.backends.spirv.interface import Header, SpirvShader
from cube_magic.backends.spirv.lockstep import VOTE_BYTES, Lockstep
from cube_magic.ir import ops
from cube_magic.ir.arguments import ArgumentLayout
from cube_magic.ir.hopper import require_hopper
from cube_magic.ir.nodes import Kernel, Op
from cube_magic.ir.types import F64, I64, U64

HANDLED = control.HANDLED | emitter.RULES.keys()
MAX_LOCAL_BYTES = 8192
"""Vulkan states no limit. NVIDIA's driver 580 takes 12 KiB, and at 16,000 B fails in a way that loses the device."""


def backend_of(adapter: Adapter) -> Backend:
    lacks = ops.kinds(lambda kind: kind.hopper or (kind.among is ops.Among.PLANE and not adapter.plane_dim))
    return Backend("vulkan", adapter.plane_dim or 1, ops.MATRIX_OPS.union(lacks))


def generate(kernel: Kernel, adapter: Adapter) -> SpirvShader:
    """Raises UnsupportedError for what the adapter or wgpu cannot do. It does not change `kernel`."""
    require_hopper(kernel, None, "Vulkan")
    kernel = kernel.copy()
    copy_at_once(kernel)
    host_values = leave_to_host(kernel)
    for op in sorted(kernel.walk(), key=lambda op: op.span == kernel.span):
        _require_support(op, adapter)
    _require_local_room(kernel, adapter)
    _require_shared_room(kernel, adapter, 0)
    unroll_small_loops(kernel)
    load_ahead_of_choices(kernel)

    shader = Shader(adapter, Header.WORDS + ArgumentLayout.of(kernel).packer.size // 4, kernel.fast_math)
    main = emitter.Emitter(Function(shader), kernel)
    lockstep = Lockstep(main)
    lockstep.kernel()
    main.reports.finish()
    _require_shared_room(kernel, adapter, VOTE_BYTES * lockstep.holds_votes)
    binary = shader.module.assemble(main.f.finish(), main.invocations)
    return SpirvShader(binary, kernel, tuple(main.placement.bindings), main.placement.tables, host_values)


def _require_support(op: Op, adapter: Adapter) -> None:
    types = {value.type for value in (*op.operands, *op.results)}
    if op.kind in ops.MATRIX_OPS:
        raise adapter.refusal(op.span, "has no matrix fragments", "Multiply tiles with ordinary loops")
    if op.kind not in HANDLED:
        raise adapter.refusal(op.span, f"cannot do `{op.kind}`")
    if op.kind.among is ops.Among.PLANE and not adapter.plane_dim:
        raise adapter.refusal(op.span, "has no plane ops", "Exchange values through shared memory")
    if F64 in types and not (adapter.has_float64 and adapter.has_int64):
        raise adapter.refusal(op.span, "has no f64", "Use f32, also as the annotation of a float argument")
    if types & {I64, U64} and not adapter.has_int64:
        raise adapter.refusal(op.span, "has no 64-bit integers", "Use i32 or u32, on arrays below 1 GiB")


def _require_local_room(kernel: Kernel, adapter: Adapter) -> None:
    arrays = dict.fromkeys(op.attr for op in kernel.walk() if op.kind is ops.LOCAL)
    if (size := sum(array.size for array in arrays)) > MAX_LOCAL_BYTES:
        problem = f"allows a unit {MAX_LOCAL_BYTES:,} B of local arrays, and `{kernel.name}` needs {size:,} B"
        largest = max(arrays, key=lambda array: array.size)
        raise adapter.refusal(largest.span, problem, "Give each unit a row of an argument instead")


def _require_shared_room(kernel: Kernel, adapter: Adapter, for_votes: int) -> None:
    """Not every driver checks this."""
    if kernel.arena_size + for_votes > adapter.max_shared:
        top = max(kernel.offsets, key=lambda buffer: kernel.offsets[buffer] + buffer.size)
        votes = f", and {for_votes} B more for units that skip a loop's barrier" if for_votes else ""
        problem = (
            f"has {adapter.max_shared:,} B of shared memory for a cube, "
            f"and `{kernel.name}` needs {kernel.arena_size:,} B{votes}"
        )
        raise adapter.refusal(top.span, problem, "Make its buffers smaller")
