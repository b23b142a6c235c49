import os
import time

import hazards
import probes
import pytest
from harness import train, values_of

import sparring
from benchmarks.soak import workers_of
from sparring import clock

THREE = {"name": "process", "workers": 3}
UNEVEN = {"env": hazards.Uneven, "rollout": {"envs": 3, "length": 10}}


@pytest.mark.parametrize(
    ("learner", "lag"),
    [
        ({"name": "dqn", "warmup": 0, "replay_ratio": 4, "batch_size": 10, "epsilon_steps": 300}, 3),
        ({"name": "impala", "lr": 0.003}, 1),
        ({"name": "appo", "lr": 0.003}, 4),
    ],
    ids=["dqn", "impala", "appo"],
)
@pytest.mark.full
def test_a_slow_worker_holds_the_learner_to_the_lag_and_no_further(learner, lag):
    """The time is not observed, so later rewards would only add noise, in batches that depend on the workers' pace."""
    run = train(UNEVEN, learner=learner | {"gamma": 0}, rollout={"lag": lag}, runtime=THREE, stop={"iterations": 30})
    assert max(values_of(run, "policy_lag_max")) == lag
    assert 0 < sum(values_of(run, "policy_lag")) / 30 < lag
    assert all(0 < busy <= 1 for busy in values_of(run, "workers_busy"))
    assert run.summary["episodes"] * 5 == run.summary["steps"] >= 30 * 30
    assert run.strategy().player("agent").probabilities(5 * probes.ONE)[1] > 0.9
    if learner["name"] == "dqn":
        assert values_of(run, "updates_per_step") == pytest.approx([0.4] * 30, abs=0.04)


@pytest.mark.full
def test_fragments_from_an_earlier_job_keep_their_opponents_and_a_lost_worker_is_replaced():
    """Red always earns what blue's member pays, so a fragment credited to another would show in the ledger."""
    initial = {"blue": [probes.always_0, probes.always_1], "red": ["random"]}
    method = {"name": "self_play", "initial": initial, "past": 1, "opponents": 1, "period": {"steps": 10**6}}
    settings = {"env": hazards.Toll, "method": method, "learner": {"name": "dqn", "replay_ratio": 0.1}}

    def kill_a_worker(progress):
        if progress.steps > 200 and not progress.summary["lost_workers"] and not killed:
            killed.append(workers_of(os.getpid())[-1].kill())

    killed, shape = [], {"envs": 4, "length": 3, "lag": 8}
    with sparring.start(settings, rollout=shape, runtime=THREE, stop={"steps": 600}, quiet=True) as run:
        run.finish(kill_a_worker)
    ledger = run._population().ledger
    rows = ledger.rows(0)
    for member, toll in (("blue:0", 0), ("blue:1", 4)):
        met = rows.lineup[:, 1] == ledger.names[member]
        assert rows.sums[met, 0].sum() == toll * rows.games[met].sum()
        assert rows.games[met].sum() > 10
    assert run.summary["lost_workers"] == 1


def test_with_one_worker_there_is_no_lag():
    run = train(env="mpe/simple_spread", learner="impala", rollout={"envs": 4}, stop={"iterations": 2})
    assert run.config["rollout"]["lag"] == 16
    assert values_of(run, "policy_lag_max") == [0]
    assert values_of(run, "updates_per_step") == [4 / (4 * 32)]


def test_a_lag_is_refused_for_an_on_policy_learner():
    with pytest.raises(sparring.ConfigError, match=r"(?s)'rollout.lag' is 2, but learner 'ppo'.*appo, .*impala"):
        train(env=probes.Noise, rollout={"lag": 2})


class SlowToWarm(probes.Counting):
    """The first step in a rollout worker does a long piece of start-up work."""

    def __init__(self, driver):
        self.cold = os.getpid() != driver

    def pay(self, actions):
        with clock.starting_up():
            time.sleep(3 * self.cold)
        self.cold = False
        return super().pay(actions)


@pytest.mark.full
def test_the_start_up_of_rollout_workers_is_left_out_of_the_seconds_once():
    env, shape = {"name": SlowToWarm, "driver": os.getpid()}, {"envs": 2, "length": 8}
    runtime = {"name": "process", "workers": 2}
    run = train(env=env, learner="impala", rollout=shape, runtime=runtime, stop={"iterations": 3})
    assert 0 < run.summary["seconds"] < 3
