"""The distribution of an action, from a network's outputs.

An action is some categorical parts followed by some continuous values. The outputs hold each part's logits and
then each continuous value's mean. Such a value is Gaussian, in units where its bounds are -1 and 1.

The compiled functions serve acting and the fused update. `log_prob_and_entropy` is the same in torch.
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sparring.lazy import torch
from sparring.ops.arrays import Bools, Floats, Ints
from sparring.ops.devices import to_tensor
from sparring.ops.jit import inner_kernel
from sparring.ops.seeding import normal, uniform

HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)
#: What tanh is applied to, to bound a continuous value. A value that is still out of bounds is clipped.
SQUASHES = ("nothing", "mean", "sample")
_MEAN, _SAMPLE = 1, 2


class ActionLayout(NamedTuple):
    edges: Ints  # [parts + 1]: part p's logits are outputs[edges[p]:edges[p + 1]]
    centre: Floats  # [continuous]: the action that an output of 0 stands for
    reach: Floats  # [continuous]: how far the action moves when the output moves by 1
    bounded: Bools  # [continuous]


@inner_kernel
def to_probabilities(edges: Ints, outputs: Floats, masks: Bools, rows: Ints, greedy: bool, epsilon: float) -> None:
    """Turn the logits in `outputs[i]` into probabilities under `masks[rows[i]]`, in place.

    A part is a softmax, or its first largest logit if `greedy`, mixed with `epsilon` of uniform play.
    """
    for index in range(len(rows)):
        row = rows[index]
        for part in range(len(edges) - 1):
            best, legal, total = -1, 0, 0.0
            for action in range(edges[part], edges[part + 1]):
                if masks[row, action]:
                    legal += 1
                    if best < 0 or outputs[index, action] > outputs[index, best]:
                        best = action
            top = outputs[index, best]
            for action in range(edges[part], edges[part + 1]):
                weight = np.float32(action == best)
                if masks[row, action] and not greedy:
                    weight = np.float32(math.exp(outputs[index, action] - top))
                outputs[index, action] = weight
                total += float(weight)
            for action in range(edges[part], edges[part + 1]):
                if masks[row, action]:
                    outputs[index, action] = (1 - epsilon) * outputs[index, action] / total + epsilon / legal


@inner_kernel
def sample_part(probabilities: Floats, row: int, first: int, end: int, draw: float) -> int:
    """The action in `[first, end)` that a uniform `draw` falls on. It never has probability zero."""
    chosen = first
    for action in range(first, end):
        probability = probabilities[row, action]
        chosen = action if draw >= 0 and probability > 0 else chosen
        draw -= probability
    return chosen


@inner_kernel
def sample_real(mean: float, log_std: float, bounded: bool, squash: int, greedy: bool, explore: bool, seed: Any) -> Any:
    """A continuous value in the network's units, and its log-density. `squash` is an index into `SQUASHES`."""
    if explore and bounded:
        return 2 * uniform(seed, 0) - 1, -math.log(2)
    value, log_density = math.tanh(mean) if bounded and squash == _MEAN else np.float64(mean), 0.0
    if explore or not greedy:
        noise = normal(seed, 0)
        value, log_density = value + math.exp(log_std) * noise, -0.5 * noise * noise - log_std - HALF_LOG_TAU
    if bounded and squash == _SAMPLE:
        value = math.tanh(value)
        log_density -= math.log(1 - value * value + 1e-12)
    return value, log_density


def sample_parts(edges: Ints, probabilities: Floats, draws: Floats) -> Ints:
    """`[row, part]`: `sample_part` for `probabilities[row, output]` and `draws[row, part]`, on any device."""
    chosen = np.zeros(draws.shape, np.int64, like=probabilities)
    for part, (first, end) in enumerate(pairwise(edges.tolist())):
        shares = probabilities[:, first:end]
        reached = (shares.cumsum(axis=1) - shares <= draws[:, part, None]) & (shares > 0)
        chosen[:, part] = first + (reached * np.arange(end - first)).max(axis=1)
    return chosen


def log_softmax(edges: Ints, outputs: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """`[..., choice]`: each part's log-probabilities. An illegal choice's is hugely negative, but finite."""
    logits = outputs[..., : int(edges[-1])].masked_fill(~masks, -1e30)
    if len(edges) <= 2:
        return logits.log_softmax(-1)
    return torch.cat([part.log_softmax(-1) for part in logits.split(np.diff(edges).tolist(), -1)], -1)


def log_prob_and_entropy(
    edges: Ints, outputs: torch.Tensor, log_std: torch.Tensor, masks: torch.Tensor, actions: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Both results are `[row]`. The continuous values of `actions[row, parts + continuous]` are in network units."""
    parts, logits = len(edges) - 1, int(edges[-1])
    log_p = log_softmax(edges, outputs, masks)
    log_prob = log_p.gather(1, actions[:, :parts].long() + to_tensor(edges[:-1], outputs.device)).sum(-1)
    entropy = -(log_p.exp() * log_p.masked_fill(~masks, 0)).sum(-1)
    if len(log_std):
        noise = (actions[:, parts:] - outputs[:, logits:]) / log_std.exp()
        log_prob = log_prob + (-0.5 * noise.square() - log_std - HALF_LOG_TAU).sum(-1)
        entropy = entropy + (log_std + 0.5 + HALF_LOG_TAU).sum()
    return log_prob, entropy
