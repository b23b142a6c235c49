"""PettingZoo's AEC API, in which agents take turns. Its parallel API is in `dicts.py`."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from sparring.envs.adapters import dialects
from sparring.envs.adapters.dicts import declared_space
from sparring.envs.adapters.game import Game, Turn, by_name, flagged
from sparring.envs.contract import EnvSpec, Spaces

_DISAGREE = (
    "last() gives agent '{}' a reward of {:.6g}, but `rewards` gave it {:.6g} since its last move, and that is what it "
    "learns from. In every step, set `rewards` anew, zero the mover's `_cumulative_rewards`, and accumulate."
)


class AecGame(Game):
    api = "PettingZoo AEC"

    @classmethod
    def describe(cls, env: Any) -> EnvSpec | None:
        if not (callable(getattr(env, "observe", None)) and hasattr(env, "possible_agents")):
            return None
        dialects.reset(env, 0)
        if not hasattr(env, "agent_selection"):
            return None
        spaces = {
            str(agent): Spaces(*(declared_space(env, kind, agent) for kind in ("observation", "action")))
            for agent in env.possible_agents
        }
        return EnvSpec(spaces, turn_based=not _is_simultaneous(env), state_size=dialects.state_size(env))

    def __init__(self, env: Any, spec: EnvSpec) -> None:
        super().__init__(env, spec)
        self._ids = {str(agent): agent for agent in env.possible_agents}

    def reset(self, seed: int | None) -> Turn:
        dialects.reset(self.env, seed)
        self._gone: set[str] = set()
        #: Since each agent's last move.
        self._earned = dict.fromkeys(self._ids, 0.0)
        return self._turn({})

    def step(self, actions: Mapping[str, Any]) -> Turn:
        ((mover, action),) = actions.items()
        self.env.step(action)
        rewards, self._earned[mover] = by_name(self.env.rewards), 0
        turn = self._turn(rewards)
        with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
            self._earned = {agent: total + rewards.get(agent, 0) for agent, total in self._earned.items()}
            for agent in turn.acting:
                if abs((theirs := self.env._cumulative_rewards[self._ids[agent]]) - self._earned[agent]) > 1e-4:
                    return turn._replace(doubt=_DISAGREE.format(agent, theirs, self._earned[agent]))
        return turn

    def cut(self, turn: Turn) -> Turn:
        waiting = {agent: self.env.observe(self._ids[agent]) for agent in turn.alive if agent not in turn.observations}
        return super().cut(turn._replace(observations={**turn.observations, **waiting}))

    def _turn(self, rewards: dict[str, Any]) -> Turn:
        """Note who is done, step past their turns as the API demands, and observe for whoever moves next."""
        env, observations = self.env, {}
        infos: dict[str, Any] = {}
        terminated: set[str] = set()
        truncated: set[str] = set()
        for _ in range(len(self._ids) + 1):
            infos |= by_name(env.infos)
            present = [str(agent) for agent in env.agents]
            ended, cut = flagged(env.terminations), flagged(env.truncations)
            self._gone &= ended | cut
            terminated |= ended - self._gone
            for agent in cut - ended - self._gone:
                truncated.add(agent)
                observations[agent] = env.observe(self._ids[agent])
            self._gone |= ended | cut
            alive = [agent for agent in present if agent not in self._gone]
            if not alive:
                return Turn(observations, infos, (), (), rewards, terminated, truncated)
            if (mover := str(env.agent_selection)) in alive:
                observations[mover] = env.observe(env.agent_selection)
                return Turn(observations, infos, [mover], alive, rewards, terminated, truncated)
            env.step(None)
        raise RuntimeError(f"agent_selection stays at {env.agent_selection!r}, which is done, after step(None)")


def _is_simultaneous(env: Any) -> bool:
    """Whether the turns are only the API's way of collecting everyone's action."""
    return bool(getattr(env, "metadata", {}).get("is_parallelizable"))
