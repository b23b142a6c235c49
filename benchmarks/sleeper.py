"""An environment that sleeps in each step, so that two cores can stand in for many."""

import time

import gymnasium
import numpy as np


class Sleeper(gymnasium.Env):
    """With `uneven`, an episode's steps take from a third to three times `seconds`, and a reset takes 100 ms."""

    observation_space, action_space = gymnasium.spaces.Box(-1, 1, (18,)), gymnasium.spaces.Discrete(5)

    def __init__(self, seconds=0.005, uneven=False):
        self.seconds, self.uneven = seconds, uneven

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.pace = self.np_random.integers(50, 150), 3 ** (self.uneven * self.np_random.uniform(-1, 1))
        time.sleep(0.1 * self.uneven)
        return self.observe(), {}

    def step(self, action):
        time.sleep(self.seconds * self.pace)
        self.left -= 1
        return self.observe(), float(action == 0), not self.left, False, {}

    def observe(self):
        return self.np_random.random(18, np.float32)
