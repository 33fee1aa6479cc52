"""What a plane's request costs, in the banks of shared memory and in sectors of global memory.

Functions here take offsets and a mask with a row for each request and a column for each lane.
"""

from __future__ import annotations

import numpy as np

from cube_magic.simulator.batch import Lanes, Mask
from cube_magic.simulator.report import BANK_WIDTH, BANKS, SECTOR

_ROW = BANKS * BANK_WIDTH
_ABSENT = np.iinfo(np.int64).max


def phases(offset: Lanes, mask: Mask, width: int, may_pair: bool) -> Lanes:
    """The phase in which each lane is served: 32 lanes a phase up to 4 bytes, 16 at 8 bytes and 8 at 16.

    A wide load serves twice as many if its lanes come in pairs that read one address: each with its
    neighbour, or each with the next but one.
    """
    lane = np.arange(offset.shape[1])
    together = np.full((len(offset), 1), _ROW // max(width, BANK_WIDTH))
    if may_pair and width > BANK_WIDTH:
        paired = np.zeros((len(offset), 1), bool)
        for distance in (1, 2):
            partner = np.minimum(lane ^ distance, lane[-1])
            alike = ~mask | ~mask[:, partner] | (offset == offset[:, partner])
            paired |= alike.all(axis=1, keepdims=True)
        together <<= paired
    return np.asarray(lane // together)


def ways(offset: Lanes, mask: Mask, width: int, phase: Lanes) -> Lanes:
    """For each request and phase, the most different words that one bank must serve."""
    piece = max(width, BANK_WIDTH)
    groups, count = _ROW // piece, int(phase.max()) + 1
    # In this order of digits, what is left modulo `count * groups` names a phase and a group of banks.
    keys = (offset // _ROW * count + phase) * groups + offset % _ROW // piece
    keys, fresh = _distinct(keys, mask)
    bins = keys % (count * groups) + np.arange(len(keys))[:, None] * (count * groups)
    served = np.bincount(bins[fresh], minlength=len(keys) * count * groups)
    return np.asarray(served.reshape(len(keys), count, groups).max(axis=2))


def sectors(offset: Lanes, mask: Mask, width: int) -> tuple[int, int]:
    """How many the requests touch, and the fewest that could hold the same bytes."""
    offset, fresh = _distinct(offset, mask)
    least = -(-np.count_nonzero(fresh, axis=1) * width // SECTOR)
    sector = offset // SECTOR
    fresh[:, 1:] &= sector[:, 1:] != sector[:, :-1]
    return int(np.count_nonzero(fresh)), int(least.sum())


def _distinct(keys: Lanes, mask: Mask) -> tuple[Lanes, Mask]:
    """Each row in order, and where a new key of the mask's lanes starts."""
    keys = np.sort(np.where(mask, keys, _ABSENT), axis=1)
    fresh = keys != _ABSENT
    fresh[:, 1:] &= keys[:, 1:] != keys[:, :-1]
    return keys, fresh
