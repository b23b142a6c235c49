"""Whether a game's whole tree shows that nothing is hidden from the player who is to move."""

from __future__ import annotations

import numpy as np

from sparring.envs.trees.game_tree import GameTree, Nodes
from sparring.ops.arrays import Ints, Seeds
from sparring.ops.jit import inner_kernel
from sparring.ops.seeding import fold_in


def has_perfect_information(tree: GameTree) -> bool:
    """True if players take turns, and the mover's own observations and actions so far fix the rest of the tree."""
    nodes, acting = tree.nodes, tree.nodes.key >= 0
    if acting.sum(axis=1).max() > 1:
        return False
    histories, futures = np.zeros(acting.shape, np.uint64), np.zeros(len(tree), np.uint64)
    rewards = np.unique(tree.steps.reward, axis=0, return_inverse=True)[1].ravel()
    _hash_histories(nodes, histories)
    _hash_futures(nodes, rewards, futures)
    known, ahead = histories[acting], futures[acting.any(axis=1)]
    _, first, inverse = np.unique(known, return_index=True, return_inverse=True)
    return bool((ahead == ahead[first][inverse]).all())


@inner_kernel
def _hash_histories(nodes: Nodes, histories: Seeds) -> None:
    """Write `[node, player]`: a hash of the player's observations and actions, up to its observation there."""
    for node in range(len(histories)):
        for player in range(histories.shape[1]):
            acts = nodes.key[node, player] >= 0
            if acts:
                histories[node, player] = fold_in(fold_in(histories[node, player], player), nodes.key[node, player])
            for child in range(nodes.child_count[node]):
                known = histories[node, player]
                histories[nodes.first_child[node] + child, player] = fold_in(known, child) if acts else known


@inner_kernel
def _hash_futures(nodes: Nodes, rewards: Ints, futures: Seeds) -> None:
    """Write `[node]`: a hash of all the observations, probabilities and rewards from there on."""
    for node in range(len(futures) - 1, -1, -1):
        total = np.uint64(0)
        for player in range(nodes.key.shape[1]):
            total = fold_in(total, nodes.key[node, player])
        for child in range(nodes.first_child[node], nodes.first_child[node] + nodes.child_count[node]):
            chance = np.int64(nodes.cumulative[child] * 1e9 + 0.5) if nodes.is_chance[node] else 0
            total = fold_in(fold_in(fold_in(total, chance), rewards[nodes.step[child]]), futures[child])
        futures[node] = total
