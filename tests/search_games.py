"""Small games whose best play is known, for the tests of search."""

import copy
import itertools
import random
import threading

import numpy as np
from gymnasium import spaces


class Race:
    """Players add 1 or 2 to a count, and whoever reaches the goal wins. With `again`, adding 2 earns another move."""

    num_actions, perfect_information, max_utility = 2, True, 1

    def __init__(self, goal=7, players=2, again=False):
        self.goal, self.num_players, self.again, self.count, self.mover = goal, players, again, 0, 0
        self.teams = [[player] for player in range(players)]

    def current_player(self):
        return self.mover

    def legal_actions(self):
        return [0, 1][: self.goal - self.count]

    def apply_action(self, action):
        self.count += action + 1
        if self.count < self.goal and not (self.again and action):
            self.mover = (self.mover + 1) % self.num_players

    def is_terminal(self):
        return self.count >= self.goal

    def returns(self):
        return [1 if player == self.mover else -1 / (self.num_players - 1) for player in range(self.num_players)]

    def observation(self, player):
        return np.eye(self.goal + 1)[self.count]

    def clone(self):
        return copy.copy(self)


class PaidRace(Race):
    """A race whose loser gets `low` and whose winner gets 1 more, which it declares."""

    def __init__(self, goal=7, low=1):
        super().__init__(goal)
        self.low, self.max_utility = low, low + 1

    def returns(self):
        return [self.low + (player == self.mover) for player in range(2)]


class OpenRace(Race):
    max_utility = None


class Gammon(OpenRace):
    """The first player may stop for 1 or -1 at each move. Reaching the goal pays 2, which random play never does."""

    num_actions = 12

    def legal_actions(self):
        return list(range(self.num_actions))

    def apply_action(self, action):
        self.count += 1
        self.paid = 2 if action == 0 and self.count == self.goal else 0 if action == 0 else 2 * (action % 2) - 1

    def is_terminal(self):
        return bool(getattr(self, "paid", 0))

    def returns(self):
        return [self.paid, -self.paid]


class RolledInside(Race):
    def __init__(self):
        super().__init__()
        self.rng = random.Random(0)

    def apply_action(self, action):
        super().apply_action(action * self.rng.randrange(2))

    def clone(self):
        return copy.deepcopy(self)


class HiddenGoal(Race):
    """Its constructor decides something that no player sees."""

    goals = itertools.cycle((6, 7))

    def __init__(self):
        super().__init__(next(self.goals))

    def observation(self, player):
        return np.eye(8)[self.count]


class Heaps(Race):
    """Each player adds to a heap of its own, and a 2 earns another move. No two lines of play look alike."""

    def __init__(self, view):
        super().__init__(goal=40, again=True)
        self.view, self.heaps = view, (np.zeros(8), np.full(8, 0.5))

    def apply_action(self, action):
        added = np.sin(np.arange(1, 9) * (7.0 * self.count + action + 1) ** 2)
        self.heaps = tuple(heap + added * (player == self.mover) for player, heap in enumerate(self.heaps))
        super().apply_action(action)

    def observation(self, player):
        heaps = self.heaps[::-1] if player and self.view == "own side" else self.heaps
        return np.concatenate([*heaps, [player * (self.view == "with the turn")]])


class Gamble:
    """On PettingZoo's API. The first player takes 0.2, or a coin that pays ±1. The second only ends the game."""

    possible_agents, perfect_information = ("first", "second"), True

    def __init__(self, chance=0.3, source="own"):
        self.chance, self.source, self.rng = chance, source, np.random.default_rng(0)

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.agent_selection, self.stake = list(self.possible_agents), "first", 0.0
        self.rewards, self.infos = dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)

    def observe(self, agent):
        return np.float32([agent == "second", self.stake])

    def draw(self):
        return {"own": self.rng, "python": random, "numpy": np.random}[self.source].random()

    def step(self, action):
        if self.agent_selection == "first":
            self.stake, self.agent_selection = (1 if self.draw() < self.chance else -1) if action else 0.2, "second"
        else:
            self.rewards = {"first": self.stake, "second": -self.stake}
            self.terminations = dict.fromkeys(self.agents, True)


class Undeclared(Gamble):
    perfect_information = False


class DrawnEarly(Gamble):
    """The coin is tossed before it is taken, and nobody sees it."""

    def reset(self, seed=None, options=None):
        super().reset(seed)
        self.tossed = self.rng.random() < self.chance

    def draw(self):
        return 1 - self.tossed


class UndeclaredDrawnEarly(DrawnEarly):
    perfect_information = False


class Unseeded(Gamble):
    def draw(self):
        return np.random.default_rng().random()


class Locked(Gamble):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


class WithClosure(Gamble):
    def __init__(self):
        super().__init__()
        self.turn_to = lambda agent: setattr(self, "agent_selection", agent)

    def step(self, action):
        super().step(action)
        self.turn_to("second")


class Trap:
    """The first player takes 0.1, or lets the second choose between paying 1 and being paid 1."""

    num_players, num_actions, perfect_information = 2, 2, True

    def __init__(self):
        self.moves = []

    def current_player(self):
        return len(self.moves) % 2

    def legal_actions(self):
        return [0, 1]

    def apply_action(self, action):
        self.moves = [*self.moves, action]

    def is_terminal(self):
        return self.moves == [0] or len(self.moves) == 2

    def returns(self):
        paid = 0.1 if self.moves == [0] else 1 - 2 * self.moves[1]
        return [paid, -paid]

    def observation(self, player):
        return np.eye(2)[len(self.moves)]


class Matching(Trap):
    """The first player shows a number, the second guesses, and the first shows another, which the guess must match."""

    def is_terminal(self):
        return len(self.moves) == 3

    def returns(self):
        paid = 1 if self.moves[1] == self.moves[2] else -1
        return [-paid, paid]

    def observation(self, player):
        return np.float32([*self.moves, -1, -1][:2])


class Bluff:
    """The first player is dealt a card, and passes or bets. After a bet, the second folds or calls, and wins against
    the low card. `padding` unseen coins make the tree large.
    """

    num_players, num_actions = 2, 2

    def __init__(self, padding=0):
        self.padding, self.moves = padding, []

    def current_player(self):
        return max(-1, len(self.moves) - self.padding - 1)

    def chance_outcomes(self):
        return [(0, 0.5), (1, 0.5)]

    def legal_actions(self):
        return [0, 1]

    def apply_action(self, action):
        self.moves = [*self.moves, action]

    def is_terminal(self):
        played = self.moves[self.padding + 1 :]
        return played == [0] or len(played) == 2

    def returns(self):
        played = self.moves[self.padding + 1 :]
        paid = 0 if played == [0] else 1 if played == [1, 0] else 4 * self.moves[0] - 2
        return [paid, -paid]

    def observation(self, player):
        return np.float32([player, self.moves[0] * (player == 0)])


class ResampledBluff(Bluff):
    def history(self):
        return self.moves

    def resample(self, player, rng):
        other = copy.copy(self)
        dealt = rng.integers(2, size=self.padding + 1).tolist()
        other.moves = [*(self.moves[:1] if player == 0 else dealt[:1]), *dealt[1:], *self.moves[self.padding + 1 :]]
        return other


def always(action):
    return lambda observation, legal: action


def after(game, *moves):
    for move in moves:
        game.apply_action(move)
    return game
