"""Tables whose rows are in lexicographic order, so that a row is found exactly, by binary search."""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Array, Ints
from sparring.ops.jit import inner_kernel


def sort_distinct(rows: Array) -> tuple[Array, Ints]:
    """Return the distinct rows in order, as bytes if they all fit in those, and each given row's index among them."""
    with np.errstate(invalid="ignore"):
        fits_in_bytes = (rows.astype(np.uint8) == rows).all()
    if fits_in_bytes:
        codes = rows = rows.astype(np.uint8, order="C")
    else:
        # Adding 0 makes -0 equal to it. The bits of a float are then flipped so that their bytes sort as it does.
        rows = rows.astype(np.float32, order="C") + np.float32(0)
        bits = rows.view(np.int32)
        codes = (bits ^ (bits >> 31 | np.int32(-(2**31)))).astype(">i4")
    whole = codes.view(f"V{codes.itemsize * codes.shape[1]}").ravel()
    _, first, inverse = np.unique(whole, return_index=True, return_inverse=True)
    return rows[first], inverse


def find_rows(table: Array, rows: Array) -> Ints:
    """Return the index of each of `rows` in a sorted table, or -1 for one that it does not have."""
    found = np.empty(len(rows), np.int64)
    _search(table, np.ascontiguousarray(rows), found)
    return found


@inner_kernel
def _search(table: Array, rows: Array, found: Ints) -> None:
    for row in range(len(rows)):
        low, high, found[row] = 0, len(table), -1
        while low < high:
            middle, column = (low + high) // 2, 0
            while column < table.shape[1] and table[middle, column] == rows[row, column]:
                column += 1
            if column == table.shape[1]:
                found[row], high = middle, low
            elif table[middle, column] < rows[row, column]:
                low = middle + 1
            else:
                high = middle
