"""APIs whose `step` takes and gives dicts keyed by agent: PettingZoo's parallel API, and RLlib's."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring.envs.actions import find_mask
from sparring.envs.adapters import dialects
from sparring.envs.adapters.game import Game, Turn, by_name, flagged
from sparring.envs.contract import EnvSpec, Spaces
from sparring.errors import EnvError

ALL = "__all__"
#: How long an RLlib-style game is played, to find its agents and whether they take turns.
_SURVEY_STEPS = 30


def declared_space(env: Any, kind: str, agent: Any) -> Any:
    """An agent's `observation` or `action` space, in whichever of the usual places the environment keeps it."""
    if callable(single := getattr(env, f"{kind}_space", None)):
        return dialects.adopt(single(agent))
    for holder in (getattr(env, f"{kind}_spaces", None), single):
        if isinstance(parts := getattr(holder, "spaces", holder), Mapping) and agent in parts:
            return dialects.adopt(parts[agent])
    if single is None and callable(getter := getattr(env, f"get_{kind}_space", None)):
        single = getter(agent)
    if single is None:
        raise AttributeError(f"it has no {kind}_space for agent {agent!r}")
    return dialects.adopt(single)


class ParallelGame(Game):
    api = "PettingZoo parallel"

    @classmethod
    def describe(cls, env: Any) -> EnvSpec | None:
        agents = getattr(env, "possible_agents", None)
        if not agents or (not callable(getattr(env, "action_space", None)) and _says_all(env)):
            return None
        return EnvSpec({str(agent): _spaces_of(env, agent) for agent in agents}, state_size=dialects.state_size(env))

    def __init__(self, env: Any, spec: EnvSpec) -> None:
        super().__init__(env, spec)
        self._ids = {str(agent): agent for agent in env.possible_agents}

    def reset(self, seed: int | None) -> Turn:
        observations, infos = dialects.reset(self.env, seed)
        alive = [str(agent) for agent in getattr(self.env, "agents", observations)]
        return Turn(by_name(observations), by_name(infos), alive, alive)

    def step(self, actions: Mapping[str, Any]) -> Turn:
        by_id = {self._ids[name]: action for name, action in actions.items()}
        observations, rewards, terminations, truncations, infos = _step(self.env, by_id)
        terminated = flagged(terminations) - {ALL}
        truncated = flagged(truncations) - terminated - {ALL}
        listed = map(str, getattr(self.env, "agents", observations))
        alive = [name for name in listed if name not in terminated and name not in truncated]
        # An agent that leaves the list without a flag has nothing more to earn.
        terminated.update(actions.keys() - alive - truncated)
        return Turn(by_name(observations), by_name(infos), alive, alive, by_name(rewards), terminated, truncated)


class RllibGame(Game):
    """Whoever is given an observation acts next, and `__all__` ends the episode."""

    api = "RLlib-style dicts"

    @classmethod
    def describe(cls, env: Any) -> EnvSpec | None:
        if not _says_all(env):
            return None
        game, rng = cls(env, EnvSpec({})), np.random.default_rng(0)
        declared = _declared_agents(env)
        found = {str(agent): _spaces_of(env, agent) for agent in declared or getattr(env, "agents", None) or ()}
        turn, most_acting = game.reset(0), 0
        for _ in range(_SURVEY_STEPS if declared else 10 * _SURVEY_STEPS):
            found |= {name: _spaces_of(env, game._ids[name]) for name in turn.alive if name not in found}
            most_acting = max(most_acting, len(turn.acting))
            actions = {
                a: dialects.some_action(found[a], turn.observations[a], turn.infos.get(a), rng) for a in turn.acting
            }
            turn = game.step(actions) if turn.alive else game.reset(None)
        return EnvSpec(found, turn_based=most_acting == 1 < len(found))

    def __init__(self, env: Any, spec: EnvSpec) -> None:
        super().__init__(env, spec)
        self._ids: dict[str, Any] = {}

    def reset(self, seed: int | None) -> Turn:
        observations, infos = dialects.reset(self.env, seed)
        #: What each agent that is in the game last saw.
        self._seen: dict[str, Any] = {}
        self._gone: set[str] = set()
        acting = list(self._take_in(observations))
        return Turn(by_name(observations), self._infos(infos), acting, acting)

    def step(self, actions: Mapping[str, Any]) -> Turn:
        by_id = {self._ids[name]: action for name, action in actions.items()}
        observations, rewards, terminations, truncations, infos = _step(self.env, by_id)
        shown, terminated, truncated = self._take_in(observations), flagged(terminations), flagged(truncations)
        # An agent that is still flagged, after it left on an earlier step, is not coming back.
        for agent in self._gone & (terminated | truncated):
            self._seen.pop(agent, None)
        present = set(self._seen)
        cut = (present if ALL in truncated else truncated & present) - terminated
        over = present - cut if ALL in terminated else terminated & present
        # An agent that is cut off out of turn has only its last observation to be valued by.
        shown |= {agent: self._seen[agent] for agent in cut}
        self._gone |= cut | over
        self._seen = {agent: seen for agent, seen in self._seen.items() if agent not in cut and agent not in over}
        acting = [agent for agent in shown if agent in self._seen]
        return Turn(shown, self._infos(infos), acting, list(self._seen), by_name(rewards), over, cut)

    def cut(self, turn: Turn) -> Turn:
        return super().cut(turn._replace(observations={**self._seen, **turn.observations}))

    def _take_in(self, observations: Mapping[Any, Any]) -> dict[str, Any]:
        self._ids |= {str(agent): agent for agent in observations}
        self._seen |= (named := by_name(observations))
        return named

    def _infos(self, infos: Mapping[Any, Any] | None) -> dict[str, Any]:
        """What is under `__common__`, or under no agent at all, is everyone's."""
        named = by_name(infos)
        shared = {key: value for key, value in named.items() if not isinstance(value, Mapping)} | named.get(
            "__common__", {}
        )
        return {agent: {**shared, **named.get(agent, {})} for agent in self._ids} if shared else named


def _step(env: Any, actions: dict[Any, Any]) -> tuple[Any, Any, Any, Any, Any]:
    observations, rewards, *endings, infos = dialects.step(env, actions)
    for name, values in (("observations", observations), ("rewards", rewards)):
        if not isinstance(values, Mapping):
            raise EnvError(f"the {name} that step gave are {values!r:.80}, but should be a dict keyed by agent.")
    # One flag stands for everyone's.
    flags = [own if isinstance(own, Mapping) else dict.fromkeys([*actions, ALL], own) for own in endings]
    return observations, rewards, flags[0], flags[1], infos


def _spaces_of(env: Any, agent: Any) -> Spaces:
    return Spaces(declared_space(env, "observation", agent), declared_space(env, "action", agent))


def _declared_agents(env: Any) -> list[Any]:
    getter = getattr(env, "get_agent_ids", None)
    names = ("possible_agents", "_agent_ids", "agent_ids", "observation_spaces")
    for agents in (*(getattr(env, name, None) for name in names), getter() if callable(getter) else None):
        if agents:
            return sorted(agents, key=str) if isinstance(agents, set | frozenset) else list(agents)
    # Spaces that are keyed by agent name them all.
    declared, first = dialects.declared_spaces(env), dialects.reset(env, 0)[0]
    keyed = [own for own in declared or () if isinstance(own, spaces.Dict) and set(first) <= set(own.spaces)]
    return list(keyed[0].spaces) if keyed else []


def _says_all(env: Any) -> bool:
    """Whether the flags that a step gives have RLlib's key."""
    observations, infos = dialects.reset(env, 0)
    if not isinstance(observations, Mapping):
        return False
    seen, taken = dialects.declared_spaces(env) or (None, None)
    if isinstance(seen, spaces.Dict) and observations.keys() & seen.keys():
        # The keys are either agents, or the parts of one agent's observation.
        listed = [getattr(env, name, None) for name in ("possible_agents", "_agent_ids", "agent_ids", "agents")]
        are_listed = any(isinstance(own, Collection) and all(map(own.__contains__, observations)) for own in listed)
        each_acts = isinstance(taken, spaces.Dict) and taken.keys() == seen.keys() and find_mask(infos) is None
        if not (are_listed or each_acts):
            return False
    rng, infos = np.random.default_rng(0), infos or {}
    actions = {a: dialects.some_action(_spaces_of(env, a), own, infos.get(a), rng) for a, own in observations.items()}
    flags = dialects.step(env, actions)[2:4]
    return any(isinstance(own, Mapping) and ALL in own for own in flags)
