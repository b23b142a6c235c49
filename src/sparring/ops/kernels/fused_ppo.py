"""PPO's losses on an MLP, with the forward pass, the loss and the backward pass fused tile by tile.

`learners/a2c.py`, `ppo.py` and `mmd.py` define these losses in torch, and tests hold these gradients to autograd's.
Samples that share an observation row share one pass through the network: their gradients are summed at the
outputs, which gives the same gradient for a fraction of the work.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.distributions import HALF_LOG_TAU
from sparring.ops.jit import inner_kernel, kernel
from sparring.ops.kernels.elementary import exp, log
from sparring.ops.kernels.mlp import TILE, MLPShape, backward, finish, forward, in_layout, load_rows, workspace
from sparring.ops.kernels.simd import clamp

# An unsigned index spares a loop the check for a negative one.
_U = np.uint64
_F: Any = np.float32
_ILLEGAL = _F(-1e30)


class Samples(NamedTuple):
    observations: Array  # [rows, features]
    masks: Bools  # [rows, logits]
    action: Floats  # [samples, parts + continuous], in the network's units
    log_prob: Floats  # [samples], when the action was taken
    advantage: Floats  # [samples]


class Minibatch(NamedTuple):
    rows: Ints  # [distinct rows]
    starts: Ints  # [distinct rows + 1]: rows[i] was seen by samples[starts[i]:starts[i + 1]]
    samples: Ints


@kernel
def group_by_row(obs_index: Ints, row_count: int, indices: Ints) -> Minibatch:
    """Sort the samples at `indices` by the row of their observation."""
    place = np.zeros(row_count, np.int64)
    for sample in indices:
        place[obs_index[sample]] += 1
    rows, starts = np.empty(len(indices) + 1, np.int64), np.zeros(len(indices) + 2, np.int64)
    distinct = 0
    for row in range(row_count):
        rows[distinct], count = row, place[row]
        place[row] = starts[distinct]
        starts[distinct + 1] = starts[distinct] + count
        distinct += count > 0
    samples = np.empty(len(indices), np.int64)
    for sample in indices:
        samples[place[obs_index[sample]]] = sample
        place[obs_index[sample]] += 1
    return Minibatch(rows[:distinct], starts[: distinct + 1], samples)


@kernel
def actor_gradient(
    mlp: MLPShape,
    weights: Floats,
    scaling: Floats,
    edges: Ints,
    data: Samples,
    batch: Minibatch,
    entropy_weight: float,
    clip: float,
    proximity: float,
    barrier: float,
) -> tuple[Floats, Floats]:
    """The gradient of the clipped surrogate less the entropy bonus, and `[loss, entropy, kl, clipped]`.

    `proximity` weighs a penalty on the divergence from the policy that acted, and `barrier` a bonus of the sum of the
    legal choices' log-probabilities. The reported loss leaves both out.
    """
    logits, width = edges[-1], mlp.sizes[-1]
    log_std = weights[len(weights) - (width - logits) :]
    gradient = np.zeros(len(weights), np.float32)
    weights, transposed = in_layout(mlp, weights, False), in_layout(mlp, weights, True)
    work, grads = workspace(mlp), workspace(mlp)
    # These arrays are [output, row of the tile], so that the loss's inner loops run over the rows.
    outputs, output_grads = np.empty((width, TILE), _F), np.empty((width, TILE), _F)
    probs = np.empty((logits, TILE), _F)
    by_row, by_sample = np.empty((4, TILE), _F), np.empty((3, len(batch.samples)), _F)
    column_of, precision = np.empty(len(batch.samples), np.uint32), np.exp(-log_std)
    log_normaliser = _F(log_std.sum() + len(log_std) * HALF_LOG_TAU)
    log_std_grads, entropy, share = np.zeros(len(log_std)), 0.0, _F(1 / len(batch.samples))

    for first in range(0, len(batch.rows), TILE):
        rows, starts = batch.rows[first : first + TILE], batch.starts[first : first + TILE + 1]
        load_rows(mlp, scaling, data.observations, rows, work)
        at = forward(mlp, weights, work, len(rows))
        _transpose_outputs(work[at:], data.masks, rows, starts, outputs, by_row[0], column_of)
        entropy += _softmax(edges, outputs, len(rows), _F(entropy_weight), probs, output_grads, by_row)
        span = slice(starts[0], starts[-1])
        samples, columns = batch.samples[span], column_of[span]
        log_ratio, ratio, sample_grads = by_sample[0][span], by_sample[1][span], by_sample[2][span]
        _log_ratios(edges, outputs, precision, log_normaliser, data, samples, columns, log_ratio, sample_grads)
        _log_prob_grads(log_ratio, _F(clip), _F(proximity), ratio, sample_grads)
        _add_sample_grads(
            edges,
            outputs,
            precision,
            data.action,
            samples,
            columns,
            sample_grads,
            output_grads,
            by_row[0],
            log_std_grads,
        )
        if barrier:
            _add_barrier(edges, data.masks, rows, starts, _F(barrier), probs, output_grads)
        _finish_grads(output_grads, probs, by_row[0], len(rows), share, grads[at:])
        backward(mlp, transposed, work, grads, len(rows), gradient)
    finish(mlp, gradient)

    loss, kl, clipped = 0.0, 0.0, 0
    for position in range(len(batch.samples)):
        sample_ratio, advantage = by_sample[1, position], data.advantage[batch.samples[position]]
        loss -= min(sample_ratio * advantage, clamp(sample_ratio, _F(1 - clip), _F(1 + clip)) * advantage)
        kl += sample_ratio - _F(1) - by_sample[0, position]
        clipped += abs(sample_ratio - _F(1)) > clip
    for dim in range(len(log_std)):
        gradient[len(weights) - len(log_std) + dim] = share * log_std_grads[dim] - entropy_weight
    entropy = share * entropy + log_normaliser + 0.5 * len(log_std)
    return gradient, np.array([share * loss, entropy, share * kl, share * clipped])


@inner_kernel
def _transpose_outputs(
    values: Floats, masks: Bools, rows: Ints, starts: Ints, outputs: Floats, counts: Floats, column_of: Array
) -> None:
    """Transpose a tile's outputs, with illegal logits far below the rest. Note each row's samples."""
    width, logits = _U(len(outputs)), _U(masks.shape[1])
    for output in range(width):
        for column in range(_U(len(rows))):
            legal = output >= logits or masks[_U(rows[column]), output]
            outputs[output, column] = values[column * width + output] if legal else _ILLEGAL
    for column in range(len(rows)):
        counts[column] = starts[column + 1] - starts[column]
        column_of[_U(starts[column])] = column
    if starts[-1] - starts[0] > len(rows):
        for column in range(len(rows)):
            column_of[starts[column] : starts[column + 1]] = column


@inner_kernel
def _softmax(
    edges: Ints, outputs: Floats, count: int, weight: float, probs: Floats, output_grads: Floats, by_row: Floats
) -> float:
    """Turn logits into log-probabilities, and write the entropy bonus's gradients. Returns the total entropy."""
    counts, top, total, entropy, result = by_row[0], by_row[1], by_row[2], by_row[3], 0.0
    for part in range(len(edges) - 1):
        for column in range(count):
            top[column], total[column], entropy[column] = _ILLEGAL, 0, 0
        for action in range(edges[part], edges[part + 1]):
            logit = outputs[action]
            for column in range(count):
                top[column] = clamp(top[column], logit[column], _F(np.inf))
        for action in range(edges[part], edges[part + 1]):
            logit, prob = outputs[action], probs[action]
            for column in range(count):
                prob[column] = exp(logit[column] - top[column]) * _F(logit[column] > _ILLEGAL)
                total[column] += prob[column]
        for column in range(count):
            top[column] += log(total[column])
            total[column] = _F(1) / total[column]
        for action in range(edges[part], edges[part + 1]):
            logit, prob = outputs[action], probs[action]
            for column in range(count):
                logit[column] -= top[column]
                prob[column] *= total[column]
            for column in range(count):
                entropy[column] -= prob[column] * logit[column]
        for action in range(edges[part], edges[part + 1]):
            logit, prob, grads = outputs[action], probs[action], output_grads[action]
            for column in range(count):
                grads[column] = weight * counts[column] * prob[column] * (logit[column] + entropy[column])
        for column in range(count):
            result += counts[column] * entropy[column]
    output_grads[edges[-1] :] = 0
    return result


@inner_kernel
def _log_ratios(
    edges: Ints,
    outputs: Floats,
    precision: Floats,
    log_normaliser: float,
    data: Samples,
    samples: Ints,
    columns: Array,
    log_ratio: Floats,
    advantage: Floats,
) -> None:
    """Write each sample's current log-probability less its recorded one, and gather the advantages."""
    parts, action = len(edges) - 1, data.action
    for index in range(len(samples)):
        log_ratio[index] = -log_normaliser - data.log_prob[_U(samples[index])]
        advantage[index] = data.advantage[_U(samples[index])]
    for part in range(parts):
        logits = outputs[edges[part] :]
        for index in range(len(samples)):
            log_ratio[index] += logits[np.uint32(action[_U(samples[index]), part]), columns[index]]
    for dim in range(len(precision)):
        mean = outputs[edges[parts] + dim]
        for index in range(len(samples)):
            noise = (action[_U(samples[index]), parts + dim] - mean[columns[index]]) * precision[dim]
            log_ratio[index] -= _F(0.5) * noise * noise


@inner_kernel
def _log_prob_grads(log_ratio: Floats, clip: float, proximity: float, ratio: Floats, sample_grads: Floats) -> None:
    """Replace the advantages in `sample_grads` with the loss's derivative by each sample's log-probability."""
    for index in range(len(sample_grads)):
        ratio[index] = sample_ratio = exp(log_ratio[index])
        unclipped = sample_ratio * sample_grads[index]
        clipped = clamp(sample_ratio, _F(1) - clip, _F(1) + clip) * sample_grads[index]
        surrogate_grad = _F(0) if unclipped > clipped else unclipped
        sample_grads[index] = proximity * sample_ratio * log_ratio[index] - surrogate_grad


@inner_kernel
def _add_sample_grads(
    edges: Ints,
    outputs: Floats,
    precision: Floats,
    action: Floats,
    samples: Ints,
    columns: Array,
    sample_grads: Floats,
    output_grads: Floats,
    row_grads: Floats,
    log_std_grads: Floats,
) -> None:
    """Add each sample's gradient to the outputs of its action, and sum each row's samples in `row_grads`."""
    parts = len(edges) - 1
    row_grads[:] = 0
    for index in range(len(samples)):
        row_grads[columns[index]] += sample_grads[index]
    for part in range(parts):
        grads = output_grads[edges[part] :]
        for index in range(len(samples)):
            grads[np.uint32(action[_U(samples[index]), part]), columns[index]] += sample_grads[index]
    for dim in range(len(precision)):
        mean, grads, total = outputs[edges[parts] + dim], output_grads[edges[parts] + dim :], 0.0
        for index in range(len(samples)):
            noise = (action[_U(samples[index]), parts + dim] - mean[columns[index]]) * precision[dim]
            grads[0, columns[index]] += sample_grads[index] * noise * precision[dim]
            total += sample_grads[index] * (noise * noise - _F(1))
        log_std_grads[dim] += total


@inner_kernel
def _add_barrier(
    edges: Ints, masks: Bools, rows: Ints, starts: Ints, weight: float, probs: Floats, output_grads: Floats
) -> None:
    for column in range(len(rows)):
        mask, row_weight = masks[rows[column]], weight * _F(starts[column + 1] - starts[column])
        for part in range(len(edges) - 1):
            legal = _F(mask[edges[part] : edges[part + 1]].sum())
            for action in range(edges[part], edges[part + 1]):
                output_grads[action, column] += row_weight * (legal * probs[action, column] - _F(mask[action]))


@inner_kernel
def _finish_grads(
    output_grads: Floats, probs: Floats, row_grads: Floats, count: int, share: float, values: Floats
) -> None:
    """Finish the softmax's gradients, and transpose them back. Tiny ones are dropped before they become subnormal."""
    for action in range(len(probs)):
        grads, prob = output_grads[action], probs[action]
        for column in range(count):
            grads[column] -= row_grads[column] * prob[column]
    width = _U(len(output_grads))
    for output in range(width):
        grads = output_grads[output]
        for column in range(count):
            grads[column] = _F(0) if abs(grads[column]) < _F(1e-20) else share * grads[column]
        for column in range(_U(count)):
            values[column * width + output] = grads[column]


@kernel
def critic_gradient(
    mlp: MLPShape, weights: Floats, scaling: Floats, inputs: Array, target: Floats, batch: Minibatch
) -> tuple[Floats, float]:
    """The gradient of half the mean squared error, and that loss. `inputs[rows, features]` need not be the actor's."""
    share, loss = 1 / len(batch.samples), 0.0
    gradient = np.zeros(len(weights), np.float32)
    weights, transposed = in_layout(mlp, weights, False), in_layout(mlp, weights, True)
    work, grads = workspace(mlp), workspace(mlp)
    for first in range(0, len(batch.rows), TILE):
        tile = batch.rows[first : first + TILE]
        load_rows(mlp, scaling, inputs, tile, work)
        outputs = forward(mlp, weights, work, len(tile))
        for index in range(len(tile)):
            row_grad = 0.0
            for position in range(batch.starts[first + index], batch.starts[first + index + 1]):
                error = work[outputs + index] - target[_U(batch.samples[position])]
                row_grad += error
                loss += 0.5 * error * error
            grads[outputs + index] = share * row_grad
        backward(mlp, transposed, work, grads, len(tile), gradient)
    finish(mlp, gradient)
    return gradient, share * loss
