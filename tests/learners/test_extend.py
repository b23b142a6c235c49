"""What docs/your-learner.md promises to someone who imports only `sparring.extend`."""

import ast
import dataclasses
from typing import ClassVar

import numpy as np
import probes
import pytest
import torch
from catalog import quick
from harness import EXAMPLES, new_policy, played, rollout_spec_of, train, trained, values_of, weights_of
from manual.blocks import ROOT, blocks

import sparring
from sparring import extend
from sparring.extend import (
    DDPG,
    DQN,
    HAPPO,
    PPO,
    QMIX,
    SAC,
    DDPGTrainer,
    PPOUpdater,
    QTrainer,
    SACTrainer,
    TrainableMLP,
)
from sparring.learners.trpo import TRPOUpdater

#: For each learner: its class, the attribute that holds its loss, that attribute's class, and the loss's name.
FAMILIES = {
    "ppo": (PPO, "updater", PPOUpdater, "loss"),
    "happo": (HAPPO, "updater", PPOUpdater, "loss"),
    "dqn": (DQN, "trainer", QTrainer, "loss"),
    "qmix": (QMIX, "trainer", QTrainer, "loss"),
    "ddpg": (DDPG, "trainer", DDPGTrainer, "actor_loss"),
    "sac": (SAC, "trainer", SACTrainer, "actor_loss"),
}
SMALL = {"rollout": {"envs": 8, "length": 10}}


def extended(name, loss, **members):
    """A subclass of a learner, whose `loss(batch, built_in)` is given the value of the built-in loss."""
    learner, attribute, base, method = FAMILIES[name]
    members[method] = lambda self, batch, options: loss(batch, getattr(base, method)(self, batch, options))
    return type("Extended", (learner,), {attribute: type("Loss", (base,), members)})


def decisions_in(batch):
    return getattr(batch, "networks", [batch])


def learner_of(cls, name, **options):
    return {"name": cls, **quick(name, **{"replay_ratio": 4} | options)}


@pytest.mark.parametrize("name", FAMILIES)
def test_an_overridden_loss_decides_what_is_learned_and_can_log(name):
    def prefer_the_worse_action(batch, _):
        batch.log(seven=7, mean=torch.tensor([1.0, 2.0]))
        outputs = torch.cat([decisions.outputs for decisions in decisions_in(batch)])
        return (outputs - torch.tensor([5.0, -5.0])).square().mean()

    def choice(cls):
        run = train(SMALL, env=probes.Noise, learner=learner_of(cls, name), stop={"iterations": 10})
        return run, run.strategy().player().act(5 * probes.ONE, greedy=True)

    run, action = choice(extended(name, prefer_the_worse_action))
    assert (choice(name)[1], action) == (1, 0)
    assert (set(values_of(run, "seven")), set(values_of(run, "mean"))) == ({7}, {1.5})


def test_an_overridden_critic_loss_is_the_one_that_is_minimised():
    class Constant(SACTrainer):
        def critic_loss(self, q, targets, weights):
            return (q - 0.5).square().mean()

    learner = learner_of(type("Custom", (SAC,), {"trainer": Constant}), "sac", normalize_values=False)
    run = train(SMALL, env=probes.Noise, learner=learner, stop={"iterations": 30})
    assert values_of(run, "q")[-1] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", ["ppo", "dqn", "ddpg", "sac"])
def test_a_loss_that_only_calls_the_built_in_one_trains_as_the_fused_kernel_does(name):
    calls = []

    def unchanged(batch, built_in):
        calls.append(batch)
        return built_in

    spec, options = rollout_spec_of(probes.Noise), quick(name, lr=1e-3)
    fused, plain = (trained(spec, cls, 2, **options).policy for cls in (name, extended(name, unchanged)))
    assert calls
    np.testing.assert_allclose(plain.networks[0].weights, fused.networks[0].weights, atol=2e-4)


class Ticking(probes.Parallel):
    """Three steps. Agents observe the time, and earn ten times it."""

    possible_agents, length = ("agent_0", "agent_1"), 3

    def step(self, actions):
        observations, *rest = super().step(actions)
        return dict.fromkeys(observations, probes.ONE * (self.time + 1)), *rest

    def pay(self, actions):
        return dict.fromkeys(actions, 10.0 * self.time)

    def observation_space(self, agent):
        return probes.spaces.Box(-np.inf, np.inf, (1,))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_batch_pairs_each_observation_with_its_reward_and_what_came_next(name):
    seen = set()

    def record(batch, built_in):
        for one in decisions_in(batch):
            columns = one.observations[:, 0], one.rewards, one.has_next, one.next_observations[:, 0]
            seen.update(zip(*(column.tolist() for column in columns), strict=True))
            assert one.masks.shape == one.outputs.shape == (len(one.actions), 2)
            assert set(one.actions[:, 0].tolist()) <= {0, 1}
        return built_in

    trained(rollout_spec_of(Ticking, length=7), extended(name, record), 2, **quick(name, n_step=1))
    assert seen == {(1, 10, True, 2), (2, 20, True, 3), (3, 30, False, 0)}


def reconstruction_heads(self, feature_size, spaces, options):
    return {"decoder": torch.nn.Linear(feature_size, spaces.observations.size)}


def reconstruction_loss(batch):
    errors = [one.heads["decoder"](one.features) - one.observations for one in decisions_in(batch)]
    batch.log(reconstruction=(loss := torch.cat(errors).square().mean()))
    return loss


MODELS = {
    "mlp": (probes.Noise, {"hidden": [8, 6]}),
    "cnn": (probes.Rich, {}),
    "gru": (Ticking, {"name": "gru", "hidden": [8], "window": 3}),
}
QUICK_CASES = [("ppo", "mlp"), ("ppo", "cnn"), ("happo", "gru"), ("dqn", "mlp"), ("qmix", "gru"), ("sac", "mlp")]


@pytest.mark.parametrize(
    ("name", "model"),
    [
        pytest.param(name, model, marks=[] if (name, model) in QUICK_CASES else pytest.mark.full)
        for name in FAMILIES
        for model in MODELS
    ],
)
@pytest.mark.full_after(2)
def test_an_auxiliary_loss_trains_its_head_and_every_layer_but_the_last(name, model):
    losses = []

    def alone(batch, _):
        losses.append(reconstruction_loss(batch))
        return losses[-1]

    (env, settings), cls = MODELS[model], extended(name, alone, make_heads=reconstruction_heads)
    learner = trained(rollout_spec_of(env), cls, 0, settings, **quick(name, normalize_values=False))
    network = learner.policy.networks[0]
    before = network.weights.copy()
    metrics = [learner.learn(experience) for experience in played(learner, 8)]
    assert metrics[-1]["reconstruction"] < 0.9 * losses[0].item()
    assert metrics[-1]["heads_gradient_norm"] > 0
    changed, last_layer = network.weights != before, network.model.output_units().ravel()
    assert not changed[last_layer].any()
    assert np.delete(changed, last_layer).mean() > 0.2


def with_head(name):
    return extended(name, lambda batch, loss: loss + reconstruction_loss(batch), make_heads=reconstruction_heads)


@pytest.mark.parametrize(("name", "model"), [("ppo", "gru"), ("qmix", "mlp"), ("sac", "mlp")])
def test_a_run_with_a_head_resumes_exactly(name, model):
    cls = with_head(name)
    settings = SMALL | {"env": "mpe/simple_spread", "model": MODELS[model][1], "learner": learner_of(cls, name)}
    half, whole = (train(settings, stop={"iterations": count}) for count in (2, 3))
    resumed = sparring.resume(half.path, learner=cls, stop={"iterations": 3}, quiet=True)
    assert weights_of(resumed.strategy()) == weights_of(whole.strategy())
    assert values_of(resumed, "reconstruction")[-1] == values_of(whole, "reconstruction")[-1]


def test_a_restored_learner_with_a_head_on_a_cnn_learns_the_same_from_the_next_batch():
    saved, fresh = (trained(rollout_spec_of(probes.Rich), with_head("ppo"), batches) for batches in (1, 0))
    fresh.restore(saved.state())
    experience = next(played(saved, 1))
    assert fresh.learn(experience) == saved.learn(experience)
    np.testing.assert_array_equal(fresh.policy.networks[0].weights, saved.policy.networks[0].weights)


def test_a_listed_attribute_is_restored_even_if_it_begins_as_none():
    cls = extended("ppo", lambda _, built_in: built_in, saved={"penalty": "penalty"}, penalty=None)
    saved, fresh = (trained(rollout_spec_of(probes.Noise), cls, 0) for _ in range(2))
    saved.trainers[0].updater.penalty = 3.0
    fresh.restore(saved.state())
    assert fresh.trainers[0].updater.penalty == 3


def test_a_module_that_a_checkpoint_would_lose_is_refused():
    class Forgetful(PPOUpdater):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.decoder = torch.nn.Linear(2, 2)

    with pytest.raises(sparring.Error, match=r"'Forgetful\.decoder' holds weights that a checkpoint would lose"):
        train(SMALL, env=probes.Noise, learner=type("Custom", (PPO,), {"updater": Forgetful}), stop={"iterations": 1})


@pytest.mark.parametrize("in_init", [False, True])
def test_a_number_that_changes_is_refused_unless_it_is_listed(in_init):
    class Doubling(PPOUpdater):
        beta = 1.0

        def __init__(self, *arguments):
            super().__init__(*arguments)
            if in_init:
                self.beta = torch.tensor(1.0)

        def improve(self, *arguments):
            self.beta = self.beta * 2
            return super().improve(*arguments)

    def state_after_a_batch(updater):
        return trained(rollout_spec_of(probes.Noise), type("Custom", (PPO,), {"updater": updater}), 1).state()

    with pytest.raises(sparring.Error, match=r"'Doubling\.beta' changed in training"):
        state_after_a_batch(Doubling)
    (trainer,) = state_after_a_batch(type("Listed", (Doubling,), {"saved": {"beta": "weight"}}))["trainers"]
    assert trainer["actor.0"]["weight"] == 2


def test_a_loss_that_is_not_one_number_is_refused():
    with pytest.raises(TypeError, match=r"one number as a tensor.*of shape \[\d+\]"):
        trained(rollout_spec_of(probes.Noise), extended("ppo", lambda batch, _: batch.log_prob), 1)


def test_a_mixer_of_the_users_own_is_trained_and_saved():
    class Weighted(extend.Mixer):
        saved: ClassVar = {"net": "net"}

        def __init__(self, agents, rng):
            self.net = TrainableMLP([agents, 1], rng, True)

        def __call__(self, mode, utilities, joint_obs):
            return self.net.apply(mode, utilities)

    class Custom(QMIX):
        def make_mixer(self, agent_set, rng):
            return Weighted(agent_set.agents, rng)

    options = quick("qmix", normalize_values=False)
    learner, fresh = (trained(rollout_spec_of(Ticking), Custom, batches, **options) for batches in (2, 0))
    weights, first_weights = (one.trainers[0].mixer.net.weights for one in (learner, fresh))
    assert (weights != first_weights).all()
    fresh.restore(learner.state())
    np.testing.assert_array_equal(first_weights, weights)


@pytest.mark.parametrize(
    ("base", "member"),
    [
        (PPO, "loss"),
        (PPO, "actor"),
        (DQN, "updater"),
        (DQN, "make_heads"),
        (PPO, "make_critic"),
        (SAC, "actor_loss"),
        (SACTrainer, "loss"),
        (TRPOUpdater, "loss"),
    ],
)
def test_an_override_that_would_never_be_called_is_refused(base, member):
    with pytest.raises(TypeError, match="never"):
        type("Misplaced", (base,), {member: lambda *_: None})


def test_a_loss_scores_its_batch_under_a_snapshot():
    scored = []

    class Comparing(PPOUpdater):
        def loss(self, batch, options):
            scored.append((batch.actions[:, 0].long(), batch.log_prob_under(self.context.snapshots["agent:0"])))
            return super().loss(batch, options)

    spec = rollout_spec_of(probes.Endless)
    learner = trained(spec, type("Custom", (PPO,), {"updater": Comparing, "reads_snapshots": True}), 0)
    snapshot = new_policy(spec.teams[0], hidden=[])
    snapshot.networks[0].weights[:] = [0, 0, *np.log([0.2, 0.8])]
    learner.add_snapshots({"agent:0": snapshot})
    learner.learn(next(played(learner, 1)))
    actions, log_probs = (torch.cat(column) for column in zip(*scored, strict=True))
    np.testing.assert_allclose(log_probs.exp(), np.array([0.2, 0.8])[actions], rtol=1e-5)

    learner.add_snapshots({"agent:0": dataclasses.replace(snapshot, greedy=True)})
    with pytest.raises(sparring.Error, match="a greedy policy"):
        learner.learn(next(played(learner, 1)))


def test_the_examples_and_the_pages_on_extending_import_only_public_modules():
    sources = {path.name: path.read_text() for path in EXAMPLES.glob("*.py")}
    for page in ROOT.glob("docs/your-*.md"):
        sources[page.name] = "\n".join(block.code for block in blocks(page) if block.language == "python")
    for name, source in sources.items():
        nodes = list(ast.walk(ast.parse(source)))
        modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        assert {module for module in modules if module.startswith("sparring.")} <= {"sparring.extend"}, name
