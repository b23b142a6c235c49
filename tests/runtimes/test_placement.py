"""Devices and replicas. With no GPU, a copy on the CPU stands in for one."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import probes
import pytest
import torch
from catalog import learners
from devices import NETWORKS, SMALL, assert_same_update, flat_weights, initial_weights, settings_for
from harness import new_policy, rollout_spec_of, train, values_of

import sparring
from benchmarks.soak import workers_of
from sparring.policies import placement
from sparring.policies.nets.device_forward import DeviceForward
from sparring.runtimes.inline import Inline
from sparring.training import learner_configurator
from sparring.training.job_workers import JobWorkerSet


def count_gpus(monkeypatch, count, available=True):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available and count > 0)


@pytest.fixture
def stand_in(monkeypatch):
    """`cuda` means a path on which every tensor is copied. Returns the devices that were asked for."""
    asked, begin = [], DeviceForward.__init__

    def on_the_cpu(self, where, columns):
        asked.append((where.device, torch.is_grad_enabled()))
        begin(self, where._replace(device="cpu"), columns)

    monkeypatch.setattr(DeviceForward, "__init__", on_the_cpu)
    count_gpus(monkeypatch, 2)
    return asked


@learners(always=("ppo", "qmix", "dgn"))
def test_a_learner_on_a_device_takes_the_same_steps(name, stand_in):
    settings = settings_for(name)
    assert_same_update(train(settings, device="cpu"), train(settings, device="cuda"), initial_weights(settings))
    assert ("cuda:0", True) in stand_in


@pytest.mark.parametrize("model", NETWORKS)
def test_no_layer_leaves_a_tensor_behind_on_the_cpu(model):
    """Torch refuses to mix its `meta` device with the CPU, as it does a GPU."""
    (network,) = new_policy(rollout_spec_of(probes.Rich).teams[0], name=model).networks
    forward, rows = DeviceForward(placement.Placement("meta"), 1), network.blank()
    arguments = (
        forward.scatter(torch.from_numpy(array).float()) for array in (rows.observations, rows.seat, rows.memory)
    )
    outputs, _ = forward.run(network.model.module(), *arguments)
    assert outputs.is_meta
    assert outputs.shape == (1, network.spaces.actions.outputs)


@pytest.mark.parametrize(("hidden", "on_gpu"), [([8], False), ([512, 512], True)])
def test_auto_puts_a_large_model_on_the_gpu_to_learn_and_to_act(hidden, on_gpu, stand_in):
    train(SMALL, model={"hidden": hidden}, learner={"epochs": 1, "minibatches": 1}, stop={"iterations": 1})
    assert {*stand_in} == ({("cuda:0", True), ("cuda:0", False)} if on_gpu else set())
    assert stand_in.count(("cuda:0", False)) == 9 * on_gpu


@pytest.mark.parametrize(
    ("gpus", "learners", "replicas", "share"), [(1, 3, 1, 0.333), (2, 4, 1, 0.5), (4, 2, 1, 1), (4, 2, 4, 2)]
)
def test_job_workers_share_the_gpus_or_spread_over_them(gpus, learners, replicas, share, monkeypatch):
    monkeypatch.setattr(Inline, "capacity", 8)
    count_gpus(monkeypatch, gpus)
    settings = SMALL | {"method": {"name": "pbt", "size": learners}, "learner": {"replicas": replicas}}
    with sparring.start(settings, device="cuda", runtime="inline", quiet=True) as run:
        assert run._driver._configurator.gpus_for(["agent/0"]) == share


LARGE = {"model": {"hidden": [512, 512]}, "learner": {"epochs": 1, "minibatches": 1}, "stop": {"iterations": 1}}


@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU here can be used")
@pytest.mark.parametrize("fault", ["an old driver", "no kernel runs", "a node with a CPU-only torch"])
def test_auto_learns_on_the_cpu_if_the_gpu_cannot_be_used(fault, monkeypatch, capsys):
    on_the_cpu = train(SMALL, device="cpu", seed=0, **LARGE)
    if fault == "a node with a CPU-only torch":
        monkeypatch.setattr(Inline, "gpus", 1)
    else:
        count_gpus(monkeypatch, 1, available=fault == "no kernel runs")
    np.testing.assert_array_equal(flat_weights(train(SMALL, seed=0, **LARGE)), flat_weights(on_the_cpu))
    assert ("runs on the CPU" in capsys.readouterr().err) == (fault != "an old driver")


def test_a_gpu_that_cannot_be_used_is_passed_over_for_the_next(stand_in, monkeypatch):
    def scatter(self, rows):
        if stand_in[-1][0] == "cuda:0":
            raise RuntimeError("CUDA error: out of memory")
        return rows

    monkeypatch.setattr(DeviceForward, "scatter", scatter)
    train(SMALL, **LARGE)
    assert {device for device, _ in stand_in[1:]} == {"cuda:1"}


def test_a_run_from_a_gpu_loads_and_resumes_without_one(stand_in, monkeypatch, capsys):
    run = train(settings_for("dqn", fused=True), device="cuda")
    count_gpus(monkeypatch, 0)
    stand_in.clear()
    with pytest.raises(sparring.ConfigError, match="'device' is cuda, but torch finds no such GPU"):
        sparring.resume(run.path, device="cuda")
    assert sparring.resume(run.path, stop={"iterations": 3}).summary["iterations"] == 3
    assert "It goes on with device=auto" in capsys.readouterr().err
    assert sparring.evaluate(run, episodes=1)["lineups"]
    assert not stand_in


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_device_that_is_not_there_is_refused_before_anything_is_written(device, tmp_path):
    if not learner_configurator.lacks_device(Inline(Inline.Options(), bool, print), device):
        pytest.skip(f"there is {device} here")
    with pytest.raises(sparring.ConfigError, match="Use device=auto or device=cpu"):
        train(SMALL, device=device)
    assert not list(tmp_path.iterdir())


@learners(always=("maddpg",))
def test_two_replicas_give_the_same_update_as_one(name):
    model = {"name": "gru", "hidden": [16], "window": 3} if name in ("maddpg", "ppo", "qmix") else None
    settings = settings_for(name, model) | {"env": {"name": SMALL["env"], "continuous_actions": name == "maddpg"}}
    one, two = (train(settings, learner={"replicas": count}) for count in (1, 2))
    assert_same_update(one, two, initial_weights(settings))
    assert values_of(two, "return") == pytest.approx(values_of(one, "return"), rel=1e-3)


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


def test_job_workers_ask_only_for_the_gpus_that_are_left_when_nodes_come_and_go():
    class Cluster:
        capacity, gpus, asked = 4, 2, ()

        def spawn(self, *_, gpus):
            self.asked += (gpus,)

    def job(lane):
        return SimpleNamespace(lane=lane, budget=SimpleNamespace(steps=1, episodes=1))

    job_workers = JobWorkerSet(cluster := Cluster())
    first, second = (job_workers.of_lane(job(lane), 1) for lane in "ab")
    job_workers.all.remove(second)
    cluster.gpus = 1
    assert job_workers.of_lane(job("b"), 0.5) is first
    assert not job_workers.crowded()
    cluster.gpus = 2
    assert job_workers.crowded() == [(first, "b")]
    assert cluster.asked == (1, 1)


def test_five_job_workers_share_a_gpu_at_a_fifth_each():
    assert JobWorkerSet(SimpleNamespace(capacity=8, gpus=1))._capacity(0.2) == 5


def test_single_copies_act_on_the_cpu(stand_in):
    train(env="gymnasium/CartPole-v1", model={"hidden": [512, 512]}, rollout={"length": 2}, stop={"iterations": 1})
    assert {*stand_in} == {("cuda:0", True)}
