"""A multi-layer perceptron on one flat float32 array: its forward and its backward pass.

Each layer's weights are stored as `matrix[inputs, outputs]`, or its transpose, and then `bias[outputs]`. Rows go
through all the layers a tile at a time. A tile's activations lie together, layer after layer, and are small enough to
stay in the processor's cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sparring.ops.arrays import Array, Floats, Ints
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.elementary import tanh_in_place
from sparring.ops.kernels.matrices import LINE, aligned, transpose
from sparring.ops.kernels.simd import copy, multiply_add, pointer
from sparring.ops.kernels.simd_layers import IDENTITY, differentiate, dot_rows, scale_row
from sparring.ops.kernels.simd_layers import RELU as RELU
from sparring.ops.kernels.simd_layers import TANH as TANH

TILE = 96
#: A layer with fewer outputs would leave most of a vector empty, so it is computed from its matrix's transpose.
_NARROW = 16
#: While a row is read, the one that comes this many later is fetched into the cache.
_AHEAD = 12
ACTIVATIONS = {"tanh": TANH, "relu": RELU}
#: Normalised inputs are clipped to this many standard deviations.
CLIP = 10.0
NO_EXTRA = np.zeros((0, 0), np.float32)


class MLPShape:
    def __init__(self, sizes: Sequence[int], activations: Sequence[int], clip: float, transposed: bool = False) -> None:
        """`sizes` are the inputs, the hidden widths and the outputs. The outputs need not be given an activation."""
        self.sizes = np.array(sizes, np.int64)
        self.activations = np.array([*activations, IDENTITY][: len(sizes) - 1], np.int64)
        #: The bound on inputs after scaling.
        self.clip = float(clip)
        #: Whether each matrix is stored as `[outputs, inputs]`, as in torch.
        self.transposed = transposed
        self.outputs, self.count, self.tile_size = int(sizes[-1]), count_weights(sizes), TILE * int(sum(sizes))
        inputs, outputs = self.sizes[:-1], self.sizes[1:]
        offsets, places = (np.cumsum(size) - size for size in ((inputs + 1) * outputs, TILE * inputs))
        is_narrow = outputs < np.minimum(inputs, _NARROW)
        #: For each layer: its inputs, outputs and activation, where its weights begin, where its inputs lie in a tile,
        #: and whether it is narrow.
        self.table = np.stack([inputs, outputs, self.activations, offsets, places, is_narrow], axis=1)
        self.widest = int(outputs.max())


def layers(weights: Any, sizes: Sequence[int] | Ints) -> Iterator[tuple[Any, Any]]:
    """Views of each layer's `(matrix, bias)` in a flat array or tensor."""
    offset = 0
    for inputs, outputs in pairwise(map(int, sizes)):
        end = offset + inputs * outputs
        yield weights[offset:end].reshape(inputs, outputs), weights[end : end + outputs]
        offset = end + outputs


def count_weights(sizes: Sequence[int] | Ints) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(map(int, sizes)))


def initial_weights(sizes: Sequence[int] | Ints, last_gain: float, rng: np.random.Generator) -> Floats:
    """Orthogonal matrices and zero biases, with a gain of √2 on the hidden layers."""
    weights = np.zeros(count_weights(sizes), np.float32)
    for index, (matrix, _) in enumerate(layers(weights, sizes)):
        if matrix.size:
            basis, triangle = np.linalg.qr(rng.standard_normal((max(matrix.shape), min(matrix.shape))))
            basis *= np.sign(np.diag(triangle)) * (last_gain if index == len(sizes) - 2 else np.sqrt(2))
            matrix[...] = basis if basis.shape == matrix.shape else basis.T
    return weights


def evaluate(mlp: MLPShape, weights: Floats, scaling: Floats, observations: Array, rows: Ints) -> Floats:
    """The outputs `[len(rows), outputs]` for `observations[rows]`."""
    return forward(mlp, weights, scaling, observations, rows)[0]


def forward(
    mlp: MLPShape,
    weights: Floats,
    scaling: Floats,
    observations: Array,
    rows: Ints,
    extra: Floats = NO_EXTRA,
    keep: bool = False,
    ends: Ints | None = None,
) -> tuple[Floats, Floats]:
    """Return the outputs `[len(rows), outputs]`, and if `keep` the activations that `backward` needs.

    The inputs are `(observations[rows] - scaling[0]) * scaling[1]`, and then `extra[rows]`. With `ends`, `weights` and
    `scaling` have a first axis of members, and each member's rows end at its index there.
    """
    if ends is None:
        weights, scaling, ends = weights[None], scaling[None], np.array([len(rows)])
    outputs = np.empty((len(rows), mlp.outputs), np.float32)
    activations = np.empty(LINE + mlp.tile_size * (-(-len(rows) // TILE) if keep else 1), np.float32)
    _forward(
        mlp.table,
        mlp.transposed,
        mlp.clip,
        weights,
        np.ascontiguousarray(scaling),
        ends,
        readable(observations),
        np.ascontiguousarray(extra),
        rows,
        mlp.tile_size * keep,
        np.empty(LINE + mlp.count, np.float32),
        activations,
        outputs,
    )
    return outputs, activations


def backward(
    mlp: MLPShape, weights: Floats, activations: Floats, output_grads: Floats, gradient: Floats, last: int = 0
) -> Floats:
    """Add to `gradient`, unless it is empty. Returns the gradients `[row, last]` of the last inputs.

    If the outputs have an activation, `output_grads` is overwritten.
    """
    input_grads, first_matrix = np.empty((len(output_grads), last), np.float32), NO_EXTRA
    if last:
        inputs, outputs = mlp.sizes[:2].tolist()
        stored = weights[: inputs * outputs].reshape(inputs, outputs, order="F" if mlp.transposed else "C")
        first_matrix = np.ascontiguousarray(stored[-last:].T)
    scratch = np.zeros((2, LINE + mlp.count), np.float32)
    grads = np.empty(LINE + 2 * TILE * mlp.widest, np.float32)
    zeros, output_grads = np.zeros(max(mlp.widest, last), np.float32), np.ascontiguousarray(output_grads)
    arrays = weights, first_matrix, activations, output_grads, gradient, input_grads, scratch, grads, zeros
    _backward(mlp.table, mlp.transposed, mlp.tile_size, *arrays)
    return input_grads


def readable(observations: Array) -> Array:
    """The observations as contiguous bytes or float32 numbers, which are what the kernels are compiled for."""
    return np.ascontiguousarray(observations, None if observations.dtype == np.uint8 else np.float32)


@inner_kernel
def _forward(
    table: Ints,
    transposed: bool,
    clip: float,
    all_weights: Floats,
    all_scaling: Floats,
    ends: Ints,
    observations: Array,
    extra: Floats,
    rows: Ints,
    tile_stride: int,
    scratch: Floats,
    activations: Floats,
    result: Floats,
) -> None:
    width, stride, extra_size = table[0, 0], observations.shape[1], extra.shape[1]
    flipped, work, end = aligned(scratch), aligned(activations), 0
    for member in range(len(ends)):
        start, end, weights = end, ends[member], pointer(all_weights, member * all_weights.shape[1])
        shift = pointer(all_scaling, 2 * member * all_scaling.shape[2])
        scaling = shift, pointer(shift, all_scaling.shape[2])
        for layer in range(len(table) if start < end else 0):
            inputs, outputs, _, offset, _, is_narrow = _layer(table, layer)
            if is_narrow != transposed:
                height, length = (outputs, inputs) if transposed else (inputs, outputs)
                transpose(pointer(flipped, offset), pointer(weights, offset), height, length)
        for first in range(start, end, TILE):
            count, y = TILE if first + TILE < end else end - first, work
            for index in range(first, first + count):
                row, upcoming = rows[index], rows[index + _AHEAD if index + _AHEAD < end else index]
                source, next_source = pointer(observations, row * stride), pointer(observations, upcoming * stride)
                scale_row(y, source, scaling, width - extra_size, clip, next_source)
                y = pointer(y, width)
                if extra_size:
                    copy(pointer(y, -extra_size), pointer(extra, row * extra_size), extra_size)
            for layer in range(len(table)):
                inputs, outputs, activation, offset, place, is_narrow = _layer(table, layer)
                x, y = pointer(work, place), pointer(work, place + TILE * inputs)
                matrix = pointer(flipped if is_narrow != transposed else weights, offset)
                bias = pointer(weights, offset + inputs * outputs)
                if is_narrow:
                    dot_rows(y, bias, x, matrix, (count, inputs, outputs))
                else:
                    multiply_add(y, bias, x, matrix, (count, inputs, outputs), (0, inputs), False)
                if activation == TANH:
                    tanh_in_place(y, count * outputs)
                for index in range(count * outputs if activation == RELU else 0):
                    y[index] = np.float32(0) if y[index] < 0 else y[index]
            copy(pointer(result, first * result.shape[1]), y, count * result.shape[1])
            work = pointer(work, tile_stride)


@inner_kernel
def _backward(
    table: Ints,
    transposed: bool,
    tile_size: int,
    weights: Floats,
    first_matrix: Floats,
    activations: Floats,
    output_grads: Floats,
    gradient: Floats,
    input_grads: Floats,
    scratch: Floats,
    tile_grads: Floats,
    zeros: Floats,
) -> None:
    """The matrices are read as `[outputs, inputs]`. Their gradients are summed in the layout that `_forward` reads."""
    (total, last), learns = input_grads.shape, len(gradient) > 0
    matrices, flipped = pointer(weights, 0) if transposed else aligned(scratch), pointer(scratch, scratch.shape[1])
    sums, work = pointer(gradient, 0) if learns else flipped, aligned(activations)
    lower, other = aligned(tile_grads), pointer(aligned(tile_grads), (len(tile_grads) - LINE) // 2)
    for layer in range(1, 0 if transposed else len(table)):
        inputs, outputs, _, offset, _, _ = _layer(table, layer)
        transpose(pointer(matrices, offset), pointer(weights, offset), inputs, outputs)

    for first in range(0, total, TILE):
        count = TILE if first + TILE < total else total - first
        grads = pointer(output_grads, first * output_grads.shape[1])
        for layer in range(len(table) - 1, -1, -1):
            inputs, outputs, activation, offset, place, is_narrow = _layer(table, layer)
            x, y = pointer(work, place), pointer(work, place + TILE * inputs)
            differentiate(grads, y, pointer(sums, offset + inputs * outputs), count, outputs, activation)
            if learns:
                target = pointer(flipped if is_narrow != transposed else sums, offset)
                left, right, height, length = (grads, x, outputs, inputs) if is_narrow else (x, grads, inputs, outputs)
                multiply_add(target, target, left, right, (height, count, length), (length, height), True)
            matrix, target = pointer(matrices, offset), lower
            if layer == 0:
                matrix, target, inputs = pointer(first_matrix, 0), pointer(input_grads, first * last), last
            multiply_add(target, zeros, grads, matrix, (count, outputs, inputs), (0, outputs), False)
            grads, lower, other = lower, other, lower
        work = pointer(work, tile_size)

    for layer in range(len(table) if learns else 0):
        inputs, outputs, _, offset, _, is_narrow = _layer(table, layer)
        height, length = (outputs, inputs) if transposed else (inputs, outputs)
        for row in range(height if is_narrow != transposed else 0):
            for column in range(length):
                sums[offset + row * length + column] += flipped[offset + column * height + row]


@inner_kernel
def _layer(table: Ints, layer: int) -> tuple[int, int, int, int, int, int]:
    row = pointer(table, 6 * layer)
    return row[0], row[1], row[2], row[3], row[4], row[5]
