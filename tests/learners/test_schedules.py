import numpy as np
import probes
import pytest
from harness import train, values_of, weights_of

import sparring
from sparring.learners.ppo import PPO

SETTINGS = {
    "env": "openspiel/kuhn_poker",
    "rollout": {"envs": 10, "length": 10},
    "learner.lr": {"start": 0.01, "steps": 300},
}


def test_a_rate_moves_in_a_straight_line_and_then_stays():
    options = PPO.Options.parse({"entropy": {"start": 1, "end": 0.2, "steps": 100}}, "learner")
    np.testing.assert_allclose([options.at(steps).entropy for steps in (0, 25, 100, 999)], [1, 0.8, 0.2, 0.2])


def test_a_schedule_counts_its_learners_steps_over_resumes_and_warns_past_its_end(capsys):
    half, whole = (train(SETTINGS, stop={"steps": steps}) for steps in (200, 300))
    assert weights_of(half.strategy()) != weights_of(whole.strategy())
    for steps, warned in ((300, False), (500, True)):
        resumed = sparring.resume(half.path, stop={"steps": steps})
        assert weights_of(resumed.strategy()) == weights_of(whole.strategy())
        assert ("the schedule of learner.lr has ended" in capsys.readouterr().err) == warned


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"lr": {"end": 1}}, "'learner.lr.start' is required"),
        ({"lr": {"start": 1, "shape": "geometric"}}, "needs a start and an end that are above 0"),
        ({"lr": {"start": 1, "steps": 1, "ned": 0}}, "Did you mean 'end'"),
        ({"lr": {"start": 1, "patience": 1, "factor": 2}}, "'learner.lr.factor' is 2"),
        ({"lr": {"start": 0, "steps": 1}}, "should be greater than 0"),
        ({"epochs": {"start": 1, "steps": 1}}, "should be a valid integer"),
    ],
)
def test_a_bad_schedule_is_refused(given, message):
    with pytest.raises(sparring.ConfigError, match=message):
        PPO.Options.parse(given, "learner")


def test_a_teams_own_schedule_is_named_by_its_key(capsys):
    train(
        SETTINGS,
        teams={"player_1": {"learner": {"entropy": {"start": 1, "steps": 1}}}},
        stop={"steps": 200},
        quiet=False,
    )
    assert capsys.readouterr().err.count("the schedule of teams.player_1.learner.entropy has ended") == 1


def test_a_rate_is_lowered_when_the_score_stops_rising_and_remembers_that_over_a_resume():
    class Rising(probes.Endless):
        """The return rises for three batches, and then stays."""

        total = 0

        def play(self, action):
            self.total += 1
            return min(self.total, 30), True, False

    entropy = {"start": 0.8, "end": 0.1, "patience": 200}
    settings = {"env": Rising, "learner.entropy": entropy, "rollout": {"envs": 10, "length": 10}}
    run = train(settings, stop={"iterations": 9})
    assert values_of(run, "learner.entropy") == [0.8] * 6 + [0.4] * 2 + [0.2]
    resumed = sparring.resume(run.path, env=Rising, stop={"iterations": 14}, quiet=True)
    assert values_of(resumed, "learner.entropy")[9:] == [0.2] + [0.1] * 4


def test_a_plateau_replaces_a_recipes_schedule_and_reaches_the_learner():
    settings = {"rollout.envs": 4, "stop.iterations": 1}
    lowered, fixed = (
        train("spread-ppo", learner={"lr": lr}, **settings) for lr in ({"start": 0.1, "patience": 9}, 0.1)
    )
    assert weights_of(lowered.strategy()) == weights_of(fixed.strategy())
