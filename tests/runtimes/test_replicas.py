"""Replicas: processes that each learn from a share of every minibatch, and average their gradients."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from catalog import learners, quick
from devices import assert_same_update, flat_weights, initial_weights, settings_for, stand_in  # noqa: F401
from harness import played, rollout_spec_of, train, trained, values_of

import sparring
from benchmarks.soak import workers_of
from sparring.policies import placement
from sparring.policies.replicas import Replicas

#: These draw random actions in their updates, and each replica draws its own.
NOISY = ("td3", "sac", "maddpg", "matd3", "masac", "maac", "ddpg", "facmac")


@learners(always=("ppo", "happo", "trpo", "r2d2", "qmix", "sac"))
def test_replicas_keep_the_same_weights_and_take_the_steps_of_one_learner(name, tmp_path):
    """Three replicas, in threads, whose shares are unequal."""
    options = quick(name, replay_ratio=2, batch_size=64, epochs=1, cg_steps=3, actor_every=1)
    alone, *replicas = (
        trained(rollout_spec_of("mpe/simple_spread", envs=5, length=7), name, 0, **options) for _ in range(4)
    )
    start, (experience,) = weights_of(alone), played(alone, 1)

    def learn(rank):
        with placement.using(placement.Placement(replicas=Replicas(rank, 3, str(tmp_path / "rendezvous")))):
            replicas[rank].learn(experience)

    alone.learn(experience)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(learn, range(3)))
    first, *others = map(weights_of, replicas)
    assert all((weights == first).all() for weights in others)
    step = np.linalg.norm(weights_of(alone) - start)
    assert step > 0
    if name not in NOISY:
        assert np.linalg.norm(first - weights_of(alone)) < 0.01 * step


def weights_of(learner):
    return np.concatenate([network.weights for network in learner.policy.networks])


def test_a_run_with_two_replicas_gives_the_same_update_as_with_one():
    settings = settings_for("ppo", {"name": "gru", "hidden": [16], "window": 3})
    one, two = (train(settings, learner={"replicas": count}) for count in (1, 2))
    assert_same_update(one, two, initial_weights(settings))
    assert values_of(two, "return") == pytest.approx(values_of(one, "return"), rel=1e-3)


@pytest.mark.full
def test_all_replicas_learn_on_the_cpu_if_one_has_no_gpu(stand_in):  # noqa: F811
    """Only this process has the stand-in. On it TRPO would average more often than its replica, and wait for ever."""
    settings = settings_for("trpo", epochs=1) | {"stop": {"iterations": 1}}
    two = train(settings, learner={"replicas": 2}, device="cuda")
    assert_same_update(train(settings, device="cpu"), two, initial_weights(settings))


@pytest.mark.full
def test_a_learner_that_loses_a_replica_goes_on_from_the_last_round():
    settings = settings_for("ppo", replicas=3) | {"stop": {"iterations": 3}}

    def kill_a_replica(progress):
        if progress.iteration == 1:
            workers_of(os.getpid())[-1].kill()

    run = train(settings, rollout={"batches": 1}, runtime="process", callback=kill_a_replica)
    assert run.summary["lost_workers"] == 1
    assert (flat_weights(run) == flat_weights(train(settings))).all()
    assert (
        sparring.resume(run.path, learner={"replicas": 1}, stop={"iterations": 4}, quiet=True).summary["steps"] == 108
    )


@pytest.mark.full
def test_an_exception_in_another_replica_is_the_runs_error():
    model = {"name": f"{Path(__file__).with_name('failing_encoder.py')}:FailsInChild", "process": os.getpid()}
    with pytest.raises(sparring.Error, match="the second device is full"):
        train(settings_for("ppo", model, replicas=2))
