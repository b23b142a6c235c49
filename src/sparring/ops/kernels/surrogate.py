"""The derivative of the on-policy losses by a network's outputs: a clipped surrogate, less an entropy bonus."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.distributions import HALF_LOG_TAU
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.elementary import exp, log
from sparring.ops.kernels.simd import clamp, pointer

_F: Any = np.float32
_ILLEGAL = _F(-1e30)


class Samples(NamedTuple):
    observations: Array  # [rows, features]
    masks: Bools  # [rows, logits]
    action: Floats  # [samples, parts + continuous], in the network's units
    log_prob: Floats  # [samples], when the action was taken
    advantage: Floats  # [samples]


class SurrogateTerms(NamedTuple):
    """The weights that make the loss that of A2C, PPO or MMD."""

    entropy: float
    clip: float = math.inf
    #: Of a penalty on the divergence from the policy that acted.
    proximity: float = 0.0
    #: Of a bonus of the sum of the legal choices' log-probabilities.
    barrier: float = 0.0


class Surrogate:
    """The mean loss of one minibatch, which may be given in several parts."""

    def __init__(self, edges: Ints, log_std: Floats, data: Samples, terms: SurrogateTerms) -> None:
        self._edges, self._log_std, self.data, self._terms = (
            edges,
            log_std,
            data,
            SurrogateTerms._make(map(float, terms)),
        )
        #: The loss without the bonuses and the penalty, the entropy, the KL divergence, and the share that is clipped.
        self.metrics = np.zeros(4)

    def output_grads(self, outputs: Floats, rows: Ints, starts: Ints, samples: Ints, log_std_grads: Floats) -> Floats:
        """Overwrite `outputs[row, output]` with their gradients, and add to `log_std_grads`.

        `samples` is the whole minibatch. `samples[starts[i]:starts[i + 1]]` saw `rows[i]`, and may be none.
        """
        edges, log_std, data, taken = self._edges, self._log_std, self.data, samples[starts[0] : starts[-1]]
        # These are [choice, row], so that the inner loops run over the rows.
        by_choice, by_row = np.empty((2, edges[-1], len(rows)), np.float32), np.empty((4, len(rows)), np.float32)
        by_sample, seen = np.empty((4, len(taken)), np.float32), (starts, taken, data.action, outputs)
        _log_softmax(edges, outputs, data.masks, rows, by_choice, by_row)
        _choice_log_ratios(edges, starts, taken, data.action, by_choice, data.log_prob, data.advantage, by_sample)
        if len(log_std):
            precision, log_normaliser = np.exp(-log_std), float(log_std.sum()) + len(log_std) * HALF_LOG_TAU
            _add_log_densities(*seen, precision, log_normaliser, by_sample[0])
        _choice_grads(edges, *seen, by_choice, by_row, by_sample, *self._terms, 1 / len(samples), self.metrics)
        if len(log_std):
            _mean_grads(*seen, precision, by_sample[1], log_std_grads)
            log_std_grads -= self._terms.entropy * len(taken) / len(samples)
            self.metrics[1] += (log_normaliser + 0.5 * len(log_std)) * len(taken) / len(samples)
        return outputs


@inner_kernel
def _log_softmax(edges: Ints, outputs: Floats, masks: Bools, rows: Ints, by_choice: Floats, by_row: Floats) -> None:
    """Write the log-probabilities, of which an illegal choice's is hugely negative, and then the probabilities."""
    (count, width), choices = outputs.shape, by_choice.shape[1]
    top, total, row_of = pointer(by_row, 0), pointer(by_row, count), pointer(rows, 0)
    for part in range(len(edges) - 1):
        first, end = edges[part], edges[part + 1]
        for row in range(count):
            top[row], total[row] = _ILLEGAL, 0
        for choice in range(first, end):
            logit, output, legal = pointer(by_choice, choice * count), pointer(outputs, choice), pointer(masks, choice)
            for row in range(count):
                logit[row] = value = output[row * width] if legal[row_of[row] * masks.shape[1]] else _ILLEGAL
                top[row] = value if value > top[row] else top[row]
        for choice in range(first, end):
            logit, prob = pointer(by_choice, choice * count), pointer(by_choice, (choices + choice) * count)
            for row in range(count):
                prob[row] = value = exp(logit[row] - top[row]) * _F(logit[row] - top[row] > _ILLEGAL / 2)
                total[row] += value
        for row in range(count):
            top[row], total[row] = top[row] + log(total[row]), _F(1) / total[row]
        for choice in range(first, end):
            logit, prob = pointer(by_choice, choice * count), pointer(by_choice, (choices + choice) * count)
            for row in range(count):
                logit[row], prob[row] = logit[row] - top[row], prob[row] * total[row]


@inner_kernel
def _choice_log_ratios(
    edges: Ints,
    starts: Ints,
    samples: Ints,
    actions: Floats,
    by_choice: Floats,
    old_log_prob: Floats,
    advantage: Floats,
    by_sample: Floats,
) -> None:
    """Write each sample's log-probability of its choices less the recorded one, and then its advantage."""
    log_ratio, gathered, count = pointer(by_sample, 0), pointer(by_sample, len(samples)), by_choice.shape[2]
    for index, sample in enumerate(samples):
        log_ratio[index], gathered[index] = -pointer(old_log_prob, sample)[0], pointer(advantage, sample)[0]
    for part in range(len(edges) - 1):
        log_probs, action, row = pointer(by_choice, edges[part] * count), pointer(actions, part), 0
        ends, first = pointer(starts, 1), starts[0]
        for index, sample in enumerate(samples):
            while first + index >= ends[row]:
                row += 1
            log_ratio[index] += log_probs[np.int64(action[sample * actions.shape[1]]) * count + row]


@inner_kernel
def _choice_grads(
    edges: Ints,
    starts: Ints,
    samples: Ints,
    actions: Floats,
    outputs: Floats,
    by_choice: Floats,
    by_row: Floats,
    by_sample: Floats,
    entropy_weight: float,
    clip: float,
    proximity: float,
    barrier: float,
    share: float,
    metrics: Floats,
) -> None:
    """Replace the logits with their gradients, and the advantages with those of the samples' log-probabilities."""
    (count, width), choices, size = outputs.shape, by_choice.shape[1], len(samples)
    log_ratio, sample_grads = pointer(by_sample, 0), pointer(by_sample, size)
    ratios, gains = pointer(by_sample, 2 * size), pointer(by_sample, 3 * size)
    low, high = _F(1 - clip), _F(1 + clip)
    for index in range(size):
        ratios[index] = ratio = exp(log_ratio[index])
        unclipped = ratio * sample_grads[index]
        gains[index] = gain = clamp(unclipped, _F(-np.inf), clamp(ratio, low, high) * sample_grads[index])
        sample_grads[index] = _F(share) * (_F(proximity) * ratio * log_ratio[index] - gain * _F(gain == unclipped))

    shares, row_grads = pointer(by_row, 0), pointer(by_row, count)
    entropy, legal, row = pointer(by_row, 2 * count), pointer(by_row, 3 * count), 0
    ends, first = pointer(starts, 1), starts[0]
    for index in range(count):
        shares[index], row_grads[index] = _F(share) * _F(np.int32(ends[index] - ends[index - 1])), 0
    loss, total_entropy, kl, clipped = 0.0, 0.0, 0.0, 0
    for index in range(size):
        while first + index >= ends[row]:
            row += 1
        row_grads[row] += sample_grads[index]
        loss, kl = loss - gains[index], kl + (ratios[index] - _F(1) - log_ratio[index])
        clipped += (ratios[index] < low) | (ratios[index] > high)

    for part in range(len(edges) - 1):
        for row in range(count):
            entropy[row], legal[row] = 0, 0
        for choice in range(edges[part], edges[part + 1]):
            log_prob, prob = pointer(by_choice, choice * count), pointer(by_choice, (choices + choice) * count)
            for row in range(count):
                entropy[row], legal[row] = entropy[row] - prob[row] * log_prob[row], legal[row] + _F(prob[row] > 0)
        for choice in range(edges[part], edges[part + 1]):
            log_prob, prob = pointer(by_choice, choice * count), pointer(by_choice, (choices + choice) * count)
            for row in range(count):
                bonus = _F(entropy_weight) * prob[row] * (log_prob[row] + entropy[row])
                push = _F(barrier) * (legal[row] * prob[row] - _F(prob[row] > 0))
                grad = shares[row] * (bonus + push) - row_grads[row] * prob[row]
                # A tiny gradient would become subnormal, which is very slow.
                prob[row] = _F(0) if abs(grad) < _F(1e-23) else grad
            grads = pointer(outputs, choice)
            for row in range(count):
                grads[row * width] = prob[row]
        grads, action, row = pointer(outputs, edges[part]), pointer(actions, part), 0
        for index, sample in enumerate(samples):
            while first + index >= ends[row]:
                row += 1
            grads[row * width + np.int64(action[sample * actions.shape[1]])] += sample_grads[index]
            total_entropy += entropy[row]
    for index, total in enumerate((loss, total_entropy, kl, np.float64(clipped))):
        metrics[index] += share * total


@inner_kernel
def _add_log_densities(
    starts: Ints,
    samples: Ints,
    actions: Floats,
    outputs: Floats,
    precision: Floats,
    log_normaliser: float,
    log_ratio: Floats,
) -> None:
    size = len(precision)
    for row in range(len(outputs)):
        mean = pointer(outputs, (row + 1) * outputs.shape[1] - size)
        for index in range(starts[row] - starts[0], starts[row + 1] - starts[0]):
            action, total = pointer(actions, (samples[index] + 1) * actions.shape[1] - size), _F(log_normaliser)
            for dim in range(size):
                noise = (action[dim] - mean[dim]) * precision[dim]
                total += _F(0.5) * noise * noise
            log_ratio[index] -= total


@inner_kernel
def _mean_grads(
    starts: Ints,
    samples: Ints,
    actions: Floats,
    outputs: Floats,
    precision: Floats,
    sample_grads: Floats,
    log_std_grads: Floats,
) -> None:
    """Replace the means of the continuous actions with their gradients."""
    size = len(precision)
    for dim in range(size):
        total = 0.0
        for row in range(len(outputs)):
            mean, grad = pointer(outputs, (row + 1) * outputs.shape[1] - size + dim), _F(0)
            for index in range(starts[row] - starts[0], starts[row + 1] - starts[0]):
                noise = (actions[samples[index], dim - size] - mean[0]) * precision[dim]
                grad += sample_grads[index] * noise
                total += sample_grads[index] * (noise * noise - _F(1))
            mean[0] = grad * precision[dim]
        log_std_grads[dim] += total
