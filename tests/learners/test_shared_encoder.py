"""An encoder that the actor and the critic share."""

import numpy as np
import probes
import pytest
import torch
from gymnasium import spaces
from harness import played, rollout_spec_of, seated, train, trained, values_of, weights_of
from torch import nn

import sparring
from sparring.extend import PPO, PPOUpdater
from sparring.learners.contract import Experience
from sparring.learners.modules.action_log_probs import ActionLogProbs
from sparring.learners.modules.trainable_net import WeightMode
from sparring.policies.nets.net import tensors

SMALL = {"rollout": {"envs": 2, "length": 8, "batches": 1}, "stop": {"iterations": 1}}
CNN = {"name": "cnn", "channels": [2], "hidden": [8]}
GRU = CNN | {"name": "gru", "window": 3}
BOARD = {"env": "openspiel/tic_tac_toe", "model": CNN | {"grid": [3, 3, 3]}}


class Picture(probes.Single):
    """Random pictures, in episodes that are cut after five steps."""

    observation_space = spaces.Box(0, 255, (5, 5, 1), np.uint8)

    def __init__(self, scale=1.0):
        self.scale = scale

    def observe(self):
        return self.np_random.integers(256, size=(5, 5, 1), dtype=np.uint8)

    def play(self, action):
        return self.scale * (action + self.np_random.normal()), False, self.time == 5


class Flat(nn.Sequential):
    def __init__(self, space):
        super().__init__(nn.Flatten(), nn.Linear(np.prod(space.shape), 4), nn.Tanh())


class Reshaping(nn.Sequential):
    def __init__(self, space):
        super().__init__(nn.Unflatten(1, (1, 1, 1)), nn.Conv2d(1, 2, 1))


class Doubled(PPOUpdater):
    def loss(self, batch, options):
        return 2 * super().loss(batch, options)


class MyPPO(PPO):
    updater = Doubled


def sharing(env, name="ppo", batches=2, model=CNN, **options):
    options = {"share_encoder": True, "normalize_values": True} | options
    return trained(rollout_spec_of(env), name, batches, model, **options)


def prepared(learner, experience):
    """The trainer and the scorer of a batch, whose critic has been given random targets."""
    trainer = learner.trainers[0]
    batch = trainer.view(experience)
    trainer.critic_rows(batch)
    targets = np.random.default_rng(0).normal(size=len(batch)).astype(np.float32)
    trainer.critic.fit(batch.obs_index, targets, [], learner.options)
    return trainer, ActionLogProbs(trainer.updater.net, batch), targets


@pytest.mark.parametrize(("name", "factor"), [("ppo", 1), (MyPPO, 2)])
def test_the_gradient_is_that_of_the_policy_loss_plus_the_weighted_value_loss(name, factor):
    learner = sharing(Picture, name, value_weight=0.7)
    trainer, scorer, targets = prepared(learner, next(played(learner, 1)))
    batch, network, critic = scorer.batch, learner.policy.networks[0], trainer.critic
    advantages = np.linspace(-1, 1, len(batch), dtype=np.float32)
    minibatch = trainer.minibatches(scorer, learner.options, np.random.default_rng(0))[0][0]
    gradient, _ = trainer.updater.gradient(scorer, advantages, minibatch, learner.options)

    module, at = network.model.module(), minibatch.samples
    parts = torch.tensor(network.weights).split([tensor.numel() for tensor in tensors(module)])
    for tensor, values in zip(tensors(module), parts, strict=True):
        tensor.data = values.view(tensor.shape)
    head = torch.tensor(critic.net.weights, requires_grad=True)
    shift, scale = network.scaling()
    inputs = torch.tensor((batch.rows.observations[batch.obs_index[at]] - shift) * scale)
    features = module.encoder(inputs, torch.zeros(len(at), 0))
    policy = torch.distributions.Categorical(logits=module.out(features))
    ratio = (policy.log_prob(torch.tensor(batch.action[at, 0])) - torch.tensor(batch.log_prob[at])).exp()
    advantage = torch.tensor(advantages[at])
    surrogate = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage) + 0.01 * policy.entropy()
    errors = features @ head[:-1] + head[-1] - torch.tensor(critic.value_normalizer.to_output(targets[at]))
    (-factor * surrogate.mean() + 0.7 * 0.5 * errors.square().mean()).backward()

    assert head[:-1].abs().min() > 0
    expected = torch.cat([tensor.grad.ravel() for tensor in tensors(module)])
    np.testing.assert_allclose(gradient, expected, atol=1e-5)
    np.testing.assert_allclose(critic.net.view(WeightMode.ONLINE).grads, head.grad, atol=1e-5)


def test_the_state_changes_the_values_but_never_enters_the_shared_layers():
    learner = sharing("mpe/simple_spread", "mappo", model={"hidden": [8]})
    trainer = learner.trainers[0]
    batch = trainer.view(next(played(learner, 1)))
    one, other = (trainer.critic.rows(batch, states) for states in (batch.states, batch.states + 1))
    np.testing.assert_array_equal(one.memory[:, :8], other.memory[:, :8])
    assert (trainer.critic.values(one) != trainer.critic.values(other)).all()
    assert trainer.updater.net.model.mlp.sizes[0] == batch.rows.observations.shape[1]


@pytest.mark.full
def test_the_value_of_an_agent_that_has_left_its_team_is_learned():
    # In batches this short, re-centring normalised values moves them all from batch to batch, for any critic.
    learner = sharing(probes.Dying, batches=0, model={"hidden": [8]}, critic_lr=0.01, gamma=1.0, normalize_values=False)
    rollout = seated(learner.rollout_spec, {"agent": learner.behaviour()}, team_reward=True)
    for _ in range(30):
        learner.learn(experience := Experience(rollout.collect({"agent": learner.behaviour()})[0], "agent"))
    trainer = learner.trainers[0]
    batch = trainer.view(experience)
    values = trainer.critic.values(trainer.critic_rows(batch))[batch.obs_index[~batch.valid]]
    # One of two agents earns 1 for 3, 2 or 1 more steps.
    np.testing.assert_allclose(values, 1.0, atol=0.25)


def test_by_default_the_scale_of_the_rewards_hardly_changes_an_update():
    runs = [train(env={"name": Picture, "scale": scale}, model=CNN, **SMALL) for scale in (1, 100, 10_000)]
    norms = [values_of(run, "gradient_norm") for run in runs]
    np.testing.assert_allclose(norms[1:], [norms[0]] * 2, rtol=0.05)


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        *(({"learner": name}, True) for name in ("ppo", "a2c", "impala", "appo", MyPPO)),
        *(({"learner": name}, False) for name in ("mappo", "pg", "mmd", "trpo", "happo")),
        ({"model": GRU}, True),
        ({"model": Flat}, True),
        ({"env": probes.Noise, "model": Reshaping}, True),
        (BOARD, True),
        ({"model": "mlp"}, False),
        ({"env": probes.Noise, "model": GRU}, False),
        ({"env": probes.Noise, "model": Flat}, False),
        ({"model": CNN | {"critic": {"hidden": [4]}}}, False),
        ({"learner.share_encoder": False}, False),
        ({"learner.normalize_values": False}, False),
        *(({"learner": {"name": name, "share_encoder": True}}, True) for name in ("mappo", "mmd")),
        ({"env": "mpe/simple_spread", "model": "mlp", "learner": {"name": "copo", "share_encoder": True}}, True),
    ],
    ids=str,
)
def test_the_config_records_whether_the_encoder_is_shared(settings, shares):
    run = train(**{"env": Picture, "model": CNN} | SMALL | settings)
    assert run.config["learner"]["share_encoder"] is shares
    assert run.config["learner"]["normalize_values"] or not shares
    assert np.isfinite(values_of(run, "value_loss")).all()
    assert values_of(run, "value_gradient_norm")[0] > 0


def test_each_team_has_its_own_default():
    run = train(**BOARD, **SMALL, teams={"player_1": {"model": "mlp"}})
    for config in (run.config, sparring.resume(run.path, stop={"iterations": 2}, quiet=True).config):
        assert config["teams"]["player_0"]["learner"] == {"share_encoder": True, "normalize_values": True}
        assert "learner" not in config["teams"]["player_1"]
        assert not config["learner"]["share_encoder"]
        assert not config["learner"]["normalize_values"]


@pytest.mark.parametrize(
    ("learner", "model", "message"),
    [
        ("trpo", CNN, "learner 'trpo' takes steps of its own"),
        ("happo", CNN, "learner 'happo' has one critic for the whole team"),
        ("ppo", CNN | {"critic": "mlp"}, "'model.critic' gives the critic a network of its own"),
        ("ppo", {"name": "mlp", "hidden": []}, "model 'mlp' has no hidden layer to share"),
    ],
)
def test_sharing_is_refused_where_it_cannot_work(learner, model, message):
    with pytest.raises(sparring.ConfigError, match=message):
        train(env=Picture, model=model, learner={"name": learner, "share_encoder": True}, **SMALL)


@pytest.mark.parametrize("model", [CNN, GRU], ids=["cnn", "gru"])
@pytest.mark.full_after(1)
def test_a_resume_is_exact_and_keeps_the_encoder_shared(model):
    settings = {"env": "openspiel/tic_tac_toe", "model": model | {"grid": [3, 3, 3]}} | SMALL
    whole, part = train(**settings | {"stop": {"iterations": 3}}), train(**settings)
    with pytest.raises(sparring.ConfigError, match="share_encoder' is True for team 'player_0', and cannot change"):
        sparring.resume(part.path, stop={"iterations": 3}, quiet=True, learner={"share_encoder": False})
    resumed = sparring.resume(part.path, stop={"iterations": 3}, quiet=True)
    assert weights_of(resumed.strategy()) == weights_of(whole.strategy())


@pytest.mark.parametrize("shares", [True, False])
def test_fine_tuning_follows_the_run_that_it_starts_from(shares):
    first = train(env=Picture, model=CNN, learner={"share_encoder": shares}, **SMALL)
    second = train(env=Picture, teams={"agent": {"policy": f"{first.path}@last"}}, **SMALL)
    assert second.config["learner"]["share_encoder"] is shares


def test_a_config_from_before_the_option_resumes_with_separate_networks():
    run = train(env=Picture, model=CNN, learner={"name": "a2c", "share_encoder": False}, **SMALL)
    config = run.path / "config.yaml"
    config.write_text(config.read_text().replace("  share_encoder: false\n", ""))
    assert "share_encoder" not in config.read_text()
    assert sparring.resume(run.path, stop={"iterations": 2}, quiet=True).config["learner"]["share_encoder"] is False


def test_members_of_a_population_cannot_differ_in_sharing():
    method = {"name": "pbt", "size": 2, "mutate": {"share_encoder": [True, False]}}
    with pytest.raises(sparring.ConfigError, match="share_encoder' shapes what a learner saves"):
        train(env=Picture, model=CNN, method=method, **SMALL)
