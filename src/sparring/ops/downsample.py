"""Limits the width of a dense layer's input, since a global state may be an image of a million values."""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Array, Floats
from sparring.ops.devices import is_on_device

WIDEST = 2048


def shrunk(rows: Array) -> Floats:
    """`rows[row, feature]` as float32, with neighbours averaged if there are more than `WIDEST`."""
    if rows.shape[1] <= WIDEST:
        return rows.astype(np.float32, copy=False)
    edges = np.arange(WIDEST + 1) * rows.shape[1] // WIDEST
    if is_on_device(rows):
        columns = edges[:-1, None] + np.arange(np.diff(edges).max())  # [output, neighbour]
        weights = (columns < edges[1:, None]) / np.diff(edges)[:, None]
        return (rows[:, columns % rows.shape[1]] * weights.astype(np.float32)).sum(axis=2)
    return np.add.reduceat(rows, edges[:-1], axis=1, dtype=np.float32) / np.diff(edges).astype(np.float32)


def shrunk_size(size: int) -> int:
    return min(size, WIDEST)
