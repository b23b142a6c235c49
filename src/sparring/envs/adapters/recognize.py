"""Python environments: make one, recognise its API, and describe it."""

from __future__ import annotations

import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from sparring.envs.adapters.copies import Copies
from sparring.envs.adapters.game import Game
from sparring.envs.adapters.gymnasium import GymnasiumGame
from sparring.envs.adapters.pettingzoo import ParallelGame
from sparring.envs.contract import Env, EnvSpec, Source
from sparring.envs.teams import Division
from sparring.errors import ConfigError, EnvError, Error, blame, suggestion
from sparring.references import Reference

ADAPTERS: tuple[type[Game], ...] = (ParallelGame, GymnasiumGame)


class PythonSource(Source):
    engine = "python"

    def __init__(
        self,
        name: str,
        factory: Callable[..., Any] | Reference,
        options: Mapping[str, Any],
        declare_teams: Callable[[list[str]], Division | None] | None = None,
    ) -> None:
        self.name, self._factory, self._options = name, factory, dict(options)
        game = self._make_game()
        try:
            self.spec = self._describe(game)
        finally:
            game.close()
        if declare_teams:
            self.spec = dataclasses.replace(self.spec, teams=declare_teams(list(self.spec.spaces)))

    def make(self, copies: range, time_limit: int | None) -> Env:
        return Copies(self.spec, (self._make_game() for _ in copies), time_limit)

    def _describe(self, game: Game) -> EnvSpec:
        try:
            spec = game.describe()
        except Exception as error:
            raise EnvError(f"asking env '{self.name}' for its spaces raised {blame(error)}") from error
        if not spec.spaces:
            raise EnvError(f"env '{self.name}' has no agents.")
        for agent, spaces in spec.spaces.items():
            try:
                _ = spaces.observations, spaces.actions
            except EnvError as error:
                raise EnvError(f"agent '{agent}' of env '{self.name}': {error}") from None
        return spec

    def _make_game(self) -> Game:
        factory = self._factory.load() if isinstance(self._factory, Reference) else self._factory
        try:
            env = factory(**self._options)
        except Error:
            raise
        except Exception as error:
            raise self._explain(factory, error) from error
        for adapter in ADAPTERS:
            if adapter.recognizes(env) and hasattr(env, "reset") and hasattr(env, "step"):
                return adapter(env)
        raise EnvError(
            f"env '{self.name}' made a {type(env).__name__}, which has neither Gymnasium's API (reset, step, "
            "observation_space, action_space) nor PettingZoo's parallel API (reset, step, possible_agents)."
        )

    def _explain(self, factory: Callable[..., Any], error: Exception) -> Error:
        refused = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if not (isinstance(error, TypeError) and refused and refused[1] in self._options):
            return EnvError(f"making env '{self.name}' raised {blame(error)}")
        known = ["compile", "time_limit", "kwargs", *_keywords(factory)]
        return ConfigError(f"unknown key 'env.{refused[1]}' for '{self.name}'. {suggestion(refused[1], known)}")


def _keywords(factory: Callable[..., Any]) -> list[str]:
    """The options that a factory takes. One that only passes them on may list them as `keywords()`."""
    if callable(listed := getattr(factory, "keywords", None)):
        return list(listed())
    return parameter_names(factory)


def parameter_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
