"""One copy of a Python environment, in the form that every adapter brings its API to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sparring.envs.contract import EnvSpec
from sparring.errors import EnvError, blame


class Turn(NamedTuple):
    """Where a game stands after a reset or a step. It is over when nobody is alive."""

    observations: Mapping[str, Any]  # at least for those acting or truncated
    infos: Mapping[str, Any]
    acting: Collection[str]
    alive: Collection[str]
    rewards: Mapping[str, Any] = {}
    terminated: Collection[str] = ()
    truncated: Collection[str] = ()


class Game(ABC):
    def __init__(self, env: Any) -> None:
        self.env = env

    @staticmethod
    @abstractmethod
    def recognizes(env: Any) -> bool:
        """Whether `env` speaks this adapter's API."""

    @abstractmethod
    def describe(self) -> EnvSpec: ...

    @abstractmethod
    def reset(self, seed: int | None) -> Turn:
        """Start an episode. With no seed, the environment's random stream goes on."""

    @abstractmethod
    def step(self, actions: Mapping[str, Any]) -> Turn: ...

    def state(self) -> Any:
        """The global state. Called only if `describe` gave it a size."""
        raise NotImplementedError

    def close(self) -> None:
        if callable(close := getattr(self.env, "close", None)):
            try:
                close()
            except Exception as error:
                raise EnvError(f"closing the environment raised {blame(error)}") from error
