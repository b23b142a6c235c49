"""A quicker way to write the commonest kind of time step into a frame.

In a plain step every agent gets a number as its reward and an array of its space's shape and type, has no info and no
mask, and acts again. Such a step needs no conversion, and all but its observations can be written for the whole batch
at once. `FrameWriter` writes any other step, and reports what is wrong with it.
"""

from __future__ import annotations

import numpy as np

from sparring.envs.adapters.env_adapter import TimeStep
from sparring.envs.adapters.frame_writer import agent_places
from sparring.envs.contract import EnvSpec, Frame

_NUMBERS = (float, int, np.floating)


class PlainSteps:
    def __init__(self, spec: EnvSpec) -> None:
        self._agents = list(spec.agents)
        self._layout = [
            (agent, group, position, spaces.observations.array_form)
            for agent, (_, group, position, spaces) in agent_places(spec).items()
        ]
        self._env_indices: list[int] = []
        self._rewards: list[list[float]] = []  # [step, agent]

    def add(self, env_index: int, timestep: TimeStep, frame: Frame) -> bool:
        """Take the step if it is plain, and return whether it was. The frame is complete only after `flush`."""
        observations, infos, acting, _, rewards, terminated, truncated, _, masks, _ = timestep
        if terminated or truncated or masks or len(rewards) != len(acting) or list(acting) != self._agents:
            return False
        amounts = []
        for agent, group, position, form in self._layout:
            observation, reward = observations.get(agent), rewards.get(agent)
            if type(observation) is not np.ndarray or (observation.shape, observation.dtype) != form:
                return False
            if infos.get(agent) or not isinstance(reward, _NUMBERS):
                return False
            # This cannot wait, since the next copy may write into the same array.
            frame.observation[group][env_index, position] = observation.ravel()
            amounts.append(float(reward))
        self._env_indices.append(env_index)
        self._rewards.append(amounts)
        return True

    def flush(self, frame: Frame) -> None:
        if self._env_indices:
            envs = slice(None) if len(self._env_indices) == len(frame.reward) else np.array(self._env_indices)
            frame.reward[envs] = self._rewards
            for flags in (frame.alive, frame.acting, *frame.mask):
                flags[envs] = True
            self._env_indices, self._rewards = [], []
