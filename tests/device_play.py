"""Playing the same batches on the CPU and on a device, and comparing them."""

import contextlib
import copy
import dataclasses

import numpy as np
from harness import new_policy

from sparring.experience.env_runner import CreditSpec, EnvRunner
from sparring.ops import devices
from sparring.policies.lineups import Lineups
from sparring.policies.network_policy import NetworkPolicy


@contextlib.contextmanager
def job_on(device):
    with devices.using(device), devices.deferring_reads():
        yield


def member(team, seed, model=None, share=True, **sampling):
    policy = new_policy(team, seed=seed, share=share, spread=0.3, hidden=[8], **model or {})
    for network in policy.networks:
        if network.statistics is not None:
            network.statistics[:] = np.random.default_rng(seed).uniform(0.1, 1, network.statistics.shape)
    return dataclasses.replace(policy, **sampling)


def population(teams, size=3, **traits):
    """Each team has `size` members and uniform play. A second component seats the first members together."""
    policies, mixtures = {}, []
    for team in teams:
        members = {f"{team.name}/{seed}": member(team, seed, **traits) for seed in range(size)}
        members[f"{team.name}/uniform"] = NetworkPolicy.uniform(team.seats)
        policies |= members
        mixtures.append({name: 2.0**-index for index, name in enumerate(members)})
    firsts = Lineups.of([[f"{team.name}/0" for team in teams]])
    return policies, Lineups.blend([Lineups.independent(mixtures), firsts], [3, 1])


def runner_for(rollout_spec, policies, lineups, saved=None, **credit_spec):
    memory = max(network.model.memory for policy in policies.values() for network in getattr(policy, "networks", ()))
    runner = EnvRunner(dataclasses.replace(rollout_spec, memory=memory), range(rollout_spec.envs), seed=5)
    if saved:
        runner.restore(saved)
    runner.set_policies(policies, lineups, CreditSpec(**credit_spec))
    return runner


def played(runner, updates=None):
    """What the next batch holds that learners may read, as NumPy arrays by name."""
    batch, episodes = runner.collect(updates or {})
    arrays, frames = copy.deepcopy(devices.to_host(batch.arrays() | batch.pending_arrays())), batch.frames
    decided = frames.acting.copy()
    decided[-1] = False
    remembers = np.array(["uniform" not in name for name in batch.policies])[batch.policy]
    arrays["log_prob"][~decided], arrays["memory"][~(decided & remembers)] = 0, 0
    arrays["final_state"][~frames.truncated.any(axis=2)] = 0
    for index, group in enumerate(batch.spec.groups):
        arrays[f"action.{index}"][~decided[..., group.slots]] = 0
        for name in (f"observation.{index}", f"mask.{index}"):
            arrays[name][~frames.acting[..., group.slots]] = 0
            arrays[f"final_{name}"][~frames.truncated[..., group.slots]] = 0
    ended = {name: getattr(episodes, name) for name in ("time", "length", "lineup", "returns", "outcome", "ending")}
    return arrays | {f"episodes.{name}": values for name, values in (ended | episodes.info).items()}


def assert_same(actual, expected, tolerance=2e-4):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, atol=tolerance, rtol=tolerance, err_msg=name, strict=True)
