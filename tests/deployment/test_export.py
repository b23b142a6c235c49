import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import probes
import pytest
from gymnasium import spaces
from harness import EXAMPLES, command, train, weights_of

import sparring
from benchmarks.portability import largest_difference

SMALL = {"rollout": {"envs": 4, "length": 8}, "learner": {"lr": 0.01}, "stop": {"iterations": 2}}


def test_one_file_holds_a_whole_mixture_and_needs_nothing_else(kuhn_run):
    shutil.copytree(kuhn_run.path, "run")
    result = command("export", "run", "away/kuhn.safetensors", "--json")
    shutil.rmtree("run")
    assert len(json.loads(result.stdout)["members"]["player_0"]) > 1
    assert weights_of(sparring.load("away/kuhn.safetensors")) == weights_of(kuhn_run.strategy())
    assert sparring.exploit("away/kuhn.safetensors") == sparring.exploit(kuhn_run.path)
    sparring.export("away/kuhn.safetensors#player_1", "away/kuhn.safetensors")
    assert sparring.load("away/kuhn.safetensors").agents == ["player_1"]


def test_an_export_replaces_only_an_earlier_export(kuhn_run):
    Path("notes.txt").write_text("mine")
    for target, message in (
        ("notes.txt", "not an earlier export"),
        (".", "is a folder"),
        (kuhn_run.path / "last.safetensors", "belongs"),
    ):
        with pytest.raises(sparring.ConfigError, match=message):
            sparring.export(kuhn_run.path, target)
    assert Path("notes.txt").read_text() == "mine"
    Path("mine.onnx").write_text("mine")
    with pytest.raises(sparring.ConfigError, match="not an earlier export"):
        sparring.export(kuhn_run.path, "mine.onnx")


@pytest.mark.parametrize(
    "settings",
    [
        {"model": {"name": "mlp", "normalize": True, "per_key": False}},
        {"model": {"name": "lstm", "agent_id": True}},
        {"env": "openspiel/tic_tac_toe", "model": {"name": "resnet", "grid": [3, 3, 3], "blocks": 1, "channels": 4}},
        pytest.param({"model": "gru", "teams.agent.share": False}, marks=pytest.mark.full),
        pytest.param({"model": {"name": "cnn", "layer_norm": True}}, marks=pytest.mark.full),
        pytest.param({"model": {"name": "transformer", "context": 3, "layers": 2}}, marks=pytest.mark.full),
        pytest.param({"model": "graph"}, marks=pytest.mark.full),
        pytest.param({"learner": {"name": "dqn", "replay_size": 100}}, marks=pytest.mark.full),
        pytest.param(
            {"env": f"{EXAMPLES}/pointer.py:Targets", "model.head": f"{EXAMPLES}/pointer.py:Pointer"},
            marks=pytest.mark.full,
        ),
        pytest.param({"env": probes.Noise, "model": f"{EXAMPLES}/encoder.py:Residual"}, marks=pytest.mark.full),
    ],
    ids=str,
)
@pytest.mark.full_after(1)
def test_onnxruntime_gives_the_same_probabilities(settings):
    run = train({"env": probes.Rich, **SMALL, **settings})
    sparring.export(run, "policy.onnx")
    assert largest_difference(run.strategy(), "policy.onnx") < 1e-5
    assert str(Path(sparring.__file__).parent).encode() not in Path("policy.onnx").read_bytes()


@pytest.mark.full
def test_an_onnx_file_holds_a_mixture_of_unlike_members():
    method = {"name": "psro", "solver": "uniform", "response": 50, "games": 2}
    run = train(env="openspiel/kuhn_poker", method=method, model={"name": "gru", "hidden": [8]}, **SMALL)
    manifest = json.loads(command("export", run.path, "kuhn.onnx", "--json").stdout)
    assert list(manifest["inputs"]) == ["observation", "legal", "memory", "agent", "member"]
    assert manifest["agents"][1]["weights"] == pytest.approx([0.2] * 5)
    assert largest_difference(run.strategy(), "kuhn.onnx") < 1e-5


@pytest.mark.full
def test_continuous_and_mixed_actions_come_in_the_environments_units():
    class Mixed(probes.Noise):
        action_space = spaces.Dict(aim=spaces.Box(2, 3, (2,)), fire=spaces.Discrete(3))

        def play(self, action):
            return float(action["aim"][0]), True, False

    strategy = train(env=Mixed, **SMALL).strategy()
    sparring.export(strategy, "policy.onnx")
    inputs = {"observation": probes.ONE[None], "legal": np.array([[1, 0, 1]], np.float32)}
    mean, std, action = onnxruntime.InferenceSession("policy.onnx").run(["mean", "std", "action"], inputs)
    greedy = strategy.player().act(probes.ONE, legal=[1, 0, 1], greedy=True)
    np.testing.assert_allclose(action[0], [greedy["fire"], *greedy["aim"]], atol=1e-5)

    player, normal = strategy.player(seed=0), np.random.default_rng(0).normal(mean, std, (4000, 2)).clip(2, 3)
    played = np.array([player.act(probes.ONE)["aim"] for _ in range(4000)])
    np.testing.assert_allclose([played.mean(0), played.std(0)], [normal.mean(0), normal.std(0)], atol=0.02)


@pytest.mark.parametrize("learner", ["sac", "ddpg"])
@pytest.mark.full
def test_a_squashed_action_is_the_same_in_training_in_a_player_and_in_onnx(learner):
    run = train(env=probes.Aim, **SMALL | {"learner": learner})
    sparring.export(run, "policy.safetensors")
    strategy = sparring.load("policy.safetensors")
    strategy.policies["agent"].networks[0].weights[-2:] = 1.5, -3
    sparring.export(strategy, "policy.onnx")
    mean, std = onnxruntime.InferenceSession("policy.onnx").run(["mean", "std"], {"observation": probes.ONE[None]})
    assert mean.item() == pytest.approx(2.5 + 0.5 * np.tanh(1.5), abs=0.005)
    player = strategy.player(seed=0)
    played = np.array([player.act(probes.ONE) for _ in range(1000)])
    np.testing.assert_allclose([played.mean(), played.std()], [mean.item(), std.item()], atol=5e-4)
    earned = sparring.evaluate(strategy, env=probes.Aim)["lineups"][0]["returns"]["agent"]["mean"]
    assert earned == pytest.approx(2.8 - mean.item(), abs=2e-3)


@pytest.mark.full
def test_what_onnx_cannot_hold_is_refused():
    run = train(env=probes.Unlike, **SMALL)
    with pytest.raises(sparring.ConfigError, match="--agent blue"):
        sparring.export(run, "policy.onnx")
    with pytest.raises(sparring.ConfigError, match="is a bot"):
        sparring.export(probes.always_0, "policy.onnx", env=probes.Counting)
    assert not Path("policy.onnx").exists()
    assert sparring.export(run, "policy.onnx", agent="blue")["outputs"]["probabilities"] == ["batch", 3]
    assert sparring.export(run, "policy.onnx", agent="red")["outputs"]["probabilities"] == ["batch", 2]


def test_an_export_holds_no_credentials():
    class Hosted(probes.Noise):
        def __init__(self, api_key):
            pass

    sparring.export("random", "policy.safetensors", env={"name": Hosted, "api_key": "hunter2-hunter2"})
    assert b"hunter2" not in Path("policy.safetensors").read_bytes()
