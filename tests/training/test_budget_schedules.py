"""A schedule with no `steps` lasts as long as the run's budget, in any unit."""

import probes
import pytest
from harness import train, weights_of

import sparring
from sparring.learners.dqn import DQN
from sparring.learners.ppo import PPO

#: A batch has 100 steps, and 20 episodes.
SETTINGS = {"env": probes.Noise, "rollout": {"envs": 10, "length": 10}, "learner.lr": {"start": 0.01, "end": 0.001}}


def length_of(run, learner=None):
    driver = run._driver
    return driver._configurator.component(learner or next(iter(driver._roster.teams))).options.lr.steps


@pytest.mark.parametrize(
    "stop", [{"steps": 2000}, {"episodes": 400}, {"iterations": 20}, {"steps": 2000, "episodes": 10**6}]
)
def test_its_length_is_the_steps_of_the_nearest_limit(stop):
    run = train(SETTINGS, stop=stop)
    assert length_of(run) == run.summary["steps"] == 2000


def test_it_gives_the_weights_of_a_schedule_that_names_those_steps():
    fitted, written = (train(SETTINGS, stop={"steps": 500}, **more) for more in ({}, {"learner.lr.steps": 500}))
    assert weights_of(fitted.strategy()) == weights_of(written.strategy())
    assert weights_of(fitted.strategy()) != weights_of(
        train(SETTINGS, stop={"steps": 500}, **{"learner.lr": 0.01}).strategy()
    )


@pytest.mark.parametrize(("written", "length"), [({}, 1500), ({"learner.lr.steps": 500}, 500)])
def test_a_longer_budget_extends_it_unless_the_user_wrote_its_length(written, length, capsys):
    first = train(SETTINGS, stop={"steps": 500}, **written)
    assert length_of(sparring.resume(first.path, stop={"steps": 1500})) == length
    assert ("has ended" in capsys.readouterr().err) == bool(written)


@pytest.mark.parametrize("method", ["joint", "fsp"])
def test_a_pause_changes_nothing_under_a_budget_of_episodes(method):
    settings = {"env": "openspiel/kuhn_poker", "stop": {"episodes": 800}, "rollout.batches": 2, "method": method}
    whole = train(SETTINGS, **settings)
    paused = train(SETTINGS, callback=lambda progress: progress.steps < 700, **settings)
    assert paused.summary["steps"] < whole.summary["steps"]
    assert weights_of(sparring.resume(paused.path, quiet=True).strategy()) == weights_of(whole.strategy())


def test_a_speed_is_measured_once_and_recorded():
    run = train(SETTINGS, stop={"seconds": 0.5})
    pace = run.config["pace"]
    assert (run.summary["stopped_by"], pace["seconds"], length_of(run)) == ("seconds", 0.5, pace["steps"])
    longer = sparring.resume(run.path, stop={"seconds": 1.0}, quiet=True)
    assert (longer.config["pace"], length_of(longer)) == (pace, 2 * pace["steps"])


def test_each_learner_of_a_population_gets_its_share():
    run = train(
        SETTINGS,
        method={"name": "pbt", "size": 4, "period": {"steps": 100}, "mutate": {"clip": [0.1, 0.3]}},
        stop={"steps": 800},
    )
    assert length_of(run) == 200


def test_a_response_has_schedules_of_its_own_length_which_grows_with_the_budget():
    settings = {"env": probes.BiasedRps, "method": "fsp", "stop": {"steps": 192_000}, "runtime": "inline"}
    with sparring.start(SETTINGS, quiet=True, **settings) as run:
        assert length_of(run) == 3200
    longer = sparring.resume(run.path, stop={"steps": 4 * 192_000}, callback=lambda progress: False, quiet=True)
    assert length_of(longer) == 6400


def test_exploration_ends_within_a_short_budget_and_lasts_longer_in_a_long_one():
    options = DQN.Options()
    assert [options.for_length(steps).epsilon_steps for steps in (2000, 16_000, 10**5, 10**7)] == [
        5000,
        8000,
        20_000,
        200_000,
    ]
    assert DQN.Options(epsilon_steps=7).for_length(2000).epsilon_steps == 7


def test_a_geometric_schedule_moves_by_equal_factors():
    options = PPO.Options.parse({"lr": {"start": 1, "end": 0.01, "shape": "geometric"}}, "learner").for_length(100)
    assert [options.at(steps).lr for steps in (0, 50, 100, 200)] == pytest.approx([1, 0.1, 0.01, 0.01])
