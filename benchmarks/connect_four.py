"""How well a strategy plays Connect Four: python -m benchmarks.connect_four STRATEGY [--positions FILE] [--mcts GAMES]

`--positions` is a CSV file of Pascal Pons's test positions, with the columns `set`, `moves` and `good`: the columns
played so far and those that keep the position's result, all counted from 1. A mistake is any other move.
`--mcts` plays OpenSpiel's MCTS with 10,000 simulations, from both sides of random openings of two moves.
"""

import argparse
import csv
import re
from pathlib import Path

import numpy as np
import pyspiel

import sparring
from benchmarks.methods import interval
from sparring.population.results import mean_of
from sparring.runtimes.cores import one_thread

BATCH, MCTS_SIMULATIONS, OPENING_MOVES = 250, 10_000, 2


def after(game, moves):
    state = game.new_initial_state()
    for move in moves:
        state.apply_action(move)
    return state


def best_moves(strategy, states):
    moves = {}
    for side in (0, 1):
        rows = [row for row, state in enumerate(states) if state.current_player() == side]
        for first in range(0, len(rows), BATCH):
            batch = [states[row] for row in rows[first : first + BATCH]]
            shown = [state.observation_tensor(side) for state in batch], [state.legal_actions_mask() for state in batch]
            players = strategy.players(f"player_{side}", range(len(batch)))
            moves |= zip(rows[first:], players.act(*shown, greedy=True, states=batch), strict=False)
    return [moves[row] for row in range(len(states))]


def mistakes(strategy, game, path):
    with Path(path).open() as file:
        rows = list(csv.DictReader(file))
    for name in dict.fromkeys(row["set"] for row in rows):
        positions = [row for row in rows if row["set"] == name]
        states = [after(game, [int(column) - 1 for column in row["moves"]]) for row in positions]
        chosen = zip(best_moves(strategy, states), positions, strict=True)
        share = np.mean([str(move + 1) not in re.findall(r"\d", row["good"]) for move, row in chosen])
        print(f"{name}: {share:.1%} mistakes in {len(positions):,} positions", flush=True)


def against_mcts(strategy, game, games):
    openings = np.random.default_rng(0).integers(7, size=(games // 2, OPENING_MOVES)).repeat(2, axis=0).tolist()
    states, sides = [after(game, opening) for opening in openings], [number % 2 for number in range(len(openings))]
    bots = [
        pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, seed), 2.0, MCTS_SIMULATIONS, 1000, True, seed, False)
        for seed in range(len(states))
    ]
    while going := [number for number, state in enumerate(states) if not state.is_terminal()]:
        ours = [number for number in going if states[number].current_player() == sides[number]]
        moves = dict(zip(ours, best_moves(strategy, [states[number] for number in ours]), strict=True))
        for number in going:
            states[number].apply_action(moves[number] if number in moves else bots[number].step(states[number]))
    points = np.array([(state.returns()[side] + 1) / 2 for state, side in zip(states, sides, strict=True)])
    print(f"points against MCTS in {len(points)} games: {interval(*mean_of(points.reshape(-1, 2).mean(1)).values())}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("strategy")
    parser.add_argument("--positions")
    parser.add_argument("--mcts", type=int)
    asked = parser.parse_args()
    strategy = sparring.load(asked.strategy)
    game = pyspiel.load_game(strategy.env["name"].removeprefix("openspiel/"))
    with one_thread():
        if asked.positions:
            mistakes(strategy, game, asked.positions)
        if asked.mcts:
            against_mcts(strategy, game, asked.mcts)


if __name__ == "__main__":
    main()
