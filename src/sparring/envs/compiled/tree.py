"""A game whose whole tree lies in flat arrays, stepped in Numba."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.contract import Env, EnvSpec, Frame, Source
from sparring.games.sequence_form import SequenceForm
from sparring.ops.arrays import Bools, Floats, Ints, Seeds
from sparring.ops.dice import derive, pick, uniform
from sparring.ops.jit import inner_kernel


class Nodes(NamedTuple):
    """Node 0 is the root, and a node's children are neighbours.

    Where several players act, the children run through their legal actions with the last player's fastest.
    """

    first_child: Ints  # [node]
    child_count: Ints  # [node]: 0 where the game is over
    is_chance: Bools  # [node]
    cumulative: Floats  # [node]: below a chance node, the probability of this child and those before it
    key: Ints  # [node, player]: what the player sees, or -1 if it does not act here
    returns: Floats  # [node, player]: what each has earned on the way here
    observation: Floats  # [key, feature]
    mask: Bools  # [key, action]


@dataclass(frozen=True)
class GameTree:
    nodes: Nodes
    form: SequenceForm
    #: For each player, [sequence - 1]: the key at which each sequence's last action is taken, and that action.
    sequence_keys: Sequence[Ints]
    sequence_actions: Sequence[Ints]


class TreeSource(Source):
    engine = "compiled"

    def __init__(self, spec: EnvSpec, nodes: Nodes) -> None:
        self.spec = dataclasses.replace(spec, keys=len(nodes.observation))
        self._nodes = nodes

    def make(self, copies: range, time_limit: int | None) -> Env:
        """A tree is finite, so it needs no time limit. A game with one is not stepped as a tree."""
        return TreeEnv(self._nodes, len(copies))


class TreeEnv(Env):
    def __init__(self, nodes: Nodes, copies: int) -> None:
        self._nodes = nodes
        self._at = np.zeros(copies, np.int32)
        self._seeds = np.zeros(copies, np.uint64)
        self._paid = np.zeros((copies, nodes.key.shape[1]), np.float32)

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self._seeds[:], self._at[:] = seeds, -1
        self.step([np.zeros((*self._paid.shape, 1), np.float32)], frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        _move(self._nodes, self._at, self._seeds, self._paid, actions[0], frame.reward, frame.terminated, frame.ended)
        _show(self._nodes, self._at, frame.observation[0], frame.mask[0], frame.key, frame.acting)
        frame.alive.fill(True)

    def save(self) -> dict[str, Any]:
        return {"at": self._at, "seeds": self._seeds, "paid": self._paid}

    def restore(self, state: dict[str, Any]) -> None:
        self._at[:], self._seeds[:], self._paid[:] = state["at"], state["seeds"], state["paid"]


@inner_kernel
def _move(
    nodes: Nodes, at: Ints, seeds: Seeds, paid: Floats, actions: Floats, reward: Floats, terminated: Bools, ended: Bools
) -> None:
    """Play the actions and then chance. A copy that is at node -1, or that ends, begins an episode."""
    players = nodes.key.shape[1]
    for copy in range(len(at)):
        node, seed, playing = at[copy], seeds[copy], at[copy] >= 0
        if playing:
            child = 0
            for player in range(players):
                key = nodes.key[node, player]
                if key >= 0:
                    chosen, legal, before = np.int64(actions[copy, player, 0]), 0, 0
                    for action in range(nodes.mask.shape[1]):
                        legal += nodes.mask[key, action]
                        before += nodes.mask[key, action] & (action < chosen)
                    child = child * legal + before
            node = nodes.first_child[node] + child
        while True:
            node = node if playing else 0
            while nodes.is_chance[node]:
                seed, first = derive(seed, 0), nodes.first_child[node]
                node = pick(nodes.cumulative, first, first + nodes.child_count[node], uniform(seed, 1))
            over = nodes.child_count[node] == 0
            for player in range(players):
                if playing:
                    reward[copy, player] = nodes.returns[node, player] - paid[copy, player]
                    terminated[copy, player] = over
                paid[copy, player] = nodes.returns[node, player] if playing else 0
            if not over:
                break
            ended[copy] |= playing
            playing = False
        at[copy], seeds[copy] = node, seed


@inner_kernel
def _show(nodes: Nodes, at: Ints, observation: Floats, mask: Bools, keys: Ints, acting: Bools) -> None:
    for copy in range(len(at)):
        for player in range(nodes.key.shape[1]):
            key = nodes.key[at[copy], player]
            if key >= 0:
                keys[copy, player], acting[copy, player] = key, True
                for feature in range(observation.shape[2]):
                    observation[copy, player, feature] = nodes.observation[key, feature]
                for action in range(mask.shape[2]):
                    mask[copy, player, action] = nodes.mask[key, action]
