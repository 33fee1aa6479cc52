"""Leaves the f64 arithmetic on scalar arguments to the host.

A Python float argument is an f64, and so is `1 - alpha` until it meets an f32. Many adapters have no f64. With the
host computing such values, and passing them as further arguments, most kernels need none.
"""

from __future__ import annotations

from collections.abc import Mapping

from cube_magic.ir import ops
from cube_magic.ir.memory import ScalarParam
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value, clone_region, fold
from cube_magic.ir.rewrite import adopt_results, expand
from cube_magic.ir.types import F64

Number = bool | int | float


def leave_to_host(kernel: KernelIR) -> None:
    """Goes backwards, to know of each value whether the kernel or the host still needs it."""
    known = _known_to_host(kernel)
    steps: list[Op] = []
    passed: list[Value] = []
    for_kernel: set[Value] = set()
    for_host: set[Value] = set()
    replacements: dict[Op, list[Op]] = {}
    for op in reversed(list(kernel.walk())):
        if op in known and op.result not in for_kernel:
            replacements[op] = []
        elif op in known and op.result.type is not F64 and any(x.type is F64 for x in op.operands):
            param = ScalarParam(f"host value {len(passed)}", op.result.scalar)
            kernel.params += (param,)
            passed.append(op.result)
            for_host.add(op.result)
            replacements[op] = [argument := Op(ops.SCALAR, (), (), op.span, param)]
            adopt_results(argument, op.results)
        else:
            for_kernel.update(op.operands)
        if op in known and op.result in for_host:
            steps.append(op)
            for_host.update(op.operands)
    expand(kernel, replacements.get)
    if passed:
        code = clone_region(Region((), [*steps[::-1], Op(ops.YIELD, passed, (), kernel.span)]), {}, {})
        kernel.preamble += (Op(ops.HOST, (), [x.type for x in passed], kernel.span, regions=[code]),)


def host_values(kernel: KernelIR, scalars: Mapping[str, Number]) -> dict[str, Number]:
    """The parameters that were added, from those of a launch."""
    host = next((op for op in kernel.preamble if op.kind is ops.HOST), None)
    if host is None:
        return {}
    *steps, end = host.regions[0].ops
    found: dict[Value, Constant] = {}
    for op in steps:
        operands, type = [x if isinstance(x, Constant) else found[x] for x in op.operands], op.result.scalar
        found[op.result] = (
            fold(op.kind, operands, type) if operands else Constant(type, scalars[op.attr.name])
        )
    return {
        param.name: found[x].number for param, x in zip(kernel.params[-len(end.operands) :], end.operands)
    }


def _known_to_host(kernel: KernelIR) -> set[Op]:
    """The ops whose results follow from scalar arguments and constants."""
    known: set[Op] = set()
    for op in kernel.walk():
        has_operands = all(isinstance(x, Constant) or x.op in known for x in op.operands)
        if op.kind is ops.SCALAR or (op.kind.evaluate and has_operands):
            known.add(op)
    return known
