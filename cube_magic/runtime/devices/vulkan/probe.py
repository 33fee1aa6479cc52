"""Finds out by experiment what Vulkan leaves to the driver, or wgpu does not pass on.

A shader hides each float instruction's operands from the driver, so an instruction behaves in any kernel as it
does here.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cube_magic.backends.spirv.adapter import Adapter, Instruction
from cube_magic.backends.spirv.planes import WIDEST_PLANE
from cube_magic.diagnostics import UnsupportedError
from cube_magic.ir import ops
from cube_magic.ir.parser import parse_kernel
from cube_magic.ir.types import F32, F64, I32, I64, U32, U64, Scalar
from cube_magic.runtime.arrays.arguments import Arguments
from cube_magic.runtime.arrays.views import View
from cube_magic.runtime.devices.vulkan.program import VulkanProgram
from cube_magic.runtime.devices.vulkan.queue import Queue

_INTEL = 0x8086
_NARROWEST_ON_INTEL = 8
"""Its compiler chooses a subgroup's width for each shader."""
_UNITS, _SAMPLES = 64, 4096
_LONG_LOOP = 70_000
_ARITY = {ops.ADD: 2, ops.MUL: 2, ops.DIV: 2, ops.SQRT: 1, ops.FMA: 3, ops.CAST: 1}


def measure(queue: Queue, name: str, vendor: int) -> Adapter:
    features, limits = queue.features, queue.limits
    adapter = Adapter(
        name,
        max_shared=limits["max-compute-workgroup-storage-size"],
        max_buffers=limits["max-storage-buffers-per-shader-stage"],
        has_int64="shader-int64" in features,
        has_float64="shader-f64" in features,
        has_int64_atomics="shader-int64-atomic-all-ops" in features,
        has_float_atomics="shader-float32-atomic" in features,
    )
    widest = _NARROWEST_ON_INTEL if vendor == _INTEL else WIDEST_PLANE
    exact, exact_on_normals = _exact_instructions(queue, adapter)
    return replace(
        adapter,
        plane_dim=_plane_dim(queue, adapter, widest) if {"subgroup", "subgroup-barrier"} <= features else 0,
        exact=exact,
        exact_on_normals=exact_on_normals,
        fences_are_barriers=_fences_are_barriers(queue, adapter),
        cuts_loops_short=_cuts_loops_short(queue, adapter),
    )


def _run(queue: Queue, adapter: Adapter, lines: list[str], words: NDArray[Any], cubes: int = 1) -> None:
    """The lines of IR get the array as `%words`, and a unit's flat position as `%i`."""
    head = [
        f"kernel probe cube_dim({_UNITS}, 1, 1) index(i32) {{",
        "array words: u32 rank(1)",
        "%words: global = array[words]",
        "%unit: i32 = unit_pos[0]",
        "%cube: i32 = cube_pos[0]",
        f"%first: i32 = mul %cube, {_UNITS}",
        "%i: i32 = add %first, %unit",
    ]
    kernel = parse_kernel("\n".join([*head, *lines, "return", "}"]))
    kernel.plane_dim = adapter.plane_dim or 1
    view = View(words, words.ctypes.data, words.dtype, words.shape, words.strides)
    VulkanProgram(queue, adapter, kernel).run(
        (cubes, 1, 1), Arguments(kernel.params, I32, {"words": view}, {})
    )


def _plane_dim(queue: Queue, adapter: Adapter, width: int) -> int:
    lines = ["%sum: i32 = plane_sum %i", "store[4] %words, %i, true, %sum"]
    while width:
        sums = np.zeros(_UNITS, np.int32)
        try:
            _run(queue, replace(adapter, plane_dim=width), lines, sums)
        except UnsupportedError:  # the shader found its subgroups narrower
            sums[:] = 0
        if np.array_equal(sums, np.arange(_UNITS).reshape(-1, width).sum(1).repeat(width)):
            break
        width //= 2
    return width


def _cuts_loops_short(queue: Queue, adapter: Adapter) -> bool:
    lines = [
        "%passes: i32 = load[4] %words, %i, true",
        "%last: i32 = for[loop0] 0, %passes, 1, 0 -> (%n: i32, %sum: i32) {",
        "%next: i32 = xor %sum, %n",
        "continue[loop0] %next",
        "}",
        "store[4] %words, %i, true, %last",
    ]
    words = np.full(_UNITS, _LONG_LOOP + 1, np.int32)
    _run(queue, adapter, lines, words)
    return bool((words != np.bitwise_xor.reduce(np.arange(_LONG_LOOP + 1))).any())


def _fences_are_barriers(queue: Queue, adapter: Adapter) -> bool:
    lines = [
        "for[loop0] 0, %i, 1 -> (%n: i32) {",
        "fence",
        "continue[loop0]",
        "}",
        "store[4] %words, %i, true, %i",
    ]
    words = np.zeros(_UNITS, np.int32)
    _run(queue, adapter, lines, words)
    return not np.array_equal(words, np.arange(_UNITS))


def _samples(type: Scalar) -> NDArray[Any]:
    """Three rows of operands: every triple of some edges, then random ones of any size and of like size."""
    random = np.random.default_rng(0)
    rows = random.integers(0, 256, (3, _SAMPLES * type.size), np.uint8).view(type.dtype)
    if type.is_integer:
        return np.asarray(rows >> random.integers(0, type.bits, rows.shape).astype(type.dtype))
    limits = np.finfo(type.dtype)
    edges = [
        0,
        -0.0,
        1,
        -0.75,
        np.inf,
        -np.inf,
        np.nan,
        limits.max,
        limits.tiny,
        -3 * limits.smallest_subnormal,
    ]
    rows[:, : len(edges) ** 3] = np.reshape(np.meshgrid(edges, edges, edges), (3, -1))
    rows[:, _SAMPLES // 2 :] = random.uniform(0.5, 4, (3, _SAMPLES // 2))
    rows[0, -256:] *= 2.0**-130
    return rows


def _is_denormal(x: NDArray[Any]) -> NDArray[np.bool_]:
    """The least normal number counts, since it may have been rounded up from one."""
    return (x != 0) & (abs(x) <= np.finfo(x.dtype).tiny) if x.dtype.kind == "f" else np.zeros(len(x), bool)


@np.errstate(all="ignore")
def _exact_instructions(
    queue: Queue, adapter: Adapter
) -> tuple[frozenset[Instruction], frozenset[Instruction]]:
    floats = [F32, F64] if adapter.has_float64 and adapter.has_int64 else [F32]
    types = [*floats, I32, U32, *[I64, U64] * adapter.has_int64]
    tried = [(kind, type, type) for kind in _ARITY if kind is not ops.CAST for type in floats]
    tried += [(ops.CAST, source, to) for source in types for to in floats if source is not to]
    samples = {type: _samples(type) for type in types}
    exact, exact_on_normals = set(), set()
    for (kind, type, to), got in zip(tried, _results(queue, adapter, tried, samples)):
        operands = samples[type][: _ARITY[kind]]
        assert kind.evaluate
        wanted = kind.evaluate(*operands, *[to] * (kind is ops.CAST))
        right = (got.view(f"u{to.size}") == wanted.view(f"u{to.size}")) | (np.isnan(got) & np.isnan(wanted))
        if right.all():
            exact.add((kind, type, to))
        if (right | np.any([_is_denormal(x) for x in (*operands, wanted)], axis=0)).all():
            exact_on_normals.add((kind, type, to))
    return frozenset(exact), frozenset(exact_on_normals)


def _results(
    queue: Queue, adapter: Adapter, tried: list[Instruction], samples: dict[Scalar, NDArray[Any]]
) -> list[NDArray[Any]]:
    """Each number takes eight bytes, in one table with a row for each operand and each result."""
    inputs = {f"%{type}_{n}": (type, row) for type, rows in samples.items() for n, row in enumerate(rows)}
    table = np.zeros((len(inputs) + len(tried), _SAMPLES), np.uint64)
    lines = [f"%at{row}: i32 = add %i, {row * _SAMPLES}" for row in range(len(table))]
    for row, (name, (type, numbers)) in enumerate(inputs.items()):
        table[row] = numbers.view(f"u{type.size}")
        lines.append(f"{name}: {type} = load[8] %words, %at{row}, true")
    for row, (kind, type, to) in enumerate(tried, start=len(inputs)):
        lines.append(f"%result{row}: {to} = {kind} {', '.join(f'%{type}_{n}' for n in range(_ARITY[kind]))}")
        lines.append(f"store[8] %words, %at{row}, true, %result{row}")
    _run(queue, replace(adapter, exact=frozenset(tried)), lines, table, _SAMPLES // _UNITS)
    return [row.astype(f"u{to.size}").view(to.dtype) for row, (_, _, to) in zip(table[len(inputs) :], tried)]
