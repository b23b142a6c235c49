"""PPO's losses on an MLP, with the forward pass, the loss and the backward pass fused tile by tile.

This is the second writing of the losses in `learners/ppo.py`, and tests hold its gradients to autograd's.
Samples that share an observation row share one pass through the network: their slopes are summed at the
outputs, which gives the same gradient for a fraction of the work.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.distributions import HALF_LOG_TAU
from sparring.ops.jit import kernel
from sparring.ops.mlp import TILE, Mlp, backward, forward, load_rows, transpose, workspace


class Samples(NamedTuple):
    observations: Array  # [rows, features]
    masks: Bools  # [rows, logits]
    seen: Ints  # [samples]: each sample's row
    action: Floats  # [samples, parts + reals], in the network's units
    log_prob: Floats  # [samples], when the action was taken
    advantage: Floats  # [samples]
    target: Floats  # [samples], for the critic


class Minibatch(NamedTuple):
    rows: Ints  # [distinct rows]
    starts: Ints  # [distinct rows + 1]: rows[i] was seen by samples[starts[i]:starts[i + 1]]
    samples: Ints


@kernel
def group_by_row(seen: Ints, row_count: int, chosen: Ints) -> Minibatch:
    """The samples `chosen`, sorted by the row that they saw."""
    place = np.zeros(row_count, np.int64)
    for sample in chosen:
        place[seen[sample]] += 1
    rows, starts = np.empty(len(chosen) + 1, np.int64), np.zeros(len(chosen) + 2, np.int64)
    distinct = 0
    for row in range(row_count):
        rows[distinct], count = row, place[row]
        place[row] = starts[distinct]
        starts[distinct + 1] = starts[distinct] + count
        distinct += count > 0
    samples = np.empty(len(chosen), np.int64)
    for sample in chosen:
        samples[place[seen[sample]]] = sample
        place[seen[sample]] += 1
    return Minibatch(rows[:distinct], starts[: distinct + 1], samples)


@kernel
def actor_gradient(
    mlp: Mlp,
    weights: Floats,
    scaling: Floats,
    edges: Ints,
    data: Samples,
    batch: Minibatch,
    clip: float,
    entropy_weight: float,
) -> tuple[Floats, Floats]:
    """The gradient of the clipped surrogate less the entropy bonus, and `[loss, entropy, kl, clipped]`."""
    parts, logits, width = len(edges) - 1, edges[-1], mlp.sizes[-1]
    reals = width - logits
    log_std = len(weights) - reals
    share = 1 / len(batch.samples)
    gradient, flipped = np.zeros(len(weights), np.float32), transpose(mlp, weights)
    work, slopes = workspace(mlp), workspace(mlp)
    log_p, slope, precision = np.zeros(logits), np.zeros(width), np.empty(reals)
    p, log_std_slope, log_normaliser = np.zeros(logits), np.zeros(reals), 0.0
    for real in range(reals):
        precision[real] = math.exp(-weights[log_std + real])
        log_normaliser += weights[log_std + real] + HALF_LOG_TAU
    loss, entropy, kl, clipped = 0.0, log_normaliser + 0.5 * reals, 0.0, 0.0

    for first in range(0, len(batch.rows), TILE):
        tile = batch.rows[first : first + TILE]
        load_rows(mlp, scaling, data.observations, tile, work)
        outputs = forward(mlp, weights, work, len(tile))
        for index in range(len(tile)):
            row, at = tile[index], outputs + index * width
            start, end = batch.starts[first + index], batch.starts[first + index + 1]

            for part in range(parts):
                top, total, part_entropy = np.float32(-np.inf), np.float32(0), 0.0
                for action in range(edges[part], edges[part + 1]):
                    top = max(top, work[at + action]) if data.masks[row, action] else top
                for action in range(edges[part], edges[part + 1]):
                    weight = np.exp(work[at + action] - top) if data.masks[row, action] else np.float32(0)
                    p[action] = weight
                    total += weight
                log_total = top + np.log(total)
                for action in range(edges[part], edges[part + 1]):
                    p[action] /= total
                    log_p[action] = work[at + action] - log_total
                    part_entropy -= p[action] * log_p[action]
                for action in range(edges[part], edges[part + 1]):
                    slope[action] = entropy_weight * (end - start) * p[action] * (log_p[action] + part_entropy)
                entropy += share * (end - start) * part_entropy
            for real in range(reals):
                slope[logits + real] = 0.0

            pull_on_row = 0.0
            for position in range(start, end):
                sample = batch.samples[position]
                log_ratio = -log_normaliser - data.log_prob[sample]
                for part in range(parts):
                    log_ratio += log_p[edges[part] + np.int64(data.action[sample, part])]
                for real in range(reals):
                    noise = (data.action[sample, parts + real] - work[at + logits + real]) * precision[real]
                    log_ratio -= 0.5 * noise * noise
                ratio, advantage = np.float64(np.exp(np.float32(log_ratio))), data.advantage[sample]
                free, held = ratio * advantage, min(max(ratio, 1 - clip), 1 + clip) * advantage
                loss -= min(free, held)
                kl += ratio - 1 - log_ratio
                clipped += abs(ratio - 1) > clip

                pull = -free if free <= held else 0.0  # the loss's slope by this log-probability
                pull_on_row += pull
                for part in range(parts):
                    slope[edges[part] + np.int64(data.action[sample, part])] += pull
                for real in range(reals):
                    noise = (data.action[sample, parts + real] - work[at + logits + real]) * precision[real]
                    slope[logits + real] += pull * noise * precision[real]
                    log_std_slope[real] += pull * (noise * noise - 1)

            for action in range(logits):
                slope[action] -= pull_on_row * p[action]
            for output in range(width):
                slopes[at + output] = share * slope[output] if abs(slope[output]) > 1e-20 else 0.0
        backward(mlp, flipped, work, slopes, len(tile), gradient)

    for real in range(reals):
        gradient[log_std + real] = share * log_std_slope[real] - entropy_weight
    return gradient, np.array([share * loss, entropy, share * kl, share * clipped])


@kernel
def critic_gradient(
    mlp: Mlp, weights: Floats, scaling: Floats, data: Samples, batch: Minibatch
) -> tuple[Floats, float]:
    """The gradient of half the mean squared error, and that loss."""
    share, loss = 1 / len(batch.samples), 0.0
    gradient, flipped = np.zeros(len(weights), np.float32), transpose(mlp, weights)
    work, slopes = workspace(mlp), workspace(mlp)
    for first in range(0, len(batch.rows), TILE):
        tile = batch.rows[first : first + TILE]
        load_rows(mlp, scaling, data.observations, tile, work)
        outputs = forward(mlp, weights, work, len(tile))
        for index in range(len(tile)):
            slope = 0.0
            for position in range(batch.starts[first + index], batch.starts[first + index + 1]):
                error = work[outputs + index] - data.target[batch.samples[position]]
                slope += error
                loss += 0.5 * error * error
            slopes[outputs + index] = share * slope
        backward(mlp, flipped, work, slopes, len(tile), gradient)
    return gradient, share * loss
