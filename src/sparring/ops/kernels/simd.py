"""Vector arithmetic that Numba cannot express, written as LLVM code.

BLAS is not used for the small products of an MLP, because its result for one row depends on the rows
around it and on the processor. Here each element is one chain of fused multiply-adds in a fixed order, so
a policy gives the same bits whether it acts alone or in a batch, in one worker or in many.
"""

from __future__ import annotations

import functools
from typing import Any

from sparring.ops.jit import intrinsic
from sparring.ops.kernels.simd_builder import SIMDBuilder, lanes

#: What `pointer` returns. A contiguous array may be given where one is only passed on to `pointer`.
Pointer = Any

_HEIGHTS = (6, 4, 1)
_ROW_WIDTH = 64
_IN_CACHE = 4096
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
        return SIMDBuilder(builder).clamp(*values)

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
def pointer(_: Any, values: Any, offset: Any) -> Any:
    """The address of element `offset` of a contiguous array, or that far after another pointer.

    Numba compiles indexing through a pointer several times faster than slices, and has no negative indices to allow
    for. A pointer does not keep its array alive, so take one only from a kernel's arguments.
    """
    from numba import types

    if isinstance(values, types.Array) and not values.is_c_contig:
        return None

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.gep(address(context, builder, values, arguments[0]), [arguments[1]])

    return types.CPointer(types.uint8 if values.dtype == types.bool_ else values.dtype)(values, types.int64), generate


@intrinsic
def multiply_add(_: Any, out: Any, start: Any, a: Any, b: Any, shape: Any, strides: Any, transposed: Any) -> Any:
    """`out[m, n] = start + a[m, k] @ b[k, n]`, on flat float32 arrays or pointers, with `shape = (m, k, n)`.

    `strides` holds the row stride of `start` (0 for a bias, n for `out` itself), then that of `a`. With the
    constant `transposed`, `a` is stored as `[k, m]`.
    """
    from numba import types

    if not isinstance(transposed, types.BooleanLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = [address(context, builder, *pair) for pair in zip(signature.args[:4], values, strict=False)]
        numbers = [builder.extract_value(group, index) for group in values[4:6] for index in range(group.type.count)]
        _Product(builder, pointers, numbers, transposed.literal_value, context.codegen().magic_tuple()[2]).emit()
        return context.get_dummy_value()

    triple, pair = types.UniTuple(types.int64, 3), types.UniTuple(types.int64, 2)
    return types.void(out, start, a, b, triple, pair, transposed), generate


@intrinsic
def odd_rational(_: Any, values: Any, count: Any, bound: Any, offset: Any, numerator: Any, denominator: Any) -> Any:
    """Replace `count` float32 numbers x at a pointer, clamped to ±`bound`, by `offset` + x P(x²) / Q(x²).

    The highest degree comes first. Several vectors go through each step together, since one alone would wait on its
    long chain of results.
    """
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vectors = SIMDBuilder(builder)
        polynomials = [cgutils.unpack_tuple(builder, coefficients) for coefficients in arguments[4:]]
        for width, first, end in vectors.segments(arguments[1], (_RATIONAL_WIDTH, 1)):
            limit, shift = (vectors.splat(argument, width) for argument in arguments[2:4])
            terms = [[vectors.splat(term, width) for term in polynomial] for polynomial in polynomials]
            with vectors.rolled_loop(first, end, width) as (index, _):
                place = builder.gep(arguments[0], [index])
                x = vectors.clamp(vectors.load(place, width), builder.fneg(limit), limit)
                square = builder.fmul(x, x)
                p, q = (functools.reduce(lambda total, term: vectors.fma(total, square, term), row) for row in terms)
                vectors.store(builder.fadd(builder.fdiv(builder.fmul(x, p), q), shift), place)
        return context.get_dummy_value()

    return types.void(values, types.int64, bound, offset, numerator, denominator), generate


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


@intrinsic
def copy(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy `count` float32 numbers from one pointer to another."""
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        cgutils.raw_memcpy(builder, *values, 4)
        return context.get_dummy_value()

    return types.void(target, source, types.int64), generate


def address(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Within an intrinsic, the LLVM pointer of an argument that is an array or a pointer."""
    return context.make_array(kind)(context, builder, value).data if hasattr(kind, "ndim") else value


class _Product(SIMDBuilder):
    """Emits the loops of `multiply_add`: tiles of the result stay in registers while `k` runs."""

    def __init__(self, builder: Any, pointers: list[Any], numbers: list[Any], transposed: bool, features: str) -> None:
        super().__init__(builder)
        self.out, self.start, self.a, self.b = pointers
        self.m, self.k, self.n, self.start_stride, self.a_stride = numbers
        self.transposed = transposed
        self.narrow = lanes(features)
        # Six rows of this width fill three quarters of the vector registers.
        self.wide = 64 if self.narrow == 16 else 16

    def emit(self) -> None:
        builder = self.builder
        # All rows go through as many columns at a time as keep that part of `b` in the innermost cache.
        fitting = builder.sdiv(self.constant(_IN_CACHE), self.larger(self.k, self.constant(1)))
        for height, first, end in self.segments(self.m, _HEIGHTS):
            # A single row has too few sums in a usual tile to hide the latency of each, so its tiles are longer.
            for step, left, right in self.segments(self.n, (self.wide if height > 1 else _ROW_WIDTH, 1)):
                width = max(step, self.narrow)
                block = self.larger(builder.and_(fitting, self.constant(-width)), self.constant(width))
                with self.cgutils.for_range_slice(builder, left, right, block) as (start, _):
                    beyond = builder.add(start, block)
                    stop = builder.select(builder.icmp_signed("<", beyond, right), beyond, right)
                    with self.loop(first, end, height) as (row, _), self.loop(start, stop, width) as (column, _):
                        self._tile(row, height, column, width, None if step > 1 else builder.sub(self.n, column))

    def _tile(self, first_row: Any, height: int, column: Any, width: int, count: Any) -> None:
        builder = self.builder
        rows = [builder.add(first_row, self.constant(offset)) for offset in range(height)]
        starts = [self.load(self.at(self.start, row, self.start_stride, column), width, count) for row in rows]
        sums = [self.cgutils.alloca_once_value(builder, start) for start in starts]
        lefts = [self.at(self.a, row, self.a_stride, self.constant(0)) for row in rows]
        lefts = [builder.gep(self.a, [row]) for row in rows] if self.transposed else list(map(self.opaque, lefts))
        is_main = height == _HEIGHTS[0] and count is None
        with (self.loop if is_main else self.rolled_loop)(self.constant(0), self.k, 1) as (inner, _):
            right = self.load(self.at(self.b, inner, self.n, column), width, count)
            along = builder.mul(inner, self.a_stride) if self.transposed else inner
            for row_start, total in zip(lefts, sums, strict=True):
                left = builder.load(builder.gep(row_start, [along]))
                builder.store(self.fma(self.splat(left, width), right, builder.load(total)), total)
        for row, total in zip(rows, sums, strict=True):
            self.store(builder.load(total), self.at(self.out, row, self.n, column), count)
