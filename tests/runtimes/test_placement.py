"""Whole runs on the stand-in device, and the choice of a device and a precision."""

from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest
import torch
from catalog import learners
from devices import (
    SMALL,
    STAND_IN,
    assert_same_update,
    count_gpus,
    flat_weights,
    initial_weights,
    settings_for,
    stand_in,  # noqa: F401
)
from harness import train

import sparring
from sparring.extend import PPO, PPOUpdater
from sparring.learners.base.modular import ModularLearner
from sparring.learners.device_support import cpu_only_reason
from sparring.ops import devices
from sparring.runtimes.inline import Inline
from sparring.training import learner_configurator
from sparring.training.job_workers import JobWorkerSet
from sparring.workers import device_choice
from sparring.workers.gpu_order import starting_from

# ruff: noqa: F811
#: It has no tensor form, so its steps pass through the host.
ON_HOST = {"env": "mpe/simple_speaker_listener", "rollout": {"envs": 3, "length": 4, "batches": 2}}


@pytest.fixture
def learned_on(monkeypatch):
    """The device of each call to `learn`."""
    seen, learn = [], ModularLearner.learn
    monkeypatch.setattr(ModularLearner, "learn", lambda *given: seen.append(devices.current()) or learn(*given))
    return seen


@learners(always=("ppo", "qmix"))
def test_a_run_on_a_device_takes_the_same_steps(name, stand_in, learned_on):
    settings = settings_for(name) | ON_HOST
    assert_same_update(train(settings, device="cpu"), train(settings, device="cuda"), initial_weights(settings))
    assert learned_on == ["cpu"] * 2 + [STAND_IN] * 2


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_no_weight_comes_to_the_host_until_the_job_ends(name, stand_in, monkeypatch):
    downloads, learn = [], ModularLearner.learn
    monkeypatch.setattr(
        ModularLearner, "learn", lambda *given: (learn(*given), downloads.append(len(stand_in.downloads)))[0]
    )
    run = train(settings_for(name) | ON_HOST, device="cuda", rollout={"batches": 3}, stop={"iterations": 3})
    networks = [network for policy in run.strategy().policies.values() for network in policy.networks]
    sizes = [size for size, _ in stand_in.downloads]
    assert len(downloads) == 3
    assert 0 < max(sizes[: downloads[-1]]) < 64
    assert all(len(network.weights) in sizes[downloads[-1] :] for network in networks)


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_a_run_resumes_exactly_on_its_device_and_closely_on_another(name, stand_in):
    def resumed(first, second):
        half = train(settings, device=first, stop={"iterations": 1})
        return sparring.resume(half.path, device=second, stop={"iterations": 2}, quiet=True)

    settings = (
        settings_for(name, normalize_values=True, **{"replay_ratio": 1} if name == "sac" else {"epochs": 1}) | ON_HOST
    )
    whole = train(settings, device="cuda")
    assert (flat_weights(resumed("cuda", "cuda")) == flat_weights(whole)).all()
    for first, second in [("cuda", "cpu"), ("cpu", "cuda")]:
        assert_same_update(whole, resumed(first, second), initial_weights(settings))


@pytest.mark.full
def test_nfsp_keeps_its_reservoir_on_the_device(stand_in):
    settings = {"env": "openspiel/kuhn_poker", "method": {"name": "nfsp", "reservoir": 20}, "stop": {"iterations": 2}}
    settings |= {"learner": settings_for("dqn")["learner"], "rollout": {"envs": 8, "length": 6, "batches": 1}}
    assert_same_update(train(settings, device="cpu"), train(settings, device="cuda"), initial_weights(settings))


def test_a_run_that_diverges_on_a_device_says_so(stand_in):
    with pytest.raises(sparring.Error, match=r"learner 'dqn'.*(diverged|became)"):
        train(settings_for("dqn", lr=1e6) | ON_HOST, device="cuda", stop={"iterations": 4})


class NumpyUpdater(PPOUpdater):
    def improve(self, scorer, advantages, minibatches, options):
        return super().improve(scorer, np.cbrt(advantages), minibatches, options)


class InNumpy(PPO):
    updater = NumpyUpdater


def test_a_learner_in_numpy_runs_on_the_cpu_and_says_so_even_beside_one_on_the_device(stand_in, learned_on, capsys):
    teams = {"adversary": {"agents": "adversary*", "learner": InNumpy}, "agent": {"agents": "agent*"}}
    train(SMALL, env="mpe/simple_tag", teams=teams, learner={"epochs": 1}, device="cuda", stop={"iterations": 1})
    assert "runs on the CPU, since NumpyUpdater.improve works with NumPy arrays" in capsys.readouterr().err
    assert {*learned_on} == {"cpu", STAND_IN}


def test_a_loss_on_tensors_may_run_on_a_device_and_a_learner_may_say_for_itself():
    on_tensors = type("Updater", (PPOUpdater,), {"loss": lambda *_: 0, "helper": lambda *_: 0})
    assert cpu_only_reason(type("Mine", (PPO,), {"updater": on_tensors})) is None
    assert cpu_only_reason(type("Mine", (InNumpy,), {"runs_on_device": True})) is None
    assert "Mine.learn" in cpu_only_reason(type("Mine", (sparring.extend.Learner,), {"learn": lambda *_: {}}))


@pytest.mark.parametrize(("hidden", "device"), [([8], "cpu"), ([512, 512], STAND_IN)])
def test_auto_puts_a_large_model_on_the_gpu(hidden, device, stand_in, learned_on):
    train(SMALL, model={"hidden": hidden}, learner={"epochs": 1, "minibatches": 1}, stop={"iterations": 1})
    assert {*learned_on} == {device}


@pytest.mark.parametrize("model", [{"name": "cnn", "grid": [2, 3, 3]}, "gru"])
def test_bfloat16_rounds_the_update_a_little_and_a_run_goes_on_without_it(model, monkeypatch, capsys):
    """Torch emulates bfloat16 on any processor."""
    settings = SMALL | {"model": model, "learner": {"epochs": 1, "minibatches": 1, "fused": False}}
    monkeypatch.setattr(device_choice, "has_bfloat16", lambda device: True)
    exact, rounded = train(settings), train(settings, precision="bfloat16")
    step = np.linalg.norm(flat_weights(exact) - initial_weights(settings))
    assert 1e-4 * step < np.linalg.norm(flat_weights(exact) - flat_weights(rounded)) < 0.5 * step
    assert flat_weights(rounded).dtype == np.float32
    monkeypatch.setattr(device_choice, "has_bfloat16", lambda device: False)
    assert sparring.resume(rounded.path, stop={"iterations": 3}, quiet=True).config["precision"] == "bfloat16"
    assert "has no bfloat16, so it learns in float32" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("gpus", "learners", "replicas", "share"), [(1, 3, 1, 0.333), (2, 4, 1, 0.5), (4, 2, 1, 1), (4, 2, 4, 2)]
)
def test_job_workers_share_the_gpus_or_spread_over_them(gpus, learners, replicas, share, monkeypatch):
    monkeypatch.setattr(Inline, "capacity", 8)
    count_gpus(monkeypatch, gpus)
    settings = SMALL | {"method": {"name": "pbt", "size": learners}, "learner": {"replicas": replicas}}
    with sparring.start(settings, device="cuda", runtime="inline", quiet=True) as run:
        assert run._driver._configurator.gpus_for(["agent/0"]) == share


class Layer(torch.nn.Module):
    """Serves as an encoder or as a head. Its `offset` is neither a parameter nor a buffer, and so stays on the CPU."""

    def __init__(self, inputs, *spaces, is_stranded=False):
        super().__init__()
        size = inputs if spaces else inputs.shape[0]
        self.lstm, self.offset, self.is_head = WatchedLSTM(size, 5), torch.zeros(5) if is_stranded else 0, bool(spaces)

    def forward(self, inputs, *_):
        outputs = self.lstm(inputs[None])[0][0] + self.offset
        return torch.distributions.Categorical(logits=outputs) if self.is_head else outputs


class WatchedLSTM(torch.nn.LSTM):
    with_cudnn: ClassVar = set()

    def forward(self, inputs):
        if inputs.device.type != "cpu":
            self.with_cudnn.add(torch.backends.cudnn.enabled)
        return (inputs @ self.weight_ih_l0[: self.hidden_size].T,)


@pytest.mark.parametrize("part", ["head", "critic"])
def test_a_head_or_critic_that_works_only_on_the_cpu_learns_there(part, stand_in, capsys):
    settings = SMALL | {"model": {"name": "mlp", part: {"name": Layer, "is_stranded": True}}}
    np.testing.assert_array_equal(*(flat_weights(train(settings, device=device)) for device in ("cuda", "cpu")))
    assert "so its learner runs on the CPU" in capsys.readouterr().err


@pytest.mark.parametrize("model", [{"name": Layer}, {"head": {"name": Layer}}, {"critic": {"name": Layer}}])
def test_a_users_recurrent_layer_never_runs_in_cudnn(model, stand_in):
    WatchedLSTM.with_cudnn.clear()
    train(SMALL, model=model, device="cuda")
    assert WatchedLSTM.with_cudnn == {False}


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


def test_a_gpu_that_cannot_be_used_is_passed_over_for_the_next(stand_in, learned_on, monkeypatch):
    monkeypatch.setattr(device_choice, "gpus_from", lambda first: ["cuda:7", STAND_IN])
    train(SMALL, **LARGE)
    assert {*learned_on} == {STAND_IN}


def test_workers_take_the_gpus_in_turn(monkeypatch):
    count_gpus(monkeypatch, 3)
    assert device_choice.gpus_from(4) == ["cuda:1", "cuda:2", "cuda:0"]
    with starting_from(1):  # As a sweep's second cell does.
        assert device_choice.gpus_from(0)[0] == "cuda:1"


def test_a_run_from_a_gpu_loads_and_resumes_without_one(stand_in, learned_on, monkeypatch, capsys):
    run = train(settings_for("dqn", fused=True) | ON_HOST, device="cuda")
    monkeypatch.setattr(Inline, "gpus", 0)
    learned_on.clear()
    with pytest.raises(sparring.ConfigError, match="'device' is cuda, but torch finds no such GPU"):
        sparring.resume(run.path, device="cuda")
    assert sparring.resume(run.path, stop={"iterations": 3}).summary["iterations"] == 3
    assert "It goes on with device=auto" in capsys.readouterr().err
    assert sparring.evaluate(run, episodes=1)["lineups"]
    assert {*learned_on} == {"cpu"}


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_device_that_is_not_there_is_refused_before_anything_is_written(device, tmp_path):
    if not learner_configurator.lacks_device(Inline(Inline.Options(), bool, print), device):
        pytest.skip(f"there is {device} here")
    with pytest.raises(sparring.ConfigError, match="Use device=auto or device=cpu"):
        train(SMALL, device=device)
    assert not list(tmp_path.iterdir())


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
