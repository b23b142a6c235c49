"""A tensor environment: the game of batched.py in torch, so that a job on a GPU steps it there.

sparring train env=examples/tensors.py:Meet stop.steps=200000
"""

import torch
from gymnasium import spaces

import sparring

WALKER = sparring.Spaces(observation=spaces.Box(-1, 1, (2,)), action=spaces.Discrete(3))


class Meet:
    spec = sparring.EnvSpec({"walker_0": WALKER, "walker_1": WALKER})

    def __init__(self, copies, time_limit=30, size=10, device="cpu"):
        self.tensor_device, self.time_limit, self.size = device, time_limit, size
        self.position, self.time = torch.zeros(copies, 2, device=device), torch.zeros(copies, device=device)

    def reset(self, seeds, frame):
        self.rng = torch.Generator(self.tensor_device).manual_seed(int(seeds[0]))
        self.begin(torch.ones_like(frame.ended), frame)

    def step(self, actions, frame):
        self.position = (self.position + actions[0][..., 0] - 1).clamp(-self.size, self.size)
        self.time += 1
        met = (self.position[:, 0] - self.position[:, 1]).abs() <= 1
        cut = ~met & (self.time == self.time_limit)
        frame.reward[:], frame.terminated[:], frame.truncated[:] = met[:, None], met[:, None], cut[:, None]
        frame.final_observation[0][:] = self.observe()
        frame.ended[:] = met | cut
        self.begin(frame.ended, frame)

    def begin(self, starting, frame):
        """Positions are drawn for every copy, since counting those that start would wait for the GPU."""
        drawn = torch.empty_like(self.position).random_(-self.size, self.size + 1, generator=self.rng)
        self.position, self.time = drawn.where(starting[:, None], self.position), self.time * ~starting
        frame.observation[0][:] = self.observe()
        frame.acting.fill_(True)
        frame.alive.fill_(True)

    def observe(self):
        return torch.stack([self.position, self.position.flip(1)], 1) / self.size
