import ale_py
import cv2
import gymnasium
import numpy as np
import pytest
from conformance import conforms

from sparring.envs.catalog import open_env
from sparring.envs.suites import atari


@pytest.mark.parametrize(
    ("name", "teams", "options"),
    [
        ("atari/pong", {"first": 1, "second": 1}, {}),
        ("atari/pong", {"first": 2, "second": 2}, {"num_players": 4}),
        ("gymnasium/ALE/Pong-v5", {"agent": 1}, {}),
    ],
)
def test_it_conforms(name, teams, options):
    run = conforms(name, teams, "ppo", steps=4, **options)
    assert run.config["model"]["name"] == "cnn"


@pytest.mark.parametrize("name", atari.names())
def test_each_game_runs_to_its_limit(name):
    env = atari.Atari(name, max_cycles=8)
    env.reset(0)
    assert [all(env.step({})[3].values()) for _ in range(2)] == [False, True]


def test_a_step_is_four_of_pettingzoos():
    ours, original, rng = atari.Atari("pong", sticky=0), atari.Atari("pong")._env, np.random.default_rng(0)
    (previous, _), _, scored = ours.reset(0), original.reset(seed=0), 0
    for _ in range(120):
        actions = {agent: rng.integers(6) for agent in ours.agents}
        observations, rewards, *_ = ours.step(actions)
        frames = [original.step(actions) for _ in range(4)]
        for index, agent in enumerate(actions):
            screen = np.maximum(frames[2][0][agent], frames[3][0][agent])
            np.testing.assert_equal(observations[agent][3], cv2.resize(screen, (84, 84), interpolation=cv2.INTER_AREA))
            np.testing.assert_equal(observations[agent][:3], previous[agent][1:4])
            assert (observations[agent][4] == 255 * index).all()
            assert rewards[agent] == sum(frame[1][agent] for frame in frames)
        previous, scored = observations, scored + abs(rewards["first_0"])
    assert scored


@pytest.mark.parametrize("game", ["ALE/Pong-v5", "ALE/Breakout-v5"])
def test_a_single_agent_game_is_preprocessed_as_by_gymnasium(game):
    gymnasium.register_envs(ale_py)
    ours, rng, events = atari.SingleAgentAtari(gymnasium.spec(game)), np.random.default_rng(0), 0
    resized = gymnasium.wrappers.AtariPreprocessing(gymnasium.make(game, frameskip=1))
    original = gymnasium.wrappers.FrameStackObservation(resized, atari.STACK)
    np.testing.assert_equal(ours.reset(seed=0), original.reset(seed=0))
    for action in rng.integers(4, size=400):
        (screens, *results), (expected_screens, *expected) = ours.step(action), original.step(action)
        assert results == expected
        events += results[0] != 0 or results[1]
        if results[1]:
            # When a game ends within a step, Gymnasium's last screen is an earlier one.
            np.testing.assert_equal(screens[:-1], expected_screens[:-1])
            np.testing.assert_equal(ours.reset(), original.reset())
        else:
            np.testing.assert_equal(screens, expected_screens)
    assert events


def test_a_single_agent_game_may_stay_raw():
    specs = [open_env("gymnasium/ALE/Pong", {"preprocess": preprocess}).source.spec for preprocess in (True, False)]
    assert [spec.spaces["agent"].observation.shape for spec in specs] == [(4, 84, 84), (210, 160, 3)]
