"""Passes over the IR. Each is a function that changes a kernel in place and keeps what it does."""

from collections.abc import Callable

from cube_magic.ir.nodes import KernelIR
from cube_magic.optimizer.addends import merge_addends
from cube_magic.optimizer.common_values import reuse_common_values
from cube_magic.optimizer.dead_code import remove_dead_code
from cube_magic.optimizer.hoisting import hoist_invariants
from cube_magic.optimizer.local_arrays import split_local_arrays
from cube_magic.optimizer.local_uses import register_warnings
from cube_magic.optimizer.narrowing import narrow_by_ranges
from cube_magic.optimizer.read_only import mark_read_only
from cube_magic.optimizer.simplification import simplify
from cube_magic.optimizer.slots import promote_slots
from cube_magic.optimizer.unrolling import unroll_loops
from cube_magic.optimizer.wide_accesses import split_wide_accesses

__all__ = ["PASSES", "promote_slots", "register_warnings"]

PASSES: tuple[Callable[[KernelIR], None], ...] = (
    simplify,
    unroll_loops,
    split_local_arrays,
    split_wide_accesses,
    mark_read_only,
    reuse_common_values,
    hoist_invariants,
    narrow_by_ranges,
    simplify,
    merge_addends,
    remove_dead_code,
)
