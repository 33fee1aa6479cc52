"""Builds one SPIR-V function. A `Cell` reads like a variable, and becomes phis where paths join."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from cube_magic.backends.spirv.binary import instruction
from cube_magic.backends.spirv.values import ZERO_WORDS, Assembler, Shader, Val
from cube_magic.ir.types import U32, Scalar


class Cell:
    def __init__(self, initial: Val) -> None:
        self._f = Function.of(initial)
        self._f.cells[self] = initial

    @property
    def value(self) -> Val:
        return self._f.cells[self]

    @value.setter
    def value(self, new: Val | int) -> None:
        self._f.cells[self] = self.value.like(new)

    def take(self) -> Val:
        """Its last value. After this, no loop has to carry it."""
        return self._f.cells.pop(self)


class _Arrival(NamedTuple):
    source: int
    cells: dict[Cell, Val]


@dataclass
class Join:
    """A block to which several paths lead."""

    label: int
    arrivals: list[_Arrival] = field(default_factory=list)


class Loop(NamedTuple):
    end: Join
    again: Join


class Function(Assembler):
    def __init__(self, shader: Shader, parameter_types: Sequence[Scalar] = ()) -> None:
        super().__init__(shader, may_approximate=shader.fast_math and not parameter_types)
        self.cells: dict[Cell, Val] = {}
        self.parameters = [Val(self, self.module.fresh(), type) for type in parameter_types]
        self._label = 0
        self._start(self.module.fresh())
        self.zeros = [self.argument(word, U32) for word in range(ZERO_WORDS)]

    @staticmethod
    def of(value: Val) -> Function:
        assert isinstance(value.f, Function)
        return value.f

    def finish(self, result: Val | None = None) -> int:
        module, id = self.module, self.module.fresh()
        self.emit(*(("Return",) if result is None else ("ReturnValue", result)))
        returns = module.type("Void") if result is None else module.scalar(result.type)
        signature = module.type("Function", returns, *(module.scalar(p.type) for p in self.parameters))
        module.functions += [
            instruction("Function", returns, id, 0, signature),
            *(instruction("FunctionParameter", module.scalar(p.type), p.id) for p in self.parameters),
            *self._code,
            instruction("FunctionEnd"),
        ]
        return id

    @property
    def is_reachable(self) -> bool:
        return bool(self._label)

    def jump(self, join: Join) -> None:
        if self.is_reachable:
            join.arrivals.append(_Arrival(self._label, dict(self.cells)))
            self.emit("Branch", join.label)
            self._label = 0

    @contextmanager
    def selection(self, condition: Val) -> Iterator[Callable[[], None]]:
        """Gives a function that ends the first arm and starts the second."""
        before, end = dict(self.cells), Join(self.module.fresh())
        arms = [self.module.fresh(), self.module.fresh()]
        self.emit("SelectionMerge", end.label, 0)
        self.emit("BranchConditional", condition, *arms)
        self._start(arms.pop(0))

        def otherwise() -> None:
            self.jump(end)
            self.cells = dict(before)
            self._start(arms.pop())

        yield otherwise
        if arms:
            otherwise()
        self.jump(end)
        self._join(end, before)

    @contextmanager
    def when(self, condition: Val) -> Iterator[None]:
        if condition.known:
            yield
        else:
            with self.selection(condition):
                yield

    def jump_if(self, condition: Val, join: Join) -> None:
        with self.selection(condition):
            self.jump(join)

    @contextmanager
    def loop(self, advance: Callable[[], None] = lambda: None, *, once: bool = False) -> Iterator[Loop]:
        """`advance` runs between passes. A loop that runs `once` is a block that can be left early."""
        fresh = self.module.fresh
        before, entry, header, body = dict(self.cells), self._label, fresh(), fresh()
        loop = Loop(Join(fresh()), Join(fresh()))
        self.emit("Branch", header)
        self._start(header)
        phis = {}
        for cell, initial in () if once else before.items():
            cell.value = self.op("Phi", initial.type, initial, entry)
            phis[cell] = self._code[-1]
        self.emit("LoopMerge", loop.end.label, loop.again.label, 0)
        self.emit("Branch", body)
        self._start(body)
        yield loop
        self.jump(loop.end if once else loop.again)
        if loop.again.arrivals:
            self._join(loop.again, before)
            advance()
        else:
            self._start(loop.again.label)
            self.cells = dict(before)
        for cell, phi in phis.items():
            phi += [cell.value.id, self._label]
        self.emit("Branch", header)
        self._join(loop.end, before)

    def _start(self, label: int) -> None:
        self._label = label
        self.emit("Label", label)

    def _join(self, join: Join, before: dict[Cell, Val]) -> None:
        self._start(join.label)
        self.cells = dict(before)
        if not join.arrivals:
            self.emit("Unreachable")
            self._label = 0
            return
        for cell in before:
            first, *others = values = [arrival.cells[cell] for arrival in join.arrivals]
            if (first.known is None and first.id != before[cell].id) or any(x.id != first.id for x in others):
                sources = [id for x, arrival in zip(values, join.arrivals) for id in (x.id, arrival.source)]
                first = self.op("Phi", first.type, *sources)
            self.cells[cell] = first


def routine(body: Callable[..., Val]) -> Callable[..., Val]:
    """Makes it a function of the module, built once for each list of types. Keywords are compile-time."""

    @functools.wraps(body)
    def call(*arguments: Val, **options: Hashable) -> Val:
        caller = arguments[0].f
        types = [argument.type for argument in arguments]
        key, routines = (body, *types, *options.items()), caller.shader.routines
        if key not in routines:
            callee = Function(caller.shader, types)
            result = body(*callee.parameters, **options)
            routines[key] = callee.finish(result), result.type
        id, type = routines[key]
        return caller.op("FunctionCall", type, id, *arguments)

    return call
