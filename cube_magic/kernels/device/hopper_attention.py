"""Attention on Hopper. The tensor cores make the next scores and the last sums while the softmax is computed."""

import math
from typing import NamedTuple

from cube_magic import (
    CUBE_DIM,
    CUBE_POS,
    PLANE_POS,
    UNIT_POS,
    Fragment,
    SharedBarrier,
    SharedMemory,
    Tensor,
    cdiv,
    comptime,
    copy_tile,
    cube,
    f32,
    row_sum,
    select,
    set_registers,
    sync_named,
    unroll,
    wgmma,
    wgmma_wait,
)
from cube_magic.kernels.device.attention import LOWEST, eight_sums, weigh
from cube_magic.kernels.device.hopper_matmul import GROUP, PANEL, release

GROUPS = 2
QUERIES = GROUPS * PANEL
UNITS = (GROUPS + 1) * GROUP
_TURN, _DONE = 1, 1 + GROUPS
"""The first of each kind of named barrier."""


class Stream(NamedTuple):
    """Tiles of keys or of values on their way from the producer to the groups. A tile's number picks its stage."""

    tiles: object
    full: object
    empty: object

    def put(self, number, array, head):
        phase, stage = divmod(number, len(self.tiles))
        self.empty[stage].wait(phase - 1)
        copy_tile(self.tiles[stage], array, (head, number * self.tiles.shape[2], 0), self.full[stage])

    def get(self, number):
        phase, stage = divmod(number, len(self.tiles))
        self.full[stage].wait(phase)
        return self.tiles[stage]

    def release(self, number):
        release(self.empty[number % len(self.tiles)])


@cube(arch="sm_90", checked=False, fast_math=True)
def attention_on_hopper(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    scale: f32,
    causal: comptime = False,
    DEPTH: comptime = 128,
    KEYS: comptime = 128,
    STAGES: comptime = 2,
):
    """For f16 and bf16 of shape (heads, length, at most DEPTH). One cube for each tile of QUERIES in each head."""
    assert CUBE_DIM == UNITS
    PANELS = DEPTH // PANEL
    queries = SharedMemory(q.dtype, (GROUPS, PANELS, PANEL, PANEL), swizzle=True)
    key_tiles = SharedMemory(q.dtype, (STAGES, PANELS, KEYS, PANEL), swizzle=True)
    value_tiles = SharedMemory(q.dtype, (STAGES, PANELS, KEYS, PANEL), swizzle=True)
    asked, full, empty = (
        SharedBarrier(1, GROUPS),
        SharedBarrier(1, (2, STAGES)),
        SharedBarrier(8, (2, STAGES)),
    )
    keys, values = Stream(key_tiles, full[0], empty[0]), Stream(value_tiles, full[1], empty[1])

    tiles = cdiv(q.shape[1], QUERIES)
    head, tile = divmod(CUBE_POS, max(1, tiles))
    # Under a causal mask the last tiles take longest, so they go first.
    first = (tiles - 1 - tile) * QUERIES
    length = min(k.shape[1], first + QUERIES) if causal else k.shape[1]
    steps, unmasked = cdiv(length, KEYS), (min(first, length) if causal else length) // KEYS
    group, plane = divmod(PLANE_POS, 4)

    def produce():
        for each in unroll(GROUPS):
            copy_tile(queries[each], q, (head, first + each * PANEL, 0), asked[each])
        keys.put(0, k, head)
        for step in range(1, steps):
            keys.put(step, k, head)
            values.put(step - 1, v, head)
        values.put(steps - 1, v, head)

    def softmax(scores, step, peak, weight, MASKED):
        if MASKED:
            last = min(first + 16 * PLANE_POS + scores.rows, length - 1) if causal else length - 1
            scores = select(scores.columns <= last - step * KEYS, scores, -math.inf)
        fade, weights, peak = weigh(scores, peak, scale)
        sums = eight_sums(weights)
        return fade, weights, peak, weight * fade + sums

    def take_turn():
        """The groups start their products in turns, so that one multiplies while the other is at its softmax."""
        sync_named(_TURN + group, 2 * GROUP)

    def pass_turn():
        sync_named(_TURN + 1 - group, 2 * GROUP, wait=False)

    def attend(step, state, MASKED):
        total, shares, peak, weight = state
        key_tile = keys.get(step)
        take_turn()
        scores = wgmma(queries[group], key_tile.T)
        total = wgmma(shares, values.get(step - 1), total)
        pass_turn()
        scores = wgmma_wait(scores, pending=1)
        keys.release(step)
        fade, weights, peak, weight = softmax(scores, step, peak, weight, MASKED)
        total = wgmma_wait(total)
        values.release(step - 1)
        return total * fade, q.dtype(weights), peak, weight

    def consume():
        if group == 1:
            pass_turn()
        asked[group].wait(0)
        scores = wgmma_wait(wgmma(queries[group], keys.get(0).T))
        keys.release(0)
        _, weights, peak, weight = softmax(scores, 0, Fragment(f32, (16, 1), LOWEST[f32]), 0, True)
        state = Fragment(f32, (16, DEPTH)), q.dtype(weights), peak, weight
        for step in range(1, unmasked):
            state = attend(step, state, False)
        for step in range(max(1, unmasked), steps):
            state = attend(step, state, True)
        total, shares, _, weight = state
        total = wgmma(shares, values.get(steps - 1), total)
        if group == 0:
            take_turn()
        put(wgmma_wait(total) * (1 / row_sum(weight)))

    def put(result):
        """A group's queries are done with, so its results leave through their bytes."""
        sync_named(_DONE + group, GROUP)
        for panel in unroll(PANELS):
            queries[group, panel, 16 * plane : 16 * plane + 16] = result[
                :, panel * PANEL : (panel + 1) * PANEL
            ]
        sync_named(_DONE + group, GROUP)
        if UNIT_POS % GROUP == 0:
            copy_tile(out, queries[group], (head, first + group * PANEL, 0))

    if group == GROUPS:
        set_registers(24)
        if UNIT_POS % GROUP == 0:
            produce()
    else:
        set_registers(240)
        consume()
