"""A player's information sets, with what it observes and may do at each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from sparring.envs.contract import EnvSpec
from sparring.games.sequence_form import Components, Teams
from sparring.games.sequences import Sequences
from sparring.ops.arrays import Array, Bools, Floats, Ints


class InfoSets(Sequences):
    def __init__(self, parents: Ints, counts: Ints, keys: Ints, actions: Ints) -> None:
        super().__init__(parents, counts)
        #: [information set]: identifies the observation and the legal actions there.
        self.keys = keys
        #: [sequence]: its last action. The entry of the empty sequence is 0.
        self.actions = actions


class ExactGame(Protocol):
    """A game whose information sets are all known, so that a strategy's NashConv can be computed."""

    @property
    def spec(self) -> EnvSpec: ...

    @property
    def info_sets(self) -> Sequence[InfoSets]:
        """Each player's information sets."""

    def views(self, player: int, keys: Ints) -> tuple[Array, Bools]:
        """Return the observations `[row, feature]` and the masks `[row, choice]` that have these keys."""

    def gains(self, teams: Teams, components: Components) -> Floats:
        """Return what each team gains by a best response."""


def merge_by_views(players: Sequence[InfoSets], keys: Sequence[Ints]) -> tuple[InfoSets, list[Ints]]:
    """Merge the information sets, of one player or of several, that have the same observations and actions so far.

    `keys` replace each player's own. Returns the merged sets, and each player's `[sequence]`: its number among theirs.
    """
    forest, numbers = Sequences.joined(players)
    all_keys, all_actions = np.concatenate(keys), np.concatenate([[0], *(player.actions[1:] for player in players)])
    merged, count, span = np.zeros(forest.count, np.int64), 1, int(all_keys.max(initial=0)) + 1
    kept = [np.zeros(0, np.int64)]
    for level in forest.levels:
        codes = merged[forest.parents[level]] * span + all_keys[level]
        _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        kept.append(level[first])
        counts = forest.counts[kept[-1]]
        sequences, owners = forest.sequences_of(level)
        starts = count + np.cumsum(counts) - counts
        merged[sequences] = sequences + (starts[inverse] - forest.starts[level])[owners]
        count += int(counts.sum())
    chosen = np.concatenate(kept)
    actions = np.append(0, all_actions[forest.sequences_of(chosen)[0]])
    info_sets = InfoSets(merged[forest.parents[chosen]], forest.counts[chosen], all_keys[chosen], actions)
    return info_sets, [merged[number] for number in numbers]
