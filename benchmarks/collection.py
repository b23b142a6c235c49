"""What collecting from a Python environment costs: make bench ARGS=collection

Run it with nothing else running. The runners alternate, since a shared machine's speed drifts.
"""

import contextlib
import os
import time

import numpy as np
from mpe2 import simple_spread_v4

from benchmarks.page import publish, spread
from benchmarks.runs import bare_seconds, pinned, summary_of, training
from sparring.config import layers
from sparring.config.config import Config
from sparring.envs.suites.pettingzoo import trimmed
from sparring.experience.env_runner import EnvRunner
from sparring.experiment.experiment import Experiment
from sparring.learners.ppo import PPO
from sparring.policies.lineups import Lineups
from sparring.policies.trust import Trust

ENV, REPEATS, TRAINING_REPEATS, PAIRS, BATCHES = "pettingzoo/mpe/simple_spread", 5, 3, 8, 12


def overhead():
    """The rollout loop with its default batch and network, against the bare loop, a batch of each at a time."""
    experiment = Experiment.of(Config.of(layers.from_mapping({"env": ENV})), Trust())
    rollout_spec = experiment.rollout_spec()
    envs = [trimmed(simple_spread_v4.parallel_env()) for _ in range(rollout_spec.envs)]
    (team,), steps = rollout_spec.teams, rollout_spec.envs * rollout_spec.length
    policy = PPO.initial_policy(team.seats, experiment.training[team.name].model, True, 0)
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    with contextlib.closing(EnvRunner(rollout_spec, range(rollout_spec.envs), 0)) as rollout:
        rollout.set_policies({"policy": policy}, Lineups.of([["policy"]]))
        rollout.collect({}), rollout.collect({})
        for _ in range(REPEATS):
            bare = in_turn = ours = 0.0
            for _ in range(PAIRS):
                bare += bare_seconds(envs[:1], steps)
                in_turn += bare_seconds(envs, steps)
                began = time.perf_counter()
                rollout.collect({})
                ours += time.perf_counter() - began
            yield PAIRS * steps / bare, PAIRS * steps / in_turn, PAIRS * steps / ours


def training_rate(cores):
    with training(f"env={ENV}", "method=joint", f"stop.iterations={BATCHES}", cores=cores) as process:
        summary = summary_of(process)
    return summary["steps"] / summary["seconds"]


def main():
    cores = os.sched_getaffinity(0)
    pinned(1)()
    bare, in_turn, ours = np.array(list(overhead())).T
    os.sched_setaffinity(0, cores)
    one, two = np.array([(training_rate(1), training_rate(2)) for _ in range(TRAINING_REPEATS)]).T
    rows = [
        ("Bare loop, steps/s", spread(bare, ",.0f")),
        ("Collecting, steps/s", spread(ours, ",.0f")),
        ("Cost of collecting over the bare loop", spread(bare / ours - 1, ".0%")),
        ("The same, over a bare loop that steps the batch's copies in turn", spread(in_turn / ours - 1, ".0%")),
        ("Training on two cores against one", spread(two / one, ".2f")),
    ]
    publish("collection", ("measurement", "median (least to most)"), rows)


if __name__ == "__main__":
    main()
