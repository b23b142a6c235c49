"""The quick way of writing a step gives the same frames as the general one."""

import itertools

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

from sparring.envs.adapters.dicts import ParallelAdapter
from sparring.envs.adapters.plain_steps import PlainSteps
from sparring.envs.adapters.serial_vector import SerialVectorEnv
from sparring.envs.contract import Frame

SCRATCH = np.zeros((2, 3), np.float32)
#: What may be unusual about an agent's step. Most steps have nothing.
QUIRKS = [None] * 20 + ["mask", "metric", "doubles", "unpaid", "array reward", "terminated", "truncated"]


class Quirky(ParallelEnv):
    """Two kinds of agent. Every copy writes the observation of `b` into the same array."""

    possible_agents = ("a", "b", "c")

    def observation_space(self, agent):
        return spaces.Box(0, 255, (4,), np.uint8) if agent == "c" else spaces.Box(-9, 9, (2, 3))

    def action_space(self, agent):
        return spaces.Box(-1, 2, (1, 2)) if agent == "c" else spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        return {agent: self.observe(agent) for agent in self.agents}, {agent: {} for agent in self.agents}

    def observe(self, agent):
        if agent == "b":
            SCRATCH[:] = self.rng.random((2, 3))
            return SCRATCH
        return self.rng.integers(255, size=4, dtype=np.uint8) if agent == "c" else self.rng.random((3, 2), "f").T

    def step(self, actions):
        observations, rewards, terminations, truncations, infos = {}, {}, {}, {}, {}
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action)
            quirk = QUIRKS[self.rng.integers(len(QUIRKS))]
            observations[agent] = self.observe(agent).astype(float) if quirk == "doubles" else self.observe(agent)
            if quirk != "unpaid":
                rewards[agent] = np.array([1.5]) if quirk == "array reward" else float(np.sum(action)) / 3
            terminations[agent], truncations[agent] = quirk == "terminated", quirk == "truncated"
            infos[agent] = {"mask": {"action_mask": [0, 1, 0]}, "metric": {"luck": self.rng.random()}}.get(quirk, {})
        self.agents = [agent for agent in actions if not (terminations[agent] or truncations[agent])]
        self.agents = self.agents if len(self.agents) > 1 else []
        return observations, rewards, terminations, truncations, infos


def frames(copies, time_limit):
    spec, rng = ParallelAdapter.describe(Quirky()), np.random.default_rng(0)
    env = SerialVectorEnv(spec, ParallelAdapter, lambda _: Quirky(), range(copies), time_limit)
    env.reset(np.arange(copies, dtype=np.uint64), frame := Frame.allocate(spec, (copies,)))
    for _ in range(150):
        actions = [group.spaces.actions.sample(mask, rng) for group, mask in zip(spec.groups, frame.mask, strict=True)]
        frame.clear()
        env.step(actions, frame)
        yield {name: array.copy() for name, array in (frame.arrays() | frame.info).items()}


@pytest.mark.parametrize(("copies", "time_limit"), list(itertools.product((1, 3), (None, 4))))
def test_plain_steps_give_the_frames_of_the_general_path(copies, time_limit, monkeypatch):
    taken, add = [], PlainSteps.add
    monkeypatch.setattr(PlainSteps, "add", lambda *arguments: taken.append(add(*arguments)) or taken[-1])
    quick = list(frames(copies, time_limit))
    assert 0.1 < np.mean(taken) < 0.9
    monkeypatch.setattr(PlainSteps, "add", lambda *_: False)
    np.testing.assert_equal(quick, list(frames(copies, time_limit)))
