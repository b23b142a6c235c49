"""The defaults that keep a policy which meets itself from settling into one line of play."""

import probes
import pytest

import sparring

TURNS = {"name": "openspiel/kuhn_poker", "compile": False}


def breadth(env, method, **settings):
    with sparring.start(env=env, method=method, runtime="inline", quiet=True, **settings) as run:
        return run.config["learner"]["entropy"], run.config["model"]["activation"]


@pytest.mark.parametrize("method", ["self_play", "league"])
def test_in_a_game_of_turns_it_explores_unless_the_user_says_otherwise(method):
    assert breadth(TURNS, method) == (0.25, "relu")
    assert breadth(TURNS, method, learner={"entropy": 0.03}) == (0.03, "relu")
    assert breadth(TURNS, method, model={"activation": "tanh"}) == (0.25, "tanh")


@pytest.mark.parametrize(
    ("env", "method"), [(TURNS, "joint"), (probes.BiasedRps, "self_play"), (probes.BiasedRps, "league")]
)
def test_other_methods_and_simultaneous_games_keep_the_usual_defaults(env, method):
    assert breadth(env, method) == (0.01, "tanh")
