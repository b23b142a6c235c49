"""Playing on from states with the policies that guide a search."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sparring.envs.forward_models.contract import MAX_PLAYOUT, Positions
from sparring.ops.arrays import Bools, Floats, Ints, Seeds
from sparring.ops.seeding import fold_each, sample_rows
from sparring.search.game import SearchGame


class Guide(Protocol):
    """The policies that play the teams within a search. A team may have several members."""

    #: Whether every member plays uniformly, and has no values.
    is_uniform: bool

    def predict(self, positions: Positions, members: Ints) -> tuple[Floats, Floats]:
        """Return the probabilities `[row, action]` of each mover's member, and the rewards that it expects, or NaN."""


@dataclass(frozen=True)
class Rollouts:
    game: SearchGame
    guide: Guide

    def predict(self, positions: Positions, members: Ints) -> tuple[Floats, Floats]:
        """`members` is `[row, team]`. A row whose game is over gets zeros and NaN."""
        teams = self.game.movers(positions)
        return self.guide.predict(positions, members[np.arange(len(teams)), teams])

    def values(self, positions: Positions, members: Ints, seeds: Seeds, wanted: Bools) -> tuple[Floats, Floats]:
        """Return the movers' probabilities, and `[row, team]`: the rewards that the `wanted` teams can expect.

        A policy has a value only for its own team, at its own turn. So play goes on until each team has had one, or to
        the end. In a two-team game with a constant sum, either team's value gives the other's.
        """
        game, constant = self.game, self.game.scale.constant
        probabilities, own = self.predict(positions, members)
        if self.guide.is_uniform:
            return probabilities, game.team_rewards(game.model.random_playouts(positions, seeds))
        rows, earned, first_probabilities = np.arange(len(seeds)), np.zeros(members.shape), probabilities
        values = np.where(wanted, np.full(members.shape, np.nan), 0)
        for _ in range(MAX_PLAYOUT):
            teams = game.movers(positions)[:, None]
            to_come = np.where(teams == np.arange(len(wanted)), own[:, None], constant - own[:, None])
            estimates = earned[rows] + np.where(teams < 0, 0, to_come)
            values[rows] = np.where(np.isnan(values[rows]), estimates, values[rows])
            going = np.isnan(values[rows]).any(axis=1)
            if not going.any():
                break
            rows, seeds = rows[going], fold_each(seeds[going], 0)
            positions = game.model.step(positions.states[going], sample_rows(probabilities[going], seeds), seeds)
            earned[rows] += game.team_rewards(positions.rewards)
            probabilities, own = self.predict(positions, members[rows])
        return first_probabilities, np.where(np.isnan(values), earned, values)

    def past_moves_of(self, teams: Bools, positions: Positions, members: Ints, seeds: Seeds) -> Positions:
        """Play on for as long as one of these `teams` is to move. Their moves then count as chance."""
        moves = np.append(teams, False)
        for move in range(MAX_PLAYOUT):
            if not len(rows := np.flatnonzero(moves[self.game.movers(positions)])):
                break
            before, step_seeds = positions.take(rows), fold_each(seeds[rows], move)
            actions = sample_rows(self.predict(before, members[rows])[0], step_seeds)
            after = self.game.model.step(before.states, actions, step_seeds)
            positions.put(rows, after._replace(rewards=before.rewards + after.rewards, is_random=True))  # type: ignore[arg-type]
        return positions
