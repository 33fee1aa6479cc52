"""Inserts code into a kernel: above and below its ops, at the start of iterations, and at its very top."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cube_magic.analysis.divergence import Rejoin
from cube_magic.diagnostics import Span
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check, Fault
from cube_magic.ir.builder import Builder, flat_position
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import FALSE, Constant, KernelIR, Op, Region, Value
from cube_magic.ir.rewrite import regions_of
from cube_magic.ir.types import BOOL, I32, Scalar, SlotType, Space
from cube_magic.optimizer import promote_slots


class Code(Builder):
    def get(self, variable: Value) -> Value:
        assert isinstance(variable.type, SlotType)
        return self.value(ops.SLOT_LOAD, variable, type=variable.type.holds)

    def set(self, variable: Value, value: Value) -> Value:
        self.emit(ops.SLOT_STORE, (variable, value))
        return value

    def check(self, holds: Value, message: str) -> None:
        self.value(ops.CHECK, holds, type=BOOL, attr=Check(Fault.DIVERGENCE, message=message))

    def barrier(self) -> None:
        self.emit(ops.BARRIER, attr=True)

    @contextmanager
    def jumping_if(self, condition: Value, jump: ops.OpDef, target: Op | None = None) -> Iterator[None]:
        """What is emitted meanwhile comes before the jump."""
        arms: Sequence[Region] = Region(), Region((), [Op(ops.YIELD, (), (), self.span)])
        self.emit(ops.IF, [condition], regions=arms)
        with self.inside(arms[0]):
            yield
            self.emit(jump, attr=target)

    def leave_if(self, condition: Value, message: str) -> None:
        """The unit faults and returns, and so neither waits for others nor keeps them waiting."""
        with self.jumping_if(condition, ops.RETURN):
            self.check(FALSE, message)


class Instrumentation:
    """Collects code while the kernel stays as its analyses saw it."""

    def __init__(self, kernel: KernelIR) -> None:
        self.kernel = kernel
        self._top = Region()
        self._above: defaultdict[Op, Region] = defaultdict(Region)
        self._below: defaultdict[Op, Region] = defaultdict(Region)

    def top(self, span: Span) -> Code:
        return Code(self._top, span)

    def above(self, op: Op) -> Code:
        return Code(self._above[op], op.span)

    def below(self, op: Op) -> Code:
        return Code(self._below[op], op.span)

    def above_returns(self) -> list[Code]:
        """The kernel's own end is left out."""
        return [self.above(op) for op in list(self.kernel.walk())[:-1] if op.kind is ops.RETURN]

    def entering(self, place: Rejoin) -> Code:
        """Above an op, or at the start of each pass through a loop's region."""
        if isinstance(place, Op):
            return self.above(place)
        return self.below(first) if (first := place.ops[0]).kind is ops.POLL else self.above(first)

    def variable(self, type: Scalar, name: str) -> Value:
        """It starts as zero."""
        variable = self.top(self.kernel.span).value(ops.SLOT, type=SlotType(type))
        variable.name = name
        return variable

    def shared(self, name: str, type: Scalar, length: int) -> Value:
        """A name with a space in it is none of the user's."""
        span = self.kernel.span
        return self.top(span).value(
            ops.SHARED, type=Space.SHARED, attr=Buffer(name, type, (length,), type.size, span)
        )

    def words_for_each(self, name: str, units: int, type: Scalar, count: int) -> tuple[Value, Value]:
        """A shared buffer with `count` words for each so many neighbours, and the offset of a unit's first."""
        words = self.shared(name, type, math.ceil(self.kernel.units / units) * count)
        code = self.top(self.kernel.span)
        position = code.value(ops.CAST, flat_position(code, self.kernel), type=I32)
        number = code.value(ops.FLOOR_DIV, position, Constant(I32, units))
        return words, code.value(ops.MUL, number, Constant(I32, count))

    def apply(self) -> None:
        if not (self._above or self._below):
            return
        for region in list(regions_of(self.kernel)):
            region.ops = [
                each for op in region.ops for each in (*self._above[op].ops, op, *self._below[op].ops)
            ]
        self.kernel.body.ops[:0] = self._top.ops
        promote_slots(self.kernel)
