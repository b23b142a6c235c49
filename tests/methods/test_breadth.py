"""The defaults that keep a policy that mostly plays itself from settling into one line of play."""

import probes
import pytest

import sparring

TURNS = {"name": "openspiel/kuhn_poker", "compile": False}


def exploration_settings(env, method, **settings):
    with sparring.start(env=env, method=method, runtime="inline", quiet=True, **settings) as run:
        return run.config["learner"]["entropy"], run.config["model"]["activation"]


@pytest.mark.parametrize("method", ["self_play", "league"])
def test_in_a_turn_based_game_it_explores_unless_the_user_says_otherwise(method):
    falling = {"start": 0.25, "end": 0.03, "steps": None, "shape": "geometric"}
    assert exploration_settings(TURNS, method) == (falling, "relu")
    assert exploration_settings(TURNS, method, learner={"entropy": 0.03}) == (0.03, "relu")
    assert exploration_settings(TURNS, method, model={"activation": "tanh"}) == (falling, "tanh")


@pytest.mark.parametrize(
    ("env", "method"), [(TURNS, "joint"), (probes.BiasedRps, "self_play"), (probes.BiasedRps, "league")]
)
def test_other_methods_and_simultaneous_games_keep_the_usual_defaults(env, method):
    assert exploration_settings(env, method) == (0.01, "tanh")
