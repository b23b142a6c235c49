"""One player's information sets and sequences (von Stengel, 1996).

A sequence is one player's actions so far, and sequence 0 is the empty one. A behaviour strategy gives the probability
of each sequence's last action. A realization plan gives the probability that the player's choices follow the whole
sequence. Plans are linear: the plan of a mixture is the weighted sum of its members' plans, which weights each member
by its probability of reaching an information set.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sparring.games.tables import Floats, Ints
from sparring.ops.jit import inner_kernel


class Sequences:
    """Information set `i` extends the sequence `parents[i]` by one of `counts[i]` actions.

    Sequences are numbered from 1 in the order of their information sets, and each set comes after its parent's.
    """

    def __init__(self, parents: Ints, counts: Ints) -> None:
        self.parents, self.counts = np.asarray(parents, np.int32), np.asarray(counts, np.int32)
        #: [information set + 1]: the first sequence of each, and then the number of sequences.
        self.starts = np.cumsum(np.concatenate([[1], self.counts]), dtype=np.int32)
        self.count = int(self.starts[-1])

    @classmethod
    def joined(cls, players: Sequence[Sequences]) -> tuple[Sequences, list[Ints]]:
        """Return one forest of all these players' sequences, and each player's `[sequence]`: its number there."""
        offsets = np.cumsum([0, *(player.count - 1 for player in players)])
        numbers = [np.append(0, np.arange(1, p.count) + offset) for p, offset in zip(players, offsets, strict=False)]
        parents = np.concatenate([number[player.parents] for player, number in zip(players, numbers, strict=True)])
        return Sequences(parents, np.concatenate([player.counts for player in players])), numbers

    @cached_property
    def info_set(self) -> Ints:
        """[sequence]: the information set at which its last action is taken, or -1 for the empty one."""
        return np.repeat(np.arange(-1, len(self.counts), dtype=np.int32), np.append(1, self.counts))

    @cached_property
    def levels(self) -> list[Ints]:
        """The information sets at which the player makes its first decision, its second, and so on."""
        depths = np.zeros(len(self.counts), np.int32)
        _write_depths(self.info_set[self.parents], depths)
        return np.split(np.argsort(depths, kind="stable"), np.cumsum(np.bincount(depths))[:-1]) if len(depths) else []

    def sequences_of(self, info_sets: Ints) -> tuple[Ints, Ints]:
        """Return the sequences that end at these information sets, and for each the index of its set among them."""
        return ranges(self.starts[info_sets], self.counts[info_sets])

    def plan(self, behaviour: Floats) -> Floats:
        """Return the plan of a strategy that gives the last action of sequence `s` probability `behaviour[s]`."""
        plan = np.empty(self.count)
        write_plan(self.parents, self.starts, behaviour, plan)
        return plan

    def behaviour(self, weights: Floats) -> Floats:
        """Normalise `weights[sequence]`, such as a plan, at each information set. Where all are 0, it is uniform."""
        behaviour = np.empty(self.count)
        write_behaviour(self.starts, weights, behaviour)
        return behaviour

    def best_values(self, values: Floats) -> Floats:
        """Return what a best response gets from each sequence on, when ending on sequence `s` is worth `values[s]`."""
        values = values.astype(np.float64)
        add_best_values(self.parents, self.starts, values)
        return values

    def best_response(self, values: Floats) -> Floats:
        """Return the behaviour strategy that takes the first of the best actions at each information set."""
        best, behaviour = self.best_values(values), np.zeros(self.count)
        if len(self.counts):
            highest = np.maximum.reduceat(best, self.starts[:-1])[self.info_set]
            candidates = np.where(best == highest, np.arange(self.count), self.count)
            behaviour[np.minimum.reduceat(candidates, self.starts[:-1])] = 1
        return behaviour


def sum_by(indices: Ints, values: Floats | Sequence[float], size: int) -> Floats:
    """Return `[size]`: the sum of the values that have each index."""
    return np.bincount(indices, values, size).astype(np.float64, copy=False)


def ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Return the numbers of all the ranges `[start, start + count)`, and for each the index of its range."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return (starts - np.cumsum(counts) + counts)[owners] + np.arange(len(owners)), owners


@inner_kernel
def write_plan(parents: Ints, starts: Ints, behaviour: Floats, plan: Floats) -> None:
    plan[0] = 1
    for info_set in range(len(parents)):
        reach = plan[parents[info_set]]
        for sequence in range(starts[info_set], starts[info_set + 1]):
            plan[sequence] = reach * behaviour[sequence]


@inner_kernel
def write_behaviour(starts: Ints, weights: Floats, behaviour: Floats) -> None:
    """Play in proportion to the positive weights. Applied to regrets, this is regret matching."""
    behaviour[0] = 1
    for info_set in range(len(starts) - 1):
        first, end, total = starts[info_set], starts[info_set + 1], 0.0
        for sequence in range(first, end):
            total += max(weights[sequence], 0.0)
        for sequence in range(first, end):
            behaviour[sequence] = max(weights[sequence], 0.0) / total if total > 0 else 1 / (end - first)


@inner_kernel
def add_best_values(parents: Ints, starts: Ints, values: Floats) -> None:
    for info_set in range(len(parents) - 1, -1, -1):
        best = -np.inf
        for sequence in range(starts[info_set], starts[info_set + 1]):
            best = max(best, values[sequence])
        values[parents[info_set]] += best


@inner_kernel
def _write_depths(previous: Ints, depths: Ints) -> None:
    for info_set in range(len(depths)):
        if previous[info_set] >= 0:
            depths[info_set] = depths[previous[info_set]] + 1
