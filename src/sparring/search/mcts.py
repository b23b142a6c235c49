"""Monte Carlo tree search (Silver et al., 2018) of many games in step, so that a network sees one batch of leaves.

A team is either searched for its best move, or is `sampled`: it then plays its policy, as a part of chance. A sampled
team's member is drawn anew for each simulation, so the search responds to the mixture and never knows the member.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparring.envs.forward_models.contract import Positions
from sparring.errors import ConfigError
from sparring.machine import memory_limit
from sparring.ops.arrays import Array, Bools, Floats, Ints, Seeds
from sparring.ops.seeding import fold_each, sample_rows
from sparring.search import tree
from sparring.search.game import SearchGame
from sparring.search.rollouts import Rollouts
from sparring.search.tree import NONE, Trees

#: This share of each prior is uniform, so that a search can find a move that the policy rules out.
UNIFORM_SHARE = 0.04


class Roots(NamedTuple):
    """The edges of each game's root, as `[game, edge]`. A root with fewer edges is padded."""

    exists: Bools
    action: Ints
    prior: Floats
    visits: Ints
    value: Floats  # to the mover's team; NaN if it has not been visited
    plies: Ints  # until the end, if it is proved, and otherwise NONE


class Subtree(NamedTuple):
    """One game of a finished search, for the next to begin from."""

    trees: Trees
    states: Array
    game: int
    #: The action that was then played.
    action: int = NONE


def require_room(game: SearchGame, simulations: int, games: int) -> None:
    scale = game.scale
    node = tree.NODE.itemsize + 8 * len(game.teams) + game.model.state_bytes + scale.branching * tree.EDGE.itemsize
    # The trees of the move before are kept, for their subtrees.
    if (size := 2 * games * (simulations + 1) * node) > memory_limit():
        each = f" in each of {games:,} games" * (games > 1)
        raise ConfigError(
            f"a search of {simulations:,} simulations{each} needs {size / 1e9:,.1f} GB, but this machine has "
            f"{memory_limit() / 1e9:,.1f} GB of memory for it. Use fewer simulations{' or games' * (games > 1)}."
        )


class Search:
    """The trees of one move. The game's model must be running."""

    def __init__(
        self,
        rollouts: Rollouts,
        sampled: Bools,
        beliefs: Floats,
        roots: Positions,
        seeds: Seeds,
        simulations: int,
        earlier: Sequence[Subtree | None] = (),
    ) -> None:
        """`beliefs[game, team, member]` are the members' probabilities. A team that is searched has its likeliest."""
        self._rollouts, self._game, self._sampled, self._beliefs = rollouts, rollouts.game, sampled, beliefs
        self._seeds, self._members, scale = seeds, beliefs.argmax(axis=2), rollouts.game.scale
        games, nodes = len(seeds), simulations + 2
        self._width = int(roots.legal.sum(axis=1).max())
        kept = max((int(old.trees.sizes[old.game, 1]) for old in earlier if old), default=0)
        edges = max(int(nodes * scale.branching), kept) + self._width
        self._trees = Trees.allocate(games, nodes, edges, len(sampled), scale.low, scale.high)
        self._states = np.empty((games, nodes, *roots.states.shape[1:]), roots.states.dtype)
        self._trees.cursor[:, 1], views = NONE, roots.views()
        for game, old in enumerate(earlier):
            root = tree.next_decision(old.trees, old.game, old.action, views[game], roots.mover[game]) if old else NONE
            if old and root != NONE:
                moved_to = np.full(old.trees.sizes[old.game, 0], NONE)
                tree.reuse(old.trees, old.game, root, self._trees, game, moved_to)
                self._states[game, : self._trees.sizes[game, 0]] = old.states[old.game, np.flatnonzero(moved_to >= 0)]
                # The caller may allow fewer actions than the game does.
                actions = self._trees.edges[game, : self._trees.nodes[game, 0]["edge_count"]]["action"]
                if not np.array_equal(actions, np.flatnonzero(roots.legal[game])):
                    self._trees.sizes[game], self._trees.nodes[game], self._trees.edges[game] = 0, 0, 0
        if len(empty := np.flatnonzero(self._trees.sizes[:, 0] == 0)):
            self._add(empty, roots.take(empty))
            self._expand(empty, roots.take(empty), seeds[empty])
        self._states[:, 0], self._simulations = roots.states, 0

    def roots(self) -> Roots:
        trees, edges = self._trees, self._trees.edges[:, : self._width]
        exists = np.arange(self._width) < trees.nodes["edge_count"][:, :1]
        values, plies = np.full(exists.shape, np.nan), np.full(exists.shape, NONE)
        tree.read_roots(trees, values, plies)
        return Roots(exists, edges["action"] * exists, edges["prior"] * exists, edges["visits"] * exists, values, plies)

    @property
    def is_proved(self) -> Bools:
        return self._trees.nodes["plies"][:, 0] != NONE

    @property
    def estimates(self) -> Floats:
        """`[game]`: the root's value to the mover's team, as it was estimated before any search, or as it is proved."""
        return self._trees.value[np.arange(len(self._seeds)), 0, self._trees.nodes["team"][:, 0]]

    @property
    def bounds(self) -> Floats:
        """`[game, 2]`: the lowest and the highest return that is known."""
        return self._trees.bounds

    def subtrees(self) -> list[Subtree]:
        return [Subtree(self._trees, self._states, game) for game in range(len(self._seeds))]

    def simulate(self, games: Ints, first_edges: Ints | int = NONE) -> None:
        """Run one simulation in these games. It begins with their `first_edges`, where those are not NONE."""
        self._simulations += 1
        seeds, going, leaves = fold_each(self._seeds, self._simulations), games, []
        for team in np.flatnonzero(self._sampled & (self._beliefs.shape[2] > 1)).tolist():
            self._members[:, team] = sample_rows(self._beliefs[:, team], fold_each(seeds, -2 - team))
        trees = self._trees
        trees.cursor[games, 1] = first_edges
        while len(going):
            tree.descend(trees, going, needs_step := np.empty(len(going), bool))
            if not len(going := going[needs_step]):
                break
            (nodes, edges), seeds = trees.cursor[going].T, fold_each(seeds, 0)
            outcomes = self._game.model.step(
                self._states[going, nodes], trees.edges["action"][going, edges], seeds[going]
            )
            if self._sampled.any():
                outcomes = self._rollouts.past_moves_of(self._sampled, outcomes, self._members[going], seeds[going])
            is_new = self._add(going, outcomes)
            leaves.append((going, outcomes) if is_new.all() else (going[is_new], outcomes.take(is_new)))
            going = going[~is_new]
        if leaves and len(reached := np.concatenate([rows for rows, _ in leaves])):
            leaf_seeds = fold_each(self._seeds[reached], -self._simulations)
            self._expand(reached, Positions.join([positions for _, positions in leaves]), leaf_seeds)
        tree.back_up(self._trees, games, self._game.scale.win, np.empty(len(self._sampled)))

    def _add(self, games: Ints, outcomes: Positions) -> Bools:
        game, trees, is_new = self._game, self._trees, np.empty(len(games), bool)
        shown = outcomes.views(), outcomes.mover, game.movers(outcomes), game.team_rewards(outcomes.rewards)
        tree.add_outcomes(trees, games, *shown, outcomes.is_random, is_new)
        self._states[games[is_new], trees.cursor[games[is_new], 0]] = outcomes.states[is_new]
        return is_new

    def _expand(self, games: Ints, leaves: Positions, seeds: Seeds) -> None:
        priors, values = self._rollouts.values(leaves, self._members[games], seeds, ~self._sampled)
        counts = leaves.legal.sum(axis=1, keepdims=True)
        priors = (1 - UNIFORM_SHARE) * priors + UNIFORM_SHARE / counts.clip(1)
        if (win := self._game.scale.win) < np.inf:
            # An estimate must never count for more than a proof.
            low = min(self._game.scale.low, self._game.scale.constant - win)
            clipped = values.clip(low + 1e-3 * (win - low), win - 1e-3 * (win - low))
            values = np.where(counts > 0, clipped, values)
        self._trees = self._trees.with_room(int(counts.max()))
        tree.expand(self._trees, games, np.ascontiguousarray(leaves.legal), priors.astype(np.float64), values)
