"""A tree as a simulator, for algorithms that sample. A state is the number of a node, and the returns so far."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

import numpy as np

from sparring.envs.simulators.contract import CHANCE, SIMULTANEOUS, TERMINAL, Simulator, State, View, joint_index
from sparring.envs.trees.game_tree import GameTree


class TreeSimulator(Simulator):
    has_step_rewards = True

    def __init__(self, tree: GameTree) -> None:
        self.spec, self._tree, self._nodes = tree.spec, tree, tree.nodes
        self._views: dict[int, View] = {}

    def initial_state(self) -> State:
        return self._at(0, 0.0)

    def turn(self, state: State) -> int:
        node = state[0]
        return CHANCE if self._nodes.is_chance[node] else SIMULTANEOUS if self._nodes.child_count[node] else TERMINAL

    def view(self, state: State, player: int) -> View | None:
        return self.view_of(player, key) if (key := int(self._nodes.key[state[0], player])) >= 0 else None

    def view_of(self, player: int, key: int) -> View:
        if key not in self._views:
            (observation,), (mask,) = self._tree.views(player, np.array([key]))
            legal = self.spec.spaces[self.spec.agents[player]].actions.legal_combinations(mask)
            self._views[key] = View(observation.astype(np.float32).tobytes(), tuple(np.flatnonzero(legal).tolist()))
        return self._views[key]

    def child(self, state: State, turn: int, joint: Sequence[int]) -> State:
        return self._at(self._nodes.first_child[state[0]] + joint_index(self.views(state, turn), joint), state[1])

    def outcomes(self, state: State) -> Iterable[tuple[float, State]]:
        first, cumulative = self._chances(state[0])
        return ((p, self._at(first + k, state[1])) for k, p in enumerate(np.diff(cumulative, prepend=0).tolist()))

    def sample(self, state: State, rng: Random) -> tuple[State, float]:
        first, cumulative = self._chances(state[0])
        return self._at(first + cumulative[:-1].searchsorted(rng.random(), "right"), state[1]), len(cumulative)

    def returns(self, state: State) -> Sequence[float]:
        return state[1].tolist()

    def _at(self, node: Any, returns: Any) -> State:
        return node, returns + self._tree.steps.reward[self._nodes.step[node]]

    def _chances(self, node: int) -> tuple[int, np.ndarray]:
        first = self._nodes.first_child[node]
        return first, self._nodes.cumulative[first : first + self._nodes.child_count[node]]
