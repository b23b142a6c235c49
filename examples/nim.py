"""Nim: a turn-based game with legal masks, on PettingZoo's AEC API.

Players take turns to take one to three stones from a heap, and whoever takes the last stone wins.

    sparring train env=examples/nim.py:Nim stop.steps=30000
    sparring play examples/nim.py:perfect env=examples/nim.py:Nim
"""

import numpy as np
from gymnasium import spaces


class Nim:
    possible_agents = ("first", "second")
    open_play = True  # each player sees the other's moves

    def __init__(self, stones=10):
        self.stones = stones

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(self.stones + 1), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.heap, self.agents, self.agent_selection = self.stones, list(self.possible_agents), "first"
        self.rewards = dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return {"observation": self.heap, "action_mask": (np.arange(1, 4) <= self.heap).astype(np.int8)}

    def step(self, action):
        mover, other = self.agent_selection, "second" if self.agent_selection == "first" else "first"
        self.heap, self.agent_selection = self.heap - action, other
        if self.heap == 0:
            self.rewards, self.terminations = {mover: 1, other: -1}, dict.fromkeys(self.agents, True)

    # The rest is optional, and only for `sparring watch` and `sparring play`.

    def render(self):
        return f"{'o ' * self.heap}({self.heap} left)"

    def render_for(self, agent):
        """Nim hides nothing."""
        return self.render()

    def action_name(self, agent, action):
        return f"take {action}"


def perfect(observation, legal):
    """A bot that leaves a multiple of four whenever it can."""
    return observation["observation"] % 4 or 1
