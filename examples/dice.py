"""Liar's dice with one die each, as an ordinary PettingZoo game that rolls with its own generator.

Players take turns to bid on how many of the two dice show a face, and the highest face is wild. Each bid must be higher
than the last. A player may call the last bid a lie instead, and wins if it was one.

    sparring train env=examples/dice.py:Dice env.sides=3 method=cfr out=runs/dice
    sparring exploit runs/dice --trust
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv


class Dice(AECEnv):
    metadata = {"name": "dice"}  # noqa: RUF012
    possible_agents = ("player_0", "player_1")

    def __init__(self, sides=6):
        self.sides, self.liar = sides, 2 * sides
        self.rng = np.random.default_rng()
        self.actions = spaces.Discrete(self.liar + 1)
        self.observations = spaces.Dict(
            observation=spaces.Box(0, 1, (2 + sides + self.liar + 1,)), action_mask=spaces.MultiBinary(self.liar + 1)
        )

    def observation_space(self, agent):
        return self.observations

    def action_space(self, agent):
        return self.actions

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.agent_selection = list(self.possible_agents), "player_0"
        self.dice, self.bids = self.rng.integers(self.sides, size=2).tolist(), []
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        """A player sees its seat, its own die, and the bids so far."""
        seat, observation = self.possible_agents.index(agent), np.zeros(2 + self.sides + self.liar + 1, np.float32)
        observation[[seat, 2 + self.dice[seat], *(2 + self.sides + bid for bid in self.bids)]] = 1
        mask = np.zeros(self.liar + 1, np.int8)
        mask[self.bids[-1] + 1 if self.bids else 0 : self.liar + bool(self.bids)] = 1
        return {"observation": observation, "action_mask": mask}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        other = self.agent_selection = self.possible_agents[mover == "player_0"]
        if action == self.liar:
            count, face = divmod(self.bids[-1], self.sides)
            was_true = sum(die in (face, self.sides - 1) for die in self.dice) > count
            self.rewards = {mover: -1, other: 1} if was_true else {mover: 1, other: -1}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()
        else:
            self.bids.append(int(action))
        return None

    def action_name(self, agent, action):
        return "liar" if action == self.liar else f"{action // self.sides + 1} x {action % self.sides + 1}"
