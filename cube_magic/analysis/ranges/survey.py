"""One walk through a kernel, in order, which notes what is known about the operands of each op."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from cube_magic.analysis.ranges.conditions import Conditions
from cube_magic.analysis.ranges.induction import Guess, guesses
from cube_magic.analysis.ranges.intervals import EITHER, TRANSFER, WHOLE, Interval, union
from cube_magic.analysis.ranges.knowledge import Knowledge
from cube_magic.analysis.ranges.launch import INPUTS, Launch
from cube_magic.analysis.ranges.prover import is_at_least, is_in_bounds
from cube_magic.ir import ops
from cube_magic.ir.memory import Table
from cube_magic.ir.nodes import Constant, KernelIR, Op, Region, Value
from cube_magic.ir.rewrite import arrivals
from cube_magic.ir.types import BOOL

Operands = list[Interval | None]


class Survey:
    """Its findings hold only if `refuted` is empty. `doubted` has guesses not to make; None means all."""

    def __init__(self, kernel: KernelIR, doubted: set[Guess] | None) -> None:
        self.operands: dict[Op, Operands] = {}
        self.unwrapped: set[Op] = set()
        self.in_bounds_unless_empty: set[Op] = set()
        self.refuted: set[Guess] = set()

        self.known = Knowledge()
        self.conditions = Conditions(self.known)
        self.launch = Launch(kernel, self.known)
        self.arrivals: Mapping[Op, list[Op]] = arrivals(kernel.body)
        self.doubted = doubted
        self.guesses: dict[Op, list[Guess]] = {}
        self.region(kernel.body)

    def region(self, region: Region) -> None:
        for op in region.ops:
            operands = self.operands[op] = list(map(self.interval, op.operands))
            if rule := _RULES.get(op.kind):
                rule(self, op, operands)

    def interval(self, value: Value) -> Interval | None:
        if value.type is BOOL:
            return self.conditions.truth(value)
        return self.known.interval(value) if value.type in WHOLE else None

    def input(self, op: Op, _: Operands) -> None:
        if op.result.type in WHOLE:
            self.known.intervals[op.result] = self.launch.input(op)

    def arithmetic(self, op: Op, operands: Operands) -> None:
        type = op.results[0].type
        if type is not BOOL and type in WHOLE and None not in operands:
            self.define(op, TRANSFER[op.kind](type, *operands))

    def define(self, op: Op, ideal: Interval | None, *, is_atom: bool = False) -> None:
        """`ideal` is what the op would give if integers had no limits."""
        result = op.results[0]
        least, most = WHOLE[result.type]
        if ideal and least <= ideal[0] <= ideal[1] <= most:
            self.known.intervals[result] = ideal
            self.unwrapped.add(op)
            if not is_atom:
                self.known.forms.exact.add(op)

    def sum_or_product(self, op: Op, operands: Operands) -> None:
        a, b = operands
        if not (a and b and (ideal := TRANSFER[op.kind](op.results[0].type, a, b))):
            return
        ceiling = self.launch.grid_ceiling(op, a, b)
        if ceiling is not None and ceiling < ideal[1]:
            # Its parts would give a looser bound than this, so it stays whole.
            self.define(op, (ideal[0], ceiling), is_atom=True)
        elif op.kind is ops.MUL and (reach := self.launch.stride_reach(op)):
            self.define(op, (max(ideal[0], -reach), min(ideal[1], reach)))
        else:
            self.define(op, ideal)

    def mask(self, op: Op, operands: Operands) -> None:
        if op.result.type is not BOOL and self.known.alignment.leaves_nothing(op):
            self.define(op, (0, 0))
        else:
            self.arithmetic(op, operands)

    def division(self, op: Op, operands: Operands) -> None:
        """The signs decide which instructions it needs, so they are worth a search."""
        for position, (operand, least) in enumerate(zip(op.operands, (0, 1))):
            if is_at_least(self.known, operand, least):
                self.known.narrow(operand, low=least)
                operands[position] = self.known.interval(operand)
        (self.mask if op.kind in (ops.MOD, ops.REMAINDER) else self.arithmetic)(op, operands)

    def select(self, op: Op, operands: Operands) -> None:
        known = self.known
        if op.result.type is BOOL or op.result.type not in WHOLE:
            return
        outcomes = []
        for truth, value in zip((True, False), op.operands[1:]):
            with known.scope():
                known.assume(op.operands[0], truth)
                form = known.forms.of(value)
                known.narrow(value, known.lowest(form), known.highest(form))
                outcomes.append(known.interval(value))
        self.define(op, union(outcomes))

    def in_bounds(self, op: Op, operands: Operands) -> None:
        """A clamped or wrapped index fails only when there is nothing to index."""
        index, length = op.operands
        is_confined = index.op and index.op.kind in (ops.MIN, ops.MAX, ops.MOD, ops.SELECT)
        if is_confined and self.known.interval(length)[0] == 0 and self.conditions.truth(op.result) == EITHER:
            with self.known.scope():
                self.known.assume_order(Constant(length.scalar, 0), length, 1)
                if is_in_bounds(self.known, index, length):
                    self.in_bounds_unless_empty.add(op)

    def load(self, op: Op, _: Operands) -> None:
        source = op.operands[0].op
        table = source.attr if source else None
        if isinstance(table, Table) and table.element.is_integer and op.results[0].type is table.element:
            numbers = np.frombuffer(table.data, table.element.dtype)
            interval = int(numbers.min(initial=0)), int(numbers.max(initial=0))
            self.known.intervals |= dict.fromkeys(op.results, interval)

    def branch(self, op: Op, _: Operands) -> None:
        """If one arm jumps away, what the other has learnt still holds after the `if`."""
        arms = list(zip((True, False), op.regions))
        staying = [(truth, arm) for truth, arm in arms if arm.terminator.kind is ops.YIELD]
        lasting = staying if len(staying) == 1 else []
        for truth, arm in arms:
            if (truth, arm) not in lasting:
                with self.known.scope():
                    if len(arm.ops) > 1 or arm.terminator.operands:
                        self.known.assume(op.operands[0], truth)
                    self.region(arm)
        for truth, arm in lasting:
            self.known.assume(op.operands[0], truth)
            self.region(arm)
        self.join(op, [self.operands[jump] for jump in self.arrivals[op]])

    def block(self, op: Op, _: Operands) -> None:
        with self.known.scope():
            self.region(op.regions[0])
        self.join(op, [self.operands[jump] for jump in self.arrivals[op]])

    def loop(self, op: Op, operands: Operands) -> None:
        jumps = self.arrivals[op]
        doubted = self.doubted
        self.guesses[op] = (
            [] if doubted is None else [g for g in guesses(self.known, op, jumps) if g not in doubted]
        )
        with self.known.scope():
            if op.kind is ops.FOR:
                self.count(op)
            for guess in self.guesses[op]:
                guess.assume(self.known)
            self.region(op.regions[0])
        exits = [self.operands[jump] for jump in jumps if jump.kind is ops.BREAK or op.kind is ops.FOR]
        self.join(op, [*exits, operands[3:]] if op.kind is ops.FOR else exits)

    def count(self, loop: Op) -> None:
        """Assumes what holds of a `for` loop's counter in its body. With a step of 0 there is no pass."""
        known, counter = self.known, loop.regions[0].args[0]
        start, stop, step = loop.operands[:3]
        first, last, stride = map(known.interval, (start, stop, step))
        gap = 1 << min(known.alignment.zeros(counter), known.alignment.zeros(stop))
        if stride[0] >= 0:
            known.assume_order(start, counter)
            known.assume_order(counter, stop, gap)
            if first[0] == first[1] and stride[0] == stride[1] > 0:
                known.narrow(counter, high=last[1] - 1 - (last[1] - 1 - first[0]) % stride[0])
        elif stride[1] <= 0:
            known.assume_order(counter, start)
            known.assume_order(stop, counter, gap)
        else:
            known.narrow(counter, *union([first, last]))
        rises_safely = stride[0] > 0 and last[1] - 1 + stride[1] <= counter.scalar.max
        falls_safely = (
            stride[1] < 0 and isinstance(step, Constant) and last[0] + 1 + stride[0] >= counter.scalar.min
        )
        if rises_safely or falls_safely:
            self.unwrapped.add(loop)

    def next_pass(self, jump: Op, _: Operands) -> None:
        self.refuted.update(
            guess for guess in self.guesses[jump.attr] if not guess.survives(self.known, jump)
        )

    def join(self, op: Op, sources: list[Operands]) -> None:
        for result, intervals in zip(op.results, zip(*sources)):
            if result.type in WHOLE:
                self.known.intervals[result] = union(intervals)


_RULES = {
    **dict.fromkeys(TRANSFER, Survey.arithmetic),
    **dict.fromkeys(INPUTS, Survey.input),
    **dict.fromkeys((ops.ADD, ops.MUL), Survey.sum_or_product),
    **dict.fromkeys((ops.FLOOR_DIV, ops.MOD, ops.QUOTIENT, ops.REMAINDER), Survey.division),
    **dict.fromkeys((ops.LOAD, ops.LOAD_READ_ONLY), Survey.load),
    **dict.fromkeys(ops.LOOPS, Survey.loop),
    ops.AND: Survey.mask,
    ops.SELECT: Survey.select,
    ops.IN_BOUNDS: Survey.in_bounds,
    ops.IF: Survey.branch,
    ops.BLOCK: Survey.block,
    ops.CONTINUE: Survey.next_pass,
}
