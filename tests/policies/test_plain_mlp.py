"""A user's module runs in the compiled kernels if it is a plain MLP, and only then."""

import random
import time

import numpy as np
import probes
import pytest
import torch
from gymnasium import spaces
from harness import new_policy, train
from torch import nn
from torch.nn import functional

import sparring
from sparring.learners.modules.trainable_net import WeightMode, gradients_of, policy_net
from sparring.policies.models import UserModel
from sparring.policies.nets.plain_mlp import trace

CALLS, WIDTH = 0.0, 6


class Stacked(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.space, self.squashes = space, True
        self.layers = nn.ModuleList([nn.Linear(6, 8), nn.Linear(8, 8)])

    def forward(self, x):
        x = torch.flatten(x, 1)
        for number, layer in enumerate(self.layers):
            x = layer(x)
            if self.squashes and number < len(self.layers) - 1:
                x = functional.tanh(x)
        return x


class Written(nn.Module):
    """Two dense layers, with `forward` given as a function."""

    def __init__(self, forward, change=None):
        super().__init__()
        self.first, self.second, self.function = nn.Linear(6, 20), nn.Linear(20, 20), forward
        if change:
            change(self)

    def forward(self, observation):
        return self.function(self, observation)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda _, values: values)
    backward = staticmethod(lambda _, grads: -grads)


def plain(net, x):
    return net.second(net.first(x.flatten(1)).tanh()).tanh()


def frozen_by_context(net, x):
    with torch.no_grad():
        hidden = net.first(x.flatten(1)).tanh()
    return net.second(hidden)


def forgiving(net, x):
    try:
        is_large = bool(x.max() > 100)
    except Exception:
        is_large = False
    return plain(net, x / 100 if is_large else x)


def counting(net, x):
    net.calls = getattr(net, "calls", 0) + 1
    return plain(net, x if net.calls < 1000 else -x)


def remembering(net, x):
    net.latest = x
    return plain(net, x)


def logging(net, x):
    net.seen.append(1.0)
    return plain(net, x)


def counting_globally(net, x):
    global CALLS
    CALLS += 1.0
    return plain(net, x)


def bounded(net, x):
    net.first.weight.data.clamp_(-100, 100)
    return plain(net, x)


def mixed_precision(net, x):
    with torch.autocast("cpu"):
        return plain(net, x).float()


PLAIN = {
    "sequential": lambda _: nn.Sequential(nn.Flatten(), nn.Linear(6, 70), nn.Tanh(), nn.Linear(70, 9), nn.Tanh()),
    "mixed": lambda _: nn.Sequential(nn.Flatten(), nn.Linear(6, 3), nn.ReLU(True), nn.Dropout(), nn.Linear(3, 33)),
    "lazy": lambda _: nn.Sequential(nn.Flatten(), nn.LazyLinear(17), nn.Identity(), nn.ReLU()),
    "no layers": lambda _: nn.Flatten(),
    "a loop": Stacked,
    "methods": lambda _: Written(plain),
    "size": lambda _: Written(lambda net, x: torch.tanh(net.second(functional.relu(net.first(x.view(x.size(0), -1)))))),
    "shape": lambda _: Written(lambda net, x: net.second(net.first(x.float().reshape((x.shape[0], 6))))),
    "reshape": lambda _: Written(lambda net, x: net.second(net.first(x.reshape(-1, WIDTH)).relu())),
}
OTHER = {
    "another activation": lambda _: nn.Sequential(nn.Flatten(), nn.Linear(6, 8), nn.GELU()),
    "two activations": lambda _: nn.Sequential(nn.Flatten(), nn.Linear(6, 8), nn.ReLU(), nn.Tanh()),
    "an activation first": lambda _: nn.Sequential(nn.Flatten(), nn.Tanh(), nn.Linear(6, 8)),
    "no bias": lambda _: nn.Sequential(nn.Flatten(), nn.Linear(6, 8, bias=False)),
    "along one axis": lambda _: nn.Sequential(nn.Linear(3, 8), nn.Flatten()),
    "parametrised": lambda _: nn.Sequential(nn.Flatten(), nn.utils.parametrizations.weight_norm(nn.Linear(6, 8))),
    "a hook": lambda _: Written(plain, lambda net: net.first.register_forward_hook(lambda *_: None)),
    "a backward hook": lambda _: Written(plain, lambda net: net.second.register_full_backward_hook(lambda *_: None)),
    "frozen": lambda _: Written(plain, lambda net: net.first.bias.requires_grad_(False)),
    "tied": lambda _: Written(plain, lambda net: setattr(net.second, "bias", net.first.bias)),
    "a buffer": lambda _: Written(plain, lambda net: net.register_buffer("unused", torch.ones(3))),
    "an unused layer": lambda _: Written(plain, lambda net: setattr(net, "third", nn.Linear(2, 2))),
    "a layer used twice": lambda _: Written(lambda net, x: net.second(plain(net, x))),
    "a skip": lambda _: Written(lambda net, x: net.second(hidden := net.first(x.flatten(1))) + hidden),
    "an earlier result": lambda _: Written(lambda net, x: (hidden := net.first(x.flatten(1)), net.second(hidden))[0]),
    "a rare clamp": lambda _: Written(lambda net, x: plain(net, x.clamp(-1e6, 1e6))),
    "a branch on values": lambda _: Written(lambda net, x: plain(net, x / 100 if x.max() > 100 else x)),
    "a branch on the size": lambda _: Written(lambda net, x: plain(net, -x if x.shape[0] == 12345 else x)),
    "a branch on the length": lambda _: Written(lambda net, x: plain(net, -x if len(x) > 12345 else x)),
    "a branch on learning": lambda _: Written(lambda net, x: plain(net, x * 1 if torch.is_grad_enabled() else x)),
    "a caught refusal": lambda _: Written(forgiving),
    "a counter": lambda _: Written(counting),
    "a kept input": lambda _: Written(remembering),
    "a list": lambda _: Written(logging, lambda net: setattr(net, "seen", [])),
    "a global counter": lambda _: Written(counting_globally),
    "a branch on a global": lambda _: Written(lambda net, x: plain(net, -x if CALLS > 1e9 else x)),
    "a rare draw": lambda _: Written(lambda net, x: plain(net, -x if random.random() < 1e-9 else x)),
    "its own generator": lambda _: Written(
        lambda net, x: plain(net, -x if net.rng.random() < 1e-9 else x),
        lambda net: setattr(net, "rng", np.random.default_rng(0)),
    ),
    "the clock": lambda _: Written(lambda net, x, now=time.time: plain(net, -x if now() < 0 else x)),
    "a changed weight": lambda _: Written(bounded),
    "no_grad": lambda _: Written(frozen_by_context),
    "autocast": lambda _: Written(mixed_precision),
    "detached": lambda _: Written(lambda net, x: net.second(net.first(x.flatten(1)).detach())),
    "its own backward": lambda _: Written(lambda net, x: net.second(Reversed.apply(net.first(x.flatten(1))))),
}


def network_of(module, **options):
    seat = sparring.Spaces(spaces.Box(-1, 1, (2, 3)), spaces.Discrete(4))
    return new_policy(probes.team_of(seat), spread=0.1, name=module, **options).networks[0]


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_mlp_has_torchs_outputs_and_gradients(name):
    network = network_of(PLAIN[name])
    rows = network.rows(np.random.default_rng(0).normal(size=(130, 6)).astype(np.float32))
    compiled, in_torch = policy_net(network, fused=True), policy_net(network, fused=False)
    assert compiled.is_compiled
    outputs, expected = (net(WeightMode.ONLINE, rows) for net in (compiled, in_torch))
    assert type(outputs.grad_fn) is not type(expected.grad_fn)
    torch.testing.assert_close(outputs, expected)
    np.testing.assert_allclose(network.outputs(rows)[0], expected.detach(), atol=1e-5)
    gradient, expected = (gradients_of(y.sin().mean(), [net]) for y, net in ((outputs, compiled), (expected, in_torch)))
    np.testing.assert_allclose(gradient, expected, atol=1e-6)


@pytest.mark.parametrize("name", OTHER)
def test_anything_else_stays_in_torch(name):
    assert network_of(OTHER[name]).model.mlp is None


@pytest.mark.parametrize("register", [torch.Tensor.register_hook, torch.Tensor.register_post_accumulate_grad_hook])
def test_a_hook_on_a_weight_keeps_it_in_torch(register):
    module = Written(plain)
    assert trace(module, lambda rows: torch.zeros(rows, 6))
    register(module.first.weight, lambda _: None)
    assert trace(module, lambda rows: torch.zeros(rows, 6)) is None


def test_a_hook_on_a_gradient_is_obeyed():
    network = network_of(lambda _: Written(plain, lambda net: net.first.weight.register_hook(torch.zeros_like)))
    net = policy_net(network, fused=True)
    (gradient,) = gradients_of(net(WeightMode.ONLINE, network.rows(np.ones((2, 6), np.float32))).sum(), [net])
    assert (gradient[:120].any(), gradient[120:140].all()) == (False, True)


def test_a_hook_on_every_module_keeps_it_in_torch():
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert network_of(lambda _: Written(plain)).model.mlp is None


@pytest.mark.parametrize(
    "learner",
    [
        {"name": "ppo", "normalize_values": True},
        {"name": "mappo"},
        {"name": "dqn", "warmup": 0, "replay_size": 300, "batch_size": 8, "replay_ratio": 1},
    ],
    ids=lambda learner: learner["name"],
)
def test_training_gives_the_weights_that_torch_would(learner, monkeypatch):
    def weights():
        def model(space):
            return nn.Sequential(nn.Linear(space.shape[0], 20), nn.Tanh(), nn.Linear(20, 3), nn.Tanh())

        settings = {"rollout": {"envs": 4, "length": 8}, "stop": {"iterations": 3}}
        network = train(env="mpe/simple_spread", model=model, learner=learner, **settings)
        network = network.strategy().policies["agent"].networks[0]
        return network.weights, network.model.mlp is not None

    compiled, is_compiled = weights()
    monkeypatch.setattr(UserModel, "mlp", None)
    expected, still_compiled = weights()
    assert (is_compiled, still_compiled) == (True, False)
    np.testing.assert_allclose(compiled, expected, atol=2e-5)


@pytest.mark.parametrize("fused", [True, False])
def test_the_module_itself_learns_without_fused(fused, monkeypatch):
    network, calls = network_of(PLAIN["methods"]), []
    net = policy_net(network, fused)
    net.view(WeightMode.ONLINE)
    monkeypatch.setattr(Written, "forward", lambda self, x: calls.append(len(x)) or plain(self, x))
    net(WeightMode.ONLINE, network.blank())
    assert calls == [1] * (not fused)
