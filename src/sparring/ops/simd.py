"""Vector arithmetic that Numba cannot express, written as LLVM code.

BLAS is not used for the small products of an MLP, because its result for one row depends on the rows
around it and on the processor. Here each element is one chain of fused multiply-adds in a fixed order, so
a policy gives the same bits whether it acts alone or in a batch, in one worker or in many.
"""

from __future__ import annotations

import platform
from collections.abc import Iterator
from typing import Any

from sparring.ops.jit import intrinsic

_HEIGHTS = (6, 4, 1)
_ROW_WIDTH = 64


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
        value, low, high = values
        raised = builder.select(builder.fcmp_ordered(">", low, value), low, value)
        return builder.select(builder.fcmp_ordered("<", high, raised), high, raised)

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
def multiply_add(_: Any, out: Any, start: Any, a: Any, b: Any, shape: Any, strides: Any) -> Any:
    """`out[m, n] = start + a[m, k] @ b[k, n]`, on flat float32 arrays, with `shape = (m, k, n)`.

    `strides` holds the row stride of `start` (0 for a bias, n for `out` itself), then the row and column
    strides of `a`, which may therefore be a transpose.
    """
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:4], values[:4], strict=True)
        ]
        numbers = [builder.extract_value(group, index) for group in values[4:] for index in range(3)]
        _Product(builder, pointers, numbers, context.codegen().magic_tuple()[2]).emit()
        return context.get_dummy_value()

    triple = types.UniTuple(types.int64, 3)
    return types.void(out, start, a, b, triple, triple), generate


@intrinsic
def copy_row(_: Any, target: Any, source: Any) -> Any:
    """`target[:] = source`, for contiguous arrays of one type and length, without Numba's checks for overlap."""
    from numba import types
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        to, of = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        )
        cgutils.raw_memcpy(builder, to.data, of.data, to.nitems, to.itemsize)
        return context.get_dummy_value()

    return (
        (types.void(target, source), generate)
        if target.dtype == source.dtype and target.is_c_contig and source.is_c_contig
        else None
    )


class _Product:
    """Emits the loops of `multiply_add`: tiles of the result stay in registers while `k` runs."""

    def __init__(self, builder: Any, pointers: list[Any], numbers: list[Any], features: str) -> None:
        from llvmlite import ir
        from numba.core import cgutils

        self.ir, self.cgutils, self.builder = ir, cgutils, builder
        self.out, self.start, self.a, self.b = pointers
        self.m, self.k, self.n, self.start_stride, self.a_row, self.a_column = numbers
        # Six rows of these widths fill three quarters of the vector registers.
        self.wide, self.narrow = (64, 16) if "+avx512f" in features else (16, 8)
        if platform.machine().lower() in ("arm64", "aarch64"):
            self.wide, self.narrow = 16, 4

    def emit(self) -> None:
        builder = self.builder
        # A single row has too few sums in a usual tile to hide the latency of each, so its tiles are longer.
        for height, first, end in self._stretches(self.m, _HEIGHTS):
            wide = self.wide if height > 1 else _ROW_WIDTH
            for width, left, right in self._stretches(self.n, (wide, 1)):
                with self._loop(left, right, max(width, self.narrow)) as (column, _):
                    mask = None if width > 1 else self._mask(builder.sub(self.n, column))
                    with self._loop(first, end, height) as (row, _):
                        self._tile(row, height, column, max(width, self.narrow), mask)

    def _stretches(self, length: Any, steps: tuple[int, ...]) -> Iterator[tuple[int, Any, Any]]:
        """For each step, the stretch that it covers of what the steps before it left."""
        first = self._int(0)
        for step in steps:
            end = self.builder.sub(length, self.builder.srem(self.builder.sub(length, first), self._int(step)))
            yield step, first, end
            first = end

    def _mask(self, count: Any) -> Any:
        lanes = self.ir.Constant(self.ir.VectorType(count.type, self.narrow), list(range(self.narrow)))
        return self.builder.icmp_signed("<", lanes, self._splat(count, self.narrow))

    def _tile(self, first_row: Any, height: int, column: Any, width: int, mask: Any) -> None:
        builder = self.builder
        rows = [builder.add(first_row, self._int(offset)) for offset in range(height)]
        sums = [
            self.cgutils.alloca_once_value(
                builder, self._load(self._at(self.start, row, self.start_stride, column), width, mask)
            )
            for row in rows
        ]
        with self._loop(0, self.k, 1) as (inner, _):
            right = self._load(self._at(self.b, inner, self.n, column), width, mask)
            for row, total in zip(rows, sums, strict=True):
                left = builder.load(self._at(self.a, row, self.a_row, builder.mul(inner, self.a_column)))
                terms = [self._splat(left, width), right, builder.load(total)]
                builder.store(self._call(f"llvm.fma.v{width}f32", right.type, terms), total)
        for row, total in zip(rows, sums, strict=True):
            self._store(builder.load(total), self._at(self.out, row, self.n, column), mask)

    def _load(self, pointer: Any, width: int, mask: Any) -> Any:
        vector = self.ir.VectorType(self.ir.FloatType(), width)
        pointer = self.builder.bitcast(pointer, vector.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=4)
        arguments = [pointer, self.ir.IntType(32)(4), mask, vector(None)]
        return self._call(f"llvm.masked.load.v{width}f32.p0", vector, arguments)

    def _store(self, value: Any, pointer: Any, mask: Any) -> None:
        pointer = self.builder.bitcast(pointer, value.type.as_pointer())
        if mask is None:
            self.builder.store(value, pointer, align=4)
        else:
            arguments = [value, pointer, self.ir.IntType(32)(4), mask]
            self._call(f"llvm.masked.store.v{value.type.count}f32.p0", self.ir.VoidType(), arguments)

    def _call(self, name: str, result: Any, arguments: list[Any]) -> Any:
        kind = self.ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(self.cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def _splat(self, value: Any, width: int) -> Any:
        lane = self.ir.IntType(32)
        first = self.builder.insert_element(self.ir.VectorType(value.type, width)(None), value, lane(0))
        return self.builder.shuffle_vector(first, first, self.ir.VectorType(lane, width)(None))

    def _at(self, base: Any, row: Any, stride: Any, column: Any) -> Any:
        return self.builder.gep(base, [self.builder.add(self.builder.mul(row, stride), column)])

    def _loop(self, start: Any, stop: Any, step: int) -> Any:
        start = self._int(start) if isinstance(start, int) else start
        return self.cgutils.for_range_slice(self.builder, start, stop, self._int(step))

    def _int(self, value: int) -> Any:
        return self.ir.IntType(64)(value)
