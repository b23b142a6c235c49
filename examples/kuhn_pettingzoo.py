"""Kuhn poker on PettingZoo's AEC API. It shuffles a deck, and knows nothing of trees.

sparring train env=examples/kuhn_pettingzoo.py:Kuhn method=cfr
"""

import random

import numpy as np
from gymnasium import spaces

PASS, BET = 0, 1


class Kuhn:
    possible_agents = ("player_0", "player_1")

    def __init__(self):
        self.rng = random.Random()

    def observation_space(self, agent):
        return spaces.Box(0, 1, (11,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng.seed(seed)
        self.deck, self.moves = [0, 1, 2], []
        self.rng.shuffle(self.deck)
        self.agents, self.agent_selection = list(self.possible_agents), "player_0"
        self.rewards, self.infos = dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)

    def observe(self, agent):
        """The player's seat, its card, and the moves so far."""
        seat, observation = self.possible_agents.index(agent), np.zeros(11, np.float32)
        observation[[seat, 2 + self.deck[seat], *(5 + 2 * turn + move for turn, move in enumerate(self.moves))]] = 1
        return observation

    def step(self, action):
        self.moves.append(action)
        self.agent_selection = self.possible_agents[len(self.moves) % 2]
        if len(self.moves) >= 2 and self.moves != [PASS, BET]:
            if self.moves[-2:] == [BET, PASS]:
                first_wins, stake = len(self.moves) == 2, 1
            else:
                first_wins, stake = self.deck[0] > self.deck[1], 1 + (BET in self.moves)
            self.rewards = dict(zip(self.agents, [stake, -stake] if first_wins else [-stake, stake], strict=True))
            self.terminations = dict.fromkeys(self.agents, True)
