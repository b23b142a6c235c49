"""Vector arithmetic that Numba cannot express, written as LLVM code.

BLAS is not used for the small products of an MLP, because its result for one row depends on the rows
around it and on the processor. Here each element is one chain of fused multiply-adds in a fixed order, so
a policy gives the same bits whether it acts alone or in a batch, in one worker or in many.
"""

from __future__ import annotations

import functools
import platform
from typing import Any

from sparring.ops.jit import intrinsic
from sparring.ops.kernels.simd_builder import SIMDBuilder

_HEIGHTS = (6, 4, 1)
_ROW_WIDTH = 64
_RATIONAL_WIDTH = 32


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.fma(*values)

    return a(a, a, a), generate


@intrinsic
def clamp(_: Any, value: Any, low: Any, high: Any) -> Any:
    """`min(max(value, low), high)` in two instructions. NaN stays NaN."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _clamp(builder, *values)

    return value(value, value, value), generate


@intrinsic
def reinterpret(_: Any, value: Any) -> Any:
    """A float32's bits as an int32, or an integer's low bits as a float32."""
    from numba import types

    source, result = (types.float32, types.int32) if value == types.float32 else (types.int32, types.float32)

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.bitcast(context.cast(builder, values[0], value, source), context.get_value_type(result))

    return result(value), generate


@intrinsic
def multiply_add(_: Any, out: Any, start: Any, a: Any, b: Any, shape: Any, strides: Any, transposed: Any) -> Any:
    """`out[m, n] = start + a[m, k] @ b[k, n]`, on flat float32 arrays, with `shape = (m, k, n)`.

    `strides` holds the row stride of `start` (0 for a bias, n for `out` itself), then that of `a`. With the
    constant `transposed`, `a` is stored as `[k, m]`.
    """
    from numba import types

    if not isinstance(transposed, types.BooleanLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:4], values[:4], strict=True)
        ]
        numbers = [builder.extract_value(group, index) for group in values[4:6] for index in range(group.type.count)]
        _Product(builder, pointers, numbers, transposed.literal_value, context.codegen().magic_tuple()[2]).emit()
        return context.get_dummy_value()

    triple, pair = types.UniTuple(types.int64, 3), types.UniTuple(types.int64, 2)
    return types.void(out, start, a, b, triple, pair, transposed), generate


@intrinsic
def odd_rational(_: Any, values: Any, bound: Any, offset: Any, numerator: Any, denominator: Any) -> Any:
    """Replace each x of a float32 array, clamped to ±`bound`, by `offset` + x P(x²) / Q(x²). Highest degree first.

    Several vectors go through each step together. One at a time, each would wait on its long chain of results.
    """
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, vectors = context.make_array(signature.args[0])(context, builder, arguments[0]), SIMDBuilder(builder)
        polynomials = [cgutils.unpack_tuple(builder, coefficients) for coefficients in arguments[3:]]
        for width, first, end in vectors.segments(array.nitems, (_RATIONAL_WIDTH, 1)):
            limit, shift = (vectors.splat(argument, width) for argument in arguments[1:3])
            terms = [[vectors.splat(term, width) for term in polynomial] for polynomial in polynomials]
            with vectors.loop(first, end, width) as (index, _):
                pointer = builder.gep(array.data, [index])
                x = _clamp(builder, vectors.load(pointer, width), builder.fneg(limit), limit)
                square = builder.fmul(x, x)
                p, q = (functools.reduce(lambda total, term: vectors.fma(total, square, term), row) for row in terms)
                vectors.store(builder.fadd(builder.fdiv(builder.fmul(x, p), q), shift), pointer)
        return context.get_dummy_value()

    return types.void(values, bound, offset, numerator, denominator), generate


@intrinsic
def copy_row(_: Any, target: Any, source: Any) -> Any:
    """`target[:] = source`, for contiguous arrays of one type and length, without Numba's checks for overlap."""
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        destination, origin = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        cgutils.raw_memcpy(builder, destination.data, origin.data, destination.nitems, destination.itemsize)
        return context.get_dummy_value()

    supported = target.dtype == source.dtype and target.is_c_contig and source.is_c_contig
    return (types.void(target, source), generate) if supported else None


def _clamp(builder: Any, value: Any, low: Any, high: Any) -> Any:
    raised = builder.select(builder.fcmp_ordered(">", low, value), low, value)
    return builder.select(builder.fcmp_ordered("<", high, raised), high, raised)


class _Product(SIMDBuilder):
    """Emits the loops of `multiply_add`: tiles of the result stay in registers while `k` runs."""

    def __init__(self, builder: Any, pointers: list[Any], numbers: list[Any], transposed: bool, features: str) -> None:
        super().__init__(builder)
        self.out, self.start, self.a, self.b = pointers
        self.m, self.k, self.n, self.start_stride, self.a_stride = numbers
        self.transposed = transposed
        # Six rows of these widths fill three quarters of the vector registers.
        self.wide, self.narrow = (64, 16) if "+avx512f" in features else (16, 8)
        if platform.machine().lower() in ("arm64", "aarch64"):
            self.wide, self.narrow = 16, 4

    def emit(self) -> None:
        # A single row has too few sums in a usual tile to hide the latency of each, so its tiles are longer.
        for height, first, end in self.segments(self.m, _HEIGHTS):
            for step, left, right in self.segments(self.n, (self.wide if height > 1 else _ROW_WIDTH, 1)):
                with self.loop(left, right, width := max(step, self.narrow)) as (column, _):
                    count = None if step > 1 else self.builder.sub(self.n, column)
                    with self.loop(first, end, height) as (row, _):
                        self._tile(row, height, column, width, count)

    def _tile(self, first_row: Any, height: int, column: Any, width: int, count: Any) -> None:
        builder = self.builder
        rows = [builder.add(first_row, self.constant(offset)) for offset in range(height)]
        starts = [self.load(self._at(self.start, row, self.start_stride, column), width, count) for row in rows]
        sums = [self.cgutils.alloca_once_value(builder, start) for start in starts]
        lefts = [self._at(self.a, row, self.a_stride, self.constant(0)) for row in rows]
        lefts = [builder.gep(self.a, [row]) for row in rows] if self.transposed else list(map(self.opaque, lefts))
        with self.loop(self.constant(0), self.k, 1) as (inner, _):
            right = self.load(self._at(self.b, inner, self.n, column), width, count)
            along = builder.mul(inner, self.a_stride) if self.transposed else inner
            for pointer, total in zip(lefts, sums, strict=True):
                left = builder.load(builder.gep(pointer, [along]))
                builder.store(self.fma(self.splat(left, width), right, builder.load(total)), total)
        for row, total in zip(rows, sums, strict=True):
            self.store(builder.load(total), self._at(self.out, row, self.n, column), count)

    def _at(self, base: Any, row: Any, stride: Any, column: Any) -> Any:
        return self.builder.gep(base, [self.builder.add(self.builder.mul(row, stride), column)])
