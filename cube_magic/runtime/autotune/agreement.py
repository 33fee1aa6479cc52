"""Whether two configurations left the same result in an array, allowing for floats summed in another order."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from ml_dtypes import finfo
from numpy.typing import DTypeLike, NDArray

from cube_magic.ir.types import SCALAR_OF_DTYPE

Array = NDArray[Any]
_MOST_DRIFT = 0.05
"""Of a long sum, relative to it."""
_FEW_ROUNDINGS = 16
_FEWEST_TERMS_OF_A_SUM = 16


@dataclass(frozen=True)
class Rounding:
    """What is known of the arithmetic behind the outputs."""

    epsilon: float
    """Of the coarsest floats that take part."""
    terms: int
    """How many numbers may have been summed, into all the elements together."""
    magnitude: Callable[[], float]
    """The mean size of a term. It is dear to find."""


class Comparison:
    """Of two arrays that were both `before` when their launches began."""

    def __init__(self, before: Array, first: Array, second: Array, rounding: Rounding) -> None:
        self._before, self._first, self._second = before, first, second
        self._rounding = rounding

    @cached_property
    def changed(self) -> tuple[Array, Array]:
        return ~_same_bits(self._first, self._before), ~_same_bits(self._second, self._before)

    @property
    def counts(self) -> tuple[int, int]:
        first, second = self.changed
        return int(first.sum()), int(second.sum())

    def differences(self, is_marked: bool) -> Array:
        """A mask. `is_marked` says that `before` holds a mark, and no number that a result may be close to."""
        differs = np.array(~_same_bits(self._first, self._second))
        if not differs.any() or not self._is_float:
            return differs
        both, either = np.logical_and(*self.changed), np.logical_or(*self.changed)
        suspects = differs & both if is_marked else differs.copy()
        # If they agree to the bit on all that both changed, no sum was reordered, and a small update counts too.
        is_exact = bool(both.any()) and not (differs & both).any()
        results = np.where(self.changed[0], self._first, self._second)[either]
        differs[suspects] = self._far_apart(self._first[suspects], self._second[suspects], results, is_exact)
        return differs

    def are_partial_results(self, differences: Array) -> bool:
        """Whether they split one sum, minimum or maximum in two ways, as with an element for each cube."""
        first, second = self._first[self.changed[0]], self._second[self.changed[1]]
        both = np.logical_and(*self.changed)
        if 2 * differences[both].sum() <= both.sum() or np.array_equal(np.sort(first), np.sort(second)):
            return False
        wide = np.float64 if self._is_float else np.int64 if first.dtype == bool else first.dtype
        for fold in (np.add,) if len(first) == len(second) else (np.add, np.minimum, np.maximum):
            with np.errstate(all="ignore"):
                one, other = (fold.reduce(parts, dtype=wide, keepdims=True) for parts in (first, second))
            # The parts are summed exactly here, so the whole errs no more than the longest of them.
            is_far = (
                self._far_apart(one, other, min(first, second, key=len)) if self._is_float else one != other
            )
            if np.isfinite(one) and not is_far:
                return True
        return False

    @property
    def _is_float(self) -> bool:
        return SCALAR_OF_DTYPE[self._before.dtype].is_float

    def _far_apart(self, first: Array, second: Array, results: Array, is_exact: bool = False) -> Array:
        """An element that is small beside the other `results` came of cancellation, and errs as much as they."""
        rounding, epsilon = self._rounding, epsilon_of(self._before.dtype)
        terms = rounding.terms / len(results)
        # Equal terms, added one by one, are the worst case: they drift by about a twelfth of `terms * epsilon`.
        share = max(math.sqrt(max(rounding.epsilon, epsilon)), min(terms * epsilon / 8, _MOST_DRIFT))
        with np.errstate(all="ignore"):
            first, second, results = (array.astype(np.float64) for array in (first, second, results))
            sizes = np.abs(results[np.isfinite(results) & (results != 0)])
            typical = np.median(sizes) if len(sizes) else 0.0
            allowed = (_FEW_ROUNDINGS * epsilon if is_exact else share) * np.maximum(np.abs(first), typical)
            gap = np.abs(first - second)
            is_equal = (first == second) | (np.isnan(first) & np.isnan(second))
            is_far: Array = ~(is_equal | (np.isfinite(gap) & (gap <= allowed)))
            if is_far.any() and terms >= _FEWEST_TERMS_OF_A_SUM:  # every result may have cancelled
                is_far &= ~(gap <= terms * rounding.magnitude() * min(epsilon, epsilon_of(np.float32)))
        return is_far


def epsilon_of(dtype: DTypeLike) -> float:
    return float(finfo(dtype).eps)  # type: ignore[no-untyped-call]


def _same_bits(first: Array, second: Array) -> Array:
    return np.asarray(first.view(f"u{first.itemsize}") == second.view(f"u{second.itemsize}"))
