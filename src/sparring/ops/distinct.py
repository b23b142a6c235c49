"""Finding equal rows, so that a network sees each distinct observation of a batch once."""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Array, Bools, Ints
from sparring.ops.jit import inner_kernel

#: If this many rows hold no repeat, the observations are taken to be continuous, and the search ends.
_PATIENCE = 256


def distinct_rows(observations: Array, masks: Bools) -> tuple[Ints, Ints] | None:
    """Return the indices of the distinct rows and, for each row, which of those it equals; or None if none repeats."""
    words = observations.view(np.uint32) if observations.dtype == np.float32 else observations
    count, bits = len(words), max(1, (2 * len(words) - 1).bit_length())
    unique, inverse = np.empty((2, count), np.int64)
    num_unique = _distinct(words, masks, bits, np.full(1 << bits, -1, np.int32), unique, inverse)
    return (unique[:num_unique], inverse) if 0 < num_unique < count else None


@inner_kernel
def _distinct(words: Array, masks: Bools, bits: int, table: Ints, unique: Ints, inverse: Ints) -> int:
    count, num_unique = len(words), 0
    for row in range(count):
        if row == num_unique == _PATIENCE:
            return 0
        key = np.uint64(0)
        for column in range(words.shape[1]):
            key = ((key ^ (key >> np.uint64(29))) + np.uint64(words[row, column])) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(key >> np.uint64(64 - bits))
        while table[slot] >= 0:
            other, differences = unique[table[slot]], 0
            for column in range(words.shape[1]):
                differences += words[row, column] != words[other, column]
            for column in range(masks.shape[1]):
                differences += masks[row, column] != masks[other, column]
            if not differences:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], unique[num_unique] = num_unique, row
            num_unique += 1
        inverse[row] = table[slot]
    return num_unique
