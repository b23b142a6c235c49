"""The forward model of a game whose whole tree lies in arrays. A state is the number of a node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparring.envs.forward_models.contract import MOVES_AT_ONCE, ForwardModel, Positions
from sparring.envs.simulators.contract import TERMINAL
from sparring.envs.trees.game_tree import GameTree, Nodes
from sparring.errors import NoTree
from sparring.ops.arrays import Array, Bools, Ints, Seeds
from sparring.ops.jit import inner_kernel
from sparring.ops.seeding import pick, uniform


class TreeModel(ForwardModel):
    state_bytes, needs_verifying = 8, False

    def __init__(self, tree: GameTree) -> None:
        super().__init__(tree.spec)
        self._tree, acting = tree, tree.nodes.key >= 0
        if acting.sum(axis=1).max() > 1:
            raise NoTree(MOVES_AT_ONCE)
        self._mover, self._key = np.where(acting.any(axis=1), acting.argmax(axis=1), TERMINAL), tree.nodes.key.max(1)
        # The last row of each serves key -1, and is all 0.
        self._observations = np.pad(tree.distinct_views.observation.astype(np.float32), [(0, 1), (0, 0)])
        self._legal = np.zeros((len(self._observations), self.num_actions), bool)
        for slot, agent in enumerate(tree.spec.agents):
            keys = np.unique(tree.nodes.key[acting[:, slot], slot])
            legal = tree.spec.spaces[agent].actions.legal_combinations(tree.views(slot, keys)[1])
            self._legal[keys, : legal.shape[1]] = legal
        self._ranks = self._legal.cumsum(axis=1, dtype=np.int32) - 1

    def start(self, seeds: Seeds) -> Positions:
        return self._after_chance(np.zeros(len(seeds), np.int64), seeds)

    def adopt(self, live: Sequence[Any], movers: Ints) -> Positions:
        return self._after_chance(np.array(live, np.int64), np.zeros(len(live), np.uint64))

    def step(self, states: Array, actions: Ints, seeds: Seeds) -> Positions:
        children = self._tree.nodes.first_child[states] + self._ranks[self._key[states], actions]
        return self._after_chance(children.astype(np.int64), seeds)

    def _after_chance(self, node_of: Ints, seeds: Seeds) -> Positions:
        nodes, is_random = self._tree.nodes, np.zeros(len(seeds), bool)
        _play_chance(nodes, node_of, seeds, is_random)
        keys, rewards = self._key[node_of], self._tree.steps.reward[nodes.step[node_of]]
        return Positions(node_of, self._mover[node_of], self._observations[keys], self._legal[keys], rewards, is_random)


@inner_kernel
def _play_chance(nodes: Nodes, node_of: Ints, seeds: Seeds, is_random: Bools) -> None:
    for row in range(len(node_of)):
        draws = 0
        while nodes.is_chance[node_of[row]]:
            first, count = nodes.first_child[node_of[row]], nodes.child_count[node_of[row]]
            draws += 1
            node_of[row] = pick(nodes.cumulative, first, first + count, uniform(seeds[row], draws))
            is_random[row] |= count > 1
