"""A run that cannot fit in memory is refused with its size. Nothing here allocates what it is refused for."""

import probes
import psutil
import pytest
import torch
from harness import train
from torch import nn

import sparring
from sparring import machine
from sparring.experiment import memory
from sparring.policies.models import MODELS, actor_model


class Wide(nn.Module):
    def __init__(self, observation_space, reads_a_weight=False):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, 10**7), nn.Linear(10**7, 10**7))
        if reads_a_weight:
            self.layers[0].bias[0].item()

    def forward(self, observation):
        return self.layers(observation)


class Spreading(nn.Module):
    """It has few weights, and keeps a million numbers for each row."""

    def __init__(self, observation_space):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, observation):
        return (self.scale * observation.expand(-1, 10**6)).tanh().mean(1, keepdim=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"model": {"hidden": [60_000] * 2}},
            r"model 'mlp' .* 7,200,[\d,]+ weights.* needs 144.0 GB, but .* has 2.0 GB",
        ),
        ({"model": {"critic": {"hidden": [60_000] * 2}}}, "needs 72.0 GB"),
        ({"model": {"hidden": [5000] * 2}, "learner": {"name": "sac", "critics": 4}}, "needs 2.5 GB"),
        ({"model": {"hidden": [3000] * 2}, "method": {"name": "pbt", "size": 8}}, "in each of 8 learners"),
        ({"model": {"name": "lstm", "hidden": [60_000]}}, r"model 'lstm' .* 28,80[\d,]+ weights"),
        ({"model": Wide}, r"100,000,0[\d,]+ weights"),
        ({"model": {"name": Wide, "reads_a_weight": True}}, r"100,000,0[\d,]+ weights"),
        ({"model": Spreading, "learner": {"name": "ppo", "minibatches": 1}}, r"pass through .* 4.1 GB.*minibatches"),
        ({"model": Spreading, "learner": {"name": "dqn", "batch_size": 2**20}}, "Lower learner.batch_size"),
        ({"learner": {"name": "dqn", "replay_size": 10**9}}, "the replay buffer of learner 'dqn' needs"),
        ({"env": probes.BiasedRps, "method": {"name": "nfsp", "reservoir": 10**9}}, "the reservoir of method 'nfsp'"),
    ],
    ids=range(11),
)
def test_what_cannot_fit_is_refused_before_anything_is_written(settings, message, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "memory_limit", lambda: 2 * 10**9)
    with pytest.raises(sparring.ConfigError, match=message):
        train({"env": probes.Noise, "stop": {"iterations": 1}} | settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["mlp", "gru", "transformer", "graph"])
def test_the_count_of_weights_is_the_models_size(name):
    model = actor_model(MODELS.choose({"name": name}, "model"), sparring.Spaces(probes.UNIT, probes.UNIT), 1)
    assert model.footprint.weights == model.size
    assert model.footprint.row_bytes > 0


def test_the_limits_of_every_enclosing_control_group_count(tmp_path):
    files = {
        "cgroup": "0::/jobs/mine\n4:memory:/docker/hidden\n3:cpu:/other",
        "jobs/mine/memory.max": "max",
        "jobs/memory.max": "1000",
        "other/memory.max": "1",
        "memory/memory.limit_in_bytes": "2000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(machine.cgroup_limits(tmp_path / "cgroup", tmp_path)) == [1000, 2000]
    assert not list(machine.cgroup_limits(tmp_path / "absent", tmp_path))


def test_a_limit_on_the_address_space_counts(monkeypatch):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (12345, -1))
    assert machine.memory_limit() == 12345
