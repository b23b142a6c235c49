"""Gymnasium's API: one agent, named `agent`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sparring.envs.adapters.game import Game, Turn
from sparring.envs.contract import EnvSpec, Spaces

AGENT = "agent"
_IN, _OUT = (AGENT,), ()


class GymnasiumGame(Game):
    @staticmethod
    def recognizes(env: Any) -> bool:
        spaces = [getattr(env, name, None) for name in ("observation_space", "action_space")]
        return all(space is not None and not callable(space) for space in spaces)

    def describe(self) -> EnvSpec:
        return EnvSpec({AGENT: Spaces(self.env.observation_space, self.env.action_space)})

    def reset(self, seed: int | None) -> Turn:
        observation, info = self.env.reset(seed=seed)
        return Turn({AGENT: observation}, {AGENT: info}, _IN, _IN)

    def step(self, actions: Mapping[str, Any]) -> Turn:
        observation, reward, terminated, truncated, info = self.env.step(actions[AGENT])
        alive = _OUT if terminated or truncated else _IN
        ending = (_IN, _OUT) if terminated else (_OUT, _IN if truncated else _OUT)
        return Turn({AGENT: observation}, {AGENT: info}, alive, alive, {AGENT: reward}, *ending)
