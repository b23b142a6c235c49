"""`gymnasium/ID`: anything in Gymnasium's registry. `ALE/` games are preprocessed as `atari/` ones are."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from sparring.envs.adapters.recognize import PythonEnvFactory
from sparring.envs.contract import EnvFactory
from sparring.envs.suites.packages import require, with_version
from sparring.envs.user_objects import parameter_names
from sparring.references import Reference


def names() -> list[str]:
    with contextlib.suppress(ImportError):
        importlib.import_module("ale_py")
    return sorted(gymnasium.registry)


def open_env(name: str, options: Mapping[str, Any]) -> tuple[str, EnvFactory]:
    if is_atari := name.upper().startswith("ALE/"):
        require("ale_py", "atari")
    name = with_version("Gymnasium environment", name, gymnasium.registry)
    entry, options = gymnasium.registry[name], dict(options)
    if is_atari and options.pop("preprocess", True):
        from sparring.envs.suites.atari import SingleAgentAtari

        constructor: Any = functools.partial(SingleAgentAtari, entry)
    else:
        constructor = _RegistryConstructor(Reference.of(entry.entry_point or ""), entry)
    return name, PythonEnvFactory(f"gymnasium/{name}", constructor, options)


@dataclass(frozen=True)
class _RegistryConstructor:
    """Holds the registry's entry, so that a worker can make what only the user's script registered."""

    #: The entry point. It is unpickled first, so that the entry imports the run's version of the user's modules.
    creator: Reference
    entry: gymnasium.envs.registration.EnvSpec

    def __call__(self, **options: Any) -> Any:
        if self.creator.modules:
            self.creator.load()
        return gymnasium.make(self.entry, **{"disable_env_checker": True, **options})

    def keywords(self) -> list[str]:
        creator: Any = self.entry.entry_point
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
        return parameter_names(creator) if creator else []
