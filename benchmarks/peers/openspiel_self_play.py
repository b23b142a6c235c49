"""Self-play by OpenSpiel's Python MCTS on Connect Four: openspiel_self_play.py SECONDS SEED

Its search asks for one leaf at a time. As in OpenSpiel's AlphaZero, the network's outputs are cached, so that a leaf's
value and its priors cost one call. The network is in torch, on one thread.
"""

import functools
import math
import sys

import numpy as np
import pyspiel
import self_play
import torch
from open_spiel.python.algorithms import mcts
from self_play import ACTIONS, BLOCKS, BOARD, CHANNELS, HIDDEN, SIMULATIONS
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1) for _ in range(2))

    def forward(self, boards):
        return (boards + self.second(self.first(boards).relu())).relu()


class NetworkEvaluator(mcts.Evaluator):
    def __init__(self):
        tower = nn.Conv2d(BOARD[0], CHANNELS, 3, padding=1), nn.ReLU(), *(Block() for _ in range(BLOCKS))
        dense = nn.Linear(CHANNELS * math.prod(BOARD[1:]), HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, ACTIONS + 1)
        self.network = nn.Sequential(*tower, nn.Flatten(), *dense)
        self.outputs = functools.lru_cache(2**16)(self._outputs)

    def _outputs(self, observation):
        return self.network(torch.tensor(observation).view(1, *BOARD))[0].numpy()

    def evaluate(self, state):
        value = math.tanh(self.outputs(tuple(state.observation_tensor()))[-1])
        return np.array([value, -value] if state.current_player() == 0 else [-value, value])

    def prior(self, state):
        legal = state.legal_actions()
        weights = np.exp(self.outputs(tuple(state.observation_tensor()))[legal])
        return list(zip(legal, weights / weights.sum(), strict=True))


def main(seconds, seed):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    game, rng = pyspiel.load_game(self_play.GAME), np.random.RandomState(seed)
    search = {"child_selection_fn": mcts.SearchNode.puct_value, "dirichlet_noise": (0.25, 1.0), "random_state": rng}
    bot = mcts.MCTSBot(game, 2.0, SIMULATIONS, NetworkEvaluator(), **search)

    def play():
        state, simulations = game.new_initial_state(), 0
        while not state.is_terminal():
            root = bot.mcts_search(state)
            visits = np.array([child.explore_count for child in root.children])
            state.apply_action(root.children[rng.choice(len(visits), p=visits / visits.sum())].action)
            simulations += root.explore_count
        return simulations

    with torch.inference_mode():
        self_play.report(play, seconds)


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
