"""The builder that the frontend emits through: it folds constants, keeps to the limits and knows where it is."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

from cube_magic.diagnostics import CompileError, Diagnostic, Span
from cube_magic.frontend.trace.limits import MAX_NESTING, MAX_OPS, MAX_STEPS, STEPS_FOR_PYTHON
from cube_magic.frontend.trace.objects import Objects
from cube_magic.frontend.trace.values import Number
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check
from cube_magic.ir.builder import Builder
from cube_magic.ir.memory import Buffer
from cube_magic.ir.nodes import FALSE, TRUE, Constant, Op, Region, Value, fold
from cube_magic.ir.ops import OpDef
from cube_magic.ir.types import BOOL, I32, I64, INDEX, Scalar, Space, Type
from cube_magic.language.types import WIDE_INDEX

Checks = Literal["none", "default", "all"]
"""Which accesses get a bounds check. `default` spares those through `.unchecked`."""

TOO_BIG_HINT = "Unroll less: a `for` over `range(...)` stays one loop, however long it runs."
_RETRACED_HINT = (
    "Most of that went into finding the types of variables in loops. "
    "Give them types before their loops, as in `total = f32(0)`."
)


class NeedsDevice(Exception):
    """Ends an attempt to run a helper wholly at compile time."""


class TooLong(NeedsDevice):
    """The helper may need no device, but its loops are too long to run at compile time."""


class Emitter(Builder):
    def __init__(
        self, span: Span, cube_dim: tuple[int, int, int], plane_dim: int, index_type: Scalar, checks: Checks
    ) -> None:
        super().__init__(Region(), span)
        self.cube_dim = cube_dim
        self.plane_dim = plane_dim
        self.index_type = index_type
        self.checks = checks
        self.objects = Objects()
        self.prologue = Region()
        """Inputs and positions, which stand once at the top of the kernel."""
        self.positions: dict[str, Any] = {}
        self.warnings: list[Diagnostic] = []
        self.buffers: list[tuple[Space, Buffer]] = []
        self.stored_in: dict[Value, list[Value]] = {}
        """For each slot of references, those that are put in it."""
        self.alignments: list[tuple[Value, int]] = []
        """References, with what a view of them needs."""
        self.clock = 0
        self.born: dict[Op | None, int] = {}
        self.compile_time_only = 0
        """While a helper is being tried wholly at compile time: when that began."""
        self.steps = 0
        self.steps_retraced = 0
        """Those of the steps that went into passes over a loop's body which were thrown away."""
        self.give_up_at = 0
        """The step at which such an attempt ends."""
        self._emitted = 0
        self._memories: dict[Value, int] = {}
        self._ahead: dict[Op, Region] = {}

    def memory_of(self, reference: Value) -> Value:
        """The number by which views know a buffer that overlaps no other."""
        return Constant(I32, self._memories.setdefault(reference, len(self._memories)))

    def error(self, message: str, hint: str = "") -> CompileError:
        return CompileError(self.span, message, hint)

    def warn(self, message: str) -> None:
        self.warnings.append(Diagnostic(self.span, message))

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.compile_time_only and self.steps > self.give_up_at:
            raise TooLong
        if self.steps > MAX_STEPS:
            raise self._too_big(
                f"compiling takes more than the limit of {MAX_STEPS:,} steps of unrolling and inlining"
            )

    def _too_big(self, message: str) -> CompileError:
        return self.error(message, _RETRACED_HINT if self.steps_retraced > self.steps // 2 else TOO_BIG_HINT)

    def emit(
        self,
        kind: OpDef,
        operands: Sequence[Value] = (),
        result_types: Sequence[Type] = (),
        attr: Any = None,
        regions: Sequence[Region] = (),
    ) -> Op:
        if self.compile_time_only and kind is not ops.BREAK:
            raise NeedsDevice
        self._emitted += 1
        if self._emitted > MAX_OPS:
            raise self._too_big(f"the kernel is over the limit of {MAX_OPS:,} operations")
        op = super().emit(kind, operands, result_types, attr, regions)
        if self.region is not self.prologue:
            self.born[op] = self.tick()
        return op

    def ahead_of(self, op: Op) -> Region:
        """A region for ops that belong just before `op`, though they are only known later."""
        return self._ahead.setdefault(op, Region())

    def finish(self, body: Region) -> Region:
        """The kernel's whole body, with the prologue and all that was emitted out of order in its place."""
        body.ops[:0] = self.prologue.ops
        self._splice(body, 0)
        return body

    def _splice(self, region: Region, depth: int) -> None:
        if depth > MAX_NESTING:
            raise CompileError(
                region.ops[0].span,
                f"branches, loops and helpers nest deeper than the limit of {MAX_NESTING}",
                "Each `elif` is one level. For many cases, write `match`, or index a tuple of numbers.",
            )
        spliced = []
        for op in region.ops:
            if op in self._ahead:
                spliced += self._ahead[op].ops
            spliced.append(op)
            for inner in op.regions:
                self._splice(inner, depth + 1)
        region.ops = spliced

    def stored_as(self, type: Scalar) -> Scalar:
        """The IR's type for one of the language's."""
        return self.index_type if type is INDEX else I64 if type is WIDE_INDEX else type

    def compute(self, kind: OpDef, *operands: Value, type: Scalar | None = None) -> Value:
        """An elementwise op, or its result if the operands are constants."""
        constants = [operand for operand in operands if isinstance(operand, Constant)]
        if len(constants) < len(operands):
            return self.value(kind, *operands, type=type)
        result = type or (kind.typing and kind.typing([operand.type for operand in operands]))
        assert isinstance(result, Scalar), kind
        self.step(STEPS_FOR_PYTHON)
        return fold(kind, constants, result)

    def cast(self, value: Value, type: Scalar) -> Value:
        return value if value.type is type else self.compute(ops.CAST, value, type=type)

    def index(self, value: Value) -> Number:
        return Number(self.cast(value, self.index_type), INDEX)

    # Address arithmetic and guards are full of zeros, ones and truths; leaving those out keeps compiles quick.

    def add(self, a: Value, b: Value) -> Value:
        if isinstance(a, Constant) and isinstance(b, Constant):
            return Constant(a.scalar, a.number + b.number)
        return b if _is(a, 0) else a if _is(b, 0) else self.value(ops.ADD, a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        if isinstance(a, Constant) and isinstance(b, Constant):
            return Constant(a.scalar, a.number * b.number)
        return b if _is(a, 1) or _is(b, 0) else a if _is(b, 1) or _is(a, 0) else self.value(ops.MUL, a, b)

    def product(self, factors: Sequence[Value], type: Scalar) -> Value:
        one: Value = Constant(type, 1)
        return reduce(self.multiply, factors, one)

    def both(self, a: Value, b: Value) -> Value:
        return b if a == TRUE or b == FALSE else a if b == TRUE or a == FALSE else self.value(ops.AND, a, b)

    def either(self, a: Value, b: Value) -> Value:
        return b if a == FALSE or b == TRUE else a if b == FALSE or a == TRUE else self.value(ops.OR, a, b)

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        if isinstance(condition, Constant) or a == b:
            return b if condition == FALSE else a
        return self.value(ops.SELECT, condition, a, b)

    def check(self, condition: Value, check: Check, *details: Value) -> Value:
        """Faults where the condition is false, and gives it back as a guard."""
        if condition == TRUE:
            return TRUE
        return self.value(ops.CHECK, condition, *details, type=BOOL, attr=check)


def _is(value: Value, number: int) -> bool:
    return isinstance(value, Constant) and value.number == number
