"""Kuhn poker as compiled rules: Numba functions over a state that is a small array of whole numbers.

sparring train env=examples/kuhn_compiled.py:Kuhn method=cfr
"""

import numba
import numpy as np

CHANCE, TERMINAL, PASS, BET = -1, -4, 0, 1
#: A state holds the two cards, how many are dealt, how many moves were made, and up to three moves.
DEALT, LENGTH, MOVES = 2, 3, 4


class Kuhn:
    num_players, num_actions, observation_shape = 2, 2, (11,)

    def initial_state(self):
        return np.zeros(7, np.int64)

    @staticmethod
    @numba.njit
    def current_player(state):
        if state[DEALT] < 2:
            return CHANCE
        goes_on = state[LENGTH] < 2 or (state[LENGTH] == 2 and state[MOVES] == PASS and state[MOVES + 1] == BET)
        return state[LENGTH] % 2 if goes_on else TERMINAL

    @staticmethod
    @numba.njit
    def chance_outcomes(state, actions, probabilities):
        count = 0
        for card in range(3):
            if not (state[DEALT] and card == state[0]):
                actions[count], probabilities[count] = card, 1 / (3 - state[DEALT])
                count += 1
        return count

    @staticmethod
    @numba.njit
    def legal_actions(state, actions):
        actions[0], actions[1] = PASS, BET
        return 2

    @staticmethod
    @numba.njit
    def apply_action(state, action):
        if state[DEALT] < 2:
            state[state[DEALT]] = action
            state[DEALT] += 1
        else:
            state[MOVES + state[LENGTH]] = action
            state[LENGTH] += 1

    @staticmethod
    @numba.njit
    def returns(state, returns):
        before, last = state[MOVES + state[LENGTH] - 2], state[MOVES + state[LENGTH] - 1]
        if before == BET and last == PASS:
            returns[0] = 1 if state[LENGTH] == 2 else -1
        else:
            returns[0] = (1 + last) * (1 if state[0] > state[1] else -1)
        returns[1] = -returns[0]

    @staticmethod
    @numba.njit
    def observation(state, player, observation):
        """The player's seat, its card, and the moves so far."""
        observation[player] = observation[2 + state[player]] = 1
        for turn in range(state[LENGTH]):
            observation[5 + 2 * turn + state[MOVES + turn]] = 1
