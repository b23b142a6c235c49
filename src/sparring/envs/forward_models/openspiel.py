"""The forward model of an OpenSpiel game whose chance nodes are all explicit."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
import pyspiel

from sparring.envs.adapters.openspiel import observer, pass_chance
from sparring.envs.contract import EnvSpec
from sparring.envs.forward_models.contract import wrong_state
from sparring.envs.forward_models.states import StateModel
from sparring.envs.simulators.contract import TERMINAL
from sparring.ops.arrays import Floats


class SpielModel(StateModel):
    def __init__(self, spec: EnvSpec, game: Any, has_python: bool) -> None:
        """OpenSpiel prints to standard error if the game cannot be resampled."""
        super().__init__(spec)
        self._game, self._observe, self.needs_verifying = game, observer(game), has_python
        self._has_step_rewards = game.get_type().reward_model != pyspiel.GameType.RewardModel.TERMINAL
        self.state_bytes = 1024 + 2 * self.observation_size
        state = game.new_initial_state()
        try:
            if not spec.perfect_information and (player := pass_chance(state, Random(0).random)) >= 0:
                self._resampled_history(state, player, 0)
                self.resample_advice = None
        except (pyspiel.SpielError, RuntimeError, TypeError):
            self.resample_advice = "To be searched, an OpenSpiel game must implement resample_from_infostate"

    def _initial(self) -> Any:
        return self._game.new_initial_state()

    def _copy_of(self, live: Any) -> Any:
        """The moves are replayed, since `live` may be of a variant of the game with other tensors."""
        if not isinstance(live, pyspiel.State):
            raise wrong_state(live, "the game's OpenSpiel state")
        game = live.get_game()
        if game.get_parameters() == self._game.get_parameters() and game.get_type() == self._game.get_type():
            return live.clone()
        return self._replay_of(live)

    def _turn(self, state: Any) -> int:
        return int(state.current_player())

    def _legal(self, state: Any, player: int) -> Sequence[int]:
        return state.legal_actions(player)

    def _observation(self, state: Any, player: int) -> Floats:
        return np.frombuffer(self._observe(state, player), np.float32)

    def _apply(self, state: Any, turn: int, action: Any) -> None:
        state.apply_action(action)

    def _returns(self, state: Any, turn: int) -> Any:
        return state.returns() if turn == TERMINAL or self._has_step_rewards else 0

    def _resampled_history(self, state: Any, player: int, seed: int) -> Sequence[int]:
        return state.resample_from_infostate(player, Random(seed).random).history()
