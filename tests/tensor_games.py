"""A tensor environment that uses all of the batched contract."""

import numpy as np
import torch
from gymnasium import spaces

import sparring
from sparring.ops.devices import to_tensor

RUNNER = sparring.Spaces(spaces.Box(-9, 9, (3,)), spaces.MultiDiscrete([3, 2]))
CHASER = sparring.Spaces(spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,)))
TEAMS = {"runner": ["runner_0", "runner_1"], "chaser": ["chaser"]}


class Relay:
    """Two runners and a chaser take turns. A runner may drop out, and is still paid when the episode ends.

    Copies start at different places, so they end at different times. One in five sits out every fourth step.
    """

    spec = sparring.EnvSpec({"runner_0": RUNNER, "runner_1": RUNNER, "chaser": CHASER}, turn_based=True, state_size=2)

    def __init__(self, copies, time_limit=7, device="cpu", fault=None):
        self.tensor_device, self.time_limit, self.fault, self.calls = device, time_limit, fault, 0
        self.start, self.place, self.time = torch.zeros(3, copies, device=device)
        self.out = torch.zeros(copies, dtype=torch.bool, device=device)
        self.rests = torch.arange(copies, device=device) % 5 == 0

    def reset(self, seeds, frame):
        self.restore({"start": np.float32(seeds % 4), "place": np.float32(seeds % 4), "calls": 0})
        self.observe(frame.observation, frame.mask, frame.state)
        self.take_turns(frame)

    def step(self, actions, frame):
        self.calls += 1
        skips = self.rests & (self.calls % 4 == 0)
        runs, runners = (self.time % 2 == 0) & ~skips, actions[0]
        stride = runners[:, 0, 0] + runners[:, 1, 0] * ~self.out
        leaves = runs & ~self.out & (runners[:, 1, 1] == 1) & (stride > 1)
        self.place = self.place + stride * runs - (actions[1][:, 0, 0] > 0.5) * (~runs & ~skips).float()
        self.time, self.out = self.time + ~skips, self.out | leaves
        won = self.place >= 8
        ended = won | (self.time >= self.time_limit)
        frame.reward[:, :2], frame.reward[:, 2] = (stride * runs * 0.1)[:, None], -1.0 * won
        frame.reward[:, 1] = frame.reward[:, 1] * ~self.out + 2 * ended
        present = torch.stack([~skips, ~self.out, ~skips], 1)
        frame.terminated[:], frame.truncated[:] = present & won[:, None], present & ended[:, None]
        frame.terminated[:, 1] |= leaves
        frame.ended[:], frame.skipped[:], frame.info["place"] = ended, skips, self.place
        frame.outcome[:] = frame.reward.where(won[:, None], torch.nan)
        self.observe(frame.final_observation, frame.final_mask, frame.final_state)
        self.place, self.time, self.out = self.start.where(ended, self.place), self.time * ~ended, self.out & ~ended
        self.observe(frame.observation, frame.mask, frame.state)
        self.take_turns(frame)
        if self.calls == 2 and self.fault:
            {"reward": frame.reward, "observation": frame.observation[0], "mask": frame.mask[0]}[self.fault].fill_(
                False if self.fault == "mask" else torch.nan
            )

    def observe(self, observation, mask, state):
        features = torch.stack([self.place, self.time, self.out.float()], 1)
        observation[0][:], observation[1][:, 0] = features[:, None] / 4, features[:, :2] / 4
        mask[0].fill_(True)
        mask[0][..., 0] = (self.place % 2 == 0)[:, None]
        if state.shape[1]:
            state[:] = features[:, :2]

    def take_turns(self, frame):
        runs = self.time % 2 == 0
        frame.alive.fill_(True)
        frame.alive[:, 1] = ~self.out
        frame.acting[:] = frame.alive & torch.stack([runs, runs, ~runs], 1)

    def save(self):
        return {name: getattr(self, name) for name in ("start", "place", "time", "out", "calls")}

    def restore(self, state):
        for name, values in state.items():
            setattr(self, name, values if name == "calls" else to_tensor(values.copy(), self.tensor_device))
