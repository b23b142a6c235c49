"""`gymnasium/ID`: anything in Gymnasium's registry."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from sparring.envs.adapters.game import parameter_names
from sparring.envs.adapters.recognize import PythonSource
from sparring.envs.contract import Source
from sparring.envs.suites.versions import with_version


def names() -> list[str]:
    return sorted(gymnasium.registry)


def open_env(name: str, options: Mapping[str, Any]) -> tuple[str, Source]:
    name = with_version("Gymnasium environment", name, gymnasium.registry)
    return name, PythonSource(f"gymnasium/{name}", _Factory(gymnasium.registry[name]), options)


@dataclass(frozen=True)
class _Factory:
    """Holds the registry's entry, so that a worker can make what only the user's script registered."""

    entry: gymnasium.envs.registration.EnvSpec

    def __call__(self, **options: Any) -> Any:
        return gymnasium.make(self.entry, **{"disable_env_checker": True, **options})

    def keywords(self) -> list[str]:
        creator: Any = self.entry.entry_point
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
        return parameter_names(creator) if creator else []
