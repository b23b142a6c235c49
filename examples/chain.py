"""A game that random play all but never wins: sparring train env=examples/chain.py:Chain learner.curiosity=0.1"""

import gymnasium
import numpy as np


class Chain(gymnasium.Env):
    """Only the far end of a corridor pays. A wrong step leads back to its start, and which one is wrong varies."""

    def __init__(self, length=20):
        self.length, self.forward = length, np.random.default_rng(0).integers(2, size=length)
        self.observation_space = gymnasium.spaces.Discrete(length + 1)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return self.place, {}

    def step(self, action):
        self.place, self.time = self.place + 1 if action == self.forward[self.place] else 0, self.time + 1
        won = self.place == self.length
        return self.place, float(won), won, not won and self.time == self.length + 10, {}
