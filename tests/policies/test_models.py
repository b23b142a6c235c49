"""The built-in models, and those that users write."""

import dataclasses
import re
import sys
from pathlib import Path

import numpy as np
import probes
import pytest
import torch
from gymnasium import spaces
from harness import EXAMPLES, new_policy, rollout_spec_of, seated, train, weights_of
from torch import nn

import sparring
from sparring.experience.decisions import decisions
from sparring.learners.modules.action_log_probs import ActionLogProbs
from sparring.learners.modules.trainable_net import policy_net
from sparring.policies.nets.convolutions import Convolutions
from sparring.policies.nets.tanh import with_quick_tanh

SMALL = {"rollout": {"envs": 4, "length": 8}, "stop": {"iterations": 2}}
LEARNERS = [{"name": "ppo"}, {"name": "dqn", "warmup": 0, "replay_size": 300, "batch_size": 8, "replay_ratio": 1}]
RECURRENT = ["gru", "lstm", "transformer"]


@pytest.mark.parametrize(
    "learner", [LEARNERS[0], pytest.param(LEARNERS[1], marks=pytest.mark.full)], ids=["ppo", "dqn"]
)
@pytest.mark.parametrize(
    "model",
    [
        *({"name": name} for name in ("mlp", "cnn", "resnet", "graph", *RECURRENT)),
        {"layer_norm": True, "activation": "relu", "normalize": True, "agent_id": True},
        {"name": "gru", "critic": {"name": "mlp", "hidden": [8]}},
    ],
    ids=str,
)
@pytest.mark.full_after(3)
def test_a_model_trains_resumes_and_plays_after_loading(model, learner):
    run = train(env=probes.Rich, model=model, learner=learner, **SMALL)
    more = sparring.resume(run.path, stop={"iterations": 3}, quiet=True)
    assert weights_of(more.strategy()) != weights_of(run.strategy())
    observation = probes.Rich().reset(seed=0)[0]["agent_1"]
    live, loaded = (
        strategy.player("agent_1").probabilities(observation) for strategy in (more.strategy(), sparring.load(run.path))
    )
    np.testing.assert_array_equal(live, loaded)
    assert live[0] == 0


@pytest.mark.parametrize(
    ("space", "name"),
    [
        (spaces.Box(0, 255, (84, 84, 3), np.uint8), "cnn"),
        (spaces.Box(0, 255, (4, 20, 20), np.uint8), "cnn"),
        (spaces.Box(0, 255, (10, 12), np.uint8), "cnn"),
        (spaces.Dict(map=spaces.Box(0, 1, (7, 7, 2)), health=probes.UNIT), "cnn"),
        (spaces.Box(0, 1, (3, 3, 2)), "mlp"),
        (spaces.MultiDiscrete([[2, 3], [4, 5]]), "mlp"),
    ],
)
@pytest.mark.full_after(2)
def test_the_default_model_is_chosen_from_the_spaces(space, name):
    env = type("Seeing", (probes.Noise,), {"observation_space": space, "observe": lambda _: space.sample()})
    config = train(env=env, model={"hidden": [16]}, **SMALL).config
    assert (config["model"]["name"], config["model"]["hidden"]) == (name, [16])


@pytest.mark.parametrize("name", RECURRENT)
@pytest.mark.parametrize("env", [probes.Cue, "openspiel/leduc_poker", probes.Dying, probes.Joining])
def test_learning_replays_the_memory_that_acted(name, env):
    rollout_spec = rollout_spec_of(env, envs=6, length=5)
    policies = {team.name: new_policy(team, spread=0.1, name=name, window=4, hidden=[8]) for team in rollout_spec.teams}
    team, network = rollout_spec.teams[0], policies[rollout_spec.teams[0].name].networks[0]
    rollout = seated(dataclasses.replace(rollout_spec, memory=network.model.memory), policies, team_reward=True)
    for _ in range(3):
        batch = decisions(rollout.collect({})[0], team.name, team.slots, memory=network.model.memory)
        log_probs = ActionLogProbs(policy_net(network, True), batch).log_probs(np.flatnonzero(batch.valid))
        np.testing.assert_allclose(batch.log_prob[batch.valid], log_probs, atol=1e-5)


@pytest.mark.parametrize("name", RECURRENT)
def test_no_memory_of_the_last_episode(name):
    rollout_spec = rollout_spec_of(probes.Endless, envs=1, length=12, limit=4)
    trajectory, _ = seated(rollout_spec, {"agent": new_policy(rollout_spec.teams[0], spread=0.2, name=name)}).collect(
        {}
    )
    first = np.where(
        trajectory.action[0][1:-1].ravel(),
        1 - np.exp(trajectory.log_prob[1:-1].ravel()),
        np.exp(trajectory.log_prob[1:-1].ravel()),
    )
    assert np.ptp(first[:4]) > 1e-4
    np.testing.assert_allclose(first.reshape(3, 4), [first[:4]] * 3, atol=1e-6)


def test_a_player_keeps_its_memory_and_probabilities_do_not_advance_it():
    strategy = train(env=probes.Noise, model="gru", learner={"lr": 0.03}, **SMALL).strategy()
    player = strategy.player(seed=0)
    first = player.probabilities(probes.ONE).tolist()
    assert player.probabilities(probes.ONE).tolist() == first
    player.act(probes.ONE)
    assert player.probabilities(probes.ONE).tolist() != first == strategy.player().probabilities(probes.ONE).tolist()


def test_memory_is_saved_so_a_resume_is_exact():
    settings = {
        "env": "openspiel/leduc_poker",
        "model": {"name": "lstm", "hidden": [8]},
        "rollout": {"envs": 8, "length": 3},
    }
    whole, half = (train(settings, stop={"iterations": count}) for count in (4, 2))
    assert whole.config["score"]["metric"] == "nash_conv"
    assert weights_of(sparring.resume(half.path, stop={"iterations": 4}, quiet=True).strategy()) == weights_of(
        whole.strategy()
    )


@pytest.mark.full
def test_the_number_of_workers_does_not_change_a_torch_model():
    settings = {"env": {"name": probes.Costly, "folder": "."}, "model": "gru", "rollout": {"envs": 6, "length": 8}}
    one, two = (train(settings, runtime={"name": "process", "workers": n}, stop={"iterations": 2}) for n in (1, 2))
    assert len(list(Path().glob("stepped-*"))) == 4
    assert weights_of(one.strategy()) == weights_of(two.strategy())


@pytest.mark.parametrize(
    ("settings", "apart"), [({}, False), ({"model": {"agent_id": True}}, True), ({"teams.agent.share": False}, True)]
)
def test_agents_with_equal_spaces_play_differently_only_if_they_can_be_told_apart(settings, apart):
    run = train(
        settings, env=probes.Roles, learner={"lr": 0.01}, rollout={"envs": 8, "length": 16}, stop={"iterations": 10}
    )
    zero, one = (run.strategy().player(agent).probabilities(probes.ONE)[1] for agent in ("agent_0", "agent_1"))
    assert (zero < 0.1 and one > 0.9) if apart else zero == one


def test_graph_attention_ignores_order_and_padding():
    kind = sparring.Spaces(spaces.Dict(me=probes.UNIT, near=spaces.Box(-1, 1, (4, 2))), spaces.Discrete(3))
    policy = new_policy(probes.team_of(kind), spread=0.2, name="graph")

    def probabilities(*near):
        return policy.distribution(0, np.array([[1, *np.ravel(near)]], np.float32), np.ones((1, 3), bool))[0]

    np.testing.assert_allclose(
        probabilities((1, 2), (3, 4), (0, 0), (0, 0)), probabilities((0, 0), (3, 4), (0, 0), (1, 2)), atol=1e-6
    )
    assert (
        abs(probabilities((1, 2), (3, 4), (0, 0), (0, 0)) - probabilities((1, 2), (0, 0), (0, 0), (0, 0))).max() > 1e-3
    )


def test_a_pretrained_frozen_part_stays_and_the_rest_learns():
    torch.manual_seed(0)
    stem = nn.Sequential(nn.Linear(1, 16), nn.Tanh())
    torch.save(stem.state_dict(), "stem.pt")
    model = {"name": f"{EXAMPLES}/encoder.py:Residual", "width": 16, "pretrained": "stem.pt"}
    for learner in LEARNERS:
        with sparring.start(
            env=probes.Noise, model=model, learner=learner, runtime="inline", quiet=True, **SMALL
        ) as run:
            before, after = (progress.strategy().policies["agent"].networks[0].weights for progress in run)
        np.testing.assert_array_equal(after[:32], nn.utils.parameters_to_vector(stem.parameters()).detach())
        assert (before[32:] != after[32:]).mean() > 0.9


@pytest.mark.full
def test_a_module_gets_observations_in_the_shape_of_their_space_and_travels_to_workers():
    class Keyed(nn.Module):
        def __init__(self, observation_space):
            super().__init__()
            self.layers = nn.Sequential(nn.LazyLinear(8), nn.BatchNorm1d(8), nn.Dropout(0.5))

        def forward(self, observation):
            assert observation["image"].shape[1:] == (6, 6, 3)
            assert 0 <= observation["image"].min() <= observation["image"].max() <= 1
            return self.layers(torch.cat([observation["near"].flatten(1), observation["kind"]], 1))

    run = train(env=probes.Rich, model=Keyed, runtime="process", **SMALL)
    with pytest.raises(sparring.ConfigError, match="Give it again, as model="):
        sparring.load(run.path, trust=True)
    assert weights_of(sparring.load(run.path, model=Keyed)) == weights_of(run.strategy())
    assert sparring.resume(run.path, model=Keyed, stop={"iterations": 3}, quiet=True).summary["iterations"] == 3


def test_a_models_file_is_imported_only_with_trust_and_the_runs_copy_stands_in():
    Path("net.py").write_text(f"open('imported', 'w').close()\n{(EXAMPLES / 'encoder.py').read_text()}")
    run = train(env=probes.Noise, model="net.py:Residual", **SMALL)
    sparring.export(run, "policy.safetensors")
    Path("imported").unlink()
    for name in [name for name in sys.modules if name.startswith("net_")]:
        del sys.modules[name]
    for attempt in (sparring.load, sparring.evaluate, lambda name: sparring.export(name, "out.onnx")):
        for name in (run.path, "policy.safetensors"):
            with pytest.raises(sparring.ConfigError, match="--trust"):
                attempt(name)
    assert not Path("imported").exists()
    Path("net.py").rename("moved.py")
    for strategy in (
        sparring.load(run.path, trust=True),
        sparring.load("policy.safetensors", model="moved.py:Residual"),
    ):
        assert weights_of(strategy) == weights_of(run.strategy())


class Squashed(nn.Module):
    """A head for `Aim`, whose actions lie in (2, 3)."""

    def __init__(self, features, action_space):
        super().__init__()
        self.out = nn.Linear(features, 2)

    def forward(self, features, observation, mask):
        beta = torch.distributions.Beta(*(1.5 + nn.functional.softplus(self.out(features)) * 5).chunk(2, 1))
        parts = {"sample": lambda _: 2 + beta.sample(), "mode": 2 + beta.mode, "entropy": beta.entropy()}
        return type("Shifted", (), parts | {"log_prob": lambda _, action: beta.log_prob(action - 2)})()


@pytest.mark.full
def test_a_users_head_learns_continuous_actions():
    run = train(env=probes.Aim, model={"head": Squashed}, learner={"lr": 0.01}, stop={"steps": 6000})
    assert run.strategy().player().act(probes.ONE, greedy=True) == pytest.approx([2.8], abs=0.1)


class Raising(nn.Module):
    def __init__(self, *_):
        super().__init__()

    def forward(self, *_):
        raise RuntimeError("no such luck")


class Unmasked(nn.Module):
    def __init__(self, features, action_space):
        super().__init__()

    def forward(self, features, observation, mask):
        return torch.distributions.Categorical(logits=torch.zeros(len(features), 3))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": Raising}, 'raise RuntimeError("no such luck")'),
        ({"model.head": Raising}, 'raise RuntimeError("no such luck")'),
        ({"model.critic": Raising}, 'raise RuntimeError("no such luck")'),
        ({"model.head": Unmasked}, "It must apply the mask"),
        ({"model": {"name": Raising, "width": 3}}, "unexpected keyword argument 'width'"),
        ({"model": {"name": Raising, "after": nn.ReLU}}, "'after' of your module should be plain data"),
        ({"model": nn.Linear(1, 1)}, "is a module instance"),
        ({"model": lambda space: 3}, "not a torch.nn.Module"),
        ({"model": "cnn"}, "needs an image"),
        ({"model": "gruu"}, "Did you mean 'gru'?"),
        ({"model.critic": "gru"}, "a critic keeps no memory"),
        ({"model.critic.hiden": [8]}, "unknown key 'model.critic.hiden'. Did you mean 'hidden'?"),
        ({"model.head": "pointer"}, "should name your own module"),
        ({"model.head": Unmasked, "learner": "dqn"}, "Learners that support it: a2c, appo, bc"),
    ],
)
def test_a_fault_in_a_model_is_named(settings, message):
    with pytest.raises(sparring.Error, match=re.escape(message)):
        train(settings, env=probes.Masked, **SMALL)


@pytest.mark.parametrize(
    ("shape", "channels"), [((8, 8, 111), 111), ((12, 5, 5), 12), ((6, 7, 2), 2), ((4, 30, 40), 4), ((9, 9), 1)]
)
def test_the_channels_of_a_grid_are_found(shape, channels):
    assert Convolutions(shape, [4]).layers[0].in_channels == channels


def test_functions_that_reuse_layers_leave_them_as_they_were_and_can_be_given_again():
    layer = nn.Linear(1, 8)
    layer.register_buffer("causal", torch.full((2,), -torch.inf))
    before = layer.weight.clone()
    model = {"name": lambda space: nn.Sequential(layer, nn.Tanh()), "head": lambda *arguments: Squashed(*arguments)}
    first, second = (train(env=probes.Aim, model=model, **SMALL) for _ in range(2))
    assert torch.equal(layer.weight, before)
    assert weights_of(sparring.load(first.path, model=model)) == weights_of(second.strategy())
    assert sparring.resume(first.path, model=model, stop={"iterations": 3}, quiet=True).summary["iterations"] == 3


def test_the_quick_tanh_has_torchs_values_and_gradients():
    values = torch.randn(80, 100, generator=torch.Generator().manual_seed(0)).mul(3).T.requires_grad_()
    quick, expected = with_quick_tanh(nn.Sequential(nn.Tanh()))(values), values.tanh()
    assert type(quick.grad_fn) is not type(expected.grad_fn)
    torch.testing.assert_close(quick, expected, atol=5e-7, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), values) for y in (quick, expected)))


def test_a_module_may_use_vmap_and_return_integers():
    class Unusual(nn.Module):
        def __init__(self, space):
            super().__init__()
            self.tanh = nn.Tanh()

        def forward(self, observation):
            return (torch.vmap(self.tanh)(observation.expand(-1, 5000))[:, :2] > 0).long()

    player = train(env=probes.Noise, model=Unusual, **SMALL).strategy().player()
    # Its features are (1, 1) for any positive observation, and (0, 0) for a negative one.
    positive, larger, negative = (player.probabilities(scale * probes.ONE).tolist() for scale in (0.5, 1, -1))
    assert positive == larger != negative


@pytest.mark.full
def test_a_flat_observation_can_be_read_as_a_grid():
    settings = {"env": "openspiel/connect_four", "rollout": {"envs": 4, "length": 8}, "stop": {"iterations": 1}}
    run = train(model={"name": "cnn", "grid": [3, 6, 7], "channels": [4], "hidden": [8]}, **settings)
    weights = sparring.load(run.path).policies["player_0"].networks[0].weights
    assert len(weights) == (3 * 9 + 1) * 4 + (4 * 42 + 1) * 8 + (8 + 1) * 7
    with pytest.raises(sparring.ConfigError, match=r"'model.grid' is \[6, 7\].*Box\(126,\)"):
        train(model={"name": "cnn", "grid": [6, 7]}, **settings)
