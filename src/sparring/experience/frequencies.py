"""How often each policy took each action in a batch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sparring.envs.actions import ActionCodec
from sparring.experience.trajectory import FIRST, Trajectory
from sparring.ops.arrays import Floats
from sparring.ops.devices import to_host

#: A continuous action is counted in this many equal bins of its range, or of -1 to 1 if it has no bounds.
BINS = 5


class Counts(NamedTuple):
    """The action counts of one group of agents with equal spaces."""

    group: int
    policies: Sequence[str]
    table: Floats  # [policy, bin]: each categorical part's choices, and then each continuous part's bins


def count_actions(batch: Trajectory) -> Iterator[Counts]:
    steps, actions = slice(FIRST, -1), to_host(batch.action)
    used = batch.frames.acting[steps] & ~batch.frames.skipped[FIRST + 1 :, :, None]
    for group_index, group in enumerate(batch.spec.groups):
        codec, acted = group.spaces.actions, np.flatnonzero(used[..., group.slots])
        width, policy = codec.mask_size + BINS * codec.continuous_size, batch.policy[steps, :, group.slots].take(acted)
        rows = codec.standardize(actions[group_index][steps].reshape(-1, codec.size).take(acted, axis=0))
        rows[:, codec.parts :] = ((rows[:, codec.parts :] + 1) / 2 * BINS).clip(0, BINS - 1)
        first_bins = np.append(codec.head.edges[:-1], codec.mask_size + BINS * np.arange(codec.continuous_size))
        played = np.bincount(policy) > 0
        cells = (np.cumsum(played) - 1)[policy, None] * width + first_bins + rows.astype(np.int64)
        table = np.bincount(cells.ravel(), minlength=played.sum() * width).reshape(-1, width)
        names = [batch.policies[index] for index in np.flatnonzero(played).tolist()]
        yield Counts(group_index, names, table.astype(np.float32))


def bin_names(codec: ActionCodec) -> list[str]:
    """Name the bins. If an action has several parts, each name begins with the index of its part."""
    lowest = np.concatenate([[], *(leaf.lowest for leaf in codec.leaves if leaf.lowest is not None)]).astype(int)
    parts = [list(map(str, range(low, low + n))) for low, n in zip(lowest, np.diff(codec.head.edges), strict=True)]
    for centre, reach in zip(codec.head.centre, codec.head.reach, strict=True):
        edges = centre + reach * np.linspace(-1, 1, BINS + 1)
        parts.append([f"{low:z.4g} to {high:z.4g}" for low, high in pairwise(edges)])
    return [f"[{part}] " * (len(parts) > 1) + name for part, names in enumerate(parts) for name in names]
