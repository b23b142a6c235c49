"""The compiled update, held to autograd."""

import dataclasses
import os
import threading
from pathlib import Path

import numpy as np
import probes
import pytest
import torch
from generated import ACTION_SPACES
from gymnasium import spaces
from harness import new_policy, rollout_spec_of, seated, train, weights_of
from hypothesis import given
from hypothesis import strategies as st

from sparring.envs.contract import Spaces
from sparring.envs.teams import Team
from sparring.experience.decisions import Decisions, decisions
from sparring.learners.a2c import A2CUpdater
from sparring.learners.contract import LearnerContext
from sparring.learners.mmd import MMD, MMDUpdater
from sparring.learners.modules.action_log_probs import ActionLogProbs
from sparring.learners.modules.trainable_net import critic_net
from sparring.learners.modules.value_critic import ValueCritic
from sparring.learners.ppo import PPOUpdater
from sparring.ops.kernels import fused_ppo, recurrent_mlp
from sparring.ops.kernels.fused_ppo import group_by_row


@given(
    actions=ACTION_SPACES,
    hidden=st.lists(st.integers(1, 80), max_size=3),
    activation=st.sampled_from(["tanh", "relu"]),
    normalize=st.booleans(),
    rows=st.integers(1, 220),
    state_size=st.sampled_from([0, 11]),
    seed=st.integers(0, 99),
    cls=st.sampled_from([A2CUpdater, PPOUpdater, MMDUpdater]),
)
def test_fused_gradients_match_autograd(actions, hidden, activation, normalize, rows, state_size, seed, cls):
    rng, count = np.random.default_rng(seed), 300
    seat = Spaces(spaces.Box(-1, 1, (7,)), actions)
    model = {"hidden": hidden, "activation": activation, "normalize": normalize}
    network = new_policy(Team("t", ("t",), (0,), (seat,)), seed=seed, spread=0.1, **model).networks[0]
    codec = seat.actions

    observations = rng.normal(size=(rows, 7)).astype(np.float32)
    scaling = rng.normal(size=(2, 7)).astype(np.float32) * (3 if normalize else 0.5)
    masks, obs_index = rng.random((rows, codec.mask_size)) < 0.6, rng.integers(rows, size=count)
    action = rng.normal(size=(count, codec.size)).astype(np.float32)
    for part, (first, end) in enumerate(zip(codec.head.edges, codec.head.edges[1:], strict=False)):
        action[:, part] = rng.integers(end - first, size=count)
        masks[obs_index, first + action[:, part].astype(int)] = True
    batch = Decisions(
        network.rows(observations, masks), obs_index, None, None, action, np.zeros(count, np.float32), *[None] * 3
    )
    shown = batch.rows._replace(memory=rng.normal(size=(rows, state_size)).astype(np.float32))
    advantage, target = rng.normal(size=(2, count)).astype(np.float32)
    minibatch = group_by_row(obs_index, rows, rng.permutation(count)[:250])
    # Ratios on both sides of the clip, and none so near its edge that rounding decides.
    shifts = rng.choice([-0.5, -0.1, 0, 0.1, 0.5], count).astype(np.float32)

    def results(fused):
        options = MMD.Options(entropy=0.1, proximity=seed % 2, barrier=seed % 3 / 20, fused=fused)
        updater = cls(network, options, LearnerContext(None, None, ()), rng)
        assert updater.is_fused == fused
        critic = ValueCritic(critic_net(network, state_size, 1, np.random.default_rng(0), fused), normalize=False)
        updater.net.scaling = critic.net.scaling = lambda: scaling
        scorer = ActionLogProbs(updater.net, batch)
        scorer.actions = action
        batch.log_prob[:] = scorer.log_probs(np.arange(count)) + shifts
        return [
            (np.zeros(1), critic.values(shown)),
            updater.gradient(scorer, advantage, minibatch, options),
            critic.gradient(obs_index, target, minibatch),
        ]

    for (found, ours), (expected, theirs) in zip(results(True), results(False), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6 + (2e-3 if normalize else 2e-4) * abs(expected).max())
        assert ours == pytest.approx(theirs, abs=1e-3, rel=1e-3)


def test_a_minibatch_that_is_taken_in_parts_has_the_same_gradient(monkeypatch):
    def weights():
        settings = {"rollout": {"envs": 12, "length": 25}, "learner": {"minibatches": 1}, "stop": {"iterations": 1}}
        run = train(env={"name": "mpe/simple_spread", "continuous_actions": True}, **settings)
        return run.strategy().policies["agent"].networks[0].weights

    whole = weights()
    monkeypatch.setattr(fused_ppo, "MAX_ACTIVATIONS", 1)
    np.testing.assert_allclose(weights(), whole, atol=1e-5)


@pytest.mark.parametrize("name", ["gru", "lstm"])
@pytest.mark.parametrize("env", [probes.Dying, "openspiel/leduc_poker", "gymnasium/Pendulum-v1"])
def test_a_recurrent_networks_fused_gradient_matches_autograd(name, env, monkeypatch):
    monkeypatch.setattr(recurrent_mlp, "_MAX_STEPS", 230)
    rollout_spec, rng = rollout_spec_of(env, envs=30, length=11), np.random.default_rng(0)
    model = {"name": name, "window": 4, "hidden": [20, 9], "activation": "relu" if name == "gru" else "tanh"}
    policies = {team.name: new_policy(team, spread=0.1, **model) for team in rollout_spec.teams}
    team, network = rollout_spec.teams[0], policies[rollout_spec.teams[0].name].networks[0]
    rollout = seated(dataclasses.replace(rollout_spec, memory=network.model.memory), policies, team_reward=True)
    batch = decisions(rollout.collect({})[0], team.name, team.slots, memory=network.model.memory)
    batch.log_prob[:] += rng.choice([-0.5, -0.1, 0, 0.1, 0.5], len(batch))
    advantage, samples = rng.normal(size=len(batch)).astype(np.float32), rng.permutation(np.flatnonzero(batch.valid))
    minibatch = group_by_row(batch.obs_index, len(batch.rows.seat), samples[: len(samples) * 3 // 4])

    def gradient(fused):
        options = MMD.Options(entropy=0.1, proximity=0.5, barrier=0.05, fused=fused)
        updater = MMDUpdater(network, options, LearnerContext(None, None, ()), rng)
        assert updater.is_fused == fused
        return updater.gradient(ActionLogProbs(updater.net, batch), advantage, minibatch, options)

    (found, ours), (expected, theirs) = gradient(True), gradient(False)
    np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())
    assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("env", ["openspiel/kuhn_poker", "gymnasium/Pendulum-v1"])
def test_both_paths_train_alike(env):
    fused, autograd = (
        train(env=env, learner={"fused": flag}, stop={"iterations": 1}).strategy().policies for flag in (True, False)
    )
    for name, policy in fused.items():
        np.testing.assert_allclose(policy.networks[0].weights, autograd[name].networks[0].weights, atol=1e-4)


@pytest.mark.parametrize(
    ("learner", "model"),
    [
        ("ppo", "mlp"),
        pytest.param("hatrpo", "mlp", marks=pytest.mark.full),
        pytest.param("vdppo", "gru", marks=pytest.mark.full),
    ],
)
def test_a_second_core_gives_the_same_weights(learner, model):
    settings = {
        "learner": learner,
        "env": "mpe/simple_spread",
        "model": model,
        "rollout": {"envs": 16, "length": 25},
        "stop": {"iterations": 3},
    }
    one, two = (train(settings, runtime={"name": "process", "workers": workers}) for workers in (1, 2))
    assert weights_of(one.strategy()) == weights_of(two.strategy())


@pytest.mark.full
def test_a_spare_core_trains_the_critic_in_another_thread():
    class Telling(torch.nn.Linear):
        def forward(self, observation):
            Path(f"thread-{os.getpid()}-{threading.current_thread().name}").touch()
            return super().forward(observation)

    settings = {"env": "mpe/simple_spread", "model": lambda _: Telling(18, 4), "rollout.envs": 4, "stop.iterations": 1}
    for workers in (1, 2):
        train(settings, learner={"fused": False}, runtime={"name": "process", "workers": workers})
        assert len(list(Path().glob("thread-*-ThreadPool*"))) == workers - 1
