"""What collecting from a Python environment costs: python -m benchmarks.collection

Run it with nothing else running. The runners alternate, since a shared machine's speed drifts.
With --no-training it measures only the cost over the bare loop, which takes under a minute.
"""

import contextlib
import sys
import time

from mpe2 import simple_spread_v4

from benchmarks.runs import bare_seconds, pinned, show, summary_of, training
from sparring.config import layers
from sparring.config.config import Config
from sparring.envs.suites.pettingzoo import trimmed
from sparring.experience.env_runner import EnvRunner
from sparring.experiment.experiment import Experiment
from sparring.learners.ppo import PPO
from sparring.policies.lineups import Lineups
from sparring.policies.trust import Trust

ENV, REPEATS, PAIRS, BATCHES = "pettingzoo/mpe/simple_spread", 5, 12, 20


def overhead():
    """The rollout loop with its default batch and network, against the bare loop, a batch of each at a time."""
    experiment = Experiment.of(Config.of(layers.from_mapping({"env": ENV})), Trust())
    rollout_spec, env = experiment.rollout_spec(), trimmed(simple_spread_v4.parallel_env())
    (team,), steps = rollout_spec.teams, rollout_spec.envs * rollout_spec.length
    policy = PPO.initial_policy(team.seats, experiment.training[team.name].model, True, 0)
    env.reset(seed=0)
    with contextlib.closing(EnvRunner(rollout_spec, range(rollout_spec.envs), 0)) as rollout:
        rollout.set_policies({"policy": policy}, Lineups.of([["policy"]]))
        rollout.collect({}), rollout.collect({})
        for _ in range(REPEATS):
            bare = ours = 0.0
            for _ in range(PAIRS):
                bare += bare_seconds(env, steps)
                began = time.perf_counter()
                rollout.collect({})
                ours += time.perf_counter() - began
            yield PAIRS * steps / bare, PAIRS * steps / ours


def training_rate(cores):
    with training(f"env={ENV}", f"stop.iterations={BATCHES}", cores=cores) as process:
        summary = summary_of(process)
    return summary["steps"] / summary["seconds"]


def compare_cores():
    one, two = zip(*((training_rate(1), training_rate(2)) for _ in range(REPEATS)), strict=True)
    show("training on one core, steps/s", one, ",.0f")
    show("training on two cores, steps/s", two, ",.0f")
    show("two cores against one", [b / a for a, b in zip(one, two, strict=True)], ".2f")


if __name__ == "__main__":
    if "--no-training" not in sys.argv:
        compare_cores()
    pinned(1)()
    bare, ours = zip(*overhead(), strict=True)
    show("bare loop, steps/s", bare, ",.0f")
    show("collecting, steps/s", ours, ",.0f")
    show(
        "cost of collecting over the bare loop, %", [100 * (a / b - 1) for a, b in zip(bare, ours, strict=True)], ".1f"
    )
