"""Off-policy values stay within what the rewards allow, and a run whose values do not is stopped."""

import numpy as np
import probes
import pytest
from catalog import CLASSES, quick, value_estimate
from gymnasium import spaces
from harness import played, rollout_spec_of, train, trained, values_of
from hypothesis import given
from hypothesis import strategies as st

import sparring
from sparring.learners.base.off_policy import OffPolicyLearner, OffPolicyTrainer
from sparring.learners.modules.value_range import ValueRange

off_policy = pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in ("dqn", "qmix", "ddpg") else pytest.mark.full)
        for name, cls in CLASSES.items()
        if issubclass(cls, OffPolicyLearner)
    ],
)


class Doubling(probes.Single):
    """One step from x in [1, 2] to 2x, and then a time limit. It pays `slope * x + offset`.

    A value with the slope w asks for the slope 2γw, as in the example of Tsitsiklis and Van Roy (1996).
    """

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, slope=1, offset=-3):
        self.slope, self.offset = slope, offset

    def observe(self):
        self.x = 2 * self.x if self.time else self.np_random.uniform(1, 2)
        return probes.ONE * np.float32(self.x)

    def play(self, action):
        return self.slope * self.x + self.offset, False, True


def mean_value(learner):
    return learner.learn(next(played(learner, 1)))["q"]


@off_policy
@pytest.mark.full_after(1)
def test_a_final_observation_that_is_never_trained_on_is_worth_no_more_than_the_one_before(name):
    learner = trained(rollout_spec_of(Doubling, envs=16), name, 50, **quick(name, gamma=0.8))
    # Each x is worth at most its own reward for ever. With the limit of the range alone, the mean could reach -1.5.
    assert -2 / (1 - 0.8) - 0.5 < mean_value(learner) < -1.5 / (1 - 0.8) + 1


@off_policy
@pytest.mark.full_after(1)
def test_values_that_would_fall_without_end_stay_within_the_range(name):
    learner = trained(rollout_spec_of(Doubling, envs=16, slope=-1, offset=0), name, 50, **quick(name, gamma=0.8))
    assert -2 / (1 - 0.8) - 0.5 < mean_value(learner) < -1 / (1 - 0.8)


@off_policy
@pytest.mark.full_after(1)
def test_a_final_observation_that_is_also_acted_on_keeps_its_own_value(name):
    class Promotion(probes.Single):
        """An episode starts at 0 or 1, earns that, and is cut at 1."""

        observation_space = spaces.Discrete(2)

        def observe(self):
            self.place = 1 if self.time else int(self.np_random.integers(2))
            return self.place

        def play(self, action):
            return float(self.place), False, True

    learner = trained(rollout_spec_of(Promotion, envs=16), name, 40, **quick(name, gamma=0.5))
    # The two places are worth 1 and 2. If the second were capped by the first, they would be worth 0 and 2.
    assert mean_value(learner) == pytest.approx(1.5, abs=0.15)


@off_policy
def test_a_run_that_diverges_stops_and_keeps_its_last_good_checkpoint(name, monkeypatch):
    monkeypatch.setattr(OffPolicyTrainer, "limited_target", lambda trainer, buffer, *given: trainer.target(*given))
    learner, rollout = {"name": name, **quick(name, gamma=0.9, lr=0.003)}, {"envs": 16, "length": 8, "batches": 1}
    message = rf"learner '{name}' diverged .* reached \S+ on average, but its rewards allow only -(20|19\.\d) to "
    with pytest.raises(sparring.Error, match=message):
        train(env=Doubling, learner=learner, rollout=rollout, out="run", stop={"iterations": 300})
    assert np.abs(values_of(sparring.open("run"), "q")).max() < 100
    assert np.isfinite(sparring.load("run").player().probabilities(probes.ONE)).all()


def test_a_rate_that_throws_the_values_out_of_range_stops_the_run():
    with pytest.raises(sparring.Error, match="learner 'dqn' diverged while it trained team 'agent'"):
        train(env=probes.Noise, learner={"name": "dqn", **quick("dqn", lr=100)}, stop={"iterations": 1})


class Unpaid(probes.Single):
    """No reward, and observations that grow into the thousands."""

    observation_space = Doubling.observation_space

    def observe(self):
        return probes.ONE * np.float32(100 * self.time)

    def play(self, action):
        return 0.0, self.time == 100, False


def generous(agent, observation, action, reward, info):
    return 1000.0


@pytest.mark.parametrize(
    ("name", "env", "options", "least"),
    [
        ("dqn", Unpaid, {}, None),
        ("ddpg", Unpaid, {}, None),
        ("dqn", probes.Endless, {"gamma": 1}, 10),
        ("sac", probes.Endless, {"entropy": 10, "gamma": 0.9}, 20),
        ("ddpg", probes.Noise, {"reward": generous}, 1000),
        ("dqn", probes.Noise, {"curiosity": 10_000}, 10),
        ("vdn", probes.Dying, {"gamma": 1}, 1),
    ],
)
@pytest.mark.full_after(3)
def test_values_that_are_large_for_a_reason_raise_no_alarm(name, env, options, least):
    settings = {"learner": {"name": name, **quick(name, **options)}, "rollout": {"envs": 8, "length": 8, "batches": 5}}
    run = train(settings, env=env, stop={"steps": 1600})
    assert run.summary["steps"] >= 1600
    assert least is None or values_of(run, "q")[-1] > least


def test_a_checkpoint_without_a_range_takes_it_from_the_whole_replay_buffer():
    class Jackpot(probes.Single):
        """Only the first episode pays."""

        prize = 50.0

        def play(self, action):
            paid, self.prize = self.prize, 0.0
            return paid, True, False

    learner = trained(rollout_spec_of(Jackpot), "dqn", 2, **quick("dqn"))
    batch, state, (trainer,) = list(played(learner, 2))[-1], learner.state(), learner.trainers
    del state["trainers"][0]["value_range.0"]
    trainer.value_range.restart()
    learner.restore(state)
    learner.learn(batch)
    assert trainer.value_range.bounds == (0, 50)
    assert 0 < value_estimate(learner, batch) < 50


@pytest.mark.parametrize(("early_share", "value"), [(0, 0), (0.5, 0.5)])
def test_a_learner_that_is_alone_still_learns_from_its_first_steps(early_share, value):
    class Fading(probes.Single):
        """Only a copy's first 300 episodes pay."""

        episodes = 0

        def play(self, action):
            self.episodes += 1
            return float(self.episodes <= 300), True, False

    options = quick("dqn", replay_size=2000, early_share=early_share)
    learner = trained(rollout_spec_of(Fading, envs=8, length=16), "dqn", 80, **options)
    assert value_estimate(learner, next(played(learner, 1))) == pytest.approx(value, abs=0.2)


def test_against_other_agents_the_first_steps_are_not_kept():
    learner = trained(rollout_spec_of(probes.BiasedRps), "dqn", 0)
    assert list(learner.stores()) == ["0.replay"]


@pytest.mark.parametrize(("features", "positions"), [(1, 1_000_000), (100, 580_000), (10_000, 100_000)])
def test_an_automatic_replay_buffer_holds_a_million_positions_if_they_are_small(features, positions):
    class Wide(probes.Endless):
        observation_space = spaces.Box(-1, 1, (features,), np.float32)

    (trainer,) = trained(rollout_spec_of(Wide), "ddpg", 0).trainers
    assert trainer.replay_buffer.capacity == pytest.approx(positions, rel=0.05)


@given(st.integers(0, 2**32), st.integers(1, 6), st.floats(0, 0.99))
def test_the_range_holds_the_values_of_any_markov_chain(seed, states, gamma):
    rng = np.random.default_rng(seed)
    reward, discount = rng.normal(size=states), gamma * (rng.random(states) < 0.7)
    values = np.linalg.solve(np.eye(states) - discount[:, None] * rng.dirichlet(np.ones(states), states), reward)
    allowed = ValueRange()
    allowed.include(reward, discount)
    assert allowed.bounds[0] - 1e-9 <= values.min() <= values.max() <= allowed.bounds[1] + 1e-9


def test_a_game_that_pays_only_at_its_end_has_a_tight_range_without_a_discount():
    allowed = ValueRange()
    allowed.include(np.float32([0, 1, -1]), np.float32([1, 0, 0]))
    assert allowed.bounds == (-1, 1)
    assert not any(allowed.has_diverged(value, *allowed.bounds) for value in [20, -20] * 200)
    assert allowed.has_diverged(1e4, *allowed.bounds)
