"""Whole runs of tensor environments on the stand-in device: the host waits once for a batch, and gets no weight."""

import pytest
from catalog import quick
from devices import assert_same_update, initial_weights, stand_in  # noqa: F401
from harness import train, weights_of

import sparring
from sparring.policies.device_stack import DeviceStack
from sparring.workers import job_worker
from sparring.workers.sync_collector import SyncCollector

pytestmark = pytest.mark.usefixtures("stand_in")
ROLLOUT = {"envs": 5, "length": 2, "batches": 3}


def spread(name):
    options = quick(name, warmup=0, replay_ratio=1, batch_size=10, epochs=1, minibatches=1, prioritized=False)
    return {"env": {"name": "mpe/simple_spread", "time_limit": 3}, "learner": {"name": name, **options}}


LEAGUE = {
    "env": {"name": "mpe/simple_tag", "time_limit": 3},
    "method": {"name": "league", "period": {"steps": 30}, "league_exploiters": 0},
    "learner": {"name": "mappo", "epochs": 1, "minibatches": 1},
}


@pytest.fixture
def batches(stand_in, monkeypatch):  # noqa: F811
    """For each batch: its waits and the sizes of its downloads, from the start of its job or the end of the last."""
    found, set_policies, learn = [], SyncCollector.set_policies, job_worker._learn

    def starting(*arguments):
        stand_in.waits.clear(), stand_in.downloads.clear()
        set_policies(*arguments)

    def learning(*arguments):
        metrics = learn(*arguments)
        found.append((stand_in.waits.copy(), [size for size, _ in stand_in.downloads]))
        stand_in.waits.clear(), stand_in.downloads.clear()
        return metrics

    monkeypatch.setattr(SyncCollector, "set_policies", starting)
    monkeypatch.setattr(job_worker, "_learn", learning)
    return found


@pytest.mark.parametrize(
    "settings", [*map(spread, ("ppo", "qmix", "maddpg")), LEAGUE], ids=["ppo", "qmix", "maddpg", "league"]
)
@pytest.mark.full_after(2)
def test_a_job_waits_once_for_each_batch_and_downloads_no_weight(settings, batches):
    run = train(settings, rollout=ROLLOUT, device="cuda", stop={"steps": 240 if "method" in settings else 60})
    assert len(batches) == run.summary["steps"] // 10 >= 6
    # No download has more than a number for each agent's step, and a network has thousands of weights.
    for waits, downloads in batches:
        assert [line.partition(":")[0] for line in waits] == ["device_rollout.py"]
        assert max(downloads) <= 2 * 5 * 4


def test_a_planted_wait_is_noticed(batches, monkeypatch):
    act = DeviceStack.act
    monkeypatch.setattr(DeviceStack, "act", lambda *given: (act(*given), given[1].log_prob.sum().item()))
    train(spread("ppo"), rollout=ROLLOUT, device="cuda", stop={"steps": 30})
    assert [len(waits) for waits, _ in batches] == [3] * 3


@pytest.mark.full
def test_a_run_resumes_exactly_on_its_device_and_closely_on_the_other():
    def resumed(first, second):
        half = train(settings, device=first, stop={"iterations": 1})
        return sparring.resume(half.path, device=second, stop={"iterations": 2}, quiet=True)

    settings = spread("ppo") | {"rollout": ROLLOUT | {"batches": 1}, "model": {"name": "gru", "hidden": [8]}}
    whole, start = train(settings, device="cuda", stop={"iterations": 2}), initial_weights(settings)
    assert weights_of(resumed("cuda", "cuda").strategy()) == weights_of(whole.strategy())
    assert_same_update(whole, resumed("cuda", "cpu"), start)
    assert_same_update(whole, resumed("cpu", "cuda"), start)
