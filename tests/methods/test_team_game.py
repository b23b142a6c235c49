"""On a cyclic game between teams, a method whose strategy is a mixture is hard to exploit with any team learner."""

import pytest
from harness import EXAMPLES, train

import sparring
from examples import duos


def test_uniform_play_loses_two_thirds_on_each_side():
    assert duos.nash_conv(sparring.load("random", env=duos.Duos)) == pytest.approx(4 / 3)


@pytest.mark.full
@pytest.mark.parametrize("learner", ["mappo", "qmix"])
@pytest.mark.parametrize("method", ["psro", "fsp", {"name": "league", "solver": "nash"}], ids=str)
def test_it_halves_the_nash_conv_of_uniform_play(method, learner):
    run = train(EXAMPLES / "duos.yaml", method=method, learner=learner)
    assert duos.nash_conv(run.strategy()) <= 2 / 3
