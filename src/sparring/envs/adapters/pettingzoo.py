"""PettingZoo's AEC API, in which agents take turns. Its parallel API is in `dicts.py`."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping
from typing import Any

from sparring.envs.adapters import gym_compat
from sparring.envs.adapters.dicts import spaces_of
from sparring.envs.adapters.env_adapter import EnvAdapter, TimeStep, endings, flagged
from sparring.envs.contract import EnvSpec
from sparring.envs.user_objects import by_name

_DISAGREE = (
    "last() gives agent '{}' a reward of {:.6g}, but `rewards` gave it {:.6g} since its last move, and that is what it "
    "learns from. In every step, set `rewards` anew, zero the mover's `_cumulative_rewards`, and accumulate."
)


class AECAdapter(EnvAdapter):
    api = "PettingZoo AEC"

    @classmethod
    def describe(cls, env: Any) -> EnvSpec | None:
        has_agents = hasattr(env, "possible_agents") or hasattr(env, "agents")
        if not (has_agents and callable(getattr(env, "observe", None))):
            return None
        gym_compat.reset(env, 0)
        if not hasattr(env, "agent_selection"):
            return None
        # PettingZoo's first versions have no `possible_agents`, and keep every agent in `agents`.
        agents = env.possible_agents if hasattr(env, "possible_agents") else env.agents
        spaces = {str(agent): spaces_of(env, agent) for agent in agents}
        # In a parallelizable game, the turns are only the API's way of collecting simultaneous actions.
        turn_based = not getattr(env, "metadata", {}).get("is_parallelizable")
        return EnvSpec(spaces, turn_based=turn_based, state_size=gym_compat.state_size(env))

    def __init__(self, env: Any, spec: EnvSpec) -> None:
        super().__init__(env, spec)
        self.ids = {str(agent): agent for agent in getattr(env, "possible_agents", ())}

    def reset(self, seed: int | None) -> TimeStep:
        gym_compat.reset(self.env, seed)
        return self.resume()

    def resume(self) -> TimeStep:
        self.ids |= {str(agent): agent for agent in self.env.agents}
        self._departed: set[str] = set()
        #: The reward that each agent has received since its last move.
        self._pending_reward = dict.fromkeys(self.ids, 0.0)
        return self._advance({})

    def step(self, actions: Mapping[str, Any]) -> TimeStep:
        ((mover, action),) = actions.items()
        self.env.step(action)
        rewards, pending = by_name(self.env.rewards), self._pending_reward
        pending[mover] = 0
        timestep = self._advance(rewards)
        with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
            pending |= {agent: total + rewards.get(agent, 0) for agent, total in pending.items()}
            for agent in timestep.acting:
                reported = self.env._cumulative_rewards[self.ids[agent]]
                if abs(reported - pending[agent]) > 1e-4:
                    return timestep._replace(warning=_DISAGREE.format(agent, reported, pending[agent]))
        return timestep

    def cut(self, timestep: TimeStep) -> TimeStep:
        last = {agent: self._last_observation(agent) for agent in timestep.alive}
        return timestep.cut({**timestep.observations, **last})

    def _last_observation(self, agent: str) -> Any:
        """Return a copy of the agent's observation, since the game may use one array for all agents."""
        return copy.deepcopy(self.env.observe(self.ids[agent]))

    def _advance(self, rewards: dict[str, Any]) -> TimeStep:
        """Record which agents are done, step past their turns as the API requires, and observe for the next mover."""
        env, observations = self.env, {}
        infos: dict[str, Any] = {}
        terminated: set[str] = set()
        truncated: set[str] = set()
        warning = None
        for _ in range(len(self.ids) + 1):
            infos |= by_name(env.infos)
            present = [str(agent) for agent in env.agents]
            ended, cut, both = endings(*_flags(env))
            warning = warning or both
            self._departed &= ended | cut
            terminated |= ended - self._departed
            for agent in cut - self._departed:
                truncated.add(agent)
                observations[agent] = self._last_observation(agent)
            self._departed |= ended | cut
            alive = [agent for agent in present if agent not in self._departed]
            if not alive:
                return TimeStep(observations, infos, (), (), rewards, terminated, truncated, warning)
            if (mover := str(env.agent_selection)) in alive:
                observations[mover] = env.observe(env.agent_selection)
                return TimeStep(observations, infos, [mover], alive, rewards, terminated, truncated, warning)
            env.step(None)
        raise RuntimeError(f"agent_selection stays at {env.agent_selection!r}, which is done, after step(None)")


def _flags(env: Any) -> tuple[set[str], set[str]]:
    """Return the terminated agents and the truncated ones. Before version 1.22 there is only `dones`."""
    if hasattr(env, "terminations") or not hasattr(env, "dones"):
        return flagged(env.terminations), flagged(env.truncations)
    done = flagged(env.dones)
    cut = {agent for agent, info in by_name(env.infos).items() if agent in done and gym_compat.timed_out(info)}
    return done - cut, cut
