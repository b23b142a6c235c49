"""Kernels that handle a whole batch in one call, for torch: an MLP's forward and backward pass, and input scaling."""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Array, Floats
from sparring.ops.jit import inner_kernel, kernel
from sparring.ops.kernels.mlp import (
    TILE,
    MLPShape,
    backward,
    finish,
    forward,
    in_layout,
    input_grads,
    scale,
    workspace,
    workspaces,
)
from sparring.ops.kernels.simd import copy_row


@kernel
def forward_pass(
    mlp: MLPShape, weights: Floats, scaling: Floats, observations: Array, extra: Floats, keep: bool
) -> tuple[Floats, Floats]:
    """Return the outputs `[row, output]` for scaled observations followed by `extra`, and the activations if `keep`."""
    count, width, weights = len(observations), mlp.sizes[-1], in_layout(mlp, weights, False)
    activations, outputs = workspaces(mlp, -(-count // TILE) if keep else 1), np.empty(count * width, np.float32)
    for first in range(0, count, TILE):
        work, end = activations[first // TILE if keep else 0], min(count, first + TILE)
        _load(mlp, scaling, observations[first:end], extra[first:end], work)
        offset = forward(mlp, weights, work, end - first)
        copy_row(outputs[first * width : end * width], work[offset:])
    return outputs.reshape(count, width), activations


@kernel
def backward_pass(
    mlp: MLPShape, weights: Floats, activations: Floats, output_grads: Floats, gradient: Floats, last: int
) -> Floats:
    """Add to `gradient`, unless it is empty. Returns the gradients `[row, last]` of the last inputs."""
    count, width = output_grads.shape
    transposed, grads, summed = in_layout(mlp, weights, True), workspace(mlp), np.zeros(len(gradient), np.float32)
    if last:
        weights = in_layout(mlp, weights, False)
    offset, last_grads = len(grads) - TILE * width, np.empty((count, last), np.float32)
    for first in range(0, count, TILE):
        end = min(count, first + TILE)
        copy_row(grads[offset : offset + (end - first) * width], output_grads[first:end])
        backward(mlp, transposed, activations[first // TILE], grads, end - first, summed)
        if last:
            input_grads(mlp, weights, grads, last_grads[first:end])
    if len(gradient):
        finish(mlp, summed)
    for index in range(len(gradient)):
        gradient[index] += summed[index]
    return last_grads


@kernel
def scaled(bound: float, scaling: Floats, observations: Array) -> Floats:
    """Scale the inputs of a network that runs in torch, in one pass where NumPy would take three."""
    inputs, clip = np.empty(observations.shape, np.float32), np.float32(bound)
    for row in range(len(observations)):
        for column in range(observations.shape[1]):
            inputs[row, column] = scale(observations[row, column], scaling, column, clip)
    return inputs


@inner_kernel
def _load(mlp: MLPShape, scaling: Floats, observations: Array, extra: Floats, work: Floats) -> None:
    obs_size, clip = observations.shape[1], np.float32(mlp.clip)
    for row in range(len(observations)):
        inputs = work[row * mlp.sizes[0] : (row + 1) * mlp.sizes[0]]
        for column in range(obs_size):
            inputs[column] = scale(observations[row, column], scaling, column, clip)
        copy_row(inputs[obs_size:], extra[row])
