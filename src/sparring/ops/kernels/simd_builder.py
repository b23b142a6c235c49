"""Emits LLVM instructions on vectors of float32."""

from __future__ import annotations

import contextlib
import platform
from collections.abc import Iterator
from typing import Any


def lanes(features: str) -> int:
    """How many float32 numbers a vector register holds, on a processor with these LLVM features."""
    return 16 if "+avx512f" in features else 4 if platform.machine().lower() in ("arm64", "aarch64") else 8


class SIMDBuilder:
    def __init__(self, builder: Any) -> None:
        from llvmlite import ir
        from numba.core import cgutils

        self.ir, self.cgutils, self.builder = ir, cgutils, builder

    def segments(self, length: Any, steps: tuple[int, ...]) -> Iterator[tuple[int, Any, Any]]:
        """Yield `(step, first, end)` for each step size: as many whole steps as fit in the rest of `length`."""
        first = self.constant(0)
        for step in steps:
            end = self.builder.sub(length, self.builder.srem(self.builder.sub(length, first), self.constant(step)))
            yield step, first, end
            first = end

    def loop(self, start: Any, stop: Any, step: int) -> Any:
        return self.cgutils.for_range_slice(self.builder, start, stop, self.constant(step))

    @contextlib.contextmanager
    def rolled_loop(self, start: Any, stop: Any, step: int) -> Iterator[Any]:
        """A loop that LLVM must not unroll. Unrolling one that is short or rare only takes time to compile."""
        with self.loop(start, stop, step) as indices:
            yield indices
            latch = self.builder.block
        module = self.builder.module
        # LLVM expects a loop's metadata to begin with a reference to itself.
        node = self.ir.MDValue(module, [], name=str(len(module.metadata)))
        node.operands = node, module.add_metadata([self.ir.MetaDataString(module, "llvm.loop.unroll.disable")])
        latch.terminator.set_metadata("llvm.loop", node)

    def load(self, pointer: Any, width: int, count: Any = None) -> Any:
        """With a `count`, only that many lanes are read."""
        vector = self.ir.VectorType(self.ir.FloatType(), width)
        pointer = self.builder.bitcast(pointer, vector.as_pointer())
        if count is None:
            return self.builder.load(pointer, align=4)
        arguments = [pointer, self.ir.IntType(32)(4), self._mask(count, width), vector(None)]
        return self._call(f"llvm.masked.load.v{width}f32.p0", vector, arguments)

    def store(self, value: Any, pointer: Any, count: Any = None) -> None:
        pointer, width = self.builder.bitcast(pointer, value.type.as_pointer()), value.type.count
        if count is None:
            self.builder.store(value, pointer, align=4)
        else:
            arguments = [value, pointer, self.ir.IntType(32)(4), self._mask(count, width)]
            self._call(f"llvm.masked.store.v{width}f32.p0", self.ir.VoidType(), arguments)

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self._call(f"llvm.fma.v{a.type.count}f32", a.type, [a, b, c])

    def clamp(self, value: Any, low: Any, high: Any) -> Any:
        raised = self.builder.select(self.builder.fcmp_ordered(">", low, value), low, value)
        return self.builder.select(self.builder.fcmp_ordered("<", high, raised), high, raised)

    def larger(self, one: Any, other: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed(">", one, other), one, other)

    def at(self, base: Any, row: Any, stride: Any, column: Any) -> Any:
        return self.builder.gep(base, [self.builder.add(self.builder.mul(row, stride), column)])

    def splat(self, value: Any, width: int) -> Any:
        lane = self.ir.IntType(32)
        first = self.builder.insert_element(self.ir.VectorType(value.type, width)(None), value, lane(0))
        return self.builder.shuffle_vector(first, first, self.ir.VectorType(lane, width)(None))

    def opaque(self, pointer: Any) -> Any:
        """The same pointer, in a register of its own. LLVM would otherwise compute each from the one before."""
        return self.builder.asm(self.ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0", [pointer], False)

    def _mask(self, count: Any, width: int) -> Any:
        lanes = self.ir.Constant(self.ir.VectorType(count.type, width), list(range(width)))
        return self.builder.icmp_signed("<", lanes, self.splat(count, width))

    def _call(self, name: str, result: Any, arguments: list[Any]) -> Any:
        signature = self.ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(self.cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)

    def constant(self, value: int) -> Any:
        return self.ir.IntType(64)(value)
