"""An MLP's passes over every row of a batch, and input scaling, in the form that torch's callers need."""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Array, Floats
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.mlp import MLPShape, backward, forward, readable
from sparring.ops.kernels.simd import pointer
from sparring.ops.kernels.simd_layers import scale_row

backward_pass = backward


def forward_pass(
    mlp: MLPShape, weights: Floats, scaling: Floats, observations: Array, extra: Floats, keep: bool
) -> tuple[Floats, Floats]:
    """Return the outputs `[row, output]` for scaled observations followed by `extra`, and the activations if `keep`."""
    return forward(mlp, weights, scaling, observations, np.arange(len(observations)), extra, keep)


def scaled(bound: float, scaling: Floats, observations: Array) -> Floats:
    """Scale the inputs of a network that runs in torch, in one pass where NumPy would take three."""
    inputs = np.empty(observations.shape, np.float32)
    _scale(float(bound), np.ascontiguousarray(scaling), readable(observations), inputs)
    return inputs


@inner_kernel
def _scale(bound: float, scaling: Floats, observations: Array, inputs: Floats) -> None:
    rows, size = inputs.shape
    pair = pointer(scaling, 0), pointer(scaling, scaling.shape[1])
    for row in range(rows):
        source = pointer(observations, row * size)
        scale_row(pointer(inputs, row * size), source, pair, size, bound, source)
