"""The compiled search trees of a batch of games: selection by PUCT, expansion, and backing up values and proofs.

A node is a state in which a team is to move, and each team maximises its own return. An edge is an action. An edge in
which chance has a part has a child for each outcome that has been drawn, and is stepped anew at every visit.

Wins, losses and draws are proved as in MCTS-Solver (Winands et al., 2008). An edge with chance is never proved.
A node that has some proved edges is worth at least the best of them, even if something better may remain.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sparring.ops.arrays import Array, Bools, Floats, Ints, Seeds
from sparring.ops.jit import inner_kernel

NODE = np.dtype(
    [
        ("view_hash", np.uint64),  # of what its mover sees
        ("mover", np.int32),
        ("team", np.int32),  # the mover's, or -1 if the game is over
        ("parent", np.int32),
        ("parent_edge", np.int32),
        ("sibling", np.int32),  # another outcome of that edge, or NONE
        ("first_edge", np.int32),
        ("edge_count", np.int32),
        ("plies", np.int32),  # if it is proved, the moves until the end, and otherwise NONE
        ("best_proved", np.int32),  # the best of its edges that are proved, counted from its first, or NONE
    ]
)
EDGE = np.dtype(
    [
        ("action", np.int32),
        ("child", np.int32),  # the latest outcome, or NONE
        ("visits", np.int32),
        ("is_random", np.int32),
        ("prior", np.float32),
        ("total", np.float32),  # the sum of the returns to its node's team
    ]
)
NONE = -1
#: PUCT's weight on exploration, for values from 0 to 1.
EXPLORATION = 1.25
#: An action that has not been tried is worth its node's mean, less this times the root of the prior that has been.
FIRST_PLAY_REDUCTION = 0.1


class Trees(NamedTuple):
    """Node 0 is a tree's root, and its edges come first. A node comes after its parent."""

    nodes: Array  # [game, node]
    edges: Array  # [game, edge]
    value: Floats  # [game, node, team]: the rewards to come, as first estimated or as proved
    reward: Floats  # [game, node, team]: of the move that led there
    sizes: Ints  # [game, 2]: the numbers of nodes and of edges
    cursor: Ints  # [game, 2]: the node that a simulation has reached, and the edge that it has chosen there or NONE
    bounds: Floats  # [game, 2]: the lowest and the highest return that is known

    @classmethod
    def allocate(cls, games: int, nodes: int, edges: int, teams: int, low: float, high: float) -> Trees:
        values, counters = np.zeros((2, games, nodes, teams), np.float32), np.zeros((2, games, 2), np.int64)
        records = np.zeros((games, nodes), NODE), np.zeros((games, edges), EDGE)
        return cls(*records, values[0], values[1], counters[0], counters[1], np.tile([low, high], (games, 1)))

    def with_room(self, edges: int) -> Trees:
        """Return trees that each have room for this many more edges."""
        if self.sizes[:, 1].max() + edges <= self.edges.shape[1]:
            return self
        spare = np.zeros((len(self.edges), self.edges.shape[1] + edges), EDGE)
        return self._replace(edges=np.concatenate([self.edges, spare], axis=1))


@inner_kernel
def descend(trees: Trees, games: Ints, needs_step: Bools) -> None:
    """Move each game's cursor down, until it is at a proved node, or at an edge that has to be stepped."""
    for index, game in enumerate(games):
        node, edge = trees.cursor[game, 0], trees.cursor[game, 1]
        needs_step[index] = False
        while edge != NONE or trees.nodes[game, node].plies == NONE:
            edge = _select(trees, game, node) if edge == NONE else edge
            if trees.edges[game, edge].child == NONE or trees.edges[game, edge].is_random:
                needs_step[index] = True
                break
            node, edge = trees.edges[game, edge].child, NONE
        trees.cursor[game, 0], trees.cursor[game, 1] = node, edge


@inner_kernel
def _select(trees: Trees, game: int, node: int) -> int:
    record = trees.nodes[game, node]
    edges, visits = range(record.first_edge, record.first_edge + record.edge_count), 1
    total, tried = np.float64(trees.value[game, node, record.team]), 0.0
    for edge in edges:
        visits += trees.edges[game, edge].visits
        total += trees.edges[game, edge].total
        tried += trees.edges[game, edge].prior * (trees.edges[game, edge].visits > 0)
    span = trees.bounds[game, 1] - trees.bounds[game, 0]
    untried = total / visits - FIRST_PLAY_REDUCTION * span * math.sqrt(tried)
    best, best_score, weight = NONE, -np.inf, EXPLORATION * span * math.sqrt(visits)
    for edge in edges:
        stats = trees.edges[game, edge]
        score = _edge_value(trees, game, edge, record.team) if stats.visits else untried
        if _edge_plies(trees, game, edge) == NONE:
            score = max(score, trees.bounds[game, 0]) + weight * stats.prior / (1 + stats.visits)
        if best == NONE or score > best_score:
            best, best_score = edge, score
    return best


@inner_kernel
def _edge_plies(trees: Trees, game: int, edge: int) -> int:
    stats = trees.edges[game, edge]
    if stats.child == NONE or stats.is_random or trees.nodes[game, stats.child].plies == NONE:
        return NONE
    return trees.nodes[game, stats.child].plies + 1


@inner_kernel
def _edge_value(trees: Trees, game: int, edge: int, team: int) -> float:
    """The proved return of an edge that has been visited, or else its mean."""
    stats = trees.edges[game, edge]
    if _edge_plies(trees, game, edge) == NONE:
        return stats.total / stats.visits
    return trees.reward[game, stats.child, team] + trees.value[game, stats.child, team]


@inner_kernel
def add_outcomes(
    trees: Trees, games: Ints, views: Seeds, mover: Ints, team: Ints, rewards: Floats, is_random: Bools, is_new: Bools
) -> None:
    """Move each game's cursor to the outcome of its edge. If that is new, it becomes a node that has no edges yet.

    In an empty tree, the outcome becomes the root.
    """
    for index, game in enumerate(games):
        parent, edge = trees.cursor[game, 0], trees.cursor[game, 1]
        node = latest = NONE if edge == NONE else trees.edges[game, edge].child
        while node != NONE:
            is_same = (
                trees.nodes[game, node].view_hash == views[index] and trees.nodes[game, node].mover == mover[index]
            )
            for side in range(rewards.shape[1]):
                is_same &= trees.reward[game, node, side] == np.float32(rewards[index, side])
            if is_same:
                break
            node = trees.nodes[game, node].sibling
        is_new[index] = node == NONE
        if node == NONE:
            node = trees.sizes[game, 0]
            trees.sizes[game, 0] += 1
            record = trees.nodes[game, node]
            record.view_hash, record.mover, record.team = views[index], mover[index], team[index]
            record.parent, record.parent_edge, record.sibling = parent, edge, latest
            record.plies, record.best_proved = 0 if team[index] < 0 else NONE, NONE
            for side in range(rewards.shape[1]):
                trees.reward[game, node, side] = rewards[index, side]
            if edge != NONE:
                trees.edges[game, edge].child = node
                trees.edges[game, edge].is_random |= is_random[index]
        trees.cursor[game, 0], trees.cursor[game, 1] = node, NONE


@inner_kernel
def expand(trees: Trees, games: Ints, legal: Bools, priors: Floats, values: Floats) -> None:
    """Give the node at each game's cursor its values, and an edge for each legal action."""
    for index, game in enumerate(games):
        node, first = trees.cursor[game, 0], trees.sizes[game, 1]
        for side in range(values.shape[1]):
            trees.value[game, node, side] = values[index, side]
        for action in range(legal.shape[1]):
            if legal[index, action]:
                stats = trees.edges[game, trees.sizes[game, 1]]
                stats.action, stats.prior, stats.child = action, priors[index, action], NONE
                trees.sizes[game, 1] += 1
        trees.nodes[game, node].first_edge, trees.nodes[game, node].edge_count = first, trees.sizes[game, 1] - first


@inner_kernel
def back_up(trees: Trees, games: Ints, win: float, returns: Floats) -> None:
    """Count a simulation that has ended at each game's cursor, which goes back to the root. `returns` is scratch."""
    for game in games:
        node = trees.cursor[game, 0]
        for side in range(len(returns)):
            returns[side] = trees.value[game, node, side]
        while node:
            for side in range(len(returns)):
                returns[side] += trees.reward[game, node, side]
            record = trees.nodes[game, node]
            earned, stats = returns[trees.nodes[game, record.parent].team], trees.edges[game, record.parent_edge]
            stats.visits += 1
            stats.total += earned
            trees.bounds[game, 0] = min(trees.bounds[game, 0], earned)
            trees.bounds[game, 1] = max(trees.bounds[game, 1], earned)
            node = record.parent
            if record.plies != NONE:
                _prove(trees, game, node, win)
            parent = trees.nodes[game, node]
            if parent.best_proved != NONE:
                best = parent.first_edge + parent.best_proved
                if _edge_value(trees, game, record.parent_edge, parent.team) < _edge_value(
                    trees, game, best, parent.team
                ):
                    _proved_returns(trees, game, best, returns)
        trees.cursor[game, 0], trees.cursor[game, 1] = 0, NONE


@inner_kernel
def _prove(trees: Trees, game: int, node: int, win: float) -> None:
    """A node is proved by one edge that wins, or by all of its edges. Gains are best soon, and all else late."""
    gain = min(np.float32(win), (trees.bounds[game, 0] + 2 * trees.bounds[game, 1]) / 3)
    record, best, best_value, best_plies, are_all = trees.nodes[game, node], NONE, -np.inf, 0, True
    for edge in range(record.first_edge, record.first_edge + record.edge_count):
        plies = _edge_plies(trees, game, edge)
        are_all &= plies != NONE
        if plies != NONE:
            value = _edge_value(trees, game, edge, record.team)
            if value > best_value or (value == best_value and (plies < best_plies) == (value >= gain)):
                best, best_value, best_plies = edge, value, plies
    record.best_proved = NONE if best == NONE else best - record.first_edge
    if are_all or best_value >= np.float32(win):
        record.plies = best_plies
        _proved_returns(trees, game, best, trees.value[game, node])


@inner_kernel
def _proved_returns(trees: Trees, game: int, edge: int, returns: Floats) -> None:
    child = trees.edges[game, edge].child
    for side in range(len(returns)):
        returns[side] = trees.reward[game, child, side] + trees.value[game, child, side]


@inner_kernel
def read_roots(trees: Trees, values: Floats, plies: Ints) -> None:
    """Write `[game, edge]`: the value of each of the root's edges that has been visited, and its `plies` if proved."""
    for game in range(len(values)):
        for edge in range(trees.nodes[game, 0].edge_count):
            if trees.edges[game, edge].visits:
                values[game, edge] = _edge_value(trees, game, edge, trees.nodes[game, 0].team)
                plies[game, edge] = _edge_plies(trees, game, edge)


@inner_kernel
def next_decision(trees: Trees, game: int, action: int, view: int, mover: int) -> int:
    """Return the node of the root mover's next decision after this action, if exactly one has this view, or NONE."""
    found = NONE
    for node in range(1, trees.sizes[game, 0]):
        record = trees.nodes[game, node]
        if record.view_hash == view and record.mover == mover:
            while record.parent and trees.nodes[game, record.parent].mover != mover:
                record = trees.nodes[game, record.parent]
            if not record.parent and trees.edges[game, record.parent_edge].action == action:
                if found != NONE:
                    return NONE
                found = node
    return found


@inner_kernel
def reuse(old: Trees, old_game: int, root: int, trees: Trees, game: int, moved_to: Ints) -> None:
    """Fill an empty tree with the part of an old one that begins at `root`.

    `moved_to[old node]` must arrive as NONE, and gets the new number of each node that is kept.
    """
    for node in range(root, old.sizes[old_game, 0]):
        record = old.nodes[old_game, node]
        if node != root and moved_to[record.parent] == NONE:
            continue
        moved_to[node] = new = trees.sizes[game, 0]
        trees.nodes[game, new] = record
        copied = trees.nodes[game, new]
        copied.first_edge = trees.sizes[game, 1]
        for offset in range(record.edge_count):
            trees.edges[game, copied.first_edge + offset] = old.edges[old_game, record.first_edge + offset]
        for side in range(trees.value.shape[2]):
            trees.value[game, new, side] = old.value[old_game, node, side]
            trees.reward[game, new, side] = old.reward[old_game, node, side]
        if node != root:
            copied.parent, offset = moved_to[record.parent], old.nodes[old_game, record.parent].first_edge
            copied.parent_edge = trees.nodes[game, copied.parent].first_edge + record.parent_edge - offset
            copied.sibling = NONE if record.sibling == NONE else moved_to[record.sibling]
            # The latest outcome of an edge has the highest number, so it is written last.
            trees.edges[game, copied.parent_edge].child = new
        trees.sizes[game, 0] += 1
        trees.sizes[game, 1] += record.edge_count
