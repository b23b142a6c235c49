"""Intrinsics that compute `M X Mᵀ` for small square tiles `X` of an image, on a vector of channels at a time.

An image is a flat array in which the channels of a pixel are adjacent. `offsets[tile, pixel]` says where each pixel of
a tile begins, and is -1 outside the image. The transformed tiles are `planes[point, tile × channel]`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from sparring.ops.jit import intrinsic
from sparring.ops.kernels.simd_builder import SIMDBuilder

#: Its entries are -1, 0 and 1, so that a transform only adds and subtracts.
Matrix = Sequence[Sequence[int]]


def to_planes(matrix: Matrix) -> Callable[..., Any]:
    """Return an intrinsic that writes `M X Mᵀ` to the planes. The image may be bytes, and `outside` holds zeros."""
    return _intrinsic(lambda transform: transform.gather(matrix))


def from_planes(matrix: Matrix, accumulate: bool = False) -> Callable[..., Any]:
    """Return an intrinsic that writes `Mᵀ P M` to the image, or adds it. What falls outside goes to `outside`."""
    return _intrinsic(lambda transform: transform.scatter(list(zip(*matrix, strict=True)), accumulate))


def _intrinsic(emit: Callable[[_Transform], None]) -> Callable[..., Any]:
    def transform(_: Any, planes: Any, start: Any, image: Any, offsets: Any, channels: Any, outside: Any) -> Any:
        """The image's first tile is at `planes[:, start]`. `outside` has room for one pixel."""
        from numba import types

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [
                context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            emit(_Transform(builder, arguments, image.dtype == types.uint8, context.codegen().magic_tuple()[2]))
            return context.get_dummy_value()

        return types.void(planes, types.int64, image, offsets, types.int64, outside), generate

    return intrinsic(transform)


class _Transform(SIMDBuilder):
    def __init__(self, builder: Any, arguments: list[Any], is_bytes: bool, features: str) -> None:
        super().__init__(builder)
        self.planes, self.start, self.image, self.offsets, self.channels, self.outside = arguments
        self.is_bytes = is_bytes
        self.lanes = 16 if "+avx512f" in features else 8 if "+avx" in features else 4

    def gather(self, matrix: Matrix) -> None:
        def step(pixels: list[Any], points: list[Any], width: int) -> None:
            values = self._product(matrix, [self._load_floats(pixel, width) for pixel in pixels])
            for value, point in zip(values, points, strict=True):
                self.store(value, point)

        self._for_each_vector(len(matrix[0]) ** 2, len(matrix) ** 2, step)

    def scatter(self, matrix: Matrix, accumulate: bool) -> None:
        def step(pixels: list[Any], points: list[Any], width: int) -> None:
            values = self._product(matrix, [self.load(point, width) for point in points])
            for value, pixel in zip(values, pixels, strict=True):
                self.store(self.builder.fadd(value, self.load(pixel, width)) if accumulate else value, pixel)

        self._for_each_vector(len(matrix) ** 2, len(matrix[0]) ** 2, step)

    def _for_each_vector(self, pixels: int, points: int, step: Callable[[list[Any], list[Any], int], None]) -> None:
        """Emit the loops over tiles and channels. `step` gets a pointer for each pixel and for each point."""
        builder, constant = self.builder, self.constant
        outside = builder.bitcast(self.outside.data, self.image.data.type)
        plane_size = builder.extract_value(self.planes.shape, 1)
        with self.loop(constant(0), builder.extract_value(self.offsets.shape, 0), 1) as (tile, _):
            row = builder.gep(self.offsets.data, [builder.mul(tile, constant(pixels))])
            offsets = [builder.load(builder.gep(row, [constant(pixel)])) for pixel in range(pixels)]
            in_image = [
                builder.select(builder.icmp_signed("<", at, at.type(0)), outside, builder.gep(self.image.data, [at]))
                for at in offsets
            ]
            first_plane = builder.gep(self.planes.data, [builder.add(self.start, builder.mul(tile, self.channels))])
            in_planes = [builder.gep(first_plane, [builder.mul(plane_size, constant(n))]) for n in range(points)]
            for width, first, end in self.segments(self.channels, (self.lanes, 1)):
                with self.loop(first, end, width) as (channel, _):
                    at_pixels, at_points = ([builder.gep(p, [channel]) for p in side] for side in (in_image, in_planes))
                    step(at_pixels, at_points, width)

    def _load_floats(self, pointer: Any, width: int) -> Any:
        if not self.is_bytes:
            return self.load(pointer, width)
        as_bytes = self.builder.bitcast(pointer, self.ir.VectorType(self.ir.IntType(8), width).as_pointer())
        return self.builder.uitofp(self.builder.load(as_bytes, align=1), self.ir.VectorType(self.ir.FloatType(), width))

    def _product(self, matrix: Matrix, tile: list[Any]) -> list[Any]:
        """`M X Mᵀ`, where `X` and the result are listed row by row."""
        side = math.isqrt(len(tile))
        left = [[self._signed_sum(signs, tile[column::side]) for column in range(side)] for signs in matrix]
        return [self._signed_sum(signs, row) for row in left for signs in matrix]

    def _signed_sum(self, signs: Sequence[int], values: list[Any]) -> Any:
        added, subtracted = ([x for s, x in zip(signs, values, strict=True) if s == sign] for sign in (1, -1))
        return functools.reduce(self.builder.fsub, subtracted, functools.reduce(self.builder.fadd, added))
