"""Training on a real CUDA device. These tests are skipped where there is none."""

import numpy as np
import probes
import pytest
import torch
from catalog import learners
from devices import NETWORKS, SMALL, assert_same_update, flat_weights, initial_weights, settings_for
from harness import EXAMPLES, train
from torch import nn

import sparring
from benchmarks.devices import Pictures

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU here")

PICTURES = {"env": Pictures, "rollout": {"envs": 16, "length": 16, "shards": 1}, "stop": {"iterations": 2}}


class Sequential(nn.Module):
    """Reads the numbers of an observation in turn, through layers that behave differently in training mode."""

    def __init__(self, space):
        super().__init__()
        self.lstm = nn.LSTM(1, 8, num_layers=2, dropout=0.5, batch_first=True)
        self.after = nn.Sequential(nn.BatchNorm1d(8), nn.Dropout(0.5))

    def forward(self, observation):
        return self.after(self.lstm(observation[..., None])[0][:, -1])


class Pooling(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(4, 8, 8, 4), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(4))

    def forward(self, observation):
        return self.layers(observation)


class Stranded(nn.Module):
    """It has a tensor that is neither a parameter nor a buffer, and so stays on the CPU."""

    def __init__(self, space):
        super().__init__()
        self.scale, self.layer = torch.ones(space.shape), nn.Linear(space.shape[0], 20_000)

    def forward(self, observation):
        return self.layer(observation * self.scale)


def on_gpu(settings, **more):
    """Train, and check that the GPU took part."""
    torch.cuda.init()
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    run = train(settings, **more)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before + 20
    return run


def assert_same_as_on_cpu(settings):
    assert_same_update(train(settings, device="cpu"), on_gpu(settings, device="cuda"), initial_weights(settings))


@learners(always=all)
def test_each_learner_takes_the_same_steps(name):
    assert_same_as_on_cpu(settings_for(name))


def test_bfloat16_changes_the_update_only_a_little():
    settings = PICTURES | {"learner": {"epochs": 1, "minibatches": 1}}
    exact, rounded = (flat_weights(on_gpu(settings, precision=precision)) for precision in ("float32", "bfloat16"))
    assert 0 < np.linalg.norm(exact - rounded) < 0.5 * np.linalg.norm(exact - initial_weights(settings))


@pytest.mark.parametrize("model", NETWORKS)
def test_each_model_takes_the_same_steps(model):
    assert_same_as_on_cpu(settings_for("ppo", model) | {"env": probes.Rich})


@pytest.mark.parametrize("model", [Sequential, f"{EXAMPLES}/encoder.py:Residual"])
def test_a_users_encoder_takes_the_same_steps(model):
    assert_same_as_on_cpu(settings_for("ppo", model))


def test_a_users_head_repeats():
    """It samples from the GPU's own generator, so its actions are not the CPU's."""
    pointer = f"{EXAMPLES}/pointer.py"
    settings = settings_for("ppo", {"head": f"{pointer}:Pointer"}) | {"env": f"{pointer}:Targets"}
    first, second = (flat_weights(on_gpu(settings, device="cuda")) for _ in range(2))
    assert (first == second).all()
    assert (first != initial_weights(settings)).any()


def test_convolutions_take_the_same_steps():
    assert_same_as_on_cpu(PICTURES | {"learner": {"epochs": 1, "minibatches": 1}})


@pytest.mark.parametrize("model", ["cnn", "transformer", Pooling])
def test_a_seed_repeats(model):
    settings = PICTURES | {"model": model, "learner": {"lr": 0.001}, "rollout": PICTURES["rollout"] | {"batches": 1}}
    assert (flat_weights(on_gpu(settings)) == flat_weights(on_gpu(settings))).all()


@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_a_run_resumes_on_either_device(devices):
    def resumed(first, second):
        half = train(settings, device=first, stop={"iterations": 1})
        return sparring.resume(half.path, device=second, stop={"iterations": 2}, quiet=True)

    settings = settings_for("dqn")
    assert_same_update(resumed("cpu", "cpu"), resumed(*devices), initial_weights(settings))


def test_pictures_are_learned_with_default_settings_and_played_on_the_cpu():
    """Random play is right a quarter of the time."""
    run = on_gpu({"env": Pictures}, stop={"steps": 10_000})
    assert sparring.evaluate(run, episodes=50)["lineups"][0]["returns"]["agent"]["mean"] > Pictures.length / 2


def test_auto_trains_a_users_module_that_works_only_on_the_cpu():
    settings = settings_for("ppo", Stranded)
    assert (flat_weights(train(settings)) == flat_weights(train(settings, device="cpu"))).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"method": {"name": "pbt", "size": 3}},
        {"env": "mpe/simple_tag", "method": "league"},
        {"learner": "impala", "rollout": {"shards": 3}},
    ],
    ids=["pbt", "league", "impala"],
)
def test_workers_in_other_processes_share_the_gpu(settings, capfd):
    run = train(SMALL | settings, device="cuda", runtime={"name": "process", "workers": 3})
    assert (run.summary["iterations"], run.summary["lost_workers"]) == (2, 0)
    assert "runs on the CPU" not in capfd.readouterr().err


def test_two_replicas_on_one_gpu_give_the_same_update_as_one():
    settings = settings_for("ppo")
    one, two = (train(settings, device="cuda", learner={"replicas": count}) for count in (1, 2))
    assert_same_update(one, two, initial_weights(settings))
