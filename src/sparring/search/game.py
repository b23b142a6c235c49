"""A game as a search sees it: its forward model, its teams, and what random play has shown about its rewards."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sparring.envs.contract import EnvFactory
from sparring.envs.forward_models.contract import ForwardModel, Positions
from sparring.envs.simulators.contract import TERMINAL
from sparring.envs.teams import Team
from sparring.ops.arrays import Floats, Ints
from sparring.ops.seeding import fold_each, sample_rows, seeds_of

#: The sample of random play has this many games, and stops after about this many moves in all.
_GAMES, _MOVES = 48, 6000


class Ply(NamedTuple):
    """The sampled games that were still going after some number of moves."""

    games: Ints
    positions: Positions
    actions: Ints


class Scale(NamedTuple):
    """What random play has shown about a game. Returns are those of teams."""

    low: float
    high: float
    #: The standard deviation of the returns.
    deviation: float
    #: The highest return, if the game declares it and pays nothing before the end. Otherwise it is infinite.
    win: float
    #: With two teams: the sum of the rewards to come, if that is the same in every state. Otherwise it is NaN.
    constant: float
    #: The mean number of moves in a game, and of legal actions at a move.
    length: float
    branching: float


class SearchGame:
    """Nothing is opened or played until it is needed. That raises `NoTree` if the game cannot be copied."""

    def __init__(self, source: EnvFactory, teams: Sequence[Team]) -> None:
        self.source, self.spec, self.teams, self._lock = source, source.spec, teams, threading.RLock()
        #: [slot]: the index of each agent's team, and its seat there.
        self.team_of, self.seat_of = np.zeros((2, len(self.spec.agents)), np.int64)
        self._shares = np.zeros((len(self.spec.agents), len(teams)))
        for index, team in enumerate(teams):
            slots = list(team.slots)
            self.team_of[slots], self.seat_of[slots], self._shares[slots, index] = (
                index,
                range(len(slots)),
                1 / len(slots),
            )

    @functools.cached_property
    def model(self) -> ForwardModel:
        return self.source.forward_model()

    @contextlib.contextmanager
    def running(self) -> Iterator[ForwardModel]:
        """The model may be used within this block, by one thread at a time."""
        with self._lock, self.model.running():
            yield self.model

    def team_rewards(self, rewards: Floats) -> Floats:
        """Convert `[row, agent]` to each team's mean, `[row, team]`."""
        return rewards @ self._shares

    def movers(self, positions: Positions) -> Ints:
        """Return `[row]`: the team that is to move, or -1 where the game is over."""
        return np.where(positions.mover == TERMINAL, -1, self.team_of[positions.mover.clip(0)])

    @functools.cached_property
    def sample(self) -> tuple[list[Ply], Floats]:
        """Games of random play, and `[game, team]`: the rewards at their ends, or NaN for one that is unfinished."""
        plies, endings = list[Ply](), np.full((_GAMES, len(self.teams)), np.nan)
        games, seeds = np.arange(_GAMES), seeds_of(0, range(_GAMES))
        with self.running() as model:
            positions = model.start(seeds)
            while True:
                over = positions.mover == TERMINAL
                endings[games[over]] = self.team_rewards(positions.rewards[over])
                games, seeds, positions = games[~over], fold_each(seeds[~over], 0), positions.take(~over)
                if not len(games) or sum(len(ply.games) for ply in plies) > _MOVES:
                    return plies, endings
                plies.append(Ply(games, positions, sample_rows(positions.legal, seeds)))
                positions = model.step(positions.states, plies[-1].actions, seeds)

    @functools.cached_property
    def scale(self) -> Scale:
        plies, endings = self.sample
        on_the_way, returns = [self.team_rewards(ply.positions.rewards) for ply in plies], np.nan_to_num(endings)
        for ply, rewards in zip(plies, on_the_way, strict=True):
            returns[ply.games] += rewards
        finished = endings[~np.isnan(endings[:, 0])]
        low, high, win, constant = float(returns.min()), float(returns.max()), np.inf, np.nan
        if self.spec.max_return is not None and not any(rewards.any() for rewards in on_the_way):
            win = self.spec.max_return
        cancel = all(np.allclose(rewards.sum(axis=1), 0, atol=1e-6) for rewards in on_the_way)
        if len(self.teams) == 2 and len(finished) and cancel and np.ptp(finished.sum(axis=1)) < 1e-6:
            # Games that all end alike, as bargaining at random does, say nothing about the sum.
            is_shown = 2 * len(finished) >= len(endings) and np.ptp(returns[:, 0]) > 1e-6
            constant = float(finished[0].sum()) if self.spec.constant_sum or is_shown else np.nan
        if high - low < 1e-9:
            low, high = low - 1, high + 1
        moves = max(1, sum(len(ply.games) for ply in plies))
        branching = sum(int(ply.positions.legal.sum()) for ply in plies) / moves
        return Scale(low, high, float(returns.std()) or 1.0, win, constant, moves / _GAMES, branching)
