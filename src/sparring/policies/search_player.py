"""The player of a policy that searches. It is given the live game with each observation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.forward_models.contract import Positions
from sparring.errors import ConfigError, EnvError, NoTree
from sparring.ops.arrays import Array, Bools, Floats
from sparring.ops.seeding import sample_rows
from sparring.policies.contract import Policy, SeatActor
from sparring.policies.players import Player, Turn
from sparring.policies.search_policy import SearchPolicy
from sparring.policies.searcher import Decisions, Searcher, members_of
from sparring.search.game import SearchGame
from sparring.search.mcts import Subtree


class Prepared(NamedTuple):
    """A searching policy, made ready for a game."""

    #: A `SearchPolicy`, or the table that it plays by if the search could be made for every information set at once.
    policy: Policy
    game: SearchGame
    #: With a table: `values[seat](observation, mask)` gives each action's value.
    values: Sequence[Callable[[Array, Bools], Floats]] = ()


#: It is given the live game too, whose class may be used where the game's code is not otherwise trusted.
Prepare = Callable[[SearchPolicy, Any], Prepared]


def make_player(agent: str, member: str, policy: Policy, seat: int, seed: int, prepare: Prepare | None) -> Player:
    if isinstance(policy, SearchPolicy) and prepare:
        return SearchPlayer(agent, member, policy, seat, seed, prepare)
    return Player(agent, member, policy, seat, seed)


class SearchPlayer(Player):
    def __init__(self, agent: str, member: str, policy: SearchPolicy, seat: int, seed: int, prepare: Prepare) -> None:
        super().__init__(agent, member, policy.base, seat, seed)
        self._search_policy, self._prepare, self._seat = policy, prepare, seat
        self._subtree: Subtree | None = None
        self._table_actor: SeatActor | None = None

    @classmethod
    def _choose(cls, players: Sequence[Any], turns: Sequence[Turn], greedy: bool) -> list[Floats]:
        first = players[0]
        if not isinstance(first._prepared(turns[0]).policy, SearchPolicy):
            return [
                player._table(turn).act(turn.observation, turn.mask, greedy, turn.seed)
                for player, turn in zip(players, turns, strict=True)
            ]
        decisions = cls._decide(players, turns, greedy)
        actions = sample_rows(decisions.probabilities, np.array([turn.seed for turn in turns], np.uint64))
        for player, subtree, action in zip(players, decisions.subtrees, actions.tolist(), strict=True):
            player._subtree = subtree and subtree._replace(action=action)
        return list(first._spaces.actions.combination_rows(actions))

    def _probabilities(self, turn: Turn) -> Floats:
        if not isinstance(self._prepared(turn).policy, SearchPolicy):
            return self._table(turn).probabilities(turn.observation, turn.mask)
        codec = self._spaces.actions
        return codec.marginals(self._decide([self], [turn], False).probabilities[0, : len(codec.combinations)])

    def _action_values(self, turn: Turn) -> Floats:
        if values := self._prepared(turn).values:
            return values[self._seat](turn.observation, turn.mask)
        return self._decide([self], [turn], False).action_values[0, : len(self._spaces.actions.combinations)]

    def _value(self, turn: Turn) -> float:
        if turn.state is None:
            return super()._value(turn)
        if self._prepared(turn).values:
            return float(np.nansum(self._spaces.actions.joint(self._probabilities(turn)) * self._action_values(turn)))
        decisions = self._decide([self], [turn], False)
        return float(np.nansum(decisions.probabilities[0] * decisions.action_values[0]))

    def _prepared(self, turn: Turn) -> Prepared:
        if turn.state is None:
            raise ConfigError(
                f"'{self.agent}' searches, so it needs the game that is being played. Pass `state=` with the live "
                "OpenSpiel state, rules object or environment. It is copied and never changed."
            )
        return self._prepare(self._search_policy, turn.state)

    def _table(self, turn: Turn) -> SeatActor:
        self._table_actor = self._table_actor or self._prepared(turn).policy.make_seat_actor(self._seat)
        return self._table_actor

    @staticmethod
    def _decide(players: Sequence[SearchPlayer], turns: Sequence[Turn], greedy: bool) -> Decisions:
        """The players all have one policy and one agent."""
        policy, game, _ = [player._prepared(turn) for player, turn in zip(players, turns, strict=True)][0]  # noqa: RUF015
        assert isinstance(policy, SearchPolicy)
        policy = dataclasses.replace(policy, greedy=True) if greedy else policy
        try:
            with game.running():
                roots = players[0]._roots(game, turns)
                if len(set(teams := game.movers(roots).tolist())) > 1:
                    raise EnvError(f"in some of the states, the team of '{players[0].agent}' is not to move.")
                searcher = Searcher(policy, game, teams[0], members_of(policy.guides, game))
                seeds = np.array([turn.seed for turn in turns], np.uint64)
                return searcher.decide(roots, seeds, [player._subtree for player in players])
        except NoTree as obstacle:
            raise EnvError(f"the game in `state` cannot be searched, since {obstacle}.") from None

    def _roots(self, game: SearchGame, turns: Sequence[Turn]) -> Positions:
        """Copy the live games, and check that they show what the player was told."""
        slot = game.spec.agents.index(self.agent) if self.agent in game.spec.agents else 0
        roots = game.model.adopt([turn.state for turn in turns], np.full(len(turns), slot))
        observations = np.array([turn.observation for turn in turns], np.float32)
        allowed = self._spaces.actions.legal_combinations(np.array([turn.mask for turn in turns]))
        seen, legal = roots.observation[:, : observations.shape[1]], roots.legal[:, : allowed.shape[1]]
        is_shown = np.count_nonzero(legal, axis=1) > 0
        if (roots.mover < 0).any():
            raise EnvError("the game in `state` is over.")
        if not np.allclose(seen[is_shown], observations[is_shown], atol=1e-5):
            raise EnvError(
                f"`state` does not show the observation that '{self.agent}' was given. Pass the game as it is now, "
                "when it is this player's turn."
            )
        seen[:], legal[:] = observations, allowed & (legal | ~is_shown[:, None])
        if not legal.any(axis=1).all():
            raise EnvError(f"the legal mask for '{self.agent}' allows none of the actions that `state` does.")
        return roots
