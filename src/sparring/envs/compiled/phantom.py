"""Compiled rules for OpenSpiel's `phantom_ttt` and `dark_hex(board_size=3)`, with its information-state tensors.

In both games a player does not see the other's stones. One that tries a cell that is taken learns so, and tries again.
They differ in which sets of stones win, and in the layout of their tensors.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparring.envs.simulators.contract import TERMINAL
from sparring.ops.arrays import Bools, Floats, Ints
from sparring.ops.jit import inlined

CELLS, BOARD = 9, 2**9 - 1
TIC_TAC_TOE, HEX = 0, 1
#: A state is a position, and then each player's tries in order, four bits each. These are the position's first bits for
#: each player's stones, each player's tries, the player to move, the winner plus 1 (or 3 for a draw), and the game.
STONES, TRIED, MOVER, RESULT, GAME = 0, 2 * CELLS, 4 * CELLS, 4 * CELLS + 1, 4 * CELLS + 3


def _winning_sets() -> Bools:
    """Return `[game, player, stones]`: whether that set of stones has won."""
    boards: Any = (np.arange(BOARD + 1)[:, None] >> np.arange(CELLS) & 1).reshape(-1, 3, 3).astype(bool)
    diagonals = boards.diagonal(0, 1, 2).all(1) | boards[:, ::-1].diagonal(0, 1, 2).all(1)
    lines = boards.all(1).any(1) | boards.all(2).any(1) | diagonals
    # In Hex the first player joins the top to the bottom, and the second the left to the right.
    return np.array([[lines, lines], [_joins_top_to_bottom(boards), _joins_top_to_bottom(boards.mT)]])


def _joins_top_to_bottom(boards: Bools) -> Bools:
    reached = boards & (np.arange(3) == 0)[:, None]
    for _ in range(CELLS):
        padded = np.pad(reached, [(0, 0), (1, 1), (1, 1)])
        for row, column in ((0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)):
            reached |= boards & padded[:, row : row + 3, column : column + 3]
    return np.asarray(reached[:, -1].any(1))


WINS = _winning_sets().ravel()


@inlined
def _current_player(state: Ints) -> int:
    return TERMINAL if state[0] >> RESULT & 3 else state[0] >> MOVER & 1


@inlined
def _legal_actions(state: Ints, actions: Ints) -> int:
    tried, count = state[0] >> (TRIED + CELLS * (state[0] >> MOVER & 1)), 0
    for cell in range(CELLS):
        actions[count] = cell
        count += 1 - (tried >> cell & 1)
    return count


@inlined
def _apply_action(state: Ints, cell: int) -> None:
    """It has no branch, since the walk of all histories spends its time here."""
    position = state[0]
    player = position >> MOVER & 1
    is_free = 1 - ((position | position >> CELLS) >> cell & 1)
    position |= (1 << TRIED | is_free) << (CELLS * player + cell)
    wins = WINS[np.uint64((position >> GAME << 1 | player) << CELLS | position >> (CELLS * player) & BOARD)]
    is_full = (position | position >> CELLS) & BOARD == BOARD
    state[0] = position ^ is_free << MOVER | (wins * (player + 1) + 3 * (is_full > wins)) << RESULT
    state[1] = state[1] if player else state[1] << 4 | cell + 1
    state[2] = state[2] << 4 | cell + 1 if player else state[2]


@inlined
def _returns(state: Ints, returns: Floats) -> None:
    result = state[0] >> RESULT & 3
    returns[0] = (result == 1) - (result == 2)
    returns[1] = -returns[0]


@inlined
def _observation_code(state: Ints, player: int) -> int:
    """Given its earlier tries, all that a player learns is how many of them placed a stone."""
    return state[0] >> (CELLS * player) & BOARD


@inlined
def _observation(state: Ints, player: int, observation: Floats) -> None:
    position, is_hex = state[0], state[0] >> GAME
    for cell in range(CELLS):
        is_known = position >> (TRIED + CELLS * player + cell) & 1
        first, second = is_known & position >> cell, is_known & position >> (CELLS + cell)
        observation[cell * 9 + 4 + first - second if is_hex else (2 * first + second) * CELLS + cell] = 1
    tries, count = state[1 + player], 0
    while tries >> 4 * count:
        count += 1
    for index in range(count):
        observation[((9 if is_hex else 3) + index) * CELLS + (tries >> 4 * (count - 1 - index) & 15) - 1] = 1


class Phantom:
    num_players, num_actions, position_size = 2, CELLS, 1
    current_player, legal_actions, apply_action = _current_player, _legal_actions, _apply_action
    returns, observation, observation_code = _returns, _observation, _observation_code

    def __init__(self, game: int) -> None:
        self._game, self.observation_shape = game, (((9 if game == HEX else 3) + CELLS) * CELLS,)

    def initial_state(self) -> Ints:
        return np.array([self._game << GAME, 0, 0])
