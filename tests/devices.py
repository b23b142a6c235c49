"""Comparing the same short run on two devices."""

import numpy as np
from catalog import quick

import sparring
from sparring.policies.models import MODELS

#: A table always stays on the CPU.
NETWORKS = [name for name in MODELS.entries if name != "table"]
SMALL = {"env": "mpe/simple_spread", "rollout": {"envs": 3, "length": 9}, "stop": {"iterations": 2}}


def flat_weights(run):
    return np.concatenate(
        [network.weights for policy in run.strategy().policies.values() for network in policy.networks]
    )


def assert_same_update(one, other, start):
    """Adam turns a gradient near zero into a whole step either way, so a few weights may differ by that."""
    assert np.linalg.norm(flat_weights(one) - flat_weights(other)) < 0.01 * np.linalg.norm(flat_weights(one) - start)


def initial_weights(settings):
    with sparring.start(settings, quiet=True) as run:
        return flat_weights(run)


def settings_for(name, model=None, **more):
    options = quick(name, warmup=0, replay_ratio=2, batch_size=15, fused=False)
    return SMALL | {"learner": {"name": name, **options, **more}} | ({"model": model} if model else {})
