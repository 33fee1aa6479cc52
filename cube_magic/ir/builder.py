"""Appends ops to a region."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cube_magic.diagnostics import InternalError, Span
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import Type


class Builder:
    """New ops go to the end of `region`, and carry `span`."""

    def __init__(self, region: Region, span: Span) -> None:
        self.region = region
        self.span = span

    def emit(
        self,
        kind: OpDef,
        operands: Sequence[Value] = (),
        result_types: Sequence[Type] = (),
        attr: Any = None,
        regions: Sequence[Region] = (),
    ) -> Op:
        op = Op(kind, operands, result_types, self.span, attr, regions)
        self.region.ops.append(op)
        return op

    def value(self, kind: OpDef, *operands: Value, type: Type | None = None, attr: Any = None) -> Value:
        """Emits an op with one result, whose type is given unless the op's row tells it."""
        types = [operand.type for operand in operands]
        type = type or (kind.typing(types) if kind.typing else None)
        if type is None:
            raise InternalError(f"`{kind}` does not take {types}")
        return self.emit(kind, operands, (type,), attr).results[0]

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        outer, self.region = self.region, region
        try:
            yield
        finally:
            self.region = outer


def flat_position(out: Builder, kernel: KernelIR) -> Value:
    """The unit's position in its cube, counted through all three axes."""
    index = kernel.index_type
    position = out.value(ops.UNIT_POS, type=index, attr=0)
    stride = 1
    for axis in (1, 2):
        stride *= kernel.cube_dim[axis - 1]
        if kernel.cube_dim[axis] > 1:
            row = out.value(ops.UNIT_POS, type=index, attr=axis)
            row = out.value(ops.MUL, row, Constant(index, stride), attr=True)
            position = out.value(ops.ADD, position, row, attr=True)
    return position
