"""OpenSpiel games that draw their own random numbers, and do not leave all chance to explicit chance nodes."""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyspiel

from sparring.envs.adapters import openspiel_games as games
from sparring.envs.adapters.openspiel import SpielEnv, apply, observer, pass_chance
from sparring.envs.rng_state import preserved, reseed, rngs_in
from sparring.envs.simulators.contract import CHANCE, PASS, TERMINAL
from sparring.ops.arrays import Ints

#: OpenSpiel's seeds are C ints, and some games count up from theirs.
_SEEDS = 2**30


def samples_chance(game: Any, has_python: bool) -> bool:
    """Whether the game declares that it samples, or replays one history in two ways, as Hanabi may."""
    kind = game.get_type()
    if kind.chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC:
        return True
    if not (has_python or _seed_parameters(kind)):
        return False
    rng, observe = random.Random(0), observer(game)

    def view(state: Any) -> Any:
        if (turn := state.current_player()) == TERMINAL:
            return list(state.returns())
        if turn == CHANCE:
            return state.chance_outcomes()
        return turn, observe(state, max(int(turn), 0)), state.legal_actions(max(int(turn), 0))

    for _ in range(20):
        states = game.new_initial_state(), game.new_initial_state()
        for _ in range(100):
            if view(states[0]) != view(states[1]):
                return True
            if (turn := states[0].current_player()) == TERMINAL:
                break
            if turn == CHANCE:
                turn, joint = 0, [rng.choice(states[0].chance_outcomes())[0]]
            else:
                joint = [rng.choice(states[0].legal_actions(player) or [PASS]) for player in range(game.num_players())]
            for state in states:
                apply(state, turn, joint)
    return False


class SampledEnv(SpielEnv):
    """Makes all of a copy's random draws derive from its seed.

    A game with a seed parameter is loaded again for each episode. A Python game's generators, including the global
    ones, are seeded before each move, and are restored afterwards because the user's script may draw from them too.
    """

    def __init__(self, load: games.Loader, num_envs: int, time_limit: int | None, ranked: bool) -> None:
        super().__init__(game := load(), num_envs, time_limit, ranked)
        self._reload, self._games = _reloader(game, *load.name_and_parameters(game)), [game] * num_envs
        self._rngs: list[Any] = []
        if load.has_python(game):
            scope = getattr(game.new_initial_state, "__globals__", {})
            values = [*getattr(game, "__dict__", {}).values(), *vars(type(game)).values(), *scope.values()]
            self._rngs = [random, np.random, *rngs_in(values)]

    def _play(self, chosen: Ints) -> Ints:
        turns, moves = [], zip(self._states, self._turns, chosen.tolist(), self._draws, strict=True)
        with preserved(self._rngs):
            for state, turn, joint, draw in moves:
                reseed(self._rngs, draw)
                apply(state, turn, joint)
                turns.append(pass_chance(state, draw))
        return np.array(turns)

    def _deal(self, env_indices: list[int]) -> None:
        with preserved(self._rngs if env_indices else ()):
            for env_index in env_indices:
                draw = self._draws[env_index]
                reseed(self._rngs, draw)
                self._games[env_index] = self._reload(int(draw() * _SEEDS))
                self._states[env_index] = state = self._games[env_index].new_initial_state()
                reseed(rngs_in(getattr(state, "__dict__", {}).values()), draw)
                self._turns[env_index] = pass_chance(state, draw)


def _seed_parameters(kind: Any) -> list[str]:
    declared = kind.parameter_specification
    return [key for key, default in declared.items() if key.split("_")[-1] == "seed" and type(default) is int]


def _reloader(game: Any, name: str, parameters: Mapping[str, Any]) -> Callable[[int], Any]:
    """Return a function that loads the game with a given seed. A seed that the user set is mixed into it."""
    kind = game.get_type()
    types = games.registered_types() | ({name: kind} if games.is_python(game) else {})
    # The seed of add_noise fixes the payoffs, which are part of the rules.
    keys = {
        inner: _seed_parameters(types[inner])
        for inner, _ in games.nested_games(name, parameters)
        if inner in types and inner != "add_noise"
    }

    def seeded(name: str, values: Mapping[str, Any], seed: int) -> dict[str, Any]:
        wrapped = {key: seeded(v["name"], v, seed) for key, v in values.items() if isinstance(v, Mapping)}
        return {**values, **wrapped, **{key: (seed + values.get(key, 0)) % _SEEDS for key in keys.get(name, ())}}

    if not any(keys.values()) or (games.is_python(game) and not games.takes_parameters(type(game))):
        return lambda _: game
    if games.is_python(game):
        parameters = {**kind.parameter_specification, **game.get_parameters()}
        return lambda seed: type(game)(seeded(name, parameters, seed))
    return lambda seed: pyspiel.load_game(name, seeded(name, parameters, seed))
