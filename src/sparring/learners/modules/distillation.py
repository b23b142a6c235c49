"""Training a network to give known probabilities, by minimising the cross-entropy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sparring.lazy import torch
from sparring.learners.modules.trainable_net import WeightMode, gradient_step, policy_net
from sparring.ops.arrays import Floats, Ints
from sparring.policies.network import Network
from sparring.policies.table import Table
from sparring.policies.torch_view import ObsBatch

BATCH_SIZE, LEARNING_RATE, MAX_GRAD_NORM = 256, 3e-3, 1.0
#: A network that will go on learning gets this many updates, and this share of uniform play, so that it still explores.
WARM_START_UPDATES, WARM_START_SMOOTHING = 1000, 0.02


class Examples(NamedTuple):
    #: The observations that lead to each example, as `[step * BATCH_SIZE]`. A model with no memory needs one step.
    rows: ObsBatch
    steps: Ints  # [example]: the step at which it is reached
    probabilities: Floats  # [example, choice]


def fit_probabilities(
    network: Network, draw: Callable[[], Examples], updates: int, report: Callable[[int], object] = id
) -> None:
    net, sizes = policy_net(network, fused=True), np.diff(network.spaces.actions.head.edges).tolist()
    for update in range(updates):
        rows, steps, probabilities = draw()
        last = steps * BATCH_SIZE + np.arange(BATCH_SIZE)
        outputs = net.view(WeightMode.ONLINE).step(rows, network.scaling(), len(rows.masks) // BATCH_SIZE)[0]
        logits = outputs[torch.from_numpy(last)].masked_fill(~torch.from_numpy(rows.masks[last]), -1e9)
        log_probs = torch.cat([part.log_softmax(1) for part in logits.split(sizes, 1)], 1)
        loss = -(torch.from_numpy(probabilities) * log_probs).sum(1).mean()
        gradient_step(loss, [net], LEARNING_RATE * (1 + math.cos(math.pi * update / updates)) / 2, MAX_GRAD_NORM)
        report(update)


def fit_tables(network: Network, tables: Sequence[Table], rng: np.random.Generator) -> None:
    """Fit a network to the rows of its seats' tables, all alike. It needs no game, which may have changed since."""
    codec, actions = network.spaces.observations, network.spaces.actions
    seats = [seat for seat in network.seats if len(tables[seat].probabilities)]

    def draw() -> Examples:
        table = tables[seat := int(rng.choice(seats))]
        rows = views = rng.integers(len(table.probabilities), size=BATCH_SIZE)
        if table.links is not None and table.rows is not None:
            rows, views = table.rows[rows], table.links[rows, 2]
        joint = (1 - WARM_START_SMOOTHING) * table.probabilities[rows] + WARM_START_SMOOTHING / len(
            actions.combinations
        )
        observations = table.views[views, : codec.size].astype(codec.dtype)
        targets = actions.marginals(joint).astype(np.float32)
        return Examples(network.rows(observations, seat=seat), np.zeros(BATCH_SIZE, np.int64), targets)

    fit_probabilities(network, draw, WARM_START_UPDATES if seats else 0)
