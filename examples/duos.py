"""Rock-paper-scissors between teams of two.

sparring train env=examples/duos.py:Duos method=psro learner=qmix stop.iterations=6

A team's move is the number of its agents that raise a hand: 0, 1 or 2. Each beats the one below it, and 0 beats 2.
Agents cannot talk, so a team mixes its moves well only if it draws a whole plan for each episode.
"""

import itertools

import numpy as np
from gymnasium import spaces

TEAMS = ("red", "blue")
#: What red wins, by its move and blue's. The equilibrium plays the moves in the ratio 1 : 1 : 2.
STAKES = np.array([[0, -2, 1], [2, 0, -1], [-1, 1, 0]]) / 2


class Duos:
    possible_agents = tuple(f"{team}_{seat}" for team in TEAMS for seat in range(2))

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return self.seats(), {}

    def seats(self):
        return {agent: int(agent[-1]) for agent in self.possible_agents}

    def step(self, actions):
        stake = STAKES[tuple(actions[f"{team}_0"] + actions[f"{team}_1"] for team in TEAMS)]
        rewards, self.agents = {agent: stake if "red" in agent else -stake for agent in actions}, []
        return self.seats(), rewards, dict.fromkeys(actions, True), dict.fromkeys(actions, False), {}


def nash_conv(strategy):
    """Exact, and between teams: a response may change both of a team's agents."""
    red, blue = moves = np.zeros((2, 3))
    for own, team in zip(moves, TEAMS, strict=True):
        for weight, member in strategy.mixture(team):
            first, second = (member.player(f"{team}_{seat}").probabilities(seat) for seat in range(2))
            for one, other in itertools.product(range(2), repeat=2):
                own[one + other] += weight * first[one] * second[other]
    return float((STAKES @ blue).max() - (red @ STAKES).min())
