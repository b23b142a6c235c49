"""A multi-layer perceptron on one flat float32 array: the forward and backward pass of a tile of rows.

Each layer's weights are stored as `matrix[inputs, outputs]`, or its transpose, and then `bias[outputs]`. A tile's
activations lie in one flat workspace, layer after layer, small enough to stay in the processor's cache.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sparring.ops.arrays import Array, Floats, Ints
from sparring.ops.jit import inlined, inner_kernel, kernel
from sparring.ops.kernels.elementary import tanh_in_place
from sparring.ops.kernels.simd import clamp, multiply_add

TILE = 96
#: A layer with fewer outputs would leave most of a vector empty, so its gradient is summed transposed.
_NARROW = 16
TANH, RELU, IDENTITY = range(3)
ACTIVATIONS = {"tanh": TANH, "relu": RELU}
#: Normalised inputs are clipped to this many standard deviations.
CLIP = 10.0


class MLPShape(NamedTuple):
    sizes: Ints  # [layers + 1]: inputs, hidden widths, outputs
    activations: Ints  # [layers]: the last is IDENTITY
    clip: float  # the bound on inputs after scaling
    transposed: bool  # whether each matrix is stored as [outputs, inputs], as in torch

    @property
    def activation(self) -> int:
        return int(self.activations[0])

    @classmethod
    def of(cls, sizes: Sequence[int], hidden: Sequence[int], clip: float, transposed: bool = False) -> MLPShape:
        """`hidden` has the activation of each hidden layer."""
        return cls(np.array(sizes, np.int64), np.array([*hidden, IDENTITY], np.int64), clip, transposed)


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


@kernel
def workspaces(mlp: MLPShape, tiles: int) -> Floats:
    """Allocate `[tile, size]` for the tiles' activations, aligned to a cache line."""
    size = 0
    for width in mlp.sizes:
        size += TILE * width
    spare = np.empty(tiles * size + 16, np.float32)
    first = 16 - np.int64(spare.ctypes.data) % 64 // 4
    return spare[first : first + tiles * size].reshape(tiles, size)


@kernel
def workspace(mlp: MLPShape) -> Floats:
    return workspaces(mlp, 1)[0]


@inlined
def scale(feature: Any, scaling: Floats, column: int, clip: np.float32) -> Any:
    """Normalise and clip one feature of an observation."""
    return clamp((np.float32(feature) - scaling[0, column]) * scaling[1, column], -clip, clip)


@inner_kernel
def load_rows(mlp: MLPShape, scaling: Floats, observations: Array, rows: Ints, work: Floats) -> None:
    """Put `(observations[rows] - scaling[0]) * scaling[1]` at the head of the workspace."""
    inputs, clip = mlp.sizes[0], np.float32(mlp.clip)
    for index in range(len(rows)):
        row, offset = np.uint64(rows[index]), np.uint64(index * inputs)
        for column in range(np.uint64(inputs)):
            work[offset + column] = scale(observations[row, column], scaling, column, clip)


@inner_kernel
def forward(mlp: MLPShape, weights: Floats, work: Floats, count: int) -> int:
    """Run `count` loaded rows through every layer. Returns where the outputs start in the workspace.

    The matrices in `weights` must be `[inputs, outputs]`: see `in_layout`.
    """
    offset, input_at = 0, 0
    for layer in range(len(mlp.sizes) - 1):
        inputs, outputs = mlp.sizes[layer], mlp.sizes[layer + 1]
        output_at, bias = input_at + TILE * inputs, offset + inputs * outputs
        result = work[output_at : output_at + count * outputs]
        _product(result, weights[bias:], work[input_at:], weights[offset:], (count, inputs, outputs), (0, inputs))
        _activate(result, mlp.activations[layer])
        offset, input_at = bias + outputs, output_at
    return input_at


@kernel
def in_layout(mlp: MLPShape, weights: Floats, transposed: bool) -> Floats:
    """The weights with each matrix as `forward` reads it, or `transposed` as `backward` does. It may be no copy."""
    if transposed == mlp.transposed:
        return weights
    result, offset = weights.copy(), 0
    for layer in range(len(mlp.sizes) - 1):
        inputs, outputs = mlp.sizes[layer], mlp.sizes[layer + 1]
        rows, columns = (inputs, outputs) if transposed else (outputs, inputs)
        _transpose_matrix(result[offset:], weights[offset:], rows, columns)
        offset += (inputs + 1) * outputs
    return result


@kernel
def backward(mlp: MLPShape, transposed: Floats, work: Floats, grads: Floats, count: int, gradient: Floats) -> None:
    """Add a tile's share to `gradient`, after `forward` has filled `work`. Call `finish` after the last tile.

    `grads` is a second workspace, with the loss's derivative by each output where `work` has that output.
    With an empty `gradient`, only `grads` is propagated back through the layers.
    """
    offset, output_at = 0, 0
    for layer in range(len(mlp.sizes) - 1):
        offset += (mlp.sizes[layer] + 1) * mlp.sizes[layer + 1]
        output_at += TILE * mlp.sizes[layer]
    ones, zeros = np.ones(1, np.float32), np.zeros(mlp.sizes[1:].max(), np.float32)
    for layer in range(len(mlp.sizes) - 2, -1, -1):
        inputs, outputs = mlp.sizes[layer], mlp.sizes[layer + 1]
        offset, input_at = offset - (inputs + 1) * outputs, output_at - TILE * inputs
        output_grads = grads[output_at:]
        if len(gradient):
            if outputs < min(inputs, _NARROW):
                _add_outer(gradient[offset:], output_grads, work[input_at:], (outputs, count, inputs), outputs)
            else:
                _add_outer(gradient[offset:], work[input_at:], output_grads, (inputs, count, outputs), inputs)
            _add_outer(gradient[offset + inputs * outputs :], ones, output_grads, (1, count, outputs), 0)
        if layer > 0:
            lower = grads[input_at : input_at + count * inputs]
            _product(lower, zeros, output_grads, transposed[offset:], (count, outputs, inputs), (0, outputs))
            _differentiate(lower, work[input_at:], mlp.activations[layer - 1])
        output_at = input_at


@kernel
def finish(mlp: MLPShape, gradient: Floats) -> None:
    """Bring each matrix from the layout in which `backward` summed it to that of the weights."""
    offset = 0
    for layer in range(len(mlp.sizes) - 1):
        inputs, outputs = mlp.sizes[layer], mlp.sizes[layer + 1]
        if (outputs < min(inputs, _NARROW)) != mlp.transposed:
            rows, columns = (inputs, outputs) if mlp.transposed else (outputs, inputs)
            _transpose_matrix(gradient[offset:], gradient[offset : offset + inputs * outputs].copy(), rows, columns)
        offset += (inputs + 1) * outputs


@kernel
def input_grads(mlp: MLPShape, weights: Floats, grads: Floats, result: Floats) -> None:
    """After `backward`, fill `result[rows, last inputs]` with the loss's derivative by those inputs.

    The matrices in `weights` must be `[inputs, outputs]`.
    """
    (count, last), inputs, outputs = result.shape, mlp.sizes[0], mlp.sizes[1]
    transposed, zeros = np.empty(last * outputs, np.float32), np.zeros(last, np.float32)
    _transpose_matrix(transposed, weights[(inputs - last) * outputs :], last, outputs)
    _product(result.reshape(-1), zeros, grads[TILE * inputs :], transposed, (count, outputs, last), (0, outputs))


@inner_kernel
def _transpose_matrix(target: Floats, source: Floats, rows: int, columns: int) -> None:
    for row in range(rows):
        for column in range(columns):
            target[np.uint64(column * rows + row)] = source[np.uint64(row * columns + column)]


@kernel
def evaluate(mlp: MLPShape, weights: Floats, scaling: Floats, observations: Array, rows: Ints) -> Floats:
    """The outputs `[len(rows), outputs]` for `observations[rows]`."""
    width, weights = mlp.sizes[-1], in_layout(mlp, weights, False)
    work, outputs = workspace(mlp), np.empty(len(rows) * width, np.float32)
    for first in range(0, len(rows), TILE):
        tile = rows[first : first + TILE]
        load_rows(mlp, scaling, observations, tile, work)
        result = work[forward(mlp, weights, work, len(tile)) :]
        for index in range(len(tile) * width):
            outputs[first * width + index] = result[index]
    return outputs.reshape(len(rows), width)


@inner_kernel
def _product(out: Floats, start: Floats, a: Floats, b: Floats, shape: Any, strides: Any) -> None:
    multiply_add(out, start, a, b, shape, strides, False)


@inner_kernel
def _add_outer(out: Floats, a: Floats, b: Floats, shape: Any, stride: int) -> None:
    """Add the outer product of each row of `a` with that of `b`."""
    multiply_add(out, out, a, b, shape, (shape[2], stride), True)


@inner_kernel
def _activate(values: Floats, activation: int) -> None:
    if activation == RELU:
        for index in range(len(values)):
            values[index] = max(values[index], np.float32(0))
    elif activation == TANH:
        tanh_in_place(values)


@inner_kernel
def _differentiate(grads: Floats, activated: Floats, activation: int) -> None:
    if activation == RELU:
        for index in range(len(grads)):
            grads[index] = grads[index] if activated[index] > 0 else np.float32(0)
    elif activation == TANH:
        for index in range(len(grads)):
            grads[index] *= np.float32(1) - activated[index] * activated[index]
