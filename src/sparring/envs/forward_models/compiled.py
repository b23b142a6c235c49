"""The forward model of compiled rules. A whole batch of steps, or of playouts, is one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparring.envs.compiled.rules_env import observe, play_chance
from sparring.envs.contract import EnvSpec
from sparring.envs.forward_models.contract import MAX_PLAYOUT, ForwardModel, Positions, illegal_move, wrong_state
from sparring.envs.simulators.compiled_rules import CompiledRules, CompiledState
from sparring.envs.simulators.contract import CHANCE, PASS, TERMINAL
from sparring.ops.arrays import Array, Floats, Ints, Seeds
from sparring.ops.jit import inner_kernel
from sparring.ops.seeding import fold_in, uniform

#: The game's functions. `CompiledRules.specialized` gives it a value.
rules: Any = None


class CompiledModel(ForwardModel):
    def __init__(self, spec: EnvSpec, game: CompiledRules) -> None:
        super().__init__(spec)
        self._game, self.state_bytes = game, game.initial.nbytes
        self._step, self._play_out = game.specialized(_step), game.specialized(_play_out)
        self._buffers = np.zeros(game.width, np.int64), np.zeros(game.width)

    def start(self, seeds: Seeds) -> Positions:
        return self.step(np.tile(self._game.initial, (len(seeds), 1)), np.full(len(seeds), PASS), seeds)

    def adopt(self, live: Sequence[Any], movers: Ints) -> Positions:
        states = np.array([self._array_of(game) for game in live], np.int64)
        return self.step(states, np.full(len(live), PASS), np.zeros(len(live), np.uint64))

    def step(self, states: Array, actions: Ints, seeds: Seeds) -> Positions:
        positions = self.blank(states.copy())
        self._step(*positions, actions.astype(np.int64), seeds.copy(), *self._buffers)
        return positions

    def random_playouts(self, positions: Positions, seeds: Seeds) -> Floats:
        returns = np.zeros(positions.rewards.shape)
        self._play_out(positions.states.copy(), seeds.copy(), returns, *self._buffers)
        return returns

    def replay(self, history: Sequence[int]) -> Ints:
        state = CompiledState(self._game)
        for index, action in enumerate(history):
            turn = state.current_player()
            if turn == TERMINAL or action not in (
                dict(state.chance_outcomes()) if turn == CHANCE else state.legal_actions()
            ):
                raise illegal_move(history, index)
            state.apply_action(action)
        return state.state

    def _array_of(self, game: Any) -> Ints:
        if isinstance(game, CompiledState):
            return game.state
        if isinstance(game, np.ndarray) and game.shape == self._game.initial.shape and game.dtype.kind in "iu":
            return game
        if not callable(getattr(game, "history", None)):
            raise wrong_state(game, "the game's OpenSpiel state, or the array of its compiled rules")
        return self._replay_of(game)


@inner_kernel
def _step(
    states: Ints,
    mover: Ints,
    observation: Floats,
    legal: Array,
    rewards: Floats,
    is_random: Array,
    actions: Ints,
    seeds: Seeds,
    listed: Ints,
    numbers: Floats,
) -> None:
    for row in range(len(states)):
        state = states[row]
        if actions[row] != PASS:
            rules.apply_action(state, actions[row])
        is_random[row] = rules.current_player(state) == CHANCE
        mover[row] = play_chance(state, seeds, row, listed, numbers)
        if mover[row] == TERMINAL:
            rules.returns(state, rewards[row])
        else:
            observe(state, mover[row], listed, observation[row], legal[row])


@inner_kernel
def _play_out(states: Ints, seeds: Seeds, returns: Floats, listed: Ints, numbers: Floats) -> None:
    for row in range(len(states)):
        state = states[row]
        for _ in range(MAX_PLAYOUT * (rules.current_player(state) != TERMINAL)):
            seeds[row] = fold_in(seeds[row], 0)
            count = rules.legal_actions(state, listed)
            rules.apply_action(state, listed[np.int64(uniform(seeds[row], 2) * count)])
            if play_chance(state, seeds, row, listed, numbers) == TERMINAL:
                rules.returns(state, returns[row])
                break
