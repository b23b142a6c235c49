import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparring.population.progress import Results, exact_diagnosis, performance_rating


def transitive(*strengths, error=0.01):
    """The results of random play, whose strength is 0, and of strategies whose margins are these differences."""
    strengths = np.array([0, *strengths], float)
    return Results(strengths[:, None] - strengths, error * (1 - np.eye(len(strengths))))


def diagnosis(results):
    return results.diagnosis([100 * number for number in range(1, len(results.margins))])


def test_the_newest_is_best_unless_an_interval_shows_another_to_be_better():
    assert transitive(0.2, 0.5, 0.3).best(yardsticks=1) == 2
    assert transitive(0.2, 0.5, 0.3, error=0.1).best(yardsticks=1) == 3
    assert transitive(-0.2, -0.1).best(yardsticks=1) == 2


def test_the_best_has_the_best_worst_result_and_not_the_best_mean():
    results = transitive(0.1, 0.2, 0.9)
    results.margins[3, 1], results.margins[1, 3] = -0.8, 0.8
    assert results.margins[3].mean() > results.margins[1].mean() - 0.1
    assert results.best(yardsticks=1) == 1


@pytest.mark.parametrize(
    ("strengths", "found"),
    [
        ((0.1, 0.2, 0.3, 0.4, 0.5, 0.6), None),
        ((0.1, 0.4, 0.6, 0.6, 0.6, 0.6), "stalled"),
        ((0.6, 0.6, 0.6), None),
        ((0.3, 0.5, 0.6, 0.1), "collapsed"),
    ],
)
def test_a_run_is_diagnosed_by_its_results(strengths, found):
    assert diagnosis(transitive(*strengths)) == found


def test_noise_is_no_diagnosis():
    assert diagnosis(transitive(0.1, 0.4, 0.6, 0.6, 0.6, 0.2, error=0.2)) is None


def test_losing_to_a_strategy_that_had_been_overcome_is_a_cycle():
    results = transitive(0.4, 0.5, 0.6)
    results.margins[3, 1], results.margins[1, 3] = -0.2, 0.2
    assert diagnosis(results) == "cycling"


@pytest.mark.parametrize(
    ("curve", "found"),
    [
        (lambda steps: 1 / steps, None),
        (lambda steps: np.maximum(1 / steps, 0.3), "stalled"),
        (lambda steps: np.maximum(1 / steps**3, 0.01), None),
        (lambda steps: np.where(steps < 30, 1 / steps, 0.9), "collapsed"),
    ],
)
def test_a_curve_of_nash_conv_is_diagnosed(curve, found):
    steps = np.arange(1.0, 40)
    assert exact_diagnosis(steps, curve(steps)) == found


@given(st.floats(-500, 500), st.lists(st.floats(-500, 500), min_size=1, max_size=5))
def test_the_rating_is_the_one_that_expects_the_scores(rating, opponents):
    opponents = np.array(opponents)
    scores = 1 / (1 + 10 ** ((opponents - rating) / 400))
    assert performance_rating(scores, np.full(len(scores), 1e9), opponents) == pytest.approx(rating, abs=0.01)


def test_winning_every_game_has_a_finite_rating_that_grows_with_the_games():
    few, many = (performance_rating(np.ones(1), np.array([games]), np.zeros(1)) for games in (10, 1000))
    assert 400 < few < many < 1500
