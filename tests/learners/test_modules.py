"""The maths of the modules that learners are made of."""

import numpy as np
import probes
import pytest
import torch
from catalog import quick, value_estimate
from harness import new_policy, played, rollout_spec_of, trained
from hypothesis import given
from hypothesis import strategies as st

from sparring.learners.impala import center_weighted
from sparring.learners.modules.duelling import DuellingAdam
from sparring.learners.modules.normalizers import ValueNormalizer
from sparring.learners.modules.policy_updater import PolicyUpdater
from sparring.learners.modules.trainable_net import WeightMode
from sparring.learners.r2d2 import Rescaling
from sparring.ops.adam import Adam

SPREAD = rollout_spec_of("mpe/simple_spread", envs=8, length=10)


@given(st.floats(-1e4, 1e4, width=32))
def test_rescaling_is_the_papers_and_is_undone(value):
    scale, values = Rescaling(adapts=False), np.array([value], np.float32)
    assert scale.to_output(values) == pytest.approx(
        np.sign(value) * (np.sqrt(abs(value) + 1) - 1) + 1e-3 * value, abs=1e-4
    )
    assert scale.to_value(scale.to_output(values)) == pytest.approx(value, rel=1e-4, abs=1e-30)


def test_the_value_scale_has_the_moments_of_all_its_batches():
    scale, batches = (
        ValueNormalizer(adapts=True),
        np.random.default_rng(0).normal(size=(5, 50)) * 3 + np.arange(5)[:, None],
    )
    for batch in batches:
        scale.update(batch)
    assert (scale.mean, scale.deviation) == pytest.approx((batches.mean(), batches.std()))


@pytest.mark.parametrize("name", ["dqn", "r2d2", "vdn", "qmix", "sac", "facmac", "maac"])
@pytest.mark.full_after(1)
def test_new_value_statistics_leave_the_values_as_they_were(name):
    learner = trained(SPREAD, name, 2, **quick(name, normalize_values=True, replay_ratio=1))
    (trainer,), experience = learner.trainers, next(played(learner, 1))
    before, deviation = value_estimate(learner, experience), trainer.value_normalizer.deviation
    trainer.value_normalizer.update(np.array([-300, 20], np.float32), trainer.rescale)
    assert trainer.value_normalizer.deviation > 2 * deviation
    assert value_estimate(learner, experience) == pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize("model", ["mlp", "gru"])
def test_duelling_is_adam_on_a_value_and_centred_advantages(model):
    network = new_policy(SPREAD.teams[0], "dqn", spread=0.3, name=model).networks[0]
    units, gradient = (
        network.model.output_units(),
        np.random.default_rng(0).standard_normal(len(network.weights), np.float32),
    )
    rows = network.rows(np.ones((1, 18), np.float32))
    before = network.outputs(rows)[0]
    network.weights[units[-1, 2]] += 1
    assert network.outputs(rows)[0] - before == pytest.approx(np.eye(5)[2:3], abs=1e-5)

    apart = np.concatenate([network.weights[units], network.weights[units].mean(1, keepdims=True)], 1).ravel()
    streams = torch.from_numpy(apart).view(-1, 6).requires_grad_()

    def q():
        return streams[:, 5:] + streams[:, :5] - streams[:, :5].mean(1, keepdim=True)

    (q() * torch.from_numpy(gradient[units])).sum().backward()
    Adam(apart).step(streams.grad.numpy().ravel(), 0.1, None)
    DuellingAdam(network.model, network.weights).step(gradient, 0.1, None)
    np.testing.assert_allclose(network.weights[units], q().detach(), atol=1e-5)


def test_the_mixer_never_falls_when_a_utility_rises():
    learner = trained(SPREAD, "qmix", 3, **quick("qmix"))
    (trainer,) = learner.trainers
    joint_obs = trainer.view(next(played(learner, 1))).joint_obs()
    utilities = torch.randn(joint_obs.present.shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    trainer.mixer(WeightMode.DETACHED, utilities, joint_obs).sum().backward()
    assert utilities.grad.min() > 0


@pytest.mark.parametrize("max_kl", [0.001, 0.05])
def test_a_trust_region_step_nearly_fills_its_region(max_kl):
    learner = trained(rollout_spec_of(probes.Noise, envs=32, length=32), "trpo", 0, max_kl=max_kl)
    network, rows = (
        learner.policy.networks[0],
        learner.policy.networks[0].rows(np.linspace(1, 9, 50, dtype="f")[:, None]),
    )
    before = torch.from_numpy(network.outputs(rows)[0])
    learner.learn(next(played(learner, 1)))
    after = torch.from_numpy(network.outputs(rows)[0])
    kl = torch.distributions.kl_divergence(
        *(torch.distributions.Categorical(logits=logits) for logits in (before, after))
    )
    assert max_kl / 5 < kl.mean() < 1.5 * max_kl
    assert (after[:, 1] - after[:, 0]).mean() > 0


def test_each_agent_in_turn_weighs_the_advantage_by_the_ratios_of_those_before_it(monkeypatch):
    learner, calls, improve = trained(SPREAD, "happo", 0, lr=0.01), [], PolicyUpdater.improve

    def spy(self, log_probs, advantage, *rest):
        metrics = improve(self, log_probs, advantage, *rest)
        calls.append((advantage, np.exp(log_probs.log_probs(np.arange(len(advantage))) - log_probs.batch.log_prob)))
        return metrics

    monkeypatch.setattr(PolicyUpdater, "improve", spy)
    learner.learn(next(played(learner, 1)))
    (first, ratio), (second, next_ratio), (third, _) = calls
    assert np.abs(ratio - 1).max() > 0.1
    np.testing.assert_allclose([second, third], [first * ratio, first * ratio * next_ratio], rtol=1e-4)


def test_coma_credits_only_the_agent_whose_action_matters():
    class Carried(probes.Roles):
        def pay(self, actions):
            return dict.fromkeys(actions, float(actions["agent_0"]))

    learner = trained(rollout_spec_of(Carried, envs=16), "coma", 15, lr=1e-9, critic_lr=0.01)
    steps = learner.trainers[0].view(next(played(learner, 1)))
    advantage, _ = learner.trainers[0].critic.compute_advantages(steps, learner.options, np.random.default_rng(0))
    np.testing.assert_allclose(advantage, np.c_[steps.reward[:, 0] - 0.5, np.zeros(len(steps))], atol=0.08)


@pytest.mark.parametrize(("env", "target"), [(probes.Aim, -1), (probes.Masked, 0.3 * np.log(2))])
def test_the_temperature_is_tuned_until_the_entropy_meets_its_target(env, target):
    learner = trained(rollout_spec_of(env, envs=16), "sac", 60, **quick("sac", entropy=0.1, tune_entropy=True))
    assert learner.learn(next(played(learner, 1)))["entropy"] == pytest.approx(target, abs=0.1)


def test_dgn_is_penalised_for_attention_that_moves():
    learner = trained(SPREAD, "dgn", 3, **quick("dgn", steadiness=0))
    (trainer,), options = learner.trainers, learner.options
    sample = trainer.replay_buffer.sample(64, np.random.default_rng(0))

    def penalty(sample):
        targets = trainer.target(sample, options, None)
        with_it, without = (
            trainer.gradients(sample, targets, options.model_copy(update={"steadiness": weight}))[2]["q_loss"]
            for weight in (1, 0)
        )
        return with_it - without

    assert penalty(sample) > 1e-5 > abs(penalty(sample._replace(next_obs=sample.obs)))


def test_a_constant_added_to_every_advantage_does_not_move_a_lagging_policy():
    rho, advantages = np.float32([0.2, 1, 0.6, 1]), np.float32([1, -1, 2, 50])
    valid = np.array([True, True, True, False])
    assert center_weighted(rho * 7, rho, valid) == pytest.approx(np.zeros(4), abs=1e-6)
    assert center_weighted(rho * (advantages + 7), rho, valid) == pytest.approx(
        center_weighted(rho * advantages, rho, valid), abs=1e-5
    )
    assert center_weighted(rho * advantages, rho, valid)[:3].sum() == pytest.approx(0, abs=1e-6)
