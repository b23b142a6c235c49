"""A batch of games with compiled rules, stepped in Numba."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparring.envs.contract import Env, EnvFactory, EnvSpec, Frame
from sparring.envs.forward_models.contract import ForwardModel
from sparring.envs.simulators.compiled_rules import CompiledRules
from sparring.envs.simulators.contract import CHANCE, FORCED, TERMINAL
from sparring.ops.arrays import Bools, Floats, Ints, Seeds
from sparring.ops.jit import inner_kernel
from sparring.ops.seeding import fold_in, uniform

#: The game's functions. `CompiledRules.specialized` gives it a value.
rules: Any = None


class CompiledRulesFactory(EnvFactory):
    engine = "compiled"

    def __init__(self, make_rules: Callable[[], CompiledRules], spec: EnvSpec, api: str) -> None:
        self.make_rules, self.spec, self.api = make_rules, spec, api

    def make(self, env_indices: range, time_limit: int | None) -> Env:
        return CompiledRulesEnv(self.make_rules(), len(env_indices), time_limit)

    def forward_model(self) -> ForwardModel:
        from sparring.envs.forward_models.compiled import CompiledModel

        return CompiledModel(self.spec, self.make_rules())


class CompiledRulesEnv(Env):
    """If chance ends a game before anyone has moved, the first player gets one forced move, so that it is paid."""

    def __init__(self, game: CompiledRules, num_envs: int, time_limit: int | None) -> None:
        self._initial, self._time_limit = game.initial, time_limit or 0
        self._play, self._begin = game.specialized(_play), game.specialized(_begin)
        self._states = np.zeros((num_envs, len(game.initial)), np.int64)
        self._seeds, self._steps = np.zeros(num_envs, np.uint64), np.zeros(num_envs, np.int64)
        self._buffers = np.zeros(game.width, np.int64), np.zeros(max(game.width, game.num_players))

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self._seeds[:] = seeds
        self._start_episodes(np.ones(len(seeds), bool), frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        games = self._states, self._seeds, self._steps, *self._buffers
        events = frame.reward, frame.terminated, frame.truncated, frame.ended
        self._play(*games, actions[0], self._time_limit, *events, frame.final_observation[0], frame.final_mask[0])
        self._start_episodes(frame.ended, frame)

    def states(self, env_indices: Ints) -> Sequence[Any]:
        return list(self._states[env_indices])

    def save(self) -> dict[str, Any]:
        return {"states": self._states, "seeds": self._seeds, "steps": self._steps}

    def can_restore(self, state: dict[str, Any]) -> bool:
        return "states" in state and state["states"].shape == self._states.shape

    def restore(self, state: dict[str, Any]) -> None:
        self._states[:], self._seeds[:], self._steps[:] = state["states"], state["seeds"], state["steps"]

    def _start_episodes(self, starting: Bools, frame: Frame) -> None:
        games = self._states, self._seeds, self._steps, *self._buffers
        self._begin(*games, self._initial, starting, frame.observation[0], frame.mask[0], frame.acting)
        frame.alive.fill(True)


@inner_kernel
def _play(
    states: Ints,
    seeds: Seeds,
    steps: Ints,
    listed: Ints,
    numbers: Floats,
    actions: Floats,
    time_limit: int,
    reward: Floats,
    terminated: Bools,
    truncated: Bools,
    ended: Bools,
    observation: Floats,
    mask: Bools,
) -> None:
    for env in range(len(states)):
        state = states[env]
        turn = rules.current_player(state)
        if turn != TERMINAL:
            rules.apply_action(state, np.int64(actions[env, turn, 0]))
            turn = play_chance(state, seeds, env, listed, numbers)
        steps[env] += 1
        ended[env] = turn == TERMINAL or steps[env] == time_limit
        if turn == TERMINAL:
            numbers[: rules.num_players] = 0
            rules.returns(state, numbers[: rules.num_players])
        for player in range(rules.num_players * ended[env]):
            if turn == TERMINAL:
                reward[env, player], terminated[env, player] = numbers[player], True
            else:
                truncated[env, player] = True
                observe(state, player, listed, observation[env, player], mask[env, player])


@inner_kernel
def _begin(
    states: Ints,
    seeds: Seeds,
    steps: Ints,
    listed: Ints,
    numbers: Floats,
    initial: Ints,
    starting: Bools,
    observation: Floats,
    mask: Bools,
    acting: Bools,
) -> None:
    """Start an episode in the copies that are `starting`, and write every copy's observation."""
    for env in range(len(states)):
        state = states[env]
        if starting[env]:
            for index in range(len(initial)):
                state[index] = initial[index]
            steps[env] = 0
            play_chance(state, seeds, env, listed, numbers)
        turn = rules.current_player(state)
        if turn == TERMINAL:
            observation[env, 0], mask[env, 0] = 0, False
            mask[env, 0, FORCED] = True
        else:
            observe(state, turn, listed, observation[env, turn], mask[env, turn])
        acting[env, max(turn, 0)] = True


@inner_kernel
def play_chance(state: Ints, seeds: Seeds, env: int, actions: Ints, probabilities: Floats) -> int:
    """Sample chance's moves, and return whose turn it then is."""
    while rules.current_player(state) == CHANCE:
        seeds[env] = fold_in(seeds[env], 0)
        remaining, action = uniform(seeds[env], 1), 0
        for outcome in range(rules.chance_outcomes(state, actions, probabilities)):
            if probabilities[outcome] > 0 and remaining >= 0:
                remaining, action = remaining - probabilities[outcome], actions[outcome]
        rules.apply_action(state, action)
    return rules.current_player(state)


@inner_kernel
def observe(state: Ints, player: int, actions: Ints, observation: Floats, mask: Bools) -> None:
    """A player that is not to move, as at a time limit, gets a mask that allows everything."""
    is_mover = rules.current_player(state) == player
    observation[:], mask[:] = 0, not is_mover
    rules.observation(state, player, observation)
    for index in range(rules.legal_actions(state, actions) if is_mover else 0):
        mask[actions[index]] = True
