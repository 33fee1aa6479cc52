"""Builds one SPIR-V function. A `Cell` reads like a variable, and becomes phis where paths join."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from cube_magic.backends.spirv.adapter import Adapter
from cube_magic.backends.spirv.binary import GLSL, Instruction, Module, Storage, instruction
from cube_magic.backends.spirv.values import Val, from_words
from cube_magic.ir.nodes import Constant
from cube_magic.ir.types import U32, Scalar, integer_type

ZERO_WORDS = 3
"""The arguments start with so many words that are 0, which the driver cannot know."""


class Shader:
    """What the functions of one module share."""

    def __init__(self, adapter: Adapter, argument_words: int, fast_math: bool = False) -> None:
        self.module = module = Module()
        self.adapter = adapter
        self.fast_math = fast_math
        self.routines: dict[Hashable, tuple[int, Scalar]] = {}
        rows = module.constant(U32, -(-argument_words // 4))
        self.arguments = module.bound_array(0, Storage.UNIFORM, module.scalar(U32, 4), 16, rows)


class Cell:
    def __init__(self, initial: Val) -> None:
        self._f = initial.f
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


class Function:
    def __init__(self, shader: Shader, parameter_types: Sequence[Scalar] = ()) -> None:
        self.shader = shader
        self.module = shader.module
        self.adapter = shader.adapter
        self.cells: dict[Cell, Val] = {}
        self.parameters = [Val(self, self.module.fresh(), type) for type in parameter_types]
        self.is_routine = bool(parameter_types)
        self._code: list[Instruction] = []
        self._label = 0
        self._start(self.module.fresh())
        self.zeros = [self.argument(word, U32) for word in range(ZERO_WORDS)]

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

    # --- Values

    def emit(self, name: str, *operands: Val | int) -> Instruction:
        self._code.append(instruction(name, *(x.id if isinstance(x, Val) else x for x in operands)))
        return self._code[-1]

    def result(self, name: str, type: int, *operands: Val | int) -> int:
        """For results that are no scalars. An int among the operands is an id or a literal."""
        id = self.module.fresh()
        self.emit(name, type, id, *operands)
        return id

    def op(self, name: str, type: Scalar, *operands: Val | int) -> Val:
        return Val(self, self.result(name, self.module.scalar(type), *operands), type)

    def glsl(self, name: str, *operands: Val) -> Val:
        return self.op("ExtInst", operands[0].type, self.module.glsl, GLSL[name], *operands)

    def constant(self, type: Scalar, number: object) -> Val:
        if type.is_float:  # by its bits, since wgpu takes no infinity or NaN
            bits = integer_type(type.bits, signed=False)
            return self.constant(bits, int(Constant(type, number).array.view(bits.dtype))).bitcast(type)
        assert isinstance(number, int), number
        known = (number - type.min) % (1 << type.bits) + type.min
        return Val(self, self.module.constant(type, known), type, known)

    def u32(self, number: int) -> Val:
        return self.constant(U32, number)

    def argument(self, word: int, type: Scalar) -> Val:
        pointer = self.module.pointer(Storage.UNIFORM, self.module.scalar(U32))
        places = [(0, *divmod(at, 4)) for at in range(word, word + max(1, type.size // 4))]
        chains = [
            self.result("AccessChain", pointer, self.shader.arguments, *map(self.u32, p)) for p in places
        ]
        return from_words([self.op("Load", U32, chain) for chain in chains], type)

    def hidden(self, *operands: Val) -> Sequence[Val]:
        """The same numbers, of which the driver knows nothing: not even that two are equal.

        wgpu drops `NoContraction` and the float controls, so a driver would make 1 of `(x + 1) - x`.
        `fast_math` allows that in the kernel's own arithmetic, but a routine depends on each rounding.
        """
        if self.shader.fast_math and not self.is_routine:
            return operands
        return [(x.bits ^ zero.to(x.bits.type)).bitcast(x.type) for x, zero in zip(operands, self.zeros)]

    # --- Control flow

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
