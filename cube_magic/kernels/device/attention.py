"""softmax(q @ k.T * scale) @ v, with a running maximum and sum, so that the scores are never stored."""

import math
import sys

from cube_magic import (
    CUBE_DIM,
    CUBE_POS,
    PLANE_DIM,
    PLANE_POS,
    UNIT_POS,
    Fragment,
    SharedMemory,
    Tensor,
    cdiv,
    comptime,
    copy_commit,
    copy_wait,
    cube,
    exp,
    exp2,
    f32,
    f64,
    load_fragment,
    mma,
    plane_sum,
    row_max,
    row_sum,
    select,
    sync_cube,
    unroll,
)
from cube_magic.kernels.device.common import fetch, in_pieces, put, wide_float

LOWEST = {f32: -3.4028234663852886e38, f64: -sys.float_info.max}
"""Where a running maximum starts. It is finite, so that scores of minus infinity can be taken from it."""


@cube
def weigh(scores, peak, scale):
    """One step of a running softmax: what the earlier weights fade by, the scores' weights, and the new peak."""
    top = row_max(scores)
    # The exponent is one fused multiply-add, so the top's own is off by the rounding of `top * rate`, which for
    # huge scores would overflow. There f32 cannot tell how near two scores are, and an exact rate does as well.
    rate = select(abs(top) < 2**26, scale * math.log2(math.e), 2)
    new_peak = max(peak, top * rate)
    return exp2(peak - new_peak), exp2(scores * rate - new_peak), new_peak


@cube
def eight_sums(weights):
    """A row's sum in eight parts, which its units need not exchange until the end."""
    return sum((weights[:, j : j + 8] for j in unroll(8, weights.shape[1], 8)), weights[:, :8])


@cube(checked=False, fast_math=True)
def attention_on_tensor_cores(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    scale: f32,
    causal: comptime = False,
    DEPTH: comptime = 128,
    QUERIES: comptime = 128,
    KEYS: comptime = 32,
    INSIDE: comptime = False,
):
    """For f16 and bf16 of shape (heads, length, at most DEPTH). One cube for each tile of QUERIES in each head."""
    ROWS = QUERIES * PLANE_DIM // CUBE_DIM
    tiles = cdiv(q.shape[1], QUERIES)
    head, tile = divmod(CUBE_POS, tiles)
    # Under a causal mask the last tiles take longest, so they go first.
    first, mine = (tiles - 1 - tile) * QUERIES, PLANE_POS * ROWS
    length = min(k.shape[1], first + QUERIES) if causal else k.shape[1]
    queries = SharedMemory(q.dtype, (QUERIES, DEPTH), swizzle=True)
    keys, values = (SharedMemory(q.dtype, (KEYS, DEPTH), swizzle=True) for _ in range(2))
    k, v = in_pieces(k[head]), in_pieces(v[head])

    def attend(start, state, MASKED):
        total, peak, weight = state
        copy_wait()
        sync_cube()
        fetch(values, v, start, 0, INSIDE)
        copy_commit()
        scores = Fragment(f32, (ROWS, KEYS))
        for d in unroll(0, DEPTH, 16):
            x = load_fragment(queries[mine : mine + ROWS, d : d + 16])
            scores = mma(x, load_fragment(keys[:, d : d + 16].T, right=True), scores)
        copy_wait()
        sync_cube()
        if start + KEYS < length:
            fetch(keys, k, start + KEYS, 0, INSIDE)
        copy_commit()

        if MASKED:
            last = min(first + mine + scores.rows, length - 1) if causal else length - 1
            scores = select(scores.columns <= last - start, scores, -math.inf)
        fade, weights, peak = weigh(scores, peak, scale)
        total *= fade
        for j in unroll(0, KEYS, 16):
            total = mma(q.dtype(weights[:, j : j + 16]), load_fragment(values[j : j + 16], right=True), total)
        return total, peak, weight * fade + eight_sums(weights)

    fetch(queries, in_pieces(q[head]), first, 0, INSIDE)
    fetch(keys, k, 0, 0, INSIDE)
    copy_commit()
    state = Fragment(f32, (ROWS, DEPTH)), Fragment(f32, (ROWS, 1), LOWEST[f32]), Fragment(f32, (ROWS, 8))
    unmasked = (min(first, length) if causal else length) // KEYS * KEYS
    for start in range(0, unmasked, KEYS):
        state = attend(start, state, False)
    if causal or not INSIDE:
        for start in range(unmasked, length, KEYS):
            state = attend(start, state, True)
    copy_wait()
    queries.free()

    total, _, weight = state
    result = SharedMemory(out.dtype, (QUERIES, DEPTH), swizzle=True)
    result[mine : mine + ROWS] = total * (1 / row_sum(weight))
    sync_cube()
    put(result, out[head], first, 0, INSIDE)


@cube
def attention_by_rows(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, scale: float, causal: comptime = False, HELD: comptime = 4
):
    """For any float type, at its full precision. One cube of one plane for each query; a lane has HELD columns of v."""
    assert CUBE_DIM <= PLANE_DIM
    Wide = wide_float(q.dtype)
    head, i = divmod(CUBE_POS, q.shape[1])
    columns = [UNIT_POS + c * CUBE_DIM for c in range(HELD)]
    totals, peak, weight = [Wide(0)] * HELD, Wide(LOWEST[Wide]), Wide(0)
    for j in range(min(k.shape[1], i + 1) if causal else k.shape[1]):
        own = sum((q[head, i, d] * k[head, j, d] for d in range(UNIT_POS, q.shape[2], CUBE_DIM)), Wide(0))
        score = plane_sum(own)
        new_peak = max(peak, score)
        fade, share = exp((peak - new_peak) * scale), exp((score - new_peak) * scale)
        totals = [
            t * fade + share * (v[head, j, c] if c < v.shape[2] else 0) for t, c in zip(totals, columns)
        ]
        peak, weight = new_peak, weight * fade + share
    for total, c in zip(totals, columns):
        if c < v.shape[2]:
            out[head, i, c] = total / weight
