"""PPO's losses on an MLP, and their gradients, without torch.

`learners/a2c.py`, `ppo.py` and `mmd.py` define these losses in torch, and tests hold these gradients to autograd's.
Samples that share an observation row share one pass through the network: their gradients are summed at the
outputs, which gives the same gradient for a fraction of the work.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparring.ops.arrays import Array, Floats, Ints
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.mlp import NO_EXTRA, TILE, MLPShape, backward, forward
from sparring.ops.kernels.simd import pointer
from sparring.ops.kernels.surrogate import Surrogate

#: A minibatch is taken in parts whose activations are at most this many numbers, which stay in the outermost cache.
MAX_ACTIVATIONS = 2**19


class Minibatch(NamedTuple):
    rows: Ints  # [distinct rows]
    starts: Ints  # [distinct rows + 1]: rows[i] was seen by samples[starts[i]:starts[i + 1]]
    samples: Ints


def group_by_row(obs_index: Ints, row_count: int, indices: Ints) -> Minibatch:
    """Sort the samples at `indices` by the row of their observation."""
    rows, starts, samples = grouped = np.empty((3, len(indices) + 2), np.int64)
    distinct = _group(
        np.ascontiguousarray(obs_index), np.ascontiguousarray(indices), np.zeros(row_count, np.int32), grouped
    )
    return Minibatch(rows[:distinct], starts[: distinct + 1], samples[:-2])


@inner_kernel
def _group(obs_index: Ints, indices: Ints, zeros: Ints, grouped: Ints) -> int:
    rows, starts, samples = (
        pointer(grouped, 0),
        pointer(grouped, len(indices) + 2),
        pointer(grouped, 2 * len(indices) + 4),
    )
    place, row_of, distinct, start = pointer(zeros, 0), pointer(obs_index, 0), 0, 0
    for sample in indices:
        place[row_of[sample]] += 1
    for row in range(len(zeros)):
        count = place[row]
        rows[distinct], starts[distinct], place[row] = row, start, start
        distinct, start = distinct + (count > 0), start + count
    starts[distinct] = start
    for sample in indices:
        samples[place[row_of[sample]]] = sample
        place[row_of[sample]] += 1
    return distinct


def actor_gradient(mlp: MLPShape, weights: Floats, scaling: Floats, loss: Surrogate, batch: Minibatch) -> Floats:
    """The gradient of `loss`, which then holds the metrics."""
    gradient = np.zeros(len(weights), np.float32)
    for part in _parts(mlp, batch):
        outputs, activations = forward(mlp, weights, scaling, loss.data.observations, part.rows, keep=True)
        backward(mlp, weights, activations, loss.output_grads(outputs, *part, gradient[mlp.count :]), gradient)
    return gradient


def critic_gradient(
    mlp: MLPShape,
    weights: Floats,
    scaling: Floats,
    inputs: Array,
    target: Floats,
    batch: Minibatch,
    extra: Floats = NO_EXTRA,
) -> tuple[Floats, float]:
    """The gradient of half the mean squared error, and that loss. The network reads `extra` after the `inputs`."""
    gradient, loss = np.zeros(len(weights), np.float32), 0.0
    for part in _parts(mlp, batch):
        outputs, activations = forward(mlp, weights, scaling, inputs, part.rows, extra, keep=True)
        loss += _value_grads(outputs, target, part.starts, part.samples)
        backward(mlp, weights, activations, outputs, gradient)
    return gradient, loss


def _parts(mlp: MLPShape, batch: Minibatch) -> Iterator[Minibatch]:
    size = TILE * max(4, MAX_ACTIVATIONS // mlp.tile_size)
    for first in range(0, len(batch.rows), size):
        yield Minibatch(batch.rows[first : first + size], batch.starts[first : first + size + 1], batch.samples)


@inner_kernel
def _value_grads(outputs: Floats, target: Floats, starts: Ints, samples: Ints) -> float:
    """Replace each row's value with the loss's derivative by it, and return these rows' share of the loss."""
    values, share, loss = pointer(outputs, 0), 1 / len(samples), 0.0
    for row in range(len(outputs)):
        grad = 0.0
        for position in range(starts[row], starts[row + 1]):
            error = values[row] - target[samples[position]]
            grad += error
            loss += error * error
        values[row] = share * grad
    return 0.5 * share * loss
