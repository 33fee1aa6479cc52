"""Finds the padding that spreads a buffer's worst requests over the banks, by trying it on them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cube_magic.ir.memory import Buffer
from cube_magic.simulator.checks.traffic import banks
from cube_magic.simulator.report import BANK_WIDTH, BANKS, BankMap

REARRANGE = "Let neighbouring units take neighbouring elements."
_ALL_BANKS = BANKS * BANK_WIDTH


def cure(buffer: Buffer, requests: Sequence[BankMap]) -> str:
    """`requests` has the worst of each line that uses the buffer, since padding changes them all."""
    size, widest = buffer.element.size, max(request.width for request in requests)
    step = max(size, widest, BANK_WIDTH) // size
    *outer, length = buffer.shape
    if outer:
        trials = [(length, pad) for pad in range(step, _ALL_BANKS // size, step)]
    else:
        trials = [(_ALL_BANKS // size << shift, step) for shift in range(6) if widest == size]
    row, pad = min(
        [(length, 0), *trials], key=lambda trial: _ways(requests, trial[0] * size, trial[1] * size)
    )
    if not pad:
        return REARRANGE
    if outer:
        return f"Pad the rows of `{buffer.name}`: give it the shape `{(*outer, length + pad)}`."
    gaps = f"i // {row}" + f" * {pad}" * (pad > 1)
    return (
        f"Pad `{buffer.name}`: give it the length `{length + length // row * pad}`, "
        f"and write `{buffer.name}[i + {gaps}]` for each `{buffer.name}[i]`."
    )


def _ways(requests: Sequence[BankMap], row_bytes: int, pad_bytes: int) -> int:
    total = 0
    for request in requests:
        offset, phase = np.array([(lane.offset, lane.phase) for lane in request.lanes]).T[:, None]
        moved = offset + offset // row_bytes * pad_bytes
        total += int(banks.ways(moved, np.ones(moved.shape, bool), request.width, phase).max())
    return total
