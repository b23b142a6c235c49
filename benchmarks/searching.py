"""What search gains: python -m benchmarks.searching PART [RUN]. Each part rewrites its table in docs/search.md.

The parts `othello` and `pig` train first, unless they are given the run that their command made.
"""

import itertools
import sys

import numpy as np

import sparring
from benchmarks.page import publish
from benchmarks.scores import interval, trained_or_opened
from examples import othello

OTHELLO = "env=examples/othello.py:Othello stop.seconds=900 seed=100"
PIG = "env=openspiel/pig learner=alphazero stop.steps=100_000"
#: For the alpha-beta search: a corner is worth most, and the cells that give one away are worth least.
_EDGE, _SECOND, _THIRD = (30, -12, 4), (-12, -15, -2), (4, -2, 1)
CELL_VALUES = [value for row in (_EDGE, _SECOND, _THIRD, _THIRD, _SECOND, _EDGE) for value in (*row, *row[::-1])]
MOBILITY, WIN, PLIES = 3, 10_000, 4


def after(board, colour, cell):
    board = list(board)
    for turned in [cell, *othello.flips(board, colour, cell)]:
        board[turned] = colour
    return board


def negamax(board, colour, plies, alpha=-np.inf, beta=np.inf):
    """The value of a board to the player who is to move. A pass does not count as a ply."""
    own = othello.moves(board, colour)
    if not (own and plies):
        other = othello.moves(board, -colour)
        if not own and not other:
            return WIN * colour * np.sign(sum(board))
        if plies:
            return -negamax(board, -colour, plies, -beta, -alpha)
        return colour * np.dot(board, CELL_VALUES) + MOBILITY * (len(own) - len(other))
    for cell in sorted(own, key=lambda cell: -CELL_VALUES[cell]):
        alpha = max(alpha, -negamax(after(board, colour, cell), -colour, plies - 1, -beta, -alpha))
        if alpha >= beta:
            break
    return alpha


def alpha_beta(observation, legal):
    planes = observation["observation"].reshape(-1, 3)
    board = (planes[:, 0] - planes[:, 1]).astype(int).tolist()
    return max(np.flatnonzero(legal).tolist(), key=lambda cell: -negamax(after(board, 1, cell), -1, PLIES - 1))


def match(one, other, games, **settings):
    """The first one's wins, draws and losses, and its share of the points. It plays half of the games on each side."""
    found = sparring.evaluate(one, other, episodes=games // 2, seed=1, trust=True, **settings)["tournament"]
    points, draws = found["win_rates"][0][1], round(found["draws"][0][1] * games)
    wins = round(points["mean"] * games - draws / 2)
    return f"{wins}, {draws}, {games - wins - draws}", interval(points["mean"], points["low"], points["high"])


def on_othello(path=None):
    with trained_or_opened(OTHELLO, path) as run:
        rows = [
            (label, opponent_label, *match(f"{run.path}{modifier}", opponent, 200, openings=openings))
            for label, modifier in (("`+greedy`", "+greedy"), ("`+search=200`", "+search=200"))
            for opponent_label, opponent, openings in (("alpha-beta", alpha_beta, 4), ("`random`", "random", 0))
        ]
    publish("othello", ("modifier", "opponent", "wins, draws, losses", "points"), rows, "search.md")


def on_pig(path=None):
    with trained_or_opened(PIG, path) as run:
        rows = [("`+search=200`", *match(f"{run.path}+search=200", f"{run.path}+greedy", 400))]
    publish("pig", ("against the same network with `+greedy`", "wins, draws, losses", "points"), rows, "search.md")


def on_leduc():
    names = ["leduc", *(f"leduc+search={simulations}" for simulations in (10, 200, 1000))]
    rows = [(f"`{name}`", f"{sparring.exploit(name)['nash_conv']:.4f}") for name in names]
    publish("leduc", ("strategy", "NashConv"), rows, "search.md")


def levels():
    named = "connect-four+level={}".format
    rows = [
        (f"{high} against {low}", *match(named(high), named(low), 2000))
        for low, high in itertools.pairwise(range(1, 11))
    ]
    publish("levels", ("levels", "wins, draws, losses", "points"), rows, "search.md")


PARTS = {"othello": on_othello, "pig": on_pig, "leduc": on_leduc, "levels": levels}

if __name__ == "__main__":
    PARTS[sys.argv[1]](*sys.argv[2:])
