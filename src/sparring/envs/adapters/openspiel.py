"""OpenSpiel games, stepped through pyspiel."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyspiel

from sparring.envs.contract import Env, Frame
from sparring.ops.arrays import Array, Bools, Floats, Seeds

CHANCE, SIMULTANEOUS, TERMINAL = (
    int(player) for player in (pyspiel.PlayerId.CHANCE, pyspiel.PlayerId.SIMULTANEOUS, pyspiel.PlayerId.TERMINAL)
)
#: What a player with no legal action submits at a simultaneous move. OpenSpiel's own joint actions use it.
PASS = int(pyspiel.INVALID_ACTION)

Observe = Callable[[Any, int], bytes]


def tensor_size(game: Any) -> int:
    if game.get_type().provides_information_state_tensor:
        return int(game.information_state_tensor_size())
    return int(game.observation_tensor_size())


def observer(game: Any) -> Observe:
    """A function from a state and a player to that player's tensor, as float32 bytes.

    It is the information-state tensor where the game has one, else the observation tensor.
    """
    recall = game.get_type().provides_information_state_tensor

    def through_list(state: Any, player: int) -> bytes:
        tensor = state.information_state_tensor(player) if recall else state.observation_tensor(player)
        return np.array(tensor, np.float32).tobytes()

    if type(game) is not pyspiel.Game and not type(game).__module__.startswith("pyspiel"):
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
        left = draw()
        for action, probability in state.chance_outcomes():  # noqa: B007
            left -= probability
            if left < 0:
                break
        state.apply_action(action)
    return player


class SpielEnv(Env):
    """The loop gathers plain lists and bytes, and writes the frame in a few array operations."""

    def __init__(self, game: Any, copies: int, time_limit: int | None) -> None:
        self._game, self._players, self._time_limit = game, game.num_players(), time_limit
        self._observe = observer(game)
        self._pays_midway = game.get_type().reward_model != pyspiel.GameType.RewardModel.TERMINAL
        self._states: list[Any] = [None] * copies
        self._turns = [0] * copies
        self._steps = np.zeros(copies, np.int64)
        self._paid = np.zeros((copies, self._players))

    def reset(self, seeds: Seeds, frame: Frame) -> None:
        self._draws = [random.Random(int(seed)).random for seed in seeds]
        self._steps[:], self._paid[:] = 0, 0
        for copy in range(len(self._states)):
            self._begin(copy)
        self._write_positions(frame)

    def step(self, actions: Sequence[Floats], frame: Frame) -> None:
        chosen = actions[0][:, :, 0].astype(np.int64).tolist()
        turns, draws, ended = self._turns, self._draws, []
        for copy, state in enumerate(self._states):
            if (turn := turns[copy]) >= 0:
                state.apply_action(chosen[copy][turn])
            else:
                state.apply_actions([a if state.legal_actions(p) else PASS for p, a in enumerate(chosen[copy])])
            if (turn := state.current_player()) == CHANCE:
                turn = pass_chance(state, draws[copy])
            turns[copy] = turn
            if turn == TERMINAL:
                ended.append(copy)
        self._steps += 1

        if paying := list(range(len(turns))) if self._pays_midway else ended:
            returns = np.array([self._states[copy].returns() for copy in paying])
            frame.reward[paying] = returns - self._paid[paying]
            self._paid[paying] = returns
        frame.terminated[ended] = True
        if self._time_limit:
            cut = [copy for copy in np.flatnonzero(self._steps >= self._time_limit) if turns[copy] != TERMINAL]
            frame.truncated[cut] = True
            seats = [(copy, player) for copy in cut for player in range(self._players)]
            self._write_views(seats, frame.final_observation[0], frame.final_mask[0])
            ended += cut
        frame.ended[ended] = True
        self._steps[ended], self._paid[ended] = 0, 0
        for copy in ended:
            self._begin(copy)
        self._write_positions(frame)

    def _begin(self, copy: int) -> None:
        turn = TERMINAL
        while turn == TERMINAL:
            state = self._game.new_initial_state()
            turn = pass_chance(state, self._draws[copy])
        self._states[copy], self._turns[copy] = state, turn

    def _write_positions(self, frame: Frame) -> None:
        seats = list(enumerate(self._turns))
        if SIMULTANEOUS in self._turns:
            seats = [
                (copy, player)
                for copy, turn in seats
                for player in ([turn] if turn >= 0 else range(self._players))
                if self._states[copy].legal_actions(player)
            ]
        frame.alive[:] = True
        frame.acting.reshape(-1)[self._write_views(seats, frame.observation[0], frame.mask[0])] = True

    def _write_views(self, seats: list[tuple[int, int]], observations: Array, masks: Bools) -> Array:
        """Fill the observation and mask of each `(copy, player)`. Returns their flat slots."""
        states, observe, (_, players, choices) = self._states, self._observe, masks.shape
        slots = np.array([copy * players + player for copy, player in seats], np.int64)
        tensors = b"".join([observe(states[copy], player) for copy, player in seats])
        legal = [states[copy].legal_actions(player) for copy, player in seats]
        rows = observations.reshape(-1, observations.shape[-1])
        rows[slots] = np.frombuffer(tensors, np.float32).reshape(len(slots), rows.shape[1])
        flags = masks.reshape(-1, choices)
        flags[slots] = False
        flags[np.repeat(slots, list(map(len, legal))), np.fromiter(chain.from_iterable(legal), np.int64)] = True
        return slots
