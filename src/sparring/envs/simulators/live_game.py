"""One copy of the user's environment, whose time steps are read as a simulator's states."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.adapters.env_adapter import EnvAdapter, TimeStep
from sparring.envs.adapters.frame_writer import metrics_in
from sparring.envs.contract import EnvSpec
from sparring.envs.masks import find_mask
from sparring.envs.privileged import observed_state
from sparring.envs.simulators.contract import Details, View
from sparring.errors import NoTree


class Position(NamedTuple):
    """All that the environment shows after a reset or a step."""

    #: For each player. They are all None once the episode is over.
    views: tuple[View | None, ...]
    returns: tuple[float, ...]
    details: Details


class LiveGame:
    """It reads a time step as `FrameWriter` does. Its own attributes are part of the game's state."""

    def __init__(self, adapter: EnvAdapter, with_extras: bool) -> None:
        """Without extras, the global state and the numbers in `info` are left out."""
        self.adapter, self.spec, self.with_extras = adapter, adapter.spec, with_extras

    def reset(self) -> Position:
        self.returns, self.infos, self.state = (0.0,) * len(self.spec.agents), dict[tuple[str, int], float](), b""
        self.departed = frozenset[int]()
        return self._read(self.adapter.reset(None))

    def step(self, joint: Sequence[int]) -> Position:
        spec = self.spec
        chosen = {agent: action for agent, action in zip(spec.agents, joint, strict=True) if action >= 0}
        timestep = self.adapter.step({a: spec.spaces[a].actions.decode_combination(k) for a, k in chosen.items()})
        rewards = (float(np.asarray(timestep.rewards.get(agent, 0)).item()) for agent in spec.agents)
        self.returns = tuple(total + reward for total, reward in zip(self.returns, rewards, strict=True))
        if not math.isfinite(sum(self.returns)):
            raise NoTree("a reward is NaN or infinite")
        for player, agent in enumerate(spec.agents if self.with_extras else ()):
            if info := timestep.infos.get(agent):
                self.infos |= {(name, player): value for name, value in metrics_in(info)}
        return self._read(timestep)

    def _read(self, timestep: TimeStep) -> Position:
        timestep, agents = self.adapter.with_masks(timestep), self.spec.agents
        alive = tuple(agent in timestep.alive for agent in agents)
        if any(alive[player] for player in self.departed):
            raise NoTree("an agent leaves the game and comes back")
        views = tuple(view_of(self.spec, agent, timestep) if agent in timestep.acting else None for agent in agents)
        if any(alive) and not (any(views) and all(view.legal for view in views if view)):
            raise NoTree("an agent has to act, but its mask allows nothing")

        terminated = truncated = (False,) * len(agents)
        final: tuple[View | None, ...] = (None,) * len(agents)
        if leaving := {*timestep.terminated, *timestep.truncated}:
            self.departed |= {player for player, agent in enumerate(agents) if agent in leaving and not alive[player]}
            final = tuple(self._final_view(agent, timestep) if agent in leaving else None for agent in agents)
            # With no last observation there is nothing to bootstrap from.
            truncated = tuple(
                agent in timestep.truncated and bool(view) for agent, view in zip(agents, final, strict=True)
            )
            terminated = tuple(agent in leaving and not cut for agent, cut in zip(agents, truncated, strict=True))
        info = () if any(alive) else tuple((*key, value) for key, value in self.infos.items() if value == value)
        return Position(views, self.returns, Details(alive, terminated, truncated, final, self._state(timestep), info))

    def _final_view(self, agent: str, timestep: TimeStep) -> View | None:
        if timestep.observations.get(agent) is None:
            return None
        view = view_of(self.spec, agent, timestep)
        if agent in timestep.truncated and not view.legal:
            return view._replace(legal=tuple(range(len(self.spec.spaces[agent].actions.combinations))))
        return view

    def _state(self, timestep: TimeStep) -> bytes:
        if self.with_extras and self.spec.state_size:
            layout = self.spec.observed_state
            state = observed_state(layout, timestep.observations, timestep.acting) if layout else self.adapter.state()
            self.state = self.state if state is None else np.asarray(state, np.float32).tobytes()
        return self.state


def view_of(spec: EnvSpec, agent: str, timestep: TimeStep) -> View:
    spaces, observation = spec.spaces[agent], timestep.observations[agent]
    row, mask = np.empty(spaces.observations.size, np.float32), np.empty(spaces.actions.mask_size, bool)
    spaces.observations.encode(observation, row)
    given: Any = find_mask(spaces.actions, observation, timestep.infos.get(agent), timestep.masks.get(agent))
    spaces.actions.encode_mask(given, mask)
    return View(row.tobytes(), tuple(spaces.actions.legal_combinations(mask).nonzero()[0].tolist()))
