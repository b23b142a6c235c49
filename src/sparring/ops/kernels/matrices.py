"""Products, sums and transposes of matrices that are stored as flat float32 arrays, row after row."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparring.ops.arrays import Floats
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.simd import multiply_add


def aligned(*shape: int) -> Floats:
    """An uninitialised array that begins on a cache line, so that no vector that is read from it straddles two."""
    spare = np.empty(math.prod(shape) + 16, np.float32)
    return spare[16 - spare.ctypes.data % 64 // 4 :][: len(spare) - 16].reshape(shape)


@inner_kernel
def product(out: Floats, start: Floats, a: Floats, b: Floats, shape: Any, strides: Any) -> None:
    """`out[m, n] = start + a[m, k] @ b[k, n]`, with `shape = (m, k, n)` and the row `strides` of `start` and `a`."""
    multiply_add(out, start, a, b, shape, strides, False)


@inner_kernel
def add_outer(out: Floats, a: Floats, b: Floats, shape: Any, stride: int) -> None:
    """`out[m, n] += a[k, m].T @ b[k, n]`, with `shape = (m, k, n)` and the row `stride` of `a`."""
    multiply_add(out, out, a, b, shape, (shape[2], stride), True)


@inner_kernel
def add_column_sums(out: Floats, values: Floats, rows: int, columns: int) -> None:
    for row in range(rows):
        source = values[row * columns :]
        for column in range(columns):
            out[column] += source[column]


@inner_kernel
def transpose(target: Floats, source: Floats, rows: int, columns: int) -> None:
    """`target[columns, rows] = source[rows, columns].T`."""
    for row in range(rows):
        for column in range(columns):
            target[np.uint64(column * rows + row)] = source[np.uint64(row * columns + column)]
