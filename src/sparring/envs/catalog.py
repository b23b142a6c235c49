"""Resolving an environment's name, or the user's class or function, to an `EnvFactory`."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from sparring.envs.adapters.recognize import PythonEnvFactory, UnknownAPI
from sparring.envs.adapters.rules import RulesFactory, is_rules
from sparring.envs.adapters.user_constructor import UserConstructor
from sparring.envs.contract import EnvFactory
from sparring.envs.suites import SUITES
from sparring.errors import ConfigError, Error, nearest, unknown
from sparring.references import Reference, is_reference

EXTERNAL = "external"


class NamedEnv(NamedTuple):
    name: str  # as a run records it
    source: EnvFactory


def open_env(name: Any, options: Mapping[str, Any]) -> NamedEnv:
    """Find the environment, and inspect one copy of it to learn its agents and spaces."""
    if is_reference(name):
        reference = Reference.of(name)
        if not callable(reference.load()):
            raise ConfigError(
                f"env '{reference.name}' is a {type(reference.load()).__name__} object, but should be a class or a "
                "function that makes one, since a run steps many copies."
            )
        return NamedEnv(reference.name, _user_factory(reference, options))

    if not isinstance(name, str):
        raise ConfigError(f"'env' is {name!r:.80}, but should be SUITE/NAME, or your own class or function.")
    if name.lower() == EXTERNAL:
        from sparring.envs.external.source import ExternalEnvFactory

        return NamedEnv(EXTERNAL, ExternalEnvFactory(options))
    suite, slash, game = name.partition("/")
    if not slash:
        message = f"env '{name}' should be SUITE/NAME, or your own as file.py:attr. {_nearest_env(name)}"
        raise ConfigError(message.rstrip())
    if suite.lower() not in SUITES:
        raise ConfigError(f"{unknown('suite', suite, SUITES)} (in env '{name}')")
    game, factory = _suite(suite.lower()).open_env(game, options)
    return NamedEnv(f"{suite.lower()}/{game}", factory)


def import_definition(name: Any, options: Mapping[str, Any], trusted: Callable[[str, str], Reference]) -> None:
    """If a run named the user's OpenSpiel game by its registered name, register that game in this process too.

    `trusted` is the method `Trust.reference`. `open_env` itself never imports code that its options name.
    """
    if isinstance(name, str) and name.lower().startswith("openspiel/"):
        _suite("openspiel").import_definition(name.partition("/")[2], options, lambda code: trusted(code, "env"))


def env_names() -> list[str]:
    return [EXTERNAL, *(f"{suite}/{game}" for suite in SUITES for game in _suite(suite).names())]


def natural_metric(name: str) -> str:
    suite = name.partition("/")[0]
    return getattr(_suite(suite), "METRIC", "return") if suite in SUITES else "return"


def _user_factory(reference: Reference, options: Mapping[str, Any]) -> EnvFactory:
    maker, pyspiel = reference.load(), sys.modules.get("pyspiel")
    if pyspiel and isinstance(maker, type) and issubclass(maker, pyspiel.Game):
        return _suite("openspiel").open_users_game(reference, options)
    constructor = UserConstructor(reference.name, reference, options)
    if is_rules(maker):
        return RulesFactory(constructor)
    try:
        return PythonEnvFactory(reference.name, reference, options)
    except Error as error:
        if isinstance(error, UnknownAPI) and is_rules(error.made):
            return RulesFactory(constructor)
        # What a function makes is known only once it has been called, and it may import pyspiel itself.
        may_be_openspiel = "pyspiel" in sys.modules and not isinstance(maker, type)
        if may_be_openspiel and (factory := _suite("openspiel").open_users_game(reference, options)):
            return factory
        raise


def _suite(name: str) -> ModuleType:
    return importlib.import_module(f"sparring.envs.suites.{name}")


def _nearest_env(name: str) -> str:
    if name.endswith(".py"):
        return f"Did you mean '{name}:MyEnv'?"
    by_game = {full.split("/", 1)[-1]: full for full in env_names()}
    game = nearest(name, by_game)
    return f"Did you mean '{by_game[game]}'?" if game else ""
