"""The simulator of an OpenSpiel game whose chance nodes are all explicit."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from random import Random
from typing import Any

import pyspiel

from sparring.envs.adapters.openspiel import observer
from sparring.envs.contract import EnvSpec
from sparring.envs.simulators.contract import PASS, Simulator, State, View, draw


class SpielSimulator(Simulator):
    def __init__(self, game: Any, spec: EnvSpec, has_python: bool) -> None:
        self.needs_verifying = has_python
        self.spec, self._game, self._observe, kind = spec, game, observer(game), game.get_type()
        self.has_step_rewards = kind.reward_model != pyspiel.GameType.RewardModel.TERMINAL
        self._has_strings = kind.provides_information_state_string
        self._perfect_information = kind.information == pyspiel.GameType.Information.PERFECT_INFORMATION

    def initial_state(self) -> State:
        return self._game.new_initial_state()

    def turn(self, state: State) -> int:
        return int(state.current_player())

    def view(self, state: State, player: int) -> View | None:
        legal = state.legal_actions(player)
        return View(self._observe(state, player), tuple(sorted(legal))) if legal else None

    def child(self, state: State, turn: int, joint: Sequence[int]) -> State:
        if turn >= 0:
            return state.child(joint[turn])
        (child := state.clone()).apply_actions(joint)
        return child

    def children(self, state: State, turn: int, views: Sequence[View | None]) -> Iterable[State]:
        choices = [view.legal if view else (PASS,) for view in views]
        if turn >= 0:
            return map(state.child, choices[turn])
        return (self.child(state, turn, joint) for joint in itertools.product(*choices))

    def outcomes(self, state: State) -> Iterable[tuple[float, State]]:
        return ((probability, state.child(action)) for action, probability in state.chance_outcomes())

    def sample(self, state: State, rng: Random) -> tuple[State, float]:
        outcomes = state.chance_outcomes()
        return state.child(draw(outcomes, rng)), len(outcomes)

    def returns(self, state: State) -> Sequence[float]:
        return state.returns()

    def information(self, state: State, player: int) -> Hashable:
        """A game's tensors may leave out some of what its rules let a player know, and a best response may use that."""
        if self._has_strings:
            return state.information_state_string(player)
        return tuple(state.history()) if self._perfect_information else None
