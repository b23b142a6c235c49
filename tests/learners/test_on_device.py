"""Every learner on the stand-in device: it computes the CPU's gradients, and never makes the host wait."""

import dataclasses

import numpy as np
import probes
import pytest
import torch
from catalog import CLASSES, imitates, quick
from devices import NETWORKS, STAND_IN, stand_in  # noqa: F401
from harness import played, rollout_spec_of, trained
from hypothesis import given
from hypothesis import strategies as st

import sparring
from sparring.extend import PPO, PPOUpdater
from sparring.learners.modules.optimizer import Optimizer
from sparring.ops import devices, returns
from sparring.ops.distributions import sample_part, sample_parts
from sparring.ops.downsample import shrunk
from sparring.policies import placement

pytestmark = pytest.mark.usefixtures("stand_in")
ON_DEVICE = placement.Placement(STAND_IN)
SMALL = {
    "replay_ratio": 0.75,
    "batch_size": 24,
    "epochs": 1,
    "minibatches": 2,
    "updates": 2,
    "discriminator_updates": 2,
}
FAMILIES = ("ppo", "impala", "happo", "coma", "r2d2", "qmix", "maddpg", "bc")


def quick_and_full(names, quick_names):
    return [pytest.param(name, marks=[] if name in quick_names else pytest.mark.full) for name in names]


def twin_on_device(learner):
    """A new learner with the same policy and seed."""
    with placement.using(ON_DEVICE):
        options = learner.options.model_copy(update={"fused": False})
        return type(learner)(options, learner.policy, learner.seed, learner.context)


def learn(learner, experience, where):
    with placement.using(where), devices.deferring_reads():
        return devices.to_host(learner.learn(experience))


@pytest.fixture
def assert_same_gradients(stand_in, monkeypatch):  # noqa: F811
    """Two batches, of which the last must wait only for its metrics. The CPU uses its fused kernels."""
    gradients, step = [], Optimizer.step

    def recording_step(self, gradient, lr, max_norm):
        gradients.append(gradient.copy())
        # Adam magnifies the rounding of a gradient near zero, and later gradients would differ for that reason.
        return step(self, gradient, lr * 1e-3, max_norm)

    def check(rollout_spec, name, model=None, **options):
        monkeypatch.setattr(Optimizer, "step", recording_step)
        options = quick(name if name in CLASSES else "ppo", **SMALL, prioritized=False) | options
        on_cpu = trained(rollout_spec, name, 0, model, **options)
        on_device = twin_on_device(on_cpu)
        for experience in played(on_cpu, 2):
            expected_metrics, expected = learn(on_cpu, experience, placement.CPU), gradients.copy()
            gradients.clear()
            stand_in.waits.clear()
            metrics = learn(on_device, experience, ON_DEVICE)
            waited = stand_in.waits.copy()
            assert len(gradients) == len(expected) > 0
            for ours, theirs in zip(gradients, expected, strict=True):
                assert devices.is_on_device(ours)
                assert np.abs(np.asarray(ours) - theirs).max() <= 1e-5 * max(1, np.abs(theirs).max())
            assert metrics == pytest.approx(expected_metrics, rel=1e-3, abs=1e-4)
            gradients.clear()
        assert len(waited) == 1, waited

    return check


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    sparring.record(
        "random", path := tmp_path_factory.mktemp("demos") / "demos.npz", env="mpe/simple_spread", episodes=2
    )
    return str(path)


@pytest.mark.parametrize("name", quick_and_full([name for name in CLASSES if "trpo" not in name], FAMILIES))
def test_each_learner_has_the_cpus_gradients_and_waits_once_for_a_batch(name, assert_same_gradients, request):
    options = {"demos": request.getfixturevalue("demos")} if imitates(name) else {}
    if "replay_ratio" in CLASSES[name].Options.model_fields and CLASSES[name].supports.joint:
        options["replay_ratio"] = 1.5
    assert_same_gradients(rollout_spec_of("mpe/simple_spread", time_limit=5), name, **options)


@pytest.mark.parametrize("name", quick_and_full(["trpo", "matrpo", "hatrpo"], ["trpo"]))
def test_a_trust_region_step_is_the_cpus(name, stand_in):  # noqa: F811
    on_cpu = trained(rollout_spec_of("mpe/simple_spread", time_limit=5), name, 0, epochs=1, minibatches=1, cg_steps=3)
    on_device, start = twin_on_device(on_cpu), on_cpu.policy.copy()
    first, second = (
        dataclasses.replace(batch, trajectory=batch.trajectory.select(np.arange(4))) for batch in played(on_cpu, 2)
    )
    learn(on_cpu, first, placement.CPU)
    learn(on_device, first, ON_DEVICE)
    for ours, theirs, before in zip(on_device.policy.networks, on_cpu.policy.networks, start.networks, strict=True):
        assert np.linalg.norm(np.asarray(ours.weights) - theirs.weights) < 0.01 * np.linalg.norm(
            theirs.weights - before.weights
        )
    stand_in.waits.clear()
    learn(on_device, second, ON_DEVICE)
    assert len(stand_in.waits) == 1, stand_in.waits


@pytest.mark.parametrize("name", quick_and_full(["ppo", "sac", "matd3", "facmac", "maac"], ["sac", "matd3"]))
def test_continuous_actions_against_another_team(name, assert_same_gradients):
    assert_same_gradients(rollout_spec_of("mpe/simple_tag", time_limit=5, continuous_actions=True), name)


@pytest.mark.parametrize("model", quick_and_full(NETWORKS, ["gru"]))
def test_each_model(model, assert_same_gradients):
    assert_same_gradients(rollout_spec_of(probes.Rich, envs=2, length=3), "ppo", {"name": model}, minibatches=1)


@pytest.mark.parametrize(
    ("env", "name", "model", "options"),
    [
        ("openspiel/leduc_poker", "mmd", {"normalize": True}, {"curiosity": 0.1}),
        ("openspiel/leduc_poker", "dqn", {"name": "gru", "window": 2}, {"duelling": True, "normalize_values": True}),
        ("mpe/simple_speaker_listener", "qmix", {"normalize": True}, {"curiosity": 0.1}),
        ("mpe/simple_speaker_listener", "maddpg", {"agent_id": True}, {}),
    ],
)
@pytest.mark.full_after(2)
def test_turns_masks_and_other_options(env, name, model, options, assert_same_gradients):
    assert_same_gradients(rollout_spec_of(env), name, model, **options | ({} if name == "mmd" else {"replay_ratio": 3}))


@pytest.mark.parametrize("name", ["impala", "mappo"])
def test_a_shared_encoder(name, assert_same_gradients):
    assert_same_gradients(rollout_spec_of("mpe/simple_spread"), name, {"agent_id": True}, share_encoder=True)


def test_a_planted_item_is_counted(assert_same_gradients, monkeypatch):
    loss = PPOUpdater.loss
    monkeypatch.setattr(PPOUpdater, "loss", lambda *given: loss(*given) + 0 * given[1].entropy.mean().item())
    with pytest.raises(AssertionError, match=r"test_on_device\.py:\d+"):
        assert_same_gradients(rollout_spec_of("mpe/simple_spread"), "ppo")


def test_priorities_follow_the_errors_one_batch_later():
    on_cpu = trained(
        rollout_spec_of("mpe/simple_spread"), "dqn", 0, **quick("dqn", prioritized=True, replay_ratio=1, batch_size=96)
    )
    on_device, (experience,) = twin_on_device(on_cpu), played(on_cpu, 1)
    learn(on_cpu, experience, placement.CPU)
    learn(on_device, experience, ON_DEVICE)
    ours, theirs = (learner.trainers[0].replay_buffer.priorities.state()["tree"] for learner in (on_device, on_cpu))
    assert on_cpu.updates == 1
    assert len(np.unique(theirs[len(theirs) // 2 :])) > 10
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


@pytest.mark.parametrize("max_norm", [None, 0.5])
def test_adam_takes_the_same_steps_and_skips_a_gradient_that_is_not_finite(max_norm):
    gradients = np.random.default_rng(0).normal(size=(5, 40)).astype(np.float32)
    gradients[1, 3], gradients[3, 0] = np.nan, np.inf
    on_cpu = Optimizer(np.ones(40, np.float32))
    with devices.using(STAND_IN):
        on_device = Optimizer(np.ones(40, np.float32))
        norms = [float(on_device.step(devices.on_device(gradient), 0.1, max_norm)) for gradient in gradients]
    np.testing.assert_allclose(norms, [on_cpu.step(gradient, 0.1, max_norm) for gradient in gradients], rtol=1e-6)
    np.testing.assert_allclose(np.asarray(on_device.weights), on_cpu.weights, atol=1e-6)


@given(
    st.lists(st.sampled_from(["continues", "cut", "terminated"]), max_size=40), st.integers(1, 9), st.integers(0, 99)
)
def test_returns_are_those_of_the_kernels(endings, steps, seed):
    endings, rng = np.array([*endings, "cut"]), np.random.default_rng(seed)
    continues, obs_index = endings == "continues", np.arange(len(endings))
    next_obs_index = np.where(endings == "terminated", -1, obs_index + np.where(continues, 1, len(endings)))
    reward, rho, trace = rng.random((3, len(endings)), np.float32)
    values, links = rng.random(2 * len(endings), np.float32), (obs_index, next_obs_index, continues)

    def compute(reward, values, rho, trace):
        return [
            returns.gae(reward, values, *links, 0.9, 0.8),
            *returns.v_trace(reward, values, *links, rho, trace, 0.9, 0.8),
            *returns.n_step(reward, *links[1:], 0.9, steps),
        ]

    with devices.using(STAND_IN):
        results = devices.to_host(compute(*map(devices.on_device, (reward, values, rho, trace))))
    np.testing.assert_allclose(results, compute(reward, values, rho, trace), atol=1e-5)


def test_samples_and_downsampling_are_those_of_the_cpu():
    rng, edges = np.random.default_rng(0), np.array([0, 3, 7])
    shares = (rng.random((200, 7)) * (rng.random((200, 7)) < 0.5) + [0, 1, 0, 0, 0, 1, 0]).astype(np.float32)
    shares /= np.add.reduceat(shares, edges[:-1], axis=1).repeat([3, 4], axis=1)
    draws, pixels = rng.random((200, 2)), rng.integers(256, size=(2, 5000), dtype=np.uint8)
    with devices.using(STAND_IN):
        chosen, narrow = sample_parts(edges, devices.on_device(shares), draws), shrunk(devices.on_device(pixels))
    expected = [
        [sample_part(shares, row, *edges[part : part + 2], draws[row, part]) for part in (0, 1)] for row in range(200)
    ]
    assert np.asarray(chosen).tolist() == expected
    np.testing.assert_allclose(np.asarray(narrow), shrunk(pixels), rtol=1e-6)


def test_a_download_that_ends_with_an_empty_array_is_complete():
    with devices.using(STAND_IN):
        ones, empty = devices.to_host([devices.on_device(np.ones(3)), devices.zeros((3, 0))])
    assert (ones.tolist(), empty.shape) == ([1, 1, 1], (3, 0))


class PredictiveUpdater(PPOUpdater):
    def make_heads(self, feature_size, spaces, options):
        return {"dynamics": torch.nn.Linear(feature_size, spaces.observations.size)}

    def loss(self, batch, options):
        errors = (batch.heads["dynamics"](batch.features) - batch.next_observations).square().mean(1)
        batch.log(dynamics_loss=errors)
        return super().loss(batch, options) + (errors * batch.has_next).mean()


class Predictive(PPO):
    updater = PredictiveUpdater


def test_a_users_loss_and_heads(assert_same_gradients):
    assert_same_gradients(rollout_spec_of("mpe/simple_spread"), Predictive)
