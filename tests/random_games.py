"""Small random games, each written in the four ways in which a game can be given.

A game is a table with a row for each node. Players see one of a few signals, so they forget and confuse histories.
"""

import functools

import numba
import numpy as np
import pyspiel
from gymnasium import spaces

ACTIONS, SIGNALS, MOST_PLAYERS, MOST_NODES = 3, 3, 3, 400
CHANCE, TERMINAL = -1, -4
#: A row holds who moves and its signal, then each action's child (or 0), chance's weights, and the returns.
TURN, SIGNAL, CHILDREN, WEIGHTS, RETURNS, WIDTH = 0, 1, 2, 5, 8, 11
LEGAL = ((0, 1), (0, 1, 2), (1, 2))


@functools.cache
def table_of(seed, players):
    rng, rows = np.random.default_rng(seed), []

    def grow(depth):
        number = len(rows)
        rows.append(row := np.zeros(WIDTH, np.int64))
        if depth == 5 or (depth > 1 and rng.random() < 0.15):
            row[TURN], row[RETURNS : RETURNS + players] = TERMINAL, rng.integers(-5, 6, players)
            row[RETURNS] -= row[RETURNS:].sum()
            return number
        row[TURN], row[SIGNAL] = rng.integers(CHANCE, players) if depth != 1 else 0, rng.integers(SIGNALS)
        for action in LEGAL[row[SIGNAL]]:
            row[CHILDREN + action], row[WEIGHTS + action] = grow(depth + 1), rng.integers(1, 4)
        return number

    grow(0)
    return np.array(rows)


def outcomes_of(row):
    weights = row[WEIGHTS:RETURNS]
    return [(action, weights[action] / weights.sum()) for action in LEGAL[row[SIGNAL]]]


def observation_of(row):
    return np.eye(SIGNALS, dtype=np.float32)[row[SIGNAL]]


class Rules:
    num_actions = ACTIONS

    def __init__(self, seed=0, players=2):
        self.num_players, self.seed, self.node = players, seed, 0

    @property
    def row(self):
        return table_of(self.seed, self.num_players)[self.node]

    def current_player(self):
        return self.row[TURN]

    def legal_actions(self):
        return LEGAL[self.row[SIGNAL]]

    def chance_outcomes(self):
        return outcomes_of(self.row)

    def apply_action(self, action):
        self.node = self.row[CHILDREN + action]

    def is_terminal(self):
        return self.row[TURN] == TERMINAL

    def returns(self):
        return self.row[RETURNS : RETURNS + self.num_players]

    def observation(self, player):
        return observation_of(self.row)


class Zoo:
    def __init__(self, seed=0, players=2):
        self.table, self.possible_agents = table_of(seed, players), [f"player_{player}" for player in range(players)]

    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (SIGNALS,))

    def action_space(self, agent):
        return spaces.Discrete(ACTIONS)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.truncations = list(self.possible_agents), dict.fromkeys(self.possible_agents, False)
        self.go_to(self.table[0])

    def observe(self, agent):
        return observation_of(self.row)

    def step(self, action):
        self.go_to(self.table[self.row[CHILDREN + action]])

    def go_to(self, row):
        while row[TURN] == CHANCE:
            actions, probabilities = zip(*outcomes_of(row), strict=True)
            row = self.table[row[CHILDREN + self.rng.choice(actions, p=probabilities)]]
        self.row, self.agent_selection = row, self.agents[max(row[TURN], 0)]
        self.rewards = dict(zip(self.agents, row[RETURNS:].tolist(), strict=False))
        self.terminations = dict.fromkeys(self.agents, row[TURN] == TERMINAL)
        self.infos = {agent: {"action_mask": row[CHILDREN:WEIGHTS] > 0} for agent in self.agents}


@numba.njit
def _row(state):
    return state[1 + WIDTH * state[0] :]


class Compiled:
    """The table follows the node in the state, so that every game has the same compiled functions."""

    num_actions, observation_shape, position_size = ACTIONS, (SIGNALS,), 1

    def __init__(self, seed=0, players=2):
        self.num_players, self.table = players, table_of(seed, players)

    def initial_state(self):
        return np.pad(self.table.ravel(), (1, WIDTH * MOST_NODES - self.table.size))

    @staticmethod
    def current_player(state):
        return _row(state)[TURN]

    @staticmethod
    def legal_actions(state, actions):
        count = 0
        for action in range(ACTIONS):
            actions[count] = action
            count += _row(state)[CHILDREN + action] > 0
        return count

    @staticmethod
    def chance_outcomes(state, actions, probabilities):
        row = _row(state)
        for action in range(ACTIONS):
            actions[action] = action
            probabilities[action] = row[WEIGHTS + action] / (row[WEIGHTS] + row[WEIGHTS + 1] + row[WEIGHTS + 2])
        return ACTIONS

    @staticmethod
    def apply_action(state, action):
        state[0] = _row(state)[CHILDREN + action]

    @staticmethod
    def returns(state, returns):
        for player in range(len(returns)):
            returns[player] = _row(state)[RETURNS + player]

    @staticmethod
    def observation(state, player, observation):
        observation[_row(state)[SIGNAL]] = 1


class Spiel(pyspiel.Game):
    def __init__(self, seed=0, players=2):
        kind = pyspiel.GameType
        game_type = kind(
            "random_game", "A random game", kind.Dynamics.SEQUENTIAL, kind.ChanceMode.EXPLICIT_STOCHASTIC,
            kind.Information.IMPERFECT_INFORMATION, kind.Utility.ZERO_SUM, kind.RewardModel.TERMINAL,
            MOST_PLAYERS, 2, True, False, False, True,
        )  # fmt: skip
        super().__init__(game_type, pyspiel.GameInfo(ACTIONS, ACTIONS, players, -10, 10, 0, 5), {})
        self.seed = seed

    def new_initial_state(self):
        return SpielState(self)

    def make_py_observer(self, kind=None, parameters=None):
        return SpielObserver()


class SpielState(pyspiel.State):
    def __init__(self, game):
        super().__init__(game)
        #: Each player's signals and actions so far.
        self.rules, self.past = Rules(game.seed, game.num_players()), [()] * game.num_players()

    def current_player(self):
        return int(self.rules.current_player())

    def _legal_actions(self, player):
        return list(self.rules.legal_actions())

    def chance_outcomes(self):
        return self.rules.chance_outcomes()

    def _apply_action(self, action):
        if (player := self.current_player()) >= 0:
            self.past[player] += (int(self.rules.row[SIGNAL]), action)
        self.rules.apply_action(action)

    def _action_to_string(self, player, action):
        return str(action)

    def is_terminal(self):
        return bool(self.rules.is_terminal())

    def returns(self):
        return self.rules.returns().tolist()

    def __str__(self):
        return str(self.rules.node)


class SpielObserver:
    def __init__(self):
        self.tensor = np.zeros(SIGNALS, np.float32)
        self.dict = {"signal": self.tensor}

    def set_from(self, state, player):
        self.tensor[:] = observation_of(state.rules.row)

    def string_from(self, state, player):
        return f"{player} {state.past[player]} {state.rules.row[SIGNAL]}"


WAYS = Rules, Zoo, Compiled, Spiel
