"""Couriers: an environment written for RLlib, which runs as it is and without Ray.

A courier who is free is offered two jobs, each with a length and a fee, and is then away for that many steps.
So agents act on some steps only.

    sparring train env=examples/couriers.py:Couriers env.couriers=3 stop.steps=30000
"""

import random

from gymnasium import spaces


class Couriers:
    observation_space = spaces.Box(0, 4, (4,))
    action_space = spaces.Discrete(2)

    def __init__(self, config=None):
        config = config or {}
        self.possible_agents = [f"courier_{number}" for number in range(config.get("couriers", 2))]
        self.shift = config.get("shift", 30)
        self.random = random.Random()

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.random.seed(seed)
        self.time, self.deliveries, self.offers, self.jobs = 0, 0, {}, {}
        return self.offer(self.possible_agents), {}

    def step(self, actions):
        for agent, choice in actions.items():
            length, fee = self.offers[agent][2 * choice : 2 * choice + 2]
            self.jobs[agent] = self.time + length, fee
        self.time += 1
        fees = {agent: fee for agent, (due, fee) in self.jobs.items() if due == self.time}
        self.deliveries += len(fees)
        infos = {"__common__": {"deliveries": self.deliveries}}
        return self.offer(fees), fees, {"__all__": self.time == self.shift}, {"__all__": False}, infos

    def offer(self, agents):
        for agent in agents:
            self.offers[agent] = [self.random.randint(1, 4) for _ in range(4)]
        return {agent: self.offers[agent] for agent in agents}
