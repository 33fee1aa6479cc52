"""Every elementwise op, as vector code and as scalar code, against its row in ops.py."""

import itertools

import numpy as np
import pytest

from cube_magic.backends.cpu import HANDLED, native
from cube_magic.backends.cpu.arithmetic import C_LIBRARY
from cube_magic.ir import ops
from cube_magic.ir.types import BF16, BOOL, F16, F32, F64, HALVES, SCALARS
from cube_magic.lowering.async_copies import ASYNCHRONOUS
from tests.cpu.harness import compile_ir, launch

INEXACT = (C_LIBRARY - {ops.FMOD}) | {ops.RSQRT}


def test_every_op_is_handled_but_the_slots_that_no_back_end_sees():
    slots = {ops.SLOT, ops.SLOT_LOAD, ops.SLOT_STORE}
    assert set(ops.kinds(lambda kind: not (kind.hopper or kind.lowered))) - HANDLED - ASYNCHRONOUS == slots


@pytest.fixture(params=["this processor", "one with no extensions"])
def any_processor(request, monkeypatch):
    if request.param != "this processor":
        plain = native.Processor(native.host().triple, "", "")
        monkeypatch.setattr(native, "host", lambda: plain)


def edges(type):
    if type is BOOL:
        return np.array([False, True])
    if type.is_integer:
        numbers = [
            0,
            1,
            2,
            3,
            7,
            31,
            32,
            33,
            63,
            64,
            -1,
            -2,
            -7,
            type.min,
            type.min + 1,
            type.max,
            type.max - 1,
        ]
        return np.array([type(n) for n in numbers], type.dtype)
    numbers = [0.0, 0.5, 1.0, 1.5, 2.5, 0.1, 1e-40, 3e-310, 88.5, 100.0, 255.5, 65519.0, 65520.0, 2.0**31]
    numbers += [2.0**32, 2.0**63, 2.0**64, 3.4e38, 1e300, 2.0**-25, 1 + 2.0**-11 + 2.0**-40, np.inf, np.nan]
    return np.array([type(sign * n) for n in numbers for sign in (1, -1)], type.dtype)


def operands(type, count):
    """All pairs of edges, then random bits, then moderate numbers."""
    rng = np.random.default_rng(0)
    columns = []
    for column in (*np.meshgrid(edges(type), edges(type)), np.resize(edges(type)[1:], len(edges(type)) ** 2)):
        random = rng.integers(0, 2 if type is BOOL else 256, 512 * type.size, np.uint8).view(type.dtype)
        moderate = np.array([type(n) for n in rng.normal(0, 8, 256)], type.dtype)
        column = np.concatenate([column.ravel(), random, moderate])
        columns.append(np.resize(column, len(column) + -len(column) % 32))
    return columns[:count]


def evaluate(type, cases, inputs, *, scalar):
    """Each case is (op, operands, result type). As scalar code, each cube takes one element."""
    lines = [f"array in{n}: {type} rank(1)" for n in range(len(inputs))]
    lines += [f"array out{n}: {result} rank(1)" for n, (_, _, result) in enumerate(cases)]
    lines += ["%u: i32 = unit_pos[0]", "%c: i32 = cube_pos[0]", "%first: i32 = mul %c, 32"]
    lines += ["%i: i32 = add %c, 0" if scalar else "%i: i32 = add %first, %u"]
    for n in range(len(inputs)):
        lines += [f"%in{n}: global = array[in{n}]", f"%x{n}: {type} = load[{type.size}] %in{n}, %i, true"]
    for n, (kind, given, result) in enumerate(cases):
        lines += [f"%out{n}: global = array[out{n}]", f"%y{n}: {result} = {kind} {', '.join(given)}"]
        lines += [f"store[{result.size}] %out{n}, %i, true, %y{n}"]
    program = compile_ir("\n".join(["kernel k cube_dim(32, 1, 1) index(i32) {", *lines, "return", "}"]))
    outputs = [np.zeros(len(inputs[0]), result.dtype) for _, _, result in cases]
    arrays = {f"in{n}": a for n, a in enumerate(inputs)} | {f"out{n}": a for n, a in enumerate(outputs)}
    launch(program, (len(inputs[0]) // (1 if scalar else 32), 1, 1), **arrays)
    return outputs


def assert_same(actual, expected, what, ulps=0):
    if actual.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, what)
        return
    np.testing.assert_array_equal(actual != actual, expected != expected, what)
    numbers = expected == expected
    a, b = (x[numbers].view(f"i{x.itemsize}").astype(object) for x in (actual, expected))
    assert abs(a - b).max() <= ulps, what


@pytest.mark.parametrize("scalar", [False, True])
@pytest.mark.parametrize("type", [t for t in SCALARS if t is BOOL or t.size >= 4], ids=str)
@np.errstate(all="ignore")
def test_arithmetic(type, scalar):
    inputs = operands(type, 3)
    cases = [
        (kind, [f"%x{n}" for n in range(arity)], result)
        for kind, arity in itertools.product(ops.OPS.values(), (1, 2, 3))
        if kind.typing and not kind.lowered and (result := kind.typing([type] * arity))
    ]
    for (kind, given, result), actual in zip(cases, evaluate(type, cases, inputs, scalar=scalar)):
        wide = [x.astype(np.float64) if kind in INEXACT else x for x in inputs[: len(given)]]
        expected = np.asarray(kind.evaluate(*wide)).astype(result.dtype)
        defined = (inputs[0] >= 0) & (inputs[1] > 0) if kind.partial else slice(None)
        if kind in (ops.PACK_F16, ops.PACK_BF16):
            defined = ~np.isnan(inputs[0]) & ~np.isnan(inputs[1])
        assert_same(actual[defined], expected[defined], kind.name, 3 * (kind in INEXACT))


@pytest.mark.parametrize("type", [t for t in SCALARS if t.is_integer and t.size >= 4], ids=str)
@np.errstate(all="ignore")
def test_division_by_constants(type):
    (x,) = operands(type, 1)
    divisors = [type(n) for n in (0, 1, 7, 32, -1, -8, type.min)]
    pairs = list(itertools.product((ops.FLOOR_DIV, ops.MOD), divisors))
    cases = [(kind, ["%x0", f"{type}({divisor})"], type) for kind, divisor in pairs]
    for (kind, divisor), actual in zip(pairs, evaluate(type, cases, [x], scalar=False)):
        assert_same(actual, kind.evaluate(x, divisor), f"{kind} {divisor}")


@pytest.mark.parametrize("scalar", [False, True])
@pytest.mark.parametrize("type", SCALARS, ids=str)
@np.errstate(all="ignore")
def test_conversions(type, scalar):
    inputs = operands(type, 1)
    targets = [F32] if type in HALVES else [t for t in SCALARS if t not in HALVES or type in (F32, F64)]
    cases = [(ops.CAST, ["%x0"], to) for to in targets if to is not type]
    for (_, _, to), actual in zip(cases, evaluate(type, cases, inputs, scalar=scalar)):
        assert_same(actual, ops.CAST.evaluate(inputs[0], to), f"to {to}")


@pytest.mark.parametrize("half", [F16, BF16], ids=str)
@pytest.mark.parametrize("type", [F32, F64], ids=str)
@np.errstate(all="ignore")
def test_halves_widen_exactly_and_round_once_at_every_midpoint(type, half, any_processor):
    every = np.arange(1 << 16, dtype=np.uint16).view(half.dtype)
    values = every.astype(np.float64)
    middle = ((values + np.roll(values, 1)) / 2).astype(type.dtype)
    x = np.concatenate([middle, np.nextafter(middle, np.inf), np.nextafter(middle, -np.inf)])
    (widened,) = evaluate(half, [(ops.CAST, ["%x0"], F32)], [every], scalar=False)
    assert_same(widened, every.astype(np.float32), "")
    (actual,) = evaluate(type, [(ops.CAST, ["%x0"], half)], [x], scalar=False)
    assert_same(actual, ops.CAST.evaluate(x, half), "")


@np.errstate(all="ignore")
def test_series_are_within_three_units_in_the_last_place(any_processor):
    x = np.arange(0, 1 << 32, 16381, dtype=np.uint32)[: 1 << 18].view(np.float32)
    kinds = [ops.EXP, ops.EXP2, ops.TANH, ops.LOG, ops.LOG2]
    for kind, actual in zip(kinds, evaluate(F32, [(k, ["%x0"], F32) for k in kinds], [x], scalar=False)):
        assert_same(actual, kind.evaluate(x.astype(np.float64)).astype(np.float32), kind.name, 3)
