"""A game whose whole tree lies in flat arrays, stepped in Numba."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparring.envs.contract import Env, EnvFactory, Frame
from sparring.envs.forward_models.tree import TreeModel
from sparring.envs.trees.game_tree import GameTree, Nodes, Steps, Views
from sparring.ops.arrays import Array, Bools, Floats, Ints, Seeds
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.simd import copy_row
from sparring.ops.seeding import fold_in, pick, uniform


class TreeEnvFactory(EnvFactory):
    engine = "compiled"

    def __init__(self, tree: GameTree, api: str) -> None:
        """`api` is that of the game that the tree was made from."""
        self.spec = dataclasses.replace(tree.spec, keys=len(tree.distinct_views.mask))
        self.api = f"{api.partition(',')[0]}, compiled"
        # Workers need neither the players' information nor the sequence form.
        self._tree = dataclasses.replace(tree, information=tree.information[:0])

    def make(self, env_indices: range, time_limit: int | None) -> Env:
        """Ignore `time_limit`, since a tree is finite and a game with a time limit is never stepped as a tree."""
        return TreeEnv(self._tree, len(env_indices))

    def forward_model(self) -> TreeModel:
        return TreeModel(self._tree)


class NodeWriter:
    """Writes what an environment reports at some nodes into a frame, which has one copy for each."""

    def __init__(self, tree: GameTree) -> None:
        self._nodes, self._views, self._steps = tree.nodes, tree.distinct_views, tree.steps
        self._groups, self._info_names = tree.spec.groups, tree.info_names
        self._has_final_views = bool((tree.steps.final_key >= 0).any())

    def write_events(self, node_of: Ints, frame: Frame, queue: Ints) -> Ints:
        """Write the rewards and the endings, and return the copies whose episode is over. `queue` is working space."""
        nodes, steps, outputs = self._nodes, self._steps, (frame.reward, frame.terminated, frame.truncated, frame.ended)
        ended = queue[: _write_events(nodes, steps, node_of, *outputs, queue)].copy()
        if self._has_final_views:
            self._write_views(steps.final_key[nodes.step[node_of]], frame.final_observation, frame.final_mask, queue)
        if frame.final_state.shape[-1]:
            frame.final_state[ended] = steps.state[nodes.step[node_of[ended]]]
        for column, name in enumerate(self._info_names):
            values = steps.info[nodes.step[node_of], column]
            if not np.isnan(values).all():
                frame.info[name] = values
        return ended

    def write_decisions(self, node_of: Ints, frame: Frame, queue: Ints) -> None:
        _write_players(self._nodes, self._steps, node_of, frame.key, frame.acting, frame.alive)
        self._write_views(frame.key, frame.observation, frame.mask, queue)
        if frame.state.shape[-1]:
            frame.state[:] = self._steps.state[self._nodes.step[node_of]]

    def _write_views(self, keys: Ints, observations: Sequence[Array], masks: Sequence[Bools], queue: Ints) -> None:
        for group, observation, mask in zip(self._groups, observations, masks, strict=True):
            if observation.dtype == np.float32:
                _copy_views(self._views, keys, group.slots.start, observation, mask, queue)
            else:
                shown = keys[:, group.slots] >= 0
                rows = keys[:, group.slots][shown]
                observation[shown] = self._views.observation[rows, : observation.shape[-1]]
                mask[shown] = self._views.mask[rows, : mask.shape[-1]]


class TreeEnv(Env):
    def __init__(self, tree: GameTree, num_envs: int) -> None:
        self._nodes, self._groups, self._writer = tree.nodes, tree.spec.groups, NodeWriter(tree)
        self._node_of = np.zeros(num_envs, np.int32)  # [env]: the current node
        self._seeds = np.zeros(num_envs, np.uint64)
        self._all_envs, self._queue = np.arange(num_envs), np.zeros(num_envs, np.int64)
        self._moves, self._digest = Moves(tree), tree.digest

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self._seeds[:] = seeds
        self._start_episodes(self._all_envs, frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        self._moves.apply(self._node_of, actions, self._queue)
        _sample_chance(self._nodes, self._node_of, self._seeds, self._all_envs, self._queue)
        self._start_episodes(self._writer.write_events(self._node_of, frame, self._queue), frame)

    def _start_episodes(self, envs: Ints, frame: Frame) -> None:
        """Start an episode in these copies, and write every copy's observations."""
        self._node_of[envs] = 0
        _sample_chance(self._nodes, self._node_of, self._seeds, envs, self._queue)
        self._writer.write_decisions(self._node_of, frame, self._queue)

    def states(self, env_indices: Ints) -> Sequence[Any]:
        return self._node_of[env_indices].tolist()

    def save(self) -> dict[str, Any]:
        return {"at": self._node_of, "seeds": self._seeds, "tree": self._digest}

    def can_restore(self, state: dict[str, Any]) -> bool:
        # The first release recorded no digest.
        return "at" in state and state.get("tree", self._digest) == self._digest

    def restore(self, state: dict[str, Any]) -> None:
        self._node_of[:], self._seeds[:] = state["at"], state["seeds"]


class Moves:
    """Finds the child that a joint action leads to."""

    def __init__(self, tree: GameTree) -> None:
        self._nodes = tree.nodes
        self._groups = [(group.slots.start, group.spaces.actions.head.edges) for group in tree.spec.groups]
        # [key, choice + 1]: how many legal choices come before each. The last row serves key -1, and is all 0.
        self._ranks = np.pad(tree.distinct_views.mask.cumsum(axis=1, dtype=np.int32), [(0, 1), (1, 0)])

    def apply(self, node_of: Ints, actions: Sequence[Floats], child: Ints) -> None:
        """Move each of `node_of` to its child, given each group's `actions`. `child` is working space."""
        child.fill(0)
        for (first_slot, edges), rows in zip(self._groups, actions, strict=True):
            _add_choices(self._nodes, self._ranks, node_of, first_slot, edges, rows, child)
        np.add(self._nodes.first_child[node_of], child, out=node_of, casting="unsafe")


# Whose turn it is, and whether a game is over, are as good as random from one copy to the next. So these
# kernels first list the copies that need some work, without a branch, and then do it for the whole list.


@inner_kernel
def _add_choices(
    nodes: Nodes, ranks: Ints, node_of: Ints, first_slot: int, edges: Ints, actions: Floats, child: Ints
) -> None:
    """Append a digit to `child[env]` for each part of each agent's action: the choice's rank among the legal ones."""
    for agent in range(actions.shape[1]):
        for part in range(len(edges) - 1):
            first, end = edges[part], edges[part + 1]
            for env in range(len(node_of)):
                key = nodes.key[node_of[env], first_slot + agent]
                chosen, before = first + np.int64(actions[env, agent, part]) * (key >= 0), ranks[key, first]
                child[env] = child[env] * max(1, ranks[key, end] - before) + ranks[key, chosen] - before


@inner_kernel
def _sample_chance(nodes: Nodes, node_of: Ints, seeds: Seeds, envs: Ints, queue: Ints) -> None:
    """Sample chance's moves in these copies, until each is at a decision or at the end."""
    count = 0
    for env in envs:
        queue[count] = env
        count += nodes.is_chance[node_of[env]]
    while count:
        queued, count = count, 0
        for index in range(queued):
            env = queue[index]
            first, outcomes = nodes.first_child[node_of[env]], nodes.child_count[node_of[env]]
            seeds[env] = fold_in(seeds[env], 0)
            draw = uniform(seeds[env], 1)
            # Most chance nodes are uniform, and then this first guess is right.
            node = first + np.int64(draw * outcomes)
            if draw >= nodes.cumulative[node] or draw < nodes.cumulative[node - 1] * (node > first):
                node = pick(nodes.cumulative, first, first + outcomes, draw)
            node_of[env], queue[count] = node, env
            count += nodes.is_chance[node]


@inner_kernel
def _write_events(
    nodes: Nodes,
    steps: Steps,
    node_of: Ints,
    reward: Floats,
    terminated: Bools,
    truncated: Bools,
    ended: Bools,
    queue: Ints,
) -> int:
    """List the copies whose game is over in `queue`, and return their number."""
    count = 0
    for env in range(len(node_of)):
        step, over = nodes.step[node_of[env]], nodes.child_count[node_of[env]] == 0
        for player in range(reward.shape[1]):
            reward[env, player] = steps.reward[step, player]
            terminated[env, player] = steps.terminated[step, player]
            truncated[env, player] = steps.truncated[step, player]
        ended[env], queue[count] = over, env
        count += over
    return count


@inner_kernel
def _write_players(nodes: Nodes, steps: Steps, node_of: Ints, keys: Ints, acting: Bools, alive: Bools) -> None:
    for env in range(len(node_of)):
        node = node_of[env]
        for player in range(keys.shape[1]):
            keys[env, player], acting[env, player] = nodes.key[node, player], nodes.key[node, player] >= 0
            alive[env, player] = steps.alive[nodes.step[node], player]


@inner_kernel
def _copy_views(views: Views, keys: Ints, first_slot: int, observation: Floats, mask: Bools, queue: Ints) -> None:
    for agent in range(observation.shape[1]):
        count = 0
        for env in range(len(keys)):
            queue[count] = env
            count += keys[env, first_slot + agent] >= 0
        for env in queue[:count]:
            key = keys[env, first_slot + agent]
            copy_row(observation[env, agent], views.observation[key, : observation.shape[2]])
            copy_row(mask[env, agent], views.mask[key, : mask.shape[2]])
