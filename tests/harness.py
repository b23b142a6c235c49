"""Ways to drive the parts of a run, and the command, from a test."""

import dataclasses
import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

import sparring
from sparring.envs.catalog import open_env
from sparring.envs.contract import EnvFactory
from sparring.envs.teams import divide
from sparring.envs.trees.build import build_tree
from sparring.envs.trees.env import TreeEnvFactory
from sparring.experience.env_runner import CreditSpec, EnvRunner, RolloutSpec
from sparring.learners import LEARNERS
from sparring.learners.contract import Experience, LearnerContext
from sparring.policies.lineups import Lineups
from sparring.policies.models import MODELS
from sparring.policies.network_policy import NetworkPolicy
from sparring.runtimes.cores import one_thread

PROBES = Path(__file__).with_name("probes.py")
EXAMPLES = Path(__file__).parents[1] / "examples"
COMMAND = [sys.executable, "-m", "sparring"]
PATIENCE = 180


def train(experiment=None, **settings):
    """Without a recipe, the method is `joint` unless the test names another."""
    method = {} if experiment else {"method": "joint"}
    return sparring.train(experiment, **{"runtime": "inline", "quiet": True, **method, **settings})


def command(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=PATIENCE, **options)


def launch(*words, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, words)], **pipes, start_new_session=True, **options)


def wait_for(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def environment(**changes):
    return {name: str(value) for name, value in (os.environ | changes).items() if value is not None}


def weights_of(strategy):
    """Every number that a strategy plays by."""
    policies = [strategy.policies[name] for name in strategy.lineups.names()]
    arrays = [network.weights.tobytes() for policy in policies for network in policy.networks]
    return strategy.lineups, arrays


def values_of(run, metric, team=None):
    columns = run.metrics
    rows = zip(columns["metric"], columns["team"], columns["value"], strict=True)
    return [value for name, row_team, value in rows if name == metric and team in (None, row_team)]


@functools.cache
def flattened(game):
    """The compiled source of an OpenSpiel game, and its tree."""
    source = open_env(f"openspiel/{game}", {}).source
    return TreeEnvFactory(tree := build_tree(source, required=False), source.api), tree


def rollout_spec_of(env, envs=4, length=8, time_limit=None, with_state=False, teams=None, **options):
    source = env if isinstance(env, EnvFactory) else open_env(env, options).source
    return RolloutSpec(source, divide(source.spec, teams or {}), envs, length, time_limit, with_state, shards=1)


def new_policy(team, learner="ppo", seed=0, share=True, spread=0.0, **model):
    """An untrained policy. `spread` adds noise to its weights, so that it is far from uniform."""
    cls = LEARNERS.choose({"name": learner}, "learner").cls
    policy = cls.initial_policy(team.seats, MODELS.choose({"name": "mlp", **model}, "model"), share, seed)
    for network in policy.networks:
        network.weights[:] += np.random.default_rng(seed).normal(0, spread, network.weights.shape)
    return policy


def seated(rollout_spec, policies=None, seed=0, copies=None, **credit_spec):
    """A rollout in which each team is played by the policy of its name; by default, uniformly."""
    policies = policies or {team.name: NetworkPolicy.uniform(team.seats) for team in rollout_spec.teams}
    rollout = EnvRunner(rollout_spec, copies or range(rollout_spec.envs), seed)
    rollout.set_policies(policies, Lineups.of([[team.name for team in rollout_spec.teams]]), CreditSpec(**credit_spec))
    return rollout


def trained(rollout_spec, name, batches, model=None, **options):
    """A learner for the arena's first team, after that many batches against uniform play."""
    team, chosen = rollout_spec.teams[0], LEARNERS.choose({"name": name, **options}, "learner")
    policy = new_policy(team, name, share=chosen.cls.shares, **{**chosen.cls.default_model, **(model or {})})
    learner = chosen.cls(
        chosen.options, policy, 0, LearnerContext.of(rollout_spec.source.spec, team, rollout_spec.teams)
    )
    learner.rollout_spec = dataclasses.replace(
        rollout_spec, with_state=learner.supports.state, memory=policy.networks[0].model.memory
    )
    for experience in played(learner, batches):
        with one_thread():
            learner.learn(experience)
    return learner


def played(learner, batches, **shape):
    """Batches of a `trained` learner's own play, from the start of a game."""
    rollout_spec = dataclasses.replace(learner.rollout_spec, **shape)
    team, others = (
        rollout_spec.teams[0],
        {other.name: NetworkPolicy.uniform(other.seats) for other in rollout_spec.teams[1:]},
    )
    rollout = seated(
        rollout_spec, {team.name: learner.behaviour(), **others}, joint_teams=[team] * learner.supports.joint
    )
    for _ in range(batches):
        yield Experience(rollout.collect({team.name: learner.behaviour()})[0], team.name)


def running(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if alive(process)]


def metrics_of(run):
    """Its rows, without their seconds."""
    return list(zip(*(column for name, column in run.metrics.items() if name != "seconds"), strict=True))


def tree_of(env, required=True, **options):
    return build_tree(open_env(env, options).source, required)
