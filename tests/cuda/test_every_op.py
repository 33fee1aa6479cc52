"""Every op, on every type that it takes, prints as C++ that NVRTC builds."""

import itertools

import pytest

from cube_magic.backends.cuda import CUDA, generate, nvrtc
from cube_magic.backends.cuda.rules import RULES
from cube_magic.diagnostics import Source, Span
from cube_magic.ir import ops
from cube_magic.ir.attributes import Check, Fault
from cube_magic.ir.builder import Builder
from cube_magic.ir.memory import ArrayParam, Buffer, ScalarParam, Table
from cube_magic.ir.nodes import TRUE, Constant, KernelIR, Op, Region
from cube_magic.ir.types import BOOL, F32, F64, HALVES, I32, INTEGERS, NUMBERS, SCALARS, U8, U64, Space
from cube_magic.ir.verifier import verify
from cube_magic.pipeline import lower, verifier
from cube_magic.targets import TARGETS
from tests.cuda.support import needs_nvrtc

pytestmark = needs_nvrtc

SPAN = Span(Source("everything", "test", 1, ("def everything():",)), 1)
SLOTS = {ops.SLOT, ops.SLOT_LOAD, ops.SLOT_STORE}


class Sketch(Builder):
    """A kernel that has an argument of each type, and stores each value that it is told to keep."""

    def __init__(self):
        super().__init__(Region(), SPAN)
        self.arrays = ArrayParam("memory", U8, 1), ArrayParam("constants", U8, 1)
        self.scalars = [ScalarParam(f"an_{type}", type) for type in SCALARS]
        self.memory, self.constants = (self.value(ops.ARRAY, type=Space.GLOBAL, attr=a) for a in self.arrays)
        self.a = {param.type: self.value(ops.SCALAR, type=param.type, attr=param) for param in self.scalars}
        self.buffer = Buffer("tile", U8, (64,), 16, SPAN)
        self.shared = self.value(ops.SHARED, type=Space.SHARED, attr=self.buffer)
        self.unit = self.value(ops.UNIT_POS, type=I32, attr=0)

    def keep(self, *values):
        self.emit(ops.STORE, [self.memory, Constant(I32, len(self.region.ops)), TRUE, *values], attr=16)

    def source(self, target):
        self.emit(ops.RETURN)
        kernel = KernelIR("everything", SPAN, (*self.arrays, *self.scalars), (48, 1, 1), I32, self.region)
        kernel.offsets, kernel.arena_size = {self.buffer: 0}, 64
        verify(kernel)
        return generate(lower(kernel, CUDA, verifier), target)


def arithmetic(k):
    for kind, type, arity in itertools.product(ops.OPS.values(), SCALARS, (1, 2, 3)):
        if kind.typing and not kind.lowered and kind.typing([type] * arity):
            k.keep(k.value(kind, *[k.a[type]] * arity))


def conversions(k):
    for source, to in itertools.permutations(SCALARS, 2):
        if (source not in HALVES or to is F32) and (to not in HALVES or source in (F32, F64)):
            k.keep(k.value(ops.CAST, k.a[source], type=to))
        if source.size == to.size and BOOL not in (source, to):
            k.keep(k.value(ops.BITCAST, k.a[source], type=to))
    for type in SCALARS:
        for number in (
            (type.min, type.max) if not type.is_float else (-0.0, 1e-40, float("inf"), float("nan"))
        ):
            k.keep(k.value(ops.SELECT, k.a[BOOL], k.a[type], Constant(type, number)))


def accesses(k):
    local = k.value(ops.LOCAL, type=Space.LOCAL, attr=Buffer("own", U8, (64,), 16, SPAN))
    table = k.value(ops.TABLE, type=Space.CONSTANT, attr=Table(F32, bytes(64)))
    k.keep(k.emit(ops.LOAD_READ_ONLY, [table, k.unit, TRUE], [F32], 4).result)
    loads = [(ops.LOAD_READ_ONLY, k.constants), (ops.LOAD, k.shared), (ops.LOAD, local)]
    for type, (kind, reference) in itertools.product(SCALARS, loads):
        for lanes in (1, 16 // type.size):
            k.keep(*k.emit(kind, [reference, k.unit, k.a[BOOL]], [type] * lanes, type.size).results)


def atomics(k):
    arity = {ops.ATOMIC_LOAD: 0, ops.ATOMIC_COMPARE_EXCHANGE: 2}
    types = dict.fromkeys((ops.ATOMIC_AND, ops.ATOMIC_OR, ops.ATOMIC_XOR), INTEGERS)
    for kind, reference in itertools.product(ops.kinds(lambda kind: kind.atomic), (k.memory, k.shared)):
        for type in NUMBERS + HALVES if kind is ops.ATOMIC_ADD else types.get(kind, NUMBERS):
            operands = [reference, k.unit, k.a[BOOL], *[k.a[type]] * arity.get(kind, 1)]
            for old in k.emit(kind, operands, [type] * (kind is not ops.ATOMIC_STORE), type.size).results:
                k.keep(old)


def planes(k):
    votes = {ops.PLANE_ALL: BOOL, ops.PLANE_ANY: BOOL, ops.PLANE_BALLOT: U64}
    for kind, type in votes.items():
        k.keep(k.value(kind, k.a[BOOL], type=type))
    k.keep(k.value(ops.PLANE_ELECT, type=BOOL))
    on_numbers = ops.kinds(lambda kind: kind.among is ops.Among.PLANE and kind.results is None)
    for kind, type in itertools.product(sorted(on_numbers, key=str), NUMBERS):
        k.keep(k.value(kind, k.a[type], *[k.a[I32]] * ("shuffle" in kind.name), type=type))
    for kind in (ops.BARRIER, ops.PLANE_BARRIER, ops.FENCE):
        k.emit(kind)


def reports(k):
    details = [k.value(ops.NEG, k.a[type]) for type in INTEGERS]
    k.emit(ops.CHECK, [k.a[BOOL], *details, k.a[I32], Constant(I32, -1)], [BOOL], Check(Fault.ASSERTION))
    k.emit(ops.PRINT, list(k.a.values()), attr="{}" * len(k.a))


def jumps(k):
    """A reference leaves a nested branch ahead of a plane op, so the units that stay pass a null."""
    block = k.emit(ops.BLOCK, (), [Space.GLOBAL], regions=[Region()])
    with k.inside(block.regions[0]):
        arm = [Op(ops.BREAK, [k.constants], (), SPAN, block)]
        for bound in (2, 5):
            ends = Region((), arm), Region((), [Op(ops.YIELD, (), (), SPAN)])
            branch = Op(ops.IF, [k.value(ops.LT, k.unit, Constant(I32, bound))], (), SPAN, regions=ends)
            arm = [branch, Op(ops.YIELD, (), (), SPAN)]
        k.region.ops.append(branch)
        k.keep(k.value(ops.PLANE_SUM, k.unit, type=I32))
        k.emit(ops.YIELD, [k.memory])
    k.keep(k.value(ops.LOAD, block.result, k.unit, TRUE, type=U8, attr=1))


def test_every_op_has_a_rule():
    assert {kind for kind in RULES if not kind.lowered} == set(
        ops.kinds(lambda kind: not kind.lowered)
    ) - SLOTS


@pytest.mark.parametrize(
    ("group", "arch"),
    [
        (arithmetic, "sm_80"),
        (accesses, "sm_80"),
        (reports, "sm_80"),
        (planes, "sm_80"),
        (jumps, "sm_80"),
        *itertools.product((conversions, atomics), ("sm_75", "sm_90")),
    ],
)
def test_ops_build_on_every_type(group, arch):
    sketch = Sketch()
    group(sketch)
    binary = nvrtc.build(sketch.source(TARGETS[arch]).text, nvrtc.flags(TARGETS[arch]))
    assert binary.cubin.startswith(b"\x7fELF")
