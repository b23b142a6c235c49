"""PettingZoo's parallel API."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparring.envs.adapters.game import Game, Turn
from sparring.envs.contract import EnvSpec, Spaces


class ParallelGame(Game):
    """Agents may have any hashable ids. Sparring knows each by its id as text."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._ids = {str(agent): agent for agent in env.possible_agents}

    @staticmethod
    def recognizes(env: Any) -> bool:
        return hasattr(env, "possible_agents") and not hasattr(env, "agent_iter")

    def describe(self) -> EnvSpec:
        spaces = {
            name: Spaces(self._space("observation", agent), self._space("action", agent))
            for name, agent in self._ids.items()
        }
        state_shape = getattr(getattr(self.env, "state_space", None), "shape", None)
        return EnvSpec(spaces, state_size=int(np.prod(state_shape)) if state_shape else 0)

    def _space(self, kind: str, agent: Any) -> Any:
        if callable(method := getattr(self.env, f"{kind}_space", None)):
            return method(agent)
        return getattr(self.env, f"{kind}_spaces")[agent]

    def reset(self, seed: int | None) -> Turn:
        observations, infos = self.env.reset(seed=seed)
        alive = [str(agent) for agent in getattr(self.env, "agents", observations)]
        return Turn(_by_name(observations), _by_name(infos), alive, alive)

    def step(self, actions: Mapping[str, Any]) -> Turn:
        by_id = {self._ids[name]: action for name, action in actions.items()}
        observations, rewards, terminations, truncations, infos = self.env.step(by_id)
        terminated = {str(agent) for agent, flag in terminations.items() if flag}
        truncated = {str(agent) for agent, flag in truncations.items() if flag} - terminated
        listed = map(str, getattr(self.env, "agents", observations))
        alive = [name for name in listed if name not in terminated and name not in truncated]
        # An agent that leaves the list without a flag has nothing more to earn.
        terminated.update(actions.keys() - alive - truncated)
        return Turn(_by_name(observations), _by_name(infos), alive, alive, _by_name(rewards), terminated, truncated)

    def state(self) -> Any:
        return self.env.state()


def _by_name(values: Mapping[Any, Any] | None) -> dict[str, Any]:
    return {str(agent): value for agent, value in (values or {}).items()}
