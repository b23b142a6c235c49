"""The parts of a dense layer besides its main product, as LLVM code on pointers to rows of float32."""

from __future__ import annotations

from typing import Any

from sparring.ops.jit import intrinsic
from sparring.ops.kernels.simd_builder import SIMDBuilder, lanes

TANH, RELU, IDENTITY = range(3)
#: A dot product has this many running sums on every processor, so that its result is the same on all.
_LANES = 8


@intrinsic
def scale_row(_: Any, target: Any, source: Any, scaling: Any, count: Any, clip: Any, upcoming: Any) -> Any:
    """Write `count` bytes or floats as `(source - scaling[0]) * scaling[1]`, clipped to ±`clip`.

    `scaling` is a pair of pointers. The start and the end of the row at `upcoming` are fetched into the cache.
    """
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        vectors, (out, row, pair, size, bound, next_row) = _Layers(builder), values
        shift, factor = cgutils.unpack_tuple(builder, pair)
        vectors.scale(out, row, shift, factor, size, bound)
        for offset in (vectors.constant(0), size):
            vectors.prefetch(builder.gep(next_row, [offset]))
        return context.get_dummy_value()

    return types.void(target, source, scaling, types.int64, types.float32, upcoming), generate


@intrinsic
def dot_rows(_: Any, out: Any, bias: Any, a: Any, b: Any, shape: Any) -> Any:
    """`out[m, n] = bias[n] + a[m, k] @ b[n, k].T`, with `shape = (m, k, n)`, where `n` would not fill a vector."""
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        _Layers(builder).dot_rows(*values[:4], *cgutils.unpack_tuple(builder, values[4]))
        return context.get_dummy_value()

    return types.void(out, bias, a, b, types.UniTuple(types.int64, 3)), generate


@intrinsic
def differentiate(_: Any, grads: Any, activated: Any, sums: Any, rows: Any, columns: Any, activation: Any) -> Any:
    """Take `grads[rows, columns]` back through the activation that gave `activated`, and add them to `sums[columns]`.

    With the identity, `grads` is not written and `activated` is not read.
    """
    from numba import types

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        vectors, width = _Layers(builder), lanes(context.codegen().magic_tuple()[2])
        for kind in (TANH, RELU, IDENTITY):
            with builder.if_then(builder.icmp_signed("==", values[5], vectors.constant(kind))):
                vectors.differentiate(kind, width, *values[:5])
        return context.get_dummy_value()

    return types.void(grads, activated, sums, types.int64, types.int64, types.int64), generate


class _Layers(SIMDBuilder):
    def scale(self, out: Any, row: Any, shift: Any, factor: Any, size: Any, bound: Any) -> None:
        builder = self.builder

        def convert(index: Any, width: int) -> None:
            kind, limit = self.ir.VectorType(row.type.pointee, width), self.splat(bound, width)
            x = builder.load(builder.bitcast(builder.gep(row, [index]), kind.as_pointer()), align=1)
            x = x if kind == limit.type else builder.uitofp(x, limit.type)
            less, times = (self.load(builder.gep(values, [index]), width) for values in (shift, factor))
            scaled = builder.fmul(builder.fsub(x, less), times)
            self.store(self.clamp(scaled, builder.fneg(limit), limit), builder.gep(out, [index]))

        last = builder.sub(size, self.constant(_LANES))
        with builder.if_else(builder.icmp_signed("<", last, self.constant(0))) as (short, long):
            with short, self.rolled_loop(self.constant(0), size, 1) as (index, _):
                convert(index, 1)
            with long:
                with self.rolled_loop(self.constant(0), last, _LANES) as (index, _):
                    convert(index, _LANES)
                # The last vector may overlap the one before it.
                convert(last, _LANES)

    def prefetch(self, place: Any) -> None:
        byte, word = self.ir.IntType(8), self.ir.IntType(32)
        arguments = [self.builder.bitcast(place, byte.as_pointer()), word(0), word(3), word(1)]
        self._call("llvm.prefetch.p0", self.ir.VoidType(), arguments)

    def dot_rows(self, out: Any, bias: Any, a: Any, b: Any, m: Any, k: Any, n: Any) -> None:
        builder, zero = self.builder, self.ir.VectorType(self.ir.FloatType(), _LANES)(None)
        for height, first, end in self.segments(m, (8, 1)):
            with (
                self.rolled_loop(first, end, height) as (top, _),
                self.rolled_loop(self.constant(0), n, 1) as (column, _),
            ):
                rows = [builder.add(top, self.constant(offset)) for offset in range(height)]
                lefts = [self.opaque(self.at(a, row, k, self.constant(0))) for row in rows]
                sums = [self.cgutils.alloca_once_value(builder, zero) for _ in rows]
                for step, left, right in self.segments(k, (_LANES, 1)):
                    with self.rolled_loop(left, right, _LANES) as (inner, _):
                        count = None if step > 1 else builder.sub(k, inner)
                        weights = self.load(self.at(b, column, k, inner), _LANES, count)
                        for row_start, total in zip(lefts, sums, strict=True):
                            values = self.load(builder.gep(row_start, [inner]), _LANES, count)
                            builder.store(self.fma(values, weights, builder.load(total)), total)
                start = self.splat(builder.load(builder.gep(bias, [column])), height)
                totals = builder.fadd(self._add_lanes([builder.load(total) for total in sums]), start)
                for lane, row in enumerate(rows):
                    builder.store(builder.extract_element(totals, self.constant(lane)), self.at(out, row, n, column))

    def _add_lanes(self, vectors: list[Any]) -> Any:
        """One vector with the sum of each of these. The lanes are added in pairs, in the same order for any number."""
        for size in (_LANES, _LANES // 2, _LANES // 4):
            if len(vectors) > 1:
                vectors = [self._add_pairs(vectors[i], vectors[i + 1], 2 * _LANES) for i in range(0, len(vectors), 2)]
            else:
                vectors = [self._add_pairs(vectors[0], vectors[0], size)]
        return vectors[0]

    def _add_pairs(self, one: Any, other: Any, count: int) -> Any:
        mask = self.ir.VectorType(self.ir.IntType(32), count // 2)
        halves = (self.builder.shuffle_vector(one, other, mask(list(range(odd, count, 2)))) for odd in (0, 1))
        return self.builder.fadd(*halves)

    def differentiate(
        self, kind: int, size: int, grads: Any, activated: Any, sums: Any, rows: Any, columns: Any
    ) -> None:
        builder = self.builder
        for width, first, end in self.segments(columns, (8 * size, size, 1)):
            with self.rolled_loop(first, end, width) as (column, _):
                total = self.cgutils.alloca_once_value(builder, self.load(builder.gep(sums, [column]), width))
                with self.rolled_loop(self.constant(0), rows, 1) as (row, _):
                    grad = self.load(place := self.at(grads, row, columns, column), width)
                    if kind != IDENTITY:
                        y, zero = self.load(self.at(activated, row, columns, column), width), grad.type(None)
                        if kind == TANH:
                            grad = builder.fmul(grad, self.fma(builder.fneg(y), y, grad.type([1.0] * width)))
                        else:
                            grad = builder.select(builder.fcmp_ordered(">", y, zero), grad, zero)
                        self.store(grad, place)
                    builder.store(builder.fadd(builder.load(total), grad), total)
                self.store(builder.load(total), builder.gep(sums, [column]))
