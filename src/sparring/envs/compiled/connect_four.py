"""Compiled rules for OpenSpiel's `connect_four`, on its standard board, with its tensors.

Each player's stones are one number, with seven bits for each column. The top bit of a column stays empty, so that no
line of four wraps around.
"""

from __future__ import annotations

import numpy as np

from sparring.envs.simulators.contract import TERMINAL
from sparring.ops.arrays import Floats, Ints
from sparring.ops.jit import inlined

ROWS, COLUMNS = 6, 7
#: A state holds the two players' stones, and then these. The winner is 0 or 1, or -1 while there is none.
MOVES, WINNER, EGOCENTRIC = 2, 3, 4


@inlined
def _bit(row: int, column: int) -> int:
    return 1 << (column * (ROWS + 1) + row)


@inlined
def _current_player(state: Ints) -> int:
    return TERMINAL if state[WINNER] >= 0 or state[MOVES] == ROWS * COLUMNS else state[MOVES] & 1


@inlined
def _legal_actions(state: Ints, actions: Ints) -> int:
    count = 0
    for column in range(COLUMNS):
        actions[count] = column
        count += (state[0] | state[1]) & _bit(ROWS - 1, column) == 0
    return count


@inlined
def _apply_action(state: Ints, column: int) -> None:
    player, bottom = state[MOVES] & 1, _bit(0, column)
    # Adding the bottom cell carries up to the first empty one.
    state[player] |= ((state[0] | state[1]) + bottom) & (bottom * (2**ROWS - 1))
    state[MOVES] += 1
    for step in (1, ROWS, ROWS + 1, ROWS + 2):
        pairs = state[player] & (state[player] >> step)
        if pairs & (pairs >> 2 * step):
            state[WINNER] = player


@inlined
def _returns(state: Ints, returns: Floats) -> None:
    if state[WINNER] >= 0:
        returns[state[WINNER]], returns[1 - state[WINNER]] = 1, -1


@inlined
def _observation(state: Ints, player: int, observation: Floats) -> None:
    """The planes hold the first player's stones, the second's, and the empty cells.

    In the egocentric form the opponent's stones come first, and then the player's own.
    """
    first = 1 - player if state[EGOCENTRIC] else 0
    for row in range(ROWS):
        for column in range(COLUMNS):
            bit = _bit(row, column)
            plane = 2 - 2 * (state[first] & bit != 0) - (state[1 - first] & bit != 0)
            observation[(plane * ROWS + row) * COLUMNS + column] = 1


class ConnectFour:
    num_players, num_actions, observation_shape = 2, COLUMNS, (3 * ROWS * COLUMNS,)
    current_player, legal_actions, apply_action = _current_player, _legal_actions, _apply_action
    returns, observation = _returns, _observation

    def __init__(self, egocentric: bool) -> None:
        self._egocentric = egocentric

    def initial_state(self) -> Ints:
        return np.array([0, 0, 0, -1, self._egocentric])
