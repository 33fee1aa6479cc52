"""Launchers for the kernels that need a Hopper GPU. Rows are whole 16-byte pieces, of f16 or bf16."""

from __future__ import annotations

from typing import Any

from cube_magic import cdiv
from cube_magic.ir.hopper import HOPPER, LONGEST_AXIS
from cube_magic.kernels.arrays import Operand
from cube_magic.kernels.destination import Destination
from cube_magic.kernels.device.hopper_attention import QUERIES, UNITS, attention_on_hopper
from cube_magic.kernels.device.hopper_matmul import PANEL, Pipeline, matmul_on_hopper

PIPELINES = (Pipeline(), Pipeline(columns=128, stages=6), Pipeline(groups=1, columns=64, stages=6, staged=1))
"""The fastest on a large product first."""

_SIMULATED_MULTIPROCESSORS = 2


def takes(to: Destination, *operands: Operand) -> bool:
    """Whether the launch goes to one, and its copy engine can step through the arrays."""
    return {target.capability for target in to.targets} == {HOPPER.capability} and all(
        length == 1 or (stride >= 0 and length <= LONGEST_AXIS)
        for operand in operands
        for length, stride in zip(operand.shape, operand.view.strides)
    )


def matmul(to: Destination, a: Operand, b: Operand, out: Any) -> None:
    multiprocessors = to.device.multiprocessors or _SIMULATED_MULTIPROCESSORS
    for pipeline in PIPELINES:
        tiles = cdiv(a.shape[0], pipeline.groups * PANEL) * cdiv(b.shape[1], pipeline.columns)
        if 2 * tiles > multiprocessors:
            break
    matmul_on_hopper[min(tiles, multiprocessors), pipeline.units](a.array, b.array, out, pipeline)


def attention(q: Operand, k: Operand, v: Operand, out: Any, scale: float, causal: bool) -> None:
    heads, count, depth = q.shape
    padded = PANEL * cdiv(max(depth, v.shape[2]), PANEL)
    attention_on_hopper[heads * cdiv(count, QUERIES), UNITS](
        q.array, k.array, v.array, out, scale, causal, padded
    )
