"""The forward model of a rules class in Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparring.envs.contract import EnvSpec
from sparring.envs.forward_models.contract import Positions, wrong_state
from sparring.envs.forward_models.states import StateModel
from sparring.envs.simulators.contract import TERMINAL
from sparring.envs.simulators.rules import RulesState
from sparring.ops.arrays import Floats, Seeds


class RulesModel(StateModel):
    def __init__(self, spec: EnvSpec, new_state: Callable[[], RulesState]) -> None:
        super().__init__(spec)
        self._new_state, self._start = new_state, (start := new_state())
        missing = [f"{name}()" for name in ("resample", "history") if not callable(getattr(start.rules, name, None))]
        self.resample_advice = f"To search it, give its rules {' and '.join(missing)}" if missing else None

    def start(self, seeds: Seeds) -> Positions:
        """As in an environment, each episode calls the constructor, so that play can show what that hides."""
        return self._after_chance([self._new_state() for _ in seeds], seeds)

    def replay(self, history: Sequence[int]) -> Any:
        return super().replay(history).rules

    def _initial(self) -> RulesState:
        return self._start.clone()

    def _copy_of(self, live: Any) -> RulesState:
        if not hasattr(live, "apply_action"):
            raise wrong_state(live, f"the {type(self._start.rules).__name__} object of the game that is being played")
        return RulesState(live, self._start.shape).clone()

    def _turn(self, state: RulesState) -> int:
        return state.turn()

    def _legal(self, state: RulesState, player: int) -> Sequence[int]:
        return list(state.legal_actions(player, player))

    def _observation(self, state: RulesState, player: int) -> Floats:
        return state.observation(player).ravel()

    def _apply(self, state: RulesState, turn: int, action: Any) -> None:
        state.apply(turn, action)

    def _returns(self, state: RulesState, turn: int) -> Any:
        return state.returns() if turn == TERMINAL else 0

    def _resampled_history(self, state: RulesState, player: int, seed: int) -> Sequence[int]:
        return state.resampled(player, np.random.default_rng(seed)).history()
