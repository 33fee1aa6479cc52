"""Tests each `uniform(x)` that is not proved. Units go on with one of their values, so a false one hangs none."""

from __future__ import annotations

from functools import cache

from cube_magic.analysis.timeline import Timeline
from cube_magic.analysis.waits import Waits
from cube_magic.ir import ops
from cube_magic.ir.nodes import TRUE, Constant, Op, Value
from cube_magic.ir.types import I32, U32, U64, Scalar, integer_type
from cube_magic.synchronization.convergence.instrumentation import Code, Instrumentation

_FAULT = "the value given to `uniform` is not the same in every unit"


def check_uniforms(patches: Instrumentation, has_plane_ops: bool) -> None:
    """Across the cube where it can hold a barrier. Elsewhere within each plane, if plane ops may rely on it."""
    if not any(op.kind is ops.UNIFORM for op in patches.kernel.walk()):
        return
    timeline = Timeline(patches.kernel)
    uniformity, waits = timeline.uniformity, Waits(timeline)
    word = cache(lambda type: patches.shared(f"uniform {type}", type, 1))
    for op in uniformity.flow.walk():
        if op.kind is not ops.UNIFORM or uniformity.is_uniform(op.operands[0]):
            continue
        across_cube = uniformity.is_proved(op) and not waits.crosses(op)
        if across_cube or (has_plane_ops and not uniformity.is_plane_uniform(op.operands[0])):
            code = patches.above(op)
            own = _bits(code, op.operands[0])
            common = (
                _one_of(code, word(own.type), own)
                if across_cube
                else code.value(ops.PLANE_MAX, own, type=own.type)
            )
            code.check(code.value(ops.EQ, own, common), _FAULT)
            op.operands = [_from_bits(code, common, op)]


def _one_of(code: Code, word: Value, own: Value) -> Value:
    address = word, Constant(I32, 0), TRUE
    code.emit(ops.STORE, (*address, own), attr=own.scalar.size)
    code.barrier()
    common = code.value(ops.LOAD, *address, type=own.type, attr=own.scalar.size)
    code.barrier()
    return common


def _unsigned(type: Scalar) -> Scalar:
    return integer_type(type.bits, signed=False)


def _bits(code: Code, value: Value) -> Value:
    type = value.scalar
    value = code.value(ops.BITCAST, value, type=_unsigned(type)) if type.is_float else value
    return code.value(ops.CAST, value, type=U64 if type.size == U64.size else U32)


def _from_bits(code: Code, bits: Value, like: Op) -> Value:
    type = like.result.scalar
    if not type.is_float:
        return code.value(ops.CAST, bits, type=type)
    return code.value(ops.BITCAST, code.value(ops.CAST, bits, type=_unsigned(type)), type=type)
