"""APIs whose `step` takes and gives dicts keyed by agent: PettingZoo's parallel API, RLlib's, and Gymnasium's."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sparring.envs.adapters import gym_compat
from sparring.envs.adapters.env_adapter import EnvAdapter, TimeStep, endings, flagged
from sparring.envs.contract import EnvSpec, Spaces
from sparring.envs.masks import MASK_KEYS, named_mask
from sparring.envs.observations import CONTENT_KEYS
from sparring.envs.user_objects import by_name
from sparring.errors import EnvError

ALL = "__all__"
#: The number of steps for which an RLlib-style game is played, to find its agents and whether they take turns.
_DISCOVERY_STEPS = 30


def _declared_space(env: Any, kind: str, agent: Any) -> Any:
    """Return an agent's `observation` or `action` space, from whichever of the usual places holds it."""
    if callable(single := getattr(env, f"{kind}_space", None)):
        return gym_compat.adopt(single(agent))
    for holder in (getattr(env, f"{kind}_spaces", None), single):
        if isinstance(parts := getattr(holder, "spaces", holder), Mapping) and agent in parts:
            return gym_compat.adopt(parts[agent])
    if single is None and callable(getter := getattr(env, f"get_{kind}_space", None)):
        single = getter(agent)
    if single is None:
        raise AttributeError(f"it has no {kind}_space for agent {agent!r}")
    return gym_compat.adopt(single)


class ParallelAdapter(EnvAdapter):
    api = "PettingZoo parallel"

    @classmethod
    def describe(cls, env: Any) -> EnvSpec | None:
        agents = getattr(env, "possible_agents", None)
        if not agents or (not callable(getattr(env, "action_space", None)) and _probe(env).has_all_key):
            return None
        return EnvSpec({str(agent): spaces_of(env, agent) for agent in agents}, state_size=gym_compat.state_size(env))

    def __init__(self, env: Any, spec: EnvSpec) -> None:
        super().__init__(env, spec)
        self.ids = {str(agent): agent for agent in env.possible_agents}

    def reset(self, seed: int | None) -> TimeStep:
        observations, infos = gym_compat.reset(self.env, seed)
        alive = [str(agent) for agent in getattr(self.env, "agents", observations)]
        #: Each agent's latest observation.
        self._latest = by_name(observations)
        return TimeStep(self._latest, _infos_by_agent(infos, self.ids), alive, alive)

    def resume(self) -> None:
        self._latest = dict.fromkeys(self.spec.agents)

    def step(self, actions: Mapping[str, Any]) -> TimeStep:
        observations, rewards, terminations, truncations, infos = _step(self.env, self.ids, actions)
        listed = list(getattr(self.env, "agents", observations))
        is_named = type(infos) is dict and observations.keys() == rewards.keys() == infos.keys() == actions.keys()
        if is_named and listed == list(actions) and not any(terminations.values()) and not any(truncations.values()):
            # In most steps nobody comes or goes, and the agents' ids are their names.
            self._latest = dict(observations)
            return TimeStep(self._latest, dict(infos), listed, listed, dict(rewards))
        terminated, truncated, warning = _endings(terminations, truncations, actions)
        is_over = terminations.get(ALL) or truncations.get(ALL)
        left = terminated | truncated
        alive = [] if is_over else [name for name in map(str, listed) if name not in left]
        # An agent that leaves the list without a flag has nothing more to earn.
        terminated.update(actions.keys() - alive - truncated)
        # An agent that is truncated without a new observation is bootstrapped from its previous one.
        self._latest = {agent: self._latest[agent] for agent in truncated & actions.keys()} | by_name(observations)
        infos = _infos_by_agent(infos, self.ids)
        return TimeStep(self._latest, infos, alive, alive, by_name(rewards), terminated, truncated, warning)


class RLlibAdapter(EnvAdapter):
    """RLlib's API. The agents that are given an observation act next, and the flag `__all__` ends the episode."""

    api = "RLlib-style dicts"

    @classmethod
    def describe(cls, env: Any) -> EnvSpec | None:
        return cls._discover_spec(env) if _probe(env).has_all_key else None

    @classmethod
    def _discover_spec(cls, env: Any) -> EnvSpec:
        adapter, rng = cls(env, EnvSpec({})), np.random.default_rng(0)
        declared = _listed_agents(env) or _keyed_agents(env, gym_compat.reset(env, 0)[0])
        agent_spaces = {agent: spaces_of(env, agent) for agent in declared or getattr(env, "agents", None) or ()}
        timestep, max_acting = adapter.reset(0), 0
        for _ in range(_DISCOVERY_STEPS if declared else 10 * _DISCOVERY_STEPS):
            for agent in (adapter.ids[name] for name in timestep.alive):
                if agent not in agent_spaces:
                    agent_spaces[agent] = spaces_of(env, agent)
            max_acting = max(max_acting, len(timestep.acting))
            observations = {adapter.ids[name]: timestep.observations[name] for name in timestep.acting}
            infos = {adapter.ids[name]: timestep.infos.get(name) for name in timestep.acting}
            actions = by_name(gym_compat.random_actions(env, agent_spaces, observations, infos, rng))
            timestep = adapter.step(actions) if timestep.alive else adapter.reset(None)
        return EnvSpec(by_name(agent_spaces), turn_based=max_acting == 1 < len(by_name(agent_spaces)))

    def reset(self, seed: int | None) -> TimeStep:
        observations, infos = gym_compat.reset(self.env, seed)
        #: The latest observation of each agent that is in the game.
        self._latest: dict[str, Any] = {}
        self._departed: set[str] = set()
        acting = list(self._record(observations))
        return TimeStep(by_name(observations), _infos_by_agent(infos, self.ids), acting, acting)

    def resume(self) -> None:
        self.ids = {agent: agent for agent in self.spec.agents} | {str(a): a for a in _listed_agents(self.env)}
        self._latest, self._departed = dict.fromkeys(self.spec.agents), set()

    def step(self, actions: Mapping[str, Any]) -> TimeStep:
        observations, rewards, terminations, truncations, infos = _step(self.env, self.ids, actions)
        observed = self._record(observations)
        # An agent that is still flagged, after it left on an earlier step, is not coming back.
        for agent in self._departed & (flagged(terminations) | flagged(truncations)):
            self._latest.pop(agent, None)
        terminated, truncated, warning = _endings(terminations, truncations, self._latest)
        terminated, truncated = terminated & self._latest.keys(), truncated & self._latest.keys()
        staying = self._latest.keys() - terminated - truncated
        if ALL not in terminations and ALL not in truncations and staying.isdisjoint(observed):
            # Nobody is to act, so those who wait for a turn end as the others did.
            (truncated if truncated and not terminated else terminated).update(staying)
        # An agent that is truncated out of turn is bootstrapped from its latest observation.
        observed |= {agent: self._latest[agent] for agent in truncated}
        for agent in terminated | truncated:
            self._departed.add(agent)
            del self._latest[agent]
        acting = [agent for agent in observed if agent in self._latest]
        infos = _infos_by_agent(infos, self.ids)
        return TimeStep(observed, infos, acting, list(self._latest), by_name(rewards), terminated, truncated, warning)

    def cut(self, timestep: TimeStep) -> TimeStep:
        return timestep.cut({**self._latest, **timestep.observations})

    def _record(self, observations: Mapping[Any, Any]) -> dict[str, Any]:
        self.ids |= {str(agent): agent for agent in observations}
        named = by_name(observations)
        # A turn-based game may write every player's observation into the same array.
        self._latest |= copy.deepcopy(named) if self.spec.turn_based else named
        return named


class KeyedAdapter(RLlibAdapter):
    """RLlib's API without the flag `__all__`. The episode ends when no agent is left to act."""

    api = "Gymnasium, multi-agent by dicts"

    @classmethod
    def describe(cls, env: Any) -> EnvSpec | None:
        if not _probe(env).has_reward_dict:
            return None
        return dataclasses.replace(cls._discover_spec(env), state_size=gym_compat.state_size(env))


def _endings(
    terminations: Mapping[Any, Any], truncations: Mapping[Any, Any], present: Collection[str]
) -> tuple[set[str], set[str], str | None]:
    """Resolve the flags as `endings` does. `__all__` applies to the agents that are `present`."""
    terminated, truncated = flagged(terminations) - {ALL}, flagged(truncations) - {ALL}
    if terminations.get(ALL):
        # RLlib's make_multi_agent sets it once everyone is done, even those that it flags as only truncated.
        terminated |= set(present) - (truncated & by_name(terminations).keys())
    if truncations.get(ALL):
        truncated |= set(present)
    return endings(terminated, truncated)


def _infos_by_agent(infos: Mapping[Any, Any] | None, agents: Collection[str]) -> dict[str, Any]:
    """Give each agent its info. What is under `__common__` or under no agent is shared, but masks may be by agent."""
    named = by_name(infos)
    if not (others := {key: value for key, value in named.items() if key not in agents}):
        return named
    shared = {key: value for key, value in others.items() if not isinstance(value, Mapping)}
    shared |= others.get("__common__", {})
    masks = {key: by_name(others[key]) for key in MASK_KEYS if isinstance(others.get(key), Mapping)}
    return named | {
        agent: {**shared, **{key: by_agent.get(agent) for key, by_agent in masks.items()}, **(named.get(agent) or {})}
        for agent in agents
    }


def _step(env: Any, ids: Mapping[str, Any], named_actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
    actions = {ids[name]: action for name, action in named_actions.items()}
    observations, rewards, terminations, truncations, infos = result = gym_compat.step(env, actions)
    # Testing for a dict is several times quicker than testing for a Mapping.
    if isinstance(rewards, dict) and type(observations) is type(terminations) is type(truncations) is dict:
        return result
    for name, values in (("observations", observations), ("rewards", rewards)):
        if not isinstance(values, Mapping):
            raise EnvError(f"the {name} that step gave are {values!r:.80}, but should be a dict keyed by agent.")
    # A single flag applies to every agent.
    terminations, truncations = (
        flag if isinstance(flag, Mapping) else dict.fromkeys([*actions, ALL], flag)
        for flag in (terminations, truncations)
    )
    return observations, rewards, terminations, truncations, infos


def spaces_of(env: Any, agent: Any) -> Spaces:
    return Spaces(_declared_space(env, "observation", agent), _declared_space(env, "action", agent))


def _listed_agents(env: Any) -> list[Any]:
    getter = getattr(env, "get_agent_ids", None)
    names = ("possible_agents", "_agent_ids", "agent_ids", "observation_spaces")
    for agents in (*(getattr(env, name, None) for name in names), getter() if callable(getter) else None):
        if agents:
            return sorted(agents, key=str) if isinstance(agents, set | frozenset) else list(agents)
    return []


def _keyed_agents(env: Any, first: Mapping[Any, Any]) -> list[Any]:
    """Return the keys of a Dict space, if they name the agents. `first` holds the observations after a reset."""
    declared = gym_compat.declared_spaces(env) or ()
    keyed = [space for space in declared if isinstance(space, spaces.Dict) and set(first) <= set(space.spaces)]
    return list(keyed[0].spaces) if keyed else []


class _Probe(NamedTuple):
    """What one trial step shows about a game that takes a dict of actions."""

    #: Whether the flags have RLlib's key `__all__`.
    has_all_key: bool = False
    #: Whether the reward is a dict.
    has_reward_dict: bool = False


def _probe(env: Any) -> _Probe:
    observations, infos = gym_compat.reset(env, 0)
    if not _are_keyed_by_agent(env, observations, infos):
        return _Probe()
    agents = dict.fromkeys([*(_listed_agents(env) or _keyed_agents(env, observations)), *observations])
    agent_spaces, named = {agent: spaces_of(env, agent) for agent in agents}, _infos_by_agent(infos, by_name(agents))
    infos = {agent: named.get(str(agent)) for agent in observations}
    actions = gym_compat.random_actions(env, agent_spaces, observations, infos, np.random.default_rng(0))
    _, rewards, *flags, _ = gym_compat.step(env, actions)
    return _Probe(any(isinstance(flag, Mapping) and ALL in flag for flag in flags), isinstance(rewards, Mapping))


def _are_keyed_by_agent(env: Any, observations: Any, infos: Any) -> bool:
    """Whether the keys may name agents, and are not just the parts of one agent's observation."""
    if not isinstance(observations, Mapping) or observations.keys() & CONTENT_KEYS:
        return False
    observation_space, action_space = gym_compat.declared_spaces(env) or (None, None)
    if not (isinstance(observation_space, spaces.Dict) and observations.keys() & observation_space.keys()):
        return True
    listed = [getattr(env, name, None) for name in ("possible_agents", "_agent_ids", "agent_ids", "agents")]
    if any(isinstance(agents, Collection) and all(map(agents.__contains__, observations)) for agents in listed):
        return True
    # One flat mask over all the keys belongs to a single agent with a compound action.
    is_joint = (location := named_mask(None, infos)) is not None and not isinstance(location.mask, Mapping)
    return isinstance(action_space, spaces.Dict) and action_space.keys() == observation_space.keys() and not is_joint
