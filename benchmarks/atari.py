"""Emulator frames a second on Pong: .suites/atari/bin/python -m benchmarks.atari

Run it with nothing else running. The runners alternate, since a shared machine's speed drifts.
"""

import contextlib
import statistics
import time

from benchmarks import page
from benchmarks.runs import bare_seconds, pinned, summary_of, training
from sparring.config import layers
from sparring.config.config import Config
from sparring.envs.suites.atari import SKIP, Atari
from sparring.experience.env_runner import EnvRunner
from sparring.experiment.experiment import Experiment
from sparring.learners.ppo import PPO
from sparring.policies.lineups import Lineups
from sparring.policies.trust import Trust
from sparring.runtimes.cores import one_thread

REPEATS = 15
#: With no games against past members, one network plays every seat.
SETTINGS = """
    env=atari/pong method=self_play method.symmetric=true method.past=0 learner=ppo learner.epochs=2
    model=cnn model.channels=[16,32] model.hidden=[128] model.activation=relu
    rollout.envs=32 rollout.length=16 rollout.shards=2
"""


def words(players):
    return [*SETTINGS.split(), f"env.num_players={players}"]


def sampling(players):
    """Pairs of rates: the bare loop's, and the rollout loop's with one network in every seat, as in self-play."""
    settings = layers.from_arguments(words(players))
    experiment, env = Experiment.of(Config.of(settings), Trust()), Atari("pong", num_players=players)
    rollout_spec = experiment.rollout_spec()
    team, steps = rollout_spec.teams[0], rollout_spec.envs * rollout_spec.length
    policy = PPO.initial_policy(team.seats, experiment.training[team.name].model, True, 0)
    env.reset(seed=0)
    with contextlib.closing(EnvRunner(rollout_spec, range(rollout_spec.envs), 0)) as rollout, one_thread():
        rollout.set_policies({"policy": policy}, Lineups.of([["policy"] * len(rollout_spec.teams)]))
        # The second batch is the first to carry episodes over, and compiles that.
        rollout.collect({})
        rollout.collect({})
        for _ in range(REPEATS):
            bare, began = bare_seconds([env], steps), time.perf_counter()
            rollout.collect({})
            yield SKIP * steps / bare, SKIP * steps / (time.perf_counter() - began)


def training_rate(players):
    with training(*words(players), "stop.steps=4096", cores=1) as process:
        summary = summary_of(process)
    return SKIP * summary["steps"] / summary["seconds"]


def row(players):
    pairs = list(sampling(players))
    rates = *map(statistics.median, zip(*pairs, strict=True)), training_rate(players)
    share = statistics.median(ours / bare for bare, ours in pairs)
    return str(players), *(f"{rate:,.0f}" for rate in rates), f"{share:.0%}"


if __name__ == "__main__":
    pinned(1)()
    heads = "players", "bare loop", "sampling", "training", "sampling, of the bare loop"
    page.publish("atari", heads, [row(2), row(4)])
