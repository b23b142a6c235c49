"""An ONNX file's `sampled_action` is drawn as the strategy draws its actions."""

import dataclasses

import numpy as np
import onnxruntime
import probes
import pytest
import torch
from gymnasium import spaces
from harness import EXAMPLES, train

import sparring
from sparring.cli import text
from sparring.policies.lineups import Lineups
from sparring.policies.network_policy import NetworkPolicy

SMALL = {"rollout": {"envs": 4, "length": 8}, "stop": {"iterations": 1}}
ROWS = 20_000


class Mixed(probes.Noise):
    action_space = spaces.Dict(
        aim=spaces.Box(2, 3, (2,)), fire=spaces.MultiDiscrete([3, 2]), free=spaces.Box(-np.inf, np.inf, (1,))
    )

    def play(self, action):
        return 0.0, True, False


def perturbed(strategy):
    """Add noise to the weights, so that the strategy is far from uniform."""
    for name in strategy.lineups.names():
        for network in strategy.policies[name].networks:
            network.weights[:] += np.random.default_rng(len(name)).normal(0, 0.15, network.weights.shape)
    return strategy


def batch(**rows):
    return {name: np.tile(np.float32(row), (ROWS, 1)) for name, row in rows.items()}


def assert_same_distribution(sampled, player, legal=None):
    played = np.zeros((1500, sampled.shape[1]), np.float32)
    for row in played:
        player._spaces.actions.encode(player.act(probes.ONE, legal), row)
    for from_onnx, from_player in zip(sampled.T, played.T, strict=True):
        points = np.quantile(from_player, np.linspace(0.05, 0.95, 10)) + 1e-5
        np.testing.assert_allclose(
            (from_onnx[:, None] <= points).mean(0), (from_player[:, None] <= points).mean(0), atol=0.06
        )


@pytest.mark.full
def test_a_mixture_draws_its_member_once_and_its_actions_as_its_players_do():
    strategy = perturbed(train(env=Mixed, **SMALL).strategy())
    policies = {"agent": strategy.policies["agent"], "random": NetworkPolicy.uniform(strategy.policies["agent"].seats)}
    strategy = dataclasses.replace(
        strategy, policies=policies, lineups=Lineups.independent([{"agent": 0.75, "random": 0.25}])
    )
    result = sparring.export(strategy, "policy.onnx")
    assert list(result["inputs"]) == ["observation", "legal", "member"]
    assert text.export(result).startswith("Play the output sampled_action")

    session, legal = onnxruntime.InferenceSession("policy.onnx"), [0, 1, 1, 1, 1]
    inputs = batch(observation=probes.ONE, legal=legal)
    for number, (_, member) in enumerate(strategy.mixture()):
        outputs = ["sampled_action", "probabilities", "next_member"]
        sampled, probabilities, next_member = session.run(outputs, inputs | {"member": np.int64([number])})
        counts = [np.bincount(sampled[:, part].astype(int), minlength=size) for part, size in enumerate((3, 2))]
        np.testing.assert_allclose(np.concatenate(counts) / ROWS, probabilities[0], atol=0.02)
        assert (counts[0][0], next_member.tolist()) == (0, [number])
        assert 2 <= sampled[:, 2:4].min() < sampled[:, 2:4].max() <= 3
        assert_same_distribution(sampled, member.player(seed=0), legal)

    first = {name: rows[:1] for name, rows in inputs.items()} | {"member": np.int64([-1])}
    members = [session.run(["next_member"], first)[0].item() for _ in range(4000)]
    assert np.mean(members) == pytest.approx(0.25, abs=0.04)
    # A program may open a session for each game.
    fresh = [onnxruntime.InferenceSession("policy.onnx").run(["sampled_action"], first)[0][0, -1] for _ in range(8)]
    assert len(set(fresh)) >= 7


@pytest.mark.full
def test_the_first_draws_of_new_sessions_have_the_strategys_frequencies():
    sparring.export("leduc#player_0", "leduc.onnx")
    inputs = {"observation": np.float32([[1, 0, 0, 0, 0, 0, 1] + [0] * 23]), "legal": np.float32([[0, 1, 1]])}
    runs = [
        onnxruntime.InferenceSession("leduc.onnx").run(["sampled_action", "probabilities"], inputs) for _ in range(600)
    ]
    probability = runs[0][1][0, 2]
    assert 0.1 < probability < 0.9
    assert np.mean([action == 2 for action, _ in runs]) == pytest.approx(probability, abs=0.09)


@pytest.mark.full
@pytest.mark.parametrize("learner", ["sac", "ddpg"])
def test_a_squashed_action_is_sampled_as_a_player_samples_it(learner):
    strategy = perturbed(train(env=probes.Aim, learner=learner, **SMALL).strategy())
    sparring.export(strategy, "policy.onnx")
    (sampled,) = onnxruntime.InferenceSession("policy.onnx").run(["sampled_action"], batch(observation=probes.ONE))
    assert_same_distribution(sampled, strategy.player(seed=0))


@pytest.mark.full
@pytest.mark.parametrize(
    "settings",
    [
        {"env": probes.Masked, "model": "lstm"},
        {"env": f"{EXAMPLES}/pointer.py:Targets", "model.head": f"{EXAMPLES}/pointer.py:Pointer"},
    ],
)
def test_memory_and_a_discrete_head_are_sampled_by_their_probabilities(settings):
    result = sparring.export(perturbed(train({**SMALL, **settings}).strategy()), "policy.onnx")
    rng = np.random.default_rng(0)
    rows = {
        name: np.arange(width) > 0 if name == "legal" else rng.random(width)
        for name, (_, width) in result["inputs"].items()
    }
    sampled, probabilities = onnxruntime.InferenceSession("policy.onnx").run(
        ["sampled_action", "probabilities"], batch(**rows)
    )
    assert sampled.min() == 1
    np.testing.assert_allclose(np.bincount(sampled[:, 0].astype(int)) / ROWS, probabilities[0], atol=0.02)


class Gaussian(torch.nn.Module):
    def __init__(self, features, action_space):
        super().__init__()
        self.layer = torch.nn.Linear(features, 1)

    def forward(self, features, observation, mask):
        return torch.distributions.Normal(2.5 + self.layer(features).tanh() / 4, 0.3)


class Skewed(Gaussian):
    def forward(self, features, observation, mask):
        return torch.distributions.Gamma(6 + self.layer(features).tanh(), 2.0)


@pytest.mark.full
def test_a_continuous_head_is_sampled_if_onnx_can_make_its_draws():
    strategy = train(env=probes.Aim, model={"head": Gaussian}, **SMALL).strategy()
    sparring.export(strategy, "policy.onnx")
    inputs = batch(observation=probes.ONE)
    first, second = (onnxruntime.InferenceSession("policy.onnx").run(["sampled_action"], inputs)[0] for _ in range(2))
    assert_same_distribution(first, strategy.player(seed=0))
    assert abs(np.corrcoef(first.T, second.T)[0, 1]) < 0.05

    result = sparring.export(train(env=probes.Aim, model={"head": Skewed}, **SMALL).strategy(), "policy.onnx")
    assert list(result["outputs"]) == ["action"]
    assert text.export(result).startswith("This file has no sampled_action")
