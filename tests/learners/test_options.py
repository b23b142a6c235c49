"""The options that many learners share: the user's reward, curiosity, an anchor, and the critic's own."""

import numpy as np
import probes
import pytest
from catalog import learners, quick, value_estimate
from harness import EXAMPLES, PROBES, played, rollout_spec_of, train, trained, values_of, weights_of

import sparring
from sparring.learners.modules.normalizers import ValueNormalizer


def contrary(agent, observation, action, reward, info):
    return -reward


@learners(always=("ppo", "qmix"))
def test_the_users_reward_is_trained_on_and_the_games_is_reported(name):
    learner = {"name": name, **quick(name), "reward": contrary}
    run = train(env=probes.Masked, learner=learner, rollout={"length": 8}, stop={"steps": 2500})
    assert run.strategy().player().probabilities(probes.Masked().observe())[2] > 0.9
    assert min(values_of(run, "return")) >= 0


def test_the_reward_function_gets_the_decision_and_the_steps_info():
    class Telling(probes.Noise):
        def step(self, action):
            seen = self.seen
            return *super().step(action)[:4], {"seen": seen, "action": action, "word": "hello"}

        def observe(self):
            self.seen = super().observe()
            return self.seen

    calls = []
    train(
        env=Telling,
        learner={"reward": lambda *given: calls.append(given) or 0},
        rollout={"envs": 2, "length": 6},
        stop={"steps": 12},
    )
    assert len(calls) == 12
    for agent, observation, action, reward, info in calls:
        assert (agent, observation, action, reward, "hello") == (
            "agent",
            info["seen"],
            info["action"],
            action,
            info["word"],
        )


def test_a_reward_out_of_turn_comes_with_the_agents_last_decision_and_only_to_its_own_learner():
    calls, learner = [], {"reward": lambda *given: calls.append(given) or 0}
    run = train(
        env="openspiel/kuhn_poker",
        teams={"player_1": {"learner": learner}},
        rollout={"envs": 64, "length": 1},
        stop={"iterations": 9},
    )
    assert {agent for agent, *_ in calls} == {"player_1"}
    assert all(observation[1] == 1 for _, observation, *_ in calls)
    assert sum(reward != 0 for *_, reward, _ in calls) == run.summary["episodes"]


@pytest.mark.parametrize(
    ("reward", "error", "message"),
    [
        (lambda *_: None, sparring.EnvError, "gave None for agent 'agent'"),
        (lambda *_: np.nan, sparring.EnvError, "gave nan"),
        (lambda *_: 1 / 0, sparring.EnvError, "raised ZeroDivisionError"),
        (3, sparring.ConfigError, "should name your own function"),
        (f"{PROBES}:shaped", sparring.ConfigError, "shaped"),
    ],
)
def test_a_bad_reward_function_is_named(reward, error, message):
    with pytest.raises(error, match=message):
        train(env=probes.Noise, learner={"reward": reward}, stop={"iterations": 1})


@pytest.mark.parametrize("curiosity", [0, 0.1])
@pytest.mark.full
def test_only_a_curious_ppo_finds_the_end_of_a_sparse_chain(curiosity):
    run = train(
        env=f"{EXAMPLES}/chain.py:Chain",
        learner={"curiosity": curiosity},
        stop={"steps": 60_000, "score": 0.9},
    )
    assert run.summary["score"] >= 0.9 if curiosity else max(values_of(run, "return")) == 0


@pytest.mark.parametrize("name", ["ppo", "trpo", pytest.param("happo", marks=pytest.mark.full)])
def test_an_anchor_holds_a_policy_nearer_the_more_it_weighs(name):
    settings = {"env": probes.Masked, "rollout": {"length": 16}, "stop": {"iterations": 12}}
    anchor = train(settings, learner={"lr": 0.003, "reward": contrary, "entropy": 0.5})

    def chance(run):
        return run.strategy().player().probabilities(probes.Masked().observe())[1]

    learner = {"name": name, **quick(name, lr=0.003), "anchor": str(anchor.path)}
    loose, tight = (train(settings, learner=learner | {"anchor_weight": weight}) for weight in (0.01, 20))
    assert chance(anchor) < 0.2
    assert chance(loose) > 0.9
    assert chance(tight) == pytest.approx(chance(anchor), abs=0.1)
    assert values_of(tight, "anchor_kl")[-1] < 0.1 < 1 < values_of(loose, "anchor_kl")[-1]


@pytest.mark.full
def test_an_anchor_may_be_shaped_unlike_the_learner_and_is_kept_with_the_run(tmp_path):
    settings = {"env": "mpe/simple_spread", "rollout": {"envs": 4, "length": 10}}
    anchor = train(settings, model="gru", teams={"agent": {"share": False}}, stop={"iterations": 1})
    half, whole = (
        train(settings, learner={"anchor": anchor}, runtime="process", stop={"iterations": n}) for n in (1, 2)
    )
    anchor.path.rename(tmp_path / "elsewhere")
    assert weights_of(sparring.resume(half.path, stop={"iterations": 2}).strategy()) == weights_of(whole.strategy())


def test_an_anchor_needs_probabilities():
    assert (
        values_of(train(env=probes.Masked, learner={"anchor": "random"}, stop={"iterations": 1}), "anchor_kl")[0] < 0.01
    )
    with pytest.raises(sparring.ConfigError, match="Clone it first"):
        train(env=probes.Masked, learner={"anchor": probes.always_1})


def test_a_checkpoint_without_a_floor_keeps_the_values_that_it_had():
    normalizer = ValueNormalizer(True, starts_at_zero=True)
    normalizer.restore({"batches": 9, "mean": 0.0, "variance": 1e-6})
    (again := ValueNormalizer(True, starts_at_zero=True)).restore(normalizer.state())
    assert again.to_value(np.ones(1)) == pytest.approx(0.1)


@pytest.mark.parametrize("name", ["ppo", "mappo"])
def test_with_normalised_values_tiny_rewards_teach_what_large_ones_do(name):
    def weights(scale):
        class Scaled(probes.Cue):
            def play(self, action):
                return scale * (action == self.cue), True, False

        learner = trained(rollout_spec_of(Scaled, envs=16, length=4), name, 5, **quick(name, normalize_values=True))
        return learner.snapshot().networks[0].weights

    np.testing.assert_allclose(weights(1e-4), weights(1.0), atol=0.01)


@learners(always=("ppo", "vda2c", "qmix", "maddpg"))
@pytest.mark.full_after(2)
def test_normalised_values_may_be_huge(name):
    class Wealthy(probes.Cue):
        def play(self, action):
            return 1e5 * (2 + self.cue), True, False

    learner = trained(rollout_spec_of(Wealthy, envs=16, length=4), name, 40, **quick(name, normalize_values=True))
    experience = next(played(learner, 1, envs=1))
    cue = experience.trajectory.frames.observation[0][1, 0, 0, 0]
    assert value_estimate(learner, experience) == pytest.approx(2.5e5 + 0.5e5 * cue, rel=0.1)


@pytest.mark.parametrize("name", ["ppo", "coma", "td3"])
def test_the_critic_has_a_rate_of_its_own(name):
    slow, fast = (
        trained(
            rollout_spec_of(probes.Endless, limit=1),
            name,
            12,
            **quick(name, lr=1e-9, critic_lr=rate, gamma=0, normalize_values=False),
        )
        for rate in (1e-9, 0.01)
    )
    np.testing.assert_allclose(fast.policy.networks[0].weights, slow.policy.networks[0].weights, atol=1e-6)
    errors = [abs(value_estimate(learner, next(played(learner, 1))) - 1) for learner in (slow, fast)]
    assert errors[1] < 0.15 < errors[0]


@pytest.mark.full
def test_mmd_settles_in_self_play_where_ppo_does_not():
    def late_nash_conv(learner):
        shape = {"envs": 256, "length": 4, "batches": 25}
        options = {"name": learner, "lr": 0.003, "minibatches": 1, "gamma": 1.0}
        run = train(env="openspiel/kuhn_poker", learner=options, rollout=shape, stop={"iterations": 600})
        return np.mean(values_of(run, "nash_conv")[-8:])

    assert late_nash_conv("mmd") < 0.15 < late_nash_conv("ppo") / 2
