"""MARLlib's multi-agent layout, in which each observation holds the agent's `obs` beside the critic's `state`."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict

from sparring.envs.contract import EnvSpec, ObservedState, Spaces
from sparring.envs.observations import ObservationCodec
from sparring.envs.spaces import Space, sketch
from sparring.errors import ConfigError
from sparring.ops.arrays import Floats

#: The `env` setting that leaves `state` in the observation. A run on such a game records it, unless the run is
#: older than the setting, in which case its actors saw `state`.
SETTING = "actors_see_state"


def holds_state(space: Space) -> bool:
    return isinstance(space, Dict) and {"obs", "state"} <= space.spaces.keys()


def without_state(spaces: Spaces) -> Spaces:
    """Return the spaces that an actor may see. A whole observation still fits, since other keys are never read."""
    if not holds_state(spaces.observation):
        return spaces
    assert isinstance(spaces.observation, Dict)
    return Spaces(Dict([(key, part) for key, part in spaces.observation.items() if key != "state"]), spaces.action)


def apply_setting(spec: EnvSpec, actors_see_state: Any) -> tuple[EnvSpec, dict[str, bool]]:
    """Return the spec to play by, and the setting that a run records if the game has this layout."""
    if not isinstance(actors_see_state, bool | None):
        raise ConfigError(f"'env.{SETTING}' is {actors_see_state!r}, but should be true or false.")
    observations: dict[str, Any] = {agent: spaces.observation for agent, spaces in spec.spaces.items()}
    states = {agent: space["state"] for agent, space in observations.items() if holds_state(space)}
    if len(spec.spaces) < 2 or not states:
        return spec, {}
    if actors_see_state:
        return spec, {SETTING: True}
    spec = dataclasses.replace(spec, spaces={agent: without_state(spaces) for agent, spaces in spec.spaces.items()})
    if not spec.state_size:
        codec = ObservationCodec(next(iter(states.values())))
        agents = tuple(agent for agent, space in states.items() if sketch(space) == sketch(codec.space))
        spec = dataclasses.replace(spec, state_size=codec.size, observed_state=ObservedState(codec, agents))
    return spec, {SETTING: False}


def notes(spec: EnvSpec, recorded: Mapping[str, Any]) -> list[str]:
    """Tell the user who sees `state`, given the spec and the setting that `apply_setting` returned."""
    actors_see_state = recorded.get(SETTING)
    if actors_see_state is False:
        return [
            "observation['state'] is kept from the actors, as in MARLlib. "
            + ("It is the global state. " if spec.observed_state else "Critics see the game's own global state. ")
            + f"If agents may see it, set env.{SETTING}=true."
        ]
    spaces = [declared.observation for declared in spec.spaces.values()]
    if len(spaces) > 1 and any(isinstance(space, Dict) and "state" in space.spaces for space in spaces):
        reason = f"env.{SETTING} is true" if actors_see_state else "it does not stand beside 'obs'"
        return [f"The actors see observation['state'], since {reason}."]
    return []


def as_trained(env: Mapping[str, Any], seats: Iterable[Spaces]) -> dict[str, Any]:
    """Return the `env` settings under which policies for these seats see what they were trained on."""
    return {SETTING: True, **env} if any(holds_state(seat.observation) for seat in seats) else dict(env)


def observed_state(layout: ObservedState, observations: Mapping[str, Any], acting: Collection[str]) -> Floats | None:
    """An agent that waits for its turn, or that has left, may still show an earlier state. So it is not read."""
    return read_state(layout, {agent: observations.get(agent) for agent in acting or observations})


def read_state(layout: ObservedState, observations: Mapping[str, Any]) -> Floats | None:
    """Return the flat `state` of the first agent that has one. Raises ValueError if it does not fit its space."""
    for agent in layout.agents:
        if isinstance(observation := observations.get(agent), Mapping) and "state" in observation:
            state = np.zeros(layout.codec.size, np.float32)
            try:
                layout.codec.encode(observation["state"], state)
            except ValueError as error:
                raise ValueError(f"the 'state' in the observation of agent '{agent}' {error}") from None
            return state
    return None
