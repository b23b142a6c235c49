"""Dividing an on-policy batch into minibatches, and a minibatch among a learner's replicas."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sparring.ops import devices
from sparring.ops.arrays import Ints
from sparring.ops.kernels.fused_ppo import Minibatch, group_by_row
from sparring.policies import placement


def shuffled(count: int, options: Any, rng: np.random.Generator) -> list[Ints]:
    """The indices of each of `options.minibatches`, for all `options.epochs` over `count` samples."""
    if min(options.minibatches, count) == 1:
        return [np.arange(count)] * options.epochs
    return split([rng.permutation(count) for _ in range(options.epochs)], options.minibatches)


def split(orders: Sequence[Ints], parts: int) -> list[Ints]:
    count = len(orders[0])
    edges = [count * part // min(parts, count) for part in range(min(parts, count) + 1)]
    return [order[first:end] for order in orders for first, end in pairwise(edges)]


def grouped(obs_index: Ints, rows: int, minibatches: Sequence[Ints]) -> list[Minibatch]:
    """Group each minibatch's samples by their observation. A minibatch that is repeated is grouped only once."""
    if devices.current() != devices.CPU:
        # Only the CPU's kernels read the groups.
        return [Minibatch(indices[:0], indices[:0], indices) for indices in minibatches]
    distinct = {id(indices): indices for indices in minibatches}
    groups = {key: group_by_row(obs_index, rows, indices) for key, indices in distinct.items()}
    return [groups[id(indices)] for indices in minibatches]


def shares(minibatches: Sequence[Minibatch], obs_index: Ints) -> Iterator[Minibatch]:
    """Yield this replica's share of each minibatch that is not empty. Take the optimiser's step before the next."""
    replicas = placement.replicas()
    for minibatch in minibatches:
        if not len(minibatch.samples):
            continue
        if replicas.count == 1:
            yield minibatch
            continue
        with replicas.share(len(minibatch.samples)) as part:
            yield grouped(obs_index, int(obs_index.max()) + 1, [minibatch.samples[part]])[0]
