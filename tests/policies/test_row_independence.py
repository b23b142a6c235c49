"""A module that mixes the rows of a batch is refused, and no other is."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.nn import functional

import sparring
from sparring.policies.models import MODELS, Model
from sparring.policies.network import Network

SPACES = sparring.Spaces(spaces.Box(-1, 1, (4,)), spaces.Discrete(3))


class Body(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.gate, self.zeros = kind, nn.Parameter(torch.zeros(())), nn.Linear(8, 8)
        nn.init.zeros_(self.zeros.weight)
        self.attention, self.rnn = nn.MultiheadAttention(8, 2), nn.GRU(8, 8)
        self.transformer = nn.TransformerEncoderLayer(4, 2, 16, batch_first=True)
        self.norm, self.batch_norm = nn.BatchNorm1d(8), nn.BatchNorm1d(8, track_running_stats=False)
        self.dropout, self.embedding, self.calls = nn.Dropout(0.5), nn.Embedding(2, 8), 0

    def forward(self, x):
        self.calls += 1
        return (MIXING | OTHER_FAULTS | SOUND)[self.kind](self, x)


MIXING = {
    "mean": lambda body, x: x - x.mean(0),
    "slight mean": lambda body, x: x - 0.02 * x.mean(0),
    "maximum": lambda body, x: x / x.abs().max(),
    "softmax": lambda body, x: x.softmax(0),
    "batch norm": lambda body, x: body.batch_norm(x),
    "batch norm in training mode": lambda body, x: body.norm.train()(x),
    "attention": lambda body, x: x + body.attention(*[x[:, None]] * 3)[0][:, 0],
    "rnn": lambda body, x: body.rnn(x)[0],
    "behind a gate": lambda body, x: x + body.gate.relu() * x.mean(0),
    "behind zeros": lambda body, x: x + body.zeros(x.mean(0)),
    "only in gradients": lambda body, x: x + (x.mean(0) - x.mean(0).detach()),
    "by place": lambda body, x: x + torch.arange(len(x))[:, None].sin(),
    "by size": lambda body, x: x / len(x),
    "reshaped": lambda body, x: x.T.reshape(x.shape),
}
OTHER_FAULTS = {
    "keeps dropout on": lambda body, x: functional.dropout(x, 0.1),
    "gives other outputs each time": lambda body, x: x + body.calls,
}
SOUND = {
    "batch norm and dropout": lambda body, x: body.dropout(body.norm(x)),
    "dropout by mode": lambda body, x: functional.dropout(x, 0.5, training=body.training),
    "attention within a row": lambda body, x: body.transformer(x.unflatten(1, (2, 4))).flatten(1),
    "rnn within a row": lambda body, x: body.rnn(x.expand(5, -1, -1))[0][-1],
    "large": lambda body, x: 1e6 * functional.layer_norm(1e3 + x, [8]),
    "small": lambda body, x: 1e-9 * x,
    "steps": lambda body, x: body.embedding((x[:, 0] > 0).long()) + (100 * x).round(),
    "rows apart": lambda body, x: x.index_put((x[:, 0] > 0,), body.norm(x[x[:, 0] > 0])),
    "noise": lambda body, x: x + torch.randn_like(x),
}


class Encoder(nn.Module):
    def __init__(self, observation_space, kind):
        super().__init__()
        self.layer, self.body = nn.Linear(4, 8), Body(kind)

    def forward(self, observation):
        return self.body(self.layer(observation))


class Head(nn.Module):
    def __init__(self, features, action_space, kind):
        super().__init__()
        self.layer, self.body, self.out = nn.Linear(features, 8), Body(kind), nn.Linear(8, 3)

    def forward(self, features, observation, mask):
        return torch.distributions.Categorical(logits=self.out(self.body(self.layer(features))))


def initial(place, kind):
    settings = {
        "model": {"name": Encoder, "kind": kind},
        "the critic": {"name": "mlp", "critic": {"name": Encoder, "kind": kind}},
        "the head": {"name": "mlp", "head": {"name": Head, "kind": kind}},
    }
    return Network.initial((0,), SPACES, MODELS.choose(settings[place], "model"), 0.01, np.random.default_rng(0))


@pytest.mark.parametrize("place", ["model", "the critic", "the head"])
@pytest.mark.parametrize("kind", [*MIXING, *OTHER_FAULTS])
def test_a_module_that_would_learn_wrongly_is_refused(place, kind):
    cause = "mixes the rows of a batch" if kind in MIXING else kind
    with pytest.raises(sparring.ConfigError, match=f"^{place} '.*' {cause}"):
        initial(place, kind)


@pytest.mark.parametrize("place", ["model", "the head"])
@pytest.mark.parametrize("kind", SOUND)
@pytest.mark.full_after(6)
def test_a_sound_module_is_accepted_with_the_weights_of_its_seed(place, kind, monkeypatch):
    before, checked = torch.get_rng_state(), initial(place, kind)
    assert kind == "noise" or torch.equal(before, torch.get_rng_state())
    monkeypatch.setattr(Model, "row_fault", None)
    np.testing.assert_array_equal(checked.weights, initial(place, kind).weights)
