"""Products and transposes of float32 matrices that lie row after row at a pointer."""

from __future__ import annotations

from typing import Any

from sparring.ops.arrays import Floats
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.simd import Pointer, multiply_add, pointer

#: The float32 numbers in a cache line.
LINE = 16


@inner_kernel
def aligned(values: Floats) -> Pointer:
    """The array's first cache line, where no vector straddles two. The array needs `LINE` spare numbers."""
    return pointer(values, LINE - values.ctypes.data % 64 // 4)


@inner_kernel
def product(out: Pointer, start: Pointer, a: Pointer, b: Pointer, shape: Any, start_stride: int) -> None:
    """`out[m, n] = start + a[m, k] @ b[k, n]`, with `shape = (m, k, n)`. `start_stride` is 0 for a bias."""
    multiply_add(out, start, a, b, shape, (start_stride, shape[1]), False)


@inner_kernel
def add_outer(out: Pointer, a: Pointer, b: Pointer, shape: Any) -> None:
    """`out[m, n] += a[k, m].T @ b[k, n]`, with `shape = (m, k, n)`."""
    multiply_add(out, out, a, b, shape, (shape[2], shape[0]), True)


@inner_kernel
def transpose(target: Pointer, source: Pointer, rows: int, columns: int) -> None:
    """`target[columns, rows] = source[rows, columns].T`."""
    for column in range(columns):
        for row in range(rows):
            target[column * rows + row] = source[row * columns + column]
