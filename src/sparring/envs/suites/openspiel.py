"""`openspiel/NAME`, with parameters as options or in OpenSpiel's spelling: `kuhn_poker(players=3)`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyspiel
from gymnasium import spaces

from sparring.envs import teams
from sparring.envs.adapters import openspiel_games as games
from sparring.envs.adapters.openspiel import SpielEnv, tensor_size
from sparring.envs.adapters.openspiel_sampled import SampledEnv, samples_chance
from sparring.envs.compiled import phantom
from sparring.envs.compiled.connect_four import ConnectFour
from sparring.envs.compiled.rules_env import CompiledRulesFactory
from sparring.envs.contract import Env, EnvFactory, EnvSpec, Spaces
from sparring.envs.forward_models.contract import ForwardModel
from sparring.envs.forward_models.openspiel import SpielModel
from sparring.envs.observations import ObservationCodec
from sparring.envs.simulators.compiled_rules import CompiledRules
from sparring.envs.simulators.contract import Simulator
from sparring.envs.simulators.openspiel import SpielSimulator
from sparring.envs.symmetries import square_symmetries, symmetries_of
from sparring.envs.user_objects import as_env_error, close
from sparring.errors import ConfigError, NoTree, known_name, unknown_env_key
from sparring.references import Reference, is_reference

#: The option that records where the user's registered game is defined.
DEFINED_IN = "defined_in"

_Type = pyspiel.GameType
#: Here partners sit opposite each other for the whole game. In Skat and Dou Dizhu the sides change with the deal.
_PARTNERSHIP_GAMES = ("bridge", "euchre", "python_team_dominoes", "spades", "tiny_bridge_4p")
_PARTNERSHIPS = {"team_0": ("player_0", "player_2"), "team_1": ("player_1", "player_3")}
#: These games pay both players alike, though their type says only that they are general-sum.
_COMMON_PAYOFF_GAMES = ("lewis_signaling", "trade_comm")
#: The games that have compiled rules, as OpenSpiel describes them with all their parameters.
_CONNECT_FOUR = "connect_four columns=7 egocentric_obs_tensor={} rows=6 x_in_row=4"
_COMPILED: dict[str, Any] = {
    "phantom_ttt gameversion=classical obstype=reveal-nothing": phantom.Phantom(phantom.TIC_TAC_TOE),
    "dark_hex board_size=3 gameversion=cdh num_cols=3 num_rows=3 obstype=reveal-nothing": phantom.Phantom(phantom.HEX),
    _CONNECT_FOUR.format(False): ConnectFour(egocentric=False),
    _CONNECT_FOUR.format(True): ConnectFour(egocentric=True),
}
_SAMPLES_ITSELF = "it samples its chance moves itself, and does not list them in chance_outcomes()"
#: Boards whose tensor has an axis for the planes, and then the rows and the columns.
_SYMMETRIES = {
    "connect_four": [(lambda planes: planes[..., ::-1], lambda columns: columns[::-1])],
    "tic_tac_toe": square_symmetries(3, axes=(1, 2)),
    "othello": square_symmetries(8, axes=(1, 2)),
}


def names() -> list[str]:
    return sorted(game.short_name for game in pyspiel.registered_games() if not _unsupported_reason(game))


def open_env(name: str, options: Mapping[str, Any]) -> tuple[str, EnvFactory]:
    options = dict(options)
    if (defined_in := options.pop(DEFINED_IN, None)) and (missing := _unregistered(name, options)):
        raise ConfigError(
            f"OpenSpiel game '{missing}' is not registered here. It is defined in '{defined_in}': import that first, "
            f"or give env={defined_in}."
        )
    short_name, bracket, rest = name.partition("(")
    short_name = known_name("OpenSpiel game", short_name, games.registered_types(short_name))
    name = f"{short_name}{bracket}{rest}"
    try:
        with _muted():
            parameters = pyspiel.game_parameters_from_string(name) | options
            parameters.pop("name", None)
            declared = games.registered_types()[short_name].parameter_specification
            load = games.RegisteredGame(short_name, _parameters(f"openspiel/{short_name}", declared, parameters))
            factory = SpielFactory(load)
    except (pyspiel.SpielError, ValueError, TypeError, RuntimeError, IndexError) as error:
        reason = str(error).split(".cc:")[-1].lstrip("0123456789 ").replace("\n", "; ")
        given = options or "its defaults"
        raise ConfigError(f"OpenSpiel cannot load env '{name}' with {given}: {reason:.300}") from None
    if defined_in := load.defined_in or defined_in:
        factory.settled = {DEFINED_IN: defined_in}
    return name, factory


def open_users_game(reference: Reference, options: Mapping[str, Any]) -> EnvFactory | None:
    """A factory for the `pyspiel.Game` that the user's class or function makes, or None if it makes something else."""
    constructor = reference.load()
    if games.takes_parameters(constructor) and (declared := games.declared_parameters(constructor)):
        # The registry fills in the defaults, so a game may read params["size"] without a default of its own.
        options = declared | _parameters(reference.name, declared, options)
    if not isinstance(game := games.UserGame(reference, options)(), pyspiel.Game):
        close(game)
        return None
    with as_env_error(f"while it was being tried out, env '{reference.name}'"):
        return SpielFactory(games.UserGame(reference, options))


def import_definition(name: str, options: Mapping[str, Any], trusted: Callable[[str], Reference]) -> None:
    if is_reference(defined_in := options.get(DEFINED_IN)) and _unregistered(name, options):
        games.register_from(trusted(Reference.of(defined_in).name))


class SpielFactory(EnvFactory):
    engine, api, movable = "native", "OpenSpiel, stepped through pyspiel", (DEFINED_IN,)

    def __init__(self, load: games.Loader) -> None:
        self._load, game = load, load()
        game_type = game.get_type()
        if reason := _unsupported_reason(game_type):
            raise ConfigError(f"OpenSpiel's '{game_type.short_name}' cannot be trained on: {reason}.")
        game.new_initial_state()
        agents = [f"player_{player}" for player in range(game.num_players())]
        observation = spaces.Box(-np.inf, np.inf, (tensor_size(game),), np.float32)
        nested_names = [name for name, _ in games.nested_games(*load.name_and_parameters(game))]
        self._has_python = load.has_python(game)
        self._has_partners = len(agents) == 4 and nested_names[-1] in _PARTNERSHIP_GAMES
        parameters = (f"{key}={value}" for key, value in sorted(game.get_parameters().items()))
        self._description = None if self._has_python else " ".join([game_type.short_name, *parameters])
        self._is_sampled = samples_chance(game, self._has_python)
        turn_based = game_type.dynamics == _Type.Dynamics.SEQUENTIAL

        division: teams.Division | None = teams.each(agents)
        if is_identical := game_type.utility == _Type.Utility.IDENTICAL:
            division = teams.one(agents)
        elif self._has_partners:
            division = _PARTNERSHIPS
        elif self._has_python and turn_based and len(agents) > 2:
            # A GameType cannot name partners, so those of the user's game are found by playing it.
            division = None
        self.spec = EnvSpec(
            dict.fromkeys(agents, Spaces(observation, spaces.Discrete(game.num_distinct_actions()))),
            turn_based=turn_based,
            teams=division,
            constant_sum=game_type.utility in (_Type.Utility.ZERO_SUM, _Type.Utility.CONSTANT_SUM),
            identical_payoffs=is_identical or game_type.short_name in _COMMON_PAYOFF_GAMES,
            perfect_information=turn_based and game_type.information == _Type.Information.PERFECT_INFORMATION,
            max_return=game.max_utility(),
            grid=_grid(game),
        )
        if self.spec.grid and not self._has_python and (rearrangements := _SYMMETRIES.get(game_type.short_name)):
            board = ObservationCodec(spaces.Box(0, 1, self.spec.grid))
            symmetries = symmetries_of(rearrangements, board, self.spec.groups[0].spaces.actions)
            self.spec = dataclasses.replace(self.spec, symmetries=symmetries)

    def make(self, env_indices: range, time_limit: int | None) -> Env:
        if self._is_sampled:
            return SampledEnv(self._load, len(env_indices), time_limit, self._has_partners)
        return SpielEnv(self._load(), len(env_indices), time_limit, self._has_partners)

    def simulator(self) -> Simulator:
        if self._is_sampled:
            raise NoTree(_SAMPLES_ITSELF)
        return SpielSimulator(self._load(), self.spec, self._has_python)

    def forward_model(self) -> ForwardModel:
        if self._is_sampled:
            raise NoTree(_SAMPLES_ITSELF)
        if self.spec.perfect_information and (compiled := self.compiled()):
            return compiled.forward_model()
        with _muted():
            return SpielModel(self.spec, self._load(), self._has_python)

    def identity(self) -> str | None:
        """A game that is read from a file is not cached, since the file may change."""
        return None if "file" in str(self._description) else self._description

    def compiled(self) -> CompiledRulesFactory | None:
        if rules := _COMPILED.get(str(self._description)):
            return CompiledRulesFactory(
                functools.partial(CompiledRules, rules), self.spec, "OpenSpiel, on compiled rules"
            )
        return None


def _grid(game: Any) -> tuple[int, ...]:
    """The shape of the tensor that a player observes, if it is planes over a board."""
    recall = game.get_type().provides_information_state_tensor
    shape = tuple(game.information_state_tensor_shape() if recall else game.observation_tensor_shape())
    return shape if len(shape) == 3 else ()


def _unregistered(name: str, options: Mapping[str, Any]) -> str | None:
    """The first game that the name or an option asks for, and that OpenSpiel does not know."""
    texts = [name, *(value for key, value in options.items() if key.endswith("game") and isinstance(value, str))]
    wanted = [text.partition("(")[0] for text in texts]
    wanted += [inner for text in texts for inner in re.findall(r"game=(\w+)", text)]
    return next((game for game in wanted if game not in games.registered_types(game)), None)


def _unsupported_reason(game_type: Any) -> str | None:
    """Why a game of this type cannot be trained on, or None if it can."""
    if game_type.dynamics == _Type.Dynamics.MEAN_FIELD:
        return "it is a mean-field game"
    if not (game_type.provides_information_state_tensor or game_type.provides_observation_tensor):
        return "it has no tensor for a network to observe"
    return None


def _parameters(env: str, declared: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := [key for key in parameters if key not in declared]:
        raise unknown_env_key(unknown[0], env, [*declared, "compile"])
    return {key: _parameter(key, type(declared[key]), value) for key, value in parameters.items()}


def _parameter(key: str, declared_type: type, value: Any) -> Any:
    """Convert `value` to the type that the game declares for it."""
    if declared_type is dict and isinstance(value, str):
        return pyspiel.game_parameters_from_string(value)
    is_number = type(value) in (int, float)
    if is_number and (declared_type in (float, str) or (declared_type is int and float(value).is_integer())):
        return declared_type(value)
    if declared_type in (bool, int, float, str) and type(value) is not declared_type:
        descriptions = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
        raise ConfigError(f"'env.{key}' is {value!r}, but should be {descriptions[declared_type]}.")
    return value


@contextlib.contextmanager
def _muted() -> Iterator[None]:
    """Silence standard error. OpenSpiel prints each error there before it raises it."""
    sys.stderr.flush()
    with os.fdopen(os.dup(2), "wb") as saved, Path(os.devnull).open("wb") as null:
        os.dup2(null.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved.fileno(), 2)
