"""Hints for a person who plays against a strategy: the move that it would make in their seat, and each move's value."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sparring.errors import Error
from sparring.evaluation.team_assignment import Entrant
from sparring.experiment import searching
from sparring.experiment.modifiers import Modifiers, modified
from sparring.experiment.resolved_env import ResolvedEnv
from sparring.experiment.strategy_lookup import policies_for
from sparring.ops.arrays import Bools
from sparring.playback.episode_stepper import EpisodeStepper
from sparring.policies.players import Player
from sparring.policies.search_player import make_player
from sparring.policies.search_policy import SearchPolicy
from sparring.policies.strategy import Strategy

SIMULATIONS = 400


class Adviser:
    """It searches where the game allows that, and otherwise has only the strategy's probabilities."""

    def __init__(self, entrant: Entrant, game: ResolvedEnv) -> None:
        self._entrant, self._game, self._prepare = entrant, game, searching.preparer(lambda _: game)

    @functools.cached_property
    def _searching(self) -> Strategy:
        strategy = self._entrant.strategy
        return modified(strategy, strategy, Modifiers(search=SIMULATIONS))

    def hint_for(self, stepper: EpisodeStepper, agent: str) -> Callable[[Any, Bools], str]:
        def hint(observation: Any, legal: Bools) -> str:
            state, values = stepper.state(), np.full(len(legal), np.nan)
            try:
                player = self._player(agent)
                probabilities = player.probabilities(observation, legal, state)
            except Error as error:
                return f"There is no hint, since {error}"
            with contextlib.suppress(Error):
                values = player.action_values(observation, legal, state)
            codec = self._game.source.spec.spaces[agent].actions
            order = sorted(
                np.flatnonzero(legal), key=lambda n: (-probabilities[n], -np.nan_to_num(values[n], nan=-np.inf))
            )
            names = [stepper.action_name(agent, codec.decode_combination(int(n))) for n in order]
            lines, is_mixed = [f"Hint: {names[0]}"], probabilities.max() < 1
            for name, n in zip(names, order, strict=True):
                value = "" if np.isnan(values[n]) else f"  value {values[n]:+z.2f}"
                chance = f"  played {probabilities[n]:.0%} of the time" * bool(is_mixed)
                lines += [f"    {name:{max(map(len, names))}}{value}{chance}"] * bool(value or chance)
            return "\n".join(lines)

        return hint

    def _player(self, agent: str) -> Player:
        team = next(team for team in self._game.teams if agent in team.agents)
        mixture, policies = policies_for(self._searching, team, self._entrant.label)
        policy = policies[member := max(mixture, key=mixture.__getitem__)]
        assert isinstance(policy, SearchPolicy)
        try:
            self._prepare(policy, None)
        except Error:
            return Player(agent, member, policy.base, team.agents.index(agent), 0)
        return make_player(agent, member, policy, team.agents.index(agent), 0, self._prepare)
