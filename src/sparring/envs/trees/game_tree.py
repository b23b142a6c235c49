"""A game's whole tree in flat arrays, and its sequence form."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.contract import EnvSpec
from sparring.envs.trees.info_sets import InfoSets
from sparring.games.sequence_form import Components, SequenceForm, Teams
from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.jit import inner_kernel
from sparring.ops.sorted_rows import sort_distinct


class Nodes(NamedTuple):
    """Node 0 is the root. The children of a node are contiguous, and come after it.

    Where several players act, there is a child for each legal joint action. The last player's action varies fastest.
    """

    first_child: Ints  # [node]
    child_count: Ints  # [node]: 0 where the game is over
    is_chance: Bools  # [node]
    cumulative: Floats  # [node]: below a chance node, the probability of this child and those before it
    key: Ints  # [node, player]: the key of the player's observation and mask, or -1 if it does not act here
    step: Ints  # [node]: the row of `Steps` that an environment reports on reaching it


class Views(NamedTuple):
    """The distinct observations and masks. A player with smaller spaces than the others uses the first columns."""

    observation: Floats  # [key, feature]
    mask: Bools  # [key, choice]


class Steps(NamedTuple):
    """The distinct things that an environment reports after a step. The fields are those of `Frame`."""

    reward: Floats  # [row, player], in float64
    alive: Bools  # [row, player]
    terminated: Bools  # [row, player]
    truncated: Bools  # [row, player]
    final_key: Ints  # [row, player]: the key of the last view of a player that leaves, or -1
    state: Floats  # [row, feature]
    info: Floats  # [row, name, player]


@dataclass(frozen=True, eq=False)
class GameTree:
    spec: EnvSpec
    nodes: Nodes
    distinct_views: Views
    steps: Steps
    info_names: Sequence[str]
    #: [node, player]: identifies all that the game lets the player know there, of which its view may be only a part.
    information: Ints
    #: Whether it has all that the environment reports. If not, it gives exact figures, but is not stepped.
    is_complete: bool = True

    def __len__(self) -> int:
        return len(self.nodes.key)

    def views(self, player: int, keys: Ints) -> tuple[Array, Bools]:
        spaces, (observation, mask) = self.spec.spaces[self.spec.agents[player]], self.distinct_views
        rows = observation[keys, : spaces.observations.size].astype(spaces.observations.dtype, copy=False)
        return rows, mask[keys, : spaces.actions.mask_size]

    def gains(self, teams: Teams, components: Components) -> Floats:
        return self.form.gains(teams, components)

    @property
    def info_sets(self) -> Sequence[InfoSets]:
        return self._sequence_form[0]

    @property
    def form(self) -> SequenceForm:
        return self._sequence_form[1]

    @property
    def chance_reach(self) -> Floats:
        """The probability of chance's moves on the way to each ending."""
        _write_chance_reach(self.nodes, reach := np.ones(len(self)))
        return reach[self.nodes.child_count == 0]

    @cached_property
    def observations(self) -> Array:
        """The distinct observations of all players, in order."""
        return sort_distinct(self.distinct_views.observation)[0]

    @cached_property
    def digest(self) -> int:
        """A checksum that differs between two trees if the numbers of their nodes or sequences mean other things."""
        return zlib.crc32(self.nodes.key.data, zlib.crc32(self.nodes.child_count.data))

    @cached_property
    def is_constant_sum(self) -> bool:
        """Whether the players' returns have the same sum at every ending."""
        totals = self._path_sums(self.steps.reward.sum(axis=1))
        return bool(np.ptp(totals) <= 1e-6 * np.abs(self.steps.reward).max())

    def serialize(self) -> dict[str, Any]:
        arrays = {"nodes": self.nodes, "views": self.distinct_views, "steps": self.steps}
        return arrays | {"info_names": self.info_names, "information": self.information, "complete": self.is_complete}

    @classmethod
    def deserialize(cls, spec: EnvSpec, data: dict[str, Any]) -> GameTree:
        tables = Nodes(*data["nodes"]), Views(*data["views"]), Steps(*data["steps"])
        return cls(spec, *tables, data["info_names"], data["information"], data["complete"])

    @cached_property
    def _sequence_form(self) -> tuple[list[InfoSets], SequenceForm]:
        players, counts = range(len(self.spec.agents)), np.zeros(len(self.distinct_views.mask), np.int32)
        for player in players:
            keys = np.unique(self.nodes.key[:, player])
            counts[keys[keys >= 0]] = self._legal(player, keys[keys >= 0]).sum(axis=1)
        info_sets, endings = zip(*(self._follow(player, counts) for player in players), strict=True)
        reach = self.chance_reach
        stakes = np.array([reach * self._path_sums(self.steps.reward[:, player]) for player in players])
        return list(info_sets), SequenceForm(info_sets, np.array(endings), stakes)

    def _follow(self, player: int, counts: Ints) -> tuple[InfoSets, Ints]:
        """Return a player's information sets, and its sequence at each ending. `counts[key]` are the legal actions."""
        decisions = int((self.nodes.key[:, player] >= 0).sum())
        sequences, found = np.zeros(len(self), np.int32), np.empty((decisions, 4), np.int32)
        table = np.full(1 << (2 * decisions).bit_length(), -1, np.int32)
        count = _find_info_sets(self.nodes, self.information, counts, player, sequences, found, table)
        parents, _, keys, _ = found[:count].T.copy()
        actions = np.append(0, np.nonzero(self._legal(player, keys))[1]).astype(np.int32)
        return InfoSets(parents, counts[keys], keys, actions), sequences[self.nodes.child_count == 0]

    def _legal(self, player: int, keys: Ints) -> Bools:
        return self.spec.spaces[self.spec.agents[player]].actions.legal_combinations(self.distinct_views.mask[keys])

    def _path_sums(self, rewards: Floats) -> Floats:
        """Return the sum of `rewards[step]` on the way to each ending."""
        sums = rewards[self.nodes.step]
        _add_down(self.nodes, sums)
        return sums[self.nodes.child_count == 0]


@inner_kernel
def _write_chance_reach(nodes: Nodes, reach: Floats) -> None:
    for node in range(len(reach)):
        first, below = nodes.first_child[node], 0.0
        for child in range(first, first + nodes.child_count[node]):
            reach[child] = reach[node] * (nodes.cumulative[child] - below if nodes.is_chance[node] else 1.0)
            below = nodes.cumulative[child]


@inner_kernel
def _add_down(nodes: Nodes, sums: Floats) -> None:
    for node in range(len(sums)):
        for child in range(nodes.first_child[node], nodes.first_child[node] + nodes.child_count[node]):
            sums[child] += sums[node]


@inner_kernel
def _find_info_sets(
    nodes: Nodes, information: Ints, counts: Ints, player: int, sequences: Ints, found: Ints, table: Ints
) -> int:
    """Write the player's sequence at each node, and return the number of its information sets.

    A set is identified by the player's last sequence and its information, so recall is perfect even where the game's
    observations forget. `found` gets (parent, information, key, first sequence) for each, and `table` hashes them.
    """
    num_found, num_sequences = 0, 1
    for node in range(len(sequences)):
        first, key = nodes.first_child[node], nodes.key[node, player]
        start, choices, stride = sequences[node], 1, 1
        if key >= 0:
            parent, known = sequences[node], information[node, player]
            code = (np.uint64(parent) << np.uint64(32)) + np.uint64(known)
            slot = np.int64(code * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)) & (len(table) - 1)
            while table[slot] >= 0 and (found[table[slot], 0] != parent or found[table[slot], 1] != known):
                slot = (slot + 1) & (len(table) - 1)
            if table[slot] < 0:
                table[slot], row = num_found, found[num_found]
                row[0], row[1], row[2], row[3] = parent, known, key, num_sequences
                num_found += 1
                num_sequences += counts[key]
            start, choices = found[table[slot], 3], counts[key]
            for later in range(player + 1, nodes.key.shape[1]):
                stride *= counts[nodes.key[node, later]] if nodes.key[node, later] >= 0 else 1
        for child in range(nodes.child_count[node]):
            sequences[first + child] = start + child // stride % choices
    return num_found
