"""OpenSpiel's PSRO on Leduc poker: openspiel_psro.py SECONDS SEED

Prints a line of JSON after each iteration: `seconds` of training, payoffs and solving so far, and the exact `nash_conv`
of the solved mixture, which is computed off the clock. It stops after the iteration that passes SECONDS.

The sizes, rates and episode counts are the defaults of OpenSpiel's `psro_v2_example.py`. The oracle is the PyTorch DQN
on one thread, since the PyTorch policy gradient fails when PSRO copies it. Each response starts from new weights,
because the DQN has no way to copy them. The meta-solver is the linear program, which is exact for a zero-sum table.
"""

import contextlib
import json
import random
import sys
import time

import torch
from open_spiel.python import policy, rl_environment
from open_spiel.python.algorithms import exploitability, policy_aggregator
from open_spiel.python.algorithms.psro_v2 import psro_v2, rl_oracle, rl_policy
from open_spiel.python.pytorch import dqn

PLAYERS = (0, 1)
EPISODES_PER_RESPONSE, EPISODES_PER_PAYOFF = 10_000, 1000
DQN_OPTIONS = {
    "hidden_layers_sizes": [256] * 4,
    "batch_size": 32,
    "optimizer_str": "adam",
    "learning_rate": 0.01,
    "learn_every": 10,
    "update_target_network_every": 1000,
}


class FreshDQN(dqn.DQN):
    """A DQN reseeds NumPy and torch when it is made, so with one seed every iteration would draw the same numbers."""

    def __init__(self, **options):
        super().__init__(**{**options, "seed": random.getrandbits(32)})


def solver(env):
    options = {
        "state_representation_size": env.observation_spec()["info_state"][0],
        "num_actions": env.action_spec()["num_actions"],
        **DQN_OPTIONS,
    }
    response = rl_policy.rl_policy_factory(FreshDQN)
    first = [response(env, player, **options) for player in PLAYERS]
    rl_oracle.freeze_all([first])
    # The solver announces its settings on standard output, which is kept for results.
    with contextlib.redirect_stdout(sys.stderr):
        return psro_v2.PSROSolver(
            env.game,
            rl_oracle.RLOracle(env, response, options, number_training_episodes=EPISODES_PER_RESPONSE),
            sims_per_entry=EPISODES_PER_PAYOFF,
            initial_policies=first,
            training_strategy_selector="probabilistic",
            meta_strategy_method="nash",
            sample_from_marginals=True,
        )


def nash_conv(game, psro, tables):
    """`tables` gathers each player's policies as tables, so that a network is asked about a state only once."""
    for player, policies in enumerate(psro.get_policies()):
        for new in policies[len(tables[player]) :]:
            tables[player].append(policy.tabular_policy_from_callable(game, new, players=[player]))
    mixture = policy_aggregator.PolicyAggregator(game).aggregate(PLAYERS, tables, psro.get_meta_strategies())
    return float(exploitability.nash_conv(game, mixture))


def main(limit, seed):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    random.seed(seed)
    env = rl_environment.Environment("leduc_poker")
    env.seed(seed)
    # Torch imports much of itself when the first optimiser is made, which should not be on the clock.
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])
    seconds, began = 0.0, time.perf_counter()
    psro, tables = solver(env), [[] for _ in PLAYERS]
    while seconds < limit:
        psro.iteration()
        seconds += time.perf_counter() - began
        print(json.dumps({"seconds": seconds, "nash_conv": nash_conv(env.game, psro, tables)}), flush=True)
        began = time.perf_counter()


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]))
