"""OpenSpiel games, stepped through pyspiel."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyspiel

from sparring.envs.adapters.openspiel_games import is_python
from sparring.envs.adapters.openspiel_text import renderer_of
from sparring.envs.contract import Env, Frame
from sparring.envs.renderer import Renderer
from sparring.envs.simulators.contract import CHANCE, FORCED, PASS, SIMULTANEOUS, TERMINAL
from sparring.ops.arrays import Array, Bools, Floats, Ints, Seeds

Observe = Callable[[Any, int], bytes]


def tensor_size(game: Any) -> int:
    if game.get_type().provides_information_state_tensor:
        return int(game.information_state_tensor_size())
    return int(game.observation_tensor_size())


def observer(game: Any) -> Observe:
    """Return a function that gives a player's tensor in a state, as float32 bytes.

    It is the information-state tensor where the game has one, else the observation tensor.
    """
    recall = game.get_type().provides_information_state_tensor

    def through_list(state: Any, player: int) -> bytes:
        tensor = state.information_state_tensor(player) if recall else state.observation_tensor(player)
        return np.array(tensor, np.float32).tobytes()

    if is_python(game):
        return through_list
    try:
        kind = [pyspiel.IIGObservationType(perfect_recall=True)] if recall else []
        observation = pyspiel._Observation(game, game.make_observer(*kind, {}))
        buffer, fill = memoryview(observation), observation.set_from

        def through_buffer(state: Any, player: int) -> bytes:
            fill(state, player)
            return buffer.tobytes()

        # The buffer is three times as fast, but a game's observer may lay its tensor out differently.
        state, rng = game.new_initial_state(), random.Random(0)
        for _ in range(8):
            if (player := pass_chance(state, rng.random)) == TERMINAL:
                break
            if through_buffer(state, max(player, 0)) != through_list(state, max(player, 0)):
                return through_list
            state.apply_action(rng.choice(state.legal_actions()))
    except (pyspiel.SpielError, TypeError):
        return through_list
    return through_buffer


def pass_chance(state: Any, draw: Callable[[], float]) -> int:
    """Play chance's moves, and return the player whose turn it then is."""
    while (player := state.current_player()) == CHANCE:
        remaining = draw()
        for action, probability in state.chance_outcomes():  # noqa: B007
            remaining -= probability
            if remaining < 0:
                break
        state.apply_action(action)
    return int(player)


class SpielEnv(Env):
    """Makes each pyspiel call for all copies in turn, and writes the frame in a few array operations.

    If chance ends a deal before anyone has moved, the first player gets one forced move, so that its returns count.
    """

    def __init__(self, game: Any, num_envs: int, time_limit: int | None, ranked: bool) -> None:
        """In a `ranked` game the team with the higher return has won, although the returns need not cancel."""
        self._game, self._players, self._time_limit, self._ranked = game, game.num_players(), time_limit, ranked
        self._observe = observer(game)
        self._has_step_rewards = game.get_type().reward_model != pyspiel.GameType.RewardModel.TERMINAL
        self._State = type(game.new_initial_state())
        self._states: list[Any] = [None] * num_envs
        self._turns, self._restarts = [0] * num_envs, True
        self._steps = np.zeros(num_envs, np.int64)
        self._returns = np.zeros((num_envs, self._players))

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self._draws = [random.Random(int(seed)).random for seed in seeds]
        self._begin(np.arange(len(seeds)), frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        states, turns = self._states, self._play(actions[0][:, :, 0].astype(np.int64))
        self._steps += 1

        ended = turns == TERMINAL
        rewarded = np.flatnonzero(ended | self._has_step_rewards)
        returns = np.array([states[env_index].returns() for env_index in rewarded.tolist()]).reshape(-1, self._players)
        frame.reward[rewarded] = returns - self._returns[rewarded]
        self._returns[rewarded] = returns
        frame.terminated[ended] = True
        if self._ranked:
            frame.outcome[ended] = self._returns[ended]
        if self._time_limit:
            truncated = ~ended & (self._steps >= self._time_limit)
            frame.truncated[truncated] = True
            self._write_observations(frame.truncated, frame.final_observation[0], frame.final_mask[0])
            ended |= truncated
        frame.ended[:] = ended
        self._turns = turns.tolist()
        if self._restarts or not ended[0]:
            self._begin(np.flatnonzero(ended), frame)

    def states(self, env_indices: Ints) -> Sequence[Any]:
        return [self._states[index] for index in env_indices.tolist()]

    def renderer(self) -> Renderer:
        self._restarts = False
        return renderer_of(self._game, lambda: self._states[0])

    def _play(self, chosen: Ints) -> Ints:
        """Play `chosen[env, player]` and then chance's moves. Returns whose turn it is in each copy."""
        states = self._states
        if min(self._turns) < 0:
            for state, turn, joint in zip(states, self._turns, chosen.tolist(), strict=True):
                apply(state, turn, joint)
        else:
            list(map(self._State.apply_action, states, chosen[np.arange(len(states)), self._turns].tolist()))
        turns = np.array(list(map(self._State.current_player, states)), np.int64)
        for env_index in np.flatnonzero(turns == CHANCE).tolist():
            turns[env_index] = pass_chance(states[env_index], self._draws[env_index])
        return turns

    def _deal(self, env_indices: list[int]) -> None:
        states, turns, draws, new_state = self._states, self._turns, self._draws, self._game.new_initial_state
        for env_index in env_indices:
            states[env_index] = state = new_state()
            turns[env_index] = pass_chance(state, draws[env_index])

    def _begin(self, env_indices: Ints, frame: Frame) -> None:
        """Start an episode in these copies, and write the observations of all copies."""
        self._steps[env_indices], self._returns[env_indices] = 0, 0
        self._deal(env_indices.tolist())

        turns = self._turns
        movers = np.array(turns)[:, None]
        acting = (movers == np.arange(self._players)) | (movers == SIMULTANEOUS)
        self._write_observations(acting, frame.observation[0], frame.mask[0])
        frame.alive[:] = True
        frame.acting[:] = acting & frame.mask[0].any(axis=-1) if SIMULTANEOUS in turns else acting
        if TERMINAL in turns:
            forced, masks = movers[:, 0] == TERMINAL, frame.mask[0]
            frame.acting[forced, 0], frame.observation[0][forced, 0] = True, 0
            masks[forced, 0] = np.arange(masks.shape[-1]) == FORCED

    def _write_observations(self, chosen: Bools, observations: Array, masks: Bools) -> None:
        """Write the observation and the mask of each player that is `chosen[env, player]`."""
        env_indices, players = np.nonzero(chosen)
        seats = [self._states[env_index] for env_index in env_indices.tolist()], players.tolist()
        tensors, legal = b"".join(map(self._observe, *seats)), list(map(self._State.legal_actions, *seats))
        shape = len(legal), observations.shape[-1]
        observations[env_indices, players] = np.frombuffer(tensors, np.float32).reshape(shape)
        flags = np.zeros((len(legal), masks.shape[-1]), bool)
        rows = np.repeat(np.arange(len(legal)), list(map(len, legal)))
        flags[rows, np.fromiter(chain.from_iterable(legal), np.int64, len(rows))] = True
        masks[env_indices, players] = flags


def apply(state: Any, turn: int, joint: Sequence[int]) -> None:
    """Play the action of the player whose turn it is, or all the players' actions at a simultaneous move."""
    if turn >= 0:
        state.apply_action(joint[turn])
    elif turn == SIMULTANEOUS:
        state.apply_actions([action if state.legal_actions(player) else PASS for player, action in enumerate(joint)])
