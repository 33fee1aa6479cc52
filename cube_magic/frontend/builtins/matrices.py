"""Making, multiplying and reducing fragments."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce
from typing import Any

from cube_magic.frontend.matrix import fragment_memory
from cube_magic.frontend.matrix.fragments import checked_shape, elements, from_elements, grid_shape, word_rows
from cube_magic.frontend.numbers import arithmetic
from cube_magic.frontend.numbers.arithmetic import ScalarFunction, by_lane
from cube_magic.frontend.numbers.promotion import Operand, alone, convert, stored
from cube_magic.frontend.syntax import unsupported
from cube_magic.frontend.trace.emitter import Emitter
from cube_magic.frontend.trace.static_values import static_element, static_integer
from cube_magic.frontend.trace.tracer import Tracer, implements
from cube_magic.frontend.trace.values import Fragment, Number, View, describe
from cube_magic.ir import ops
from cube_magic.ir.nodes import Constant
from cube_magic.ir.types import F32, HALVES, I32, U32, Scalar
from cube_magic.language.intrinsics import NAMES

_DROPPED_BY_TF32 = 13


@implements(NAMES["Fragment"])
def filled(t: Tracer, dtype: Any, shape: Any, fill: Any = 0) -> Fragment:
    scalar, held = static_element(t, dtype, "a fragment's type"), checked_shape(t, shape)
    if not isinstance(scalar, Scalar):
        raise t.error(f"a fragment holds numbers, not {scalar}")
    return from_elements(t, [[stored(t, fill, scalar)] * math.prod(grid_shape(held))], held)


@implements(NAMES["load_fragment"])
def load_fragment(t: Tracer, view: Any, right: Any = False) -> Fragment:
    if not isinstance(view, View) or len(view.shape) != 2:
        raise t.error(
            f"a fragment is loaded from a view with two axes, not from {describe(view)}",
            unsupported.LOAD_A_FRAGMENT,
        )
    return fragment_memory.load_fragment(t, view, bool(static_integer(t, right, "`right`")))


@implements(NAMES["tf32"])
def tf32(t: Tracer, x: Any) -> Any:
    def rounded(e: Emitter, x: Operand) -> Number:
        """To nearest, with ties away from zero, as the hardware converts."""
        value = convert(e, x, F32)
        bits = e.add(e.compute(ops.BITCAST, value, type=U32), Constant(U32, 1 << _DROPPED_BY_TF32 - 1))
        kept = e.compute(
            ops.BITCAST, e.compute(ops.AND, bits, Constant(U32, -1 << _DROPPED_BY_TF32)), type=F32
        )
        return Number(e.select(e.compute(ops.EQ, value, value), kept, Constant(F32, math.nan)), F32)

    result = by_lane(t, rounded, x, narrow=False)
    return replace(result, tf32=True) if isinstance(result, Fragment) else result


@implements(NAMES["mma"])
def mma(t: Tracer, a: Any, b: Any, acc: Any) -> Fragment:
    _check_product(t, a, b, acc)
    left, right, sums = ([[word.value for word in row] for row in word_rows(f)] for f in (a, b, acc))
    # Either way two words along k make one step. For tf32 that takes k in another order on both sides alike.
    for k in range(0, len(left[0]), 2):
        for i in range(0, len(left), 2):
            upper, lower = sums[i], sums[i + 1]
            for j, column in enumerate(right):
                pair = slice(2 * j, 2 * j + 2)
                rows = (left[i][k], left[i + 1][k], left[i][k + 1], left[i + 1][k + 1])
                op = t.emit(
                    ops.MMA, (*rows, *column[k : k + 2], *upper[pair], *lower[pair]), (F32,) * 4, a.dtype
                )
                upper[pair], lower[pair] = op.results[:2], op.results[2:]
    return Fragment(F32, acc.held, tuple(Number(value, F32) for row in sums for value in row))


def _check_product(t: Tracer, a: Any, b: Any, acc: Any) -> None:
    for name, x in (("a", a), ("b", b), ("acc", acc)):
        if not isinstance(x, Fragment):
            raise t.error(
                f"`mma` takes fragments, and `{name}` is {describe(x)}", "See load_fragment and Fragment."
            )
        if x.right != (name == "b"):
            raise t.error(
                f"`{name}` is laid out for the {'right' if x.right else 'left'} side of a product",
                "Load `b`, and only `b`, with load_fragment(view, right=True).",
            )
    if a.dtype is not b.dtype or not (a.dtype in HALVES or (a.tf32 and b.tf32)) or acc.dtype is not F32:
        raise t.error(
            f"`mma` multiplies two f16, two bf16 or two tf32 fragments into f32, not {a.dtype} and {b.dtype} "
            f"into {acc.dtype}",
            "Convert each side, with f16(...), bf16(...) or tf32(...).",
        )
    (m, k), (depth, n), step = a.shape, b.shape, 16 if a.dtype in HALVES else 8
    if k != depth or acc.shape != (m, n):
        raise t.error(f"{m} x {k} times {depth} x {n} cannot be added to {acc.shape[0]} x {acc.shape[1]}")
    if m % 16 or n % 8 or k % step:
        raise t.error(
            f"`mma` works in steps of 16 x {step} times {step} x 8, and this is {m} x {k} times {k} x {n}"
        )


def _row_reduction(name: str, combine: ScalarFunction) -> None:
    @implements(NAMES[name])
    def reduction(t: Tracer, fragment: Any) -> Fragment:
        if not isinstance(fragment, Fragment) or fragment.right or fragment.held[1] == 1:
            raise t.error(
                f"`{name}` takes an accumulator or a left fragment with columns, not {describe(fragment)}"
            )

        def join(a: Number, b: Number) -> Number:
            return alone(t, combine(t, a, b))

        def across_row(x: Number) -> Number:
            for distance in (1, 2):
                other = t.value(ops.PLANE_SHUFFLE_XOR, x.value, Constant(I32, distance), type=x.value.type)
                x = join(x, Number(other, x.type))
            return x

        rows = [[across_row(reduce(join, row))] for row in elements(t, fragment)]
        return from_elements(t, rows, (fragment.held[0], 1))


_row_reduction("row_sum", arithmetic.add)
_row_reduction("row_min", arithmetic.minimum)
_row_reduction("row_max", arithmetic.maximum)
