"""Tests of `check`, of the quick check before training, and of faults that appear only later."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pettingzoo
import probes
import pytest
from gymnasium import spaces
from harness import PROBES, command, train

import sparring


def faulty(when=3, **fault):
    """Return a `Noise` whose step number `when` has some of its results replaced."""

    class Faulty(probes.Noise):
        steps = 0

        def step(self, action):
            self.steps += 1
            usual = dict(zip(("observation", "reward", "over", "cut", "info"), super().step(action), strict=True))
            return tuple((usual | fault if self.steps == when else usual).values())

    return Faulty


class Forgetful(probes.Counting):
    def step(self, actions):
        observations, *rest = super().step(actions)
        return {"red": observations["red"]}, *rest


class Stranger(probes.Counting):
    def pay(self, actions):
        return {"green": 1}


class Unpaid(probes.Counting):
    def pay(self, actions):
        return {"red": 1}


class Unseeded(probes.Noise):
    def observe(self):
        return probes.ONE * random.SystemRandom().random()


class Pixels(probes.Noise):
    observation_space = spaces.Box(0, 255, (1,), np.uint8)


class Listing(probes.Counting):
    def pay(self, actions):
        return [1, 2]


class Fractional(probes.Noise):
    observation_space = spaces.Discrete(20)


class Stateless(probes.Counting):
    def state(self):
        return [np.nan if self.time == 3 else 0]


def sloppy():
    """An AEC game whose `last` never reports a reward."""
    env = pettingzoo.make("aec", "classic/rps").unwrapped
    env._accumulate_rewards = lambda: None
    return env


ERRORS = [
    (Listing, "the rewards that step gave are [1, 2], but should be a dict keyed by agent"),
    (Fractional, "outside Discrete(20)"),
    (faulty(observation=probes.ONE * np.nan), "agent 'agent', at step 3 of an episode: its observation holds NaN"),
    (faulty(reward=np.inf), "agent 'agent', at step 3 of an episode: its reward is NaN or infinite"),
    (faulty(when=5, reward=np.nan), "agent 'agent', at step 5 of an episode: its reward is NaN"),
    (faulty(reward=[1, 2]), "its reward is [1, 2], but should be one number"),
    (faulty(reward=None), "its reward is None, but should be one number"),
    (faulty(observation=np.ones(2)), "its observation should be a Box(1,), but has shape (2,)"),
    (faulty(observation="text"), "its observation should be a Box(1,), but has shape () and type <U4"),
    (faulty(info={"action_mask": [0, 0]}), "its action mask allows nothing"),
    (faulty(info={"action_mask": [1]}), "its action mask has 1 entries, but Discrete(2) needs 2"),
    (Forgetful, "agent 'blue', at step 1 of an episode: its observation is missing"),
    (Stranger, "named an agent 'green'"),
]


@pytest.mark.parametrize(("env", "message"), ERRORS)
def test_what_cannot_work_is_reported_and_refused_before_anything_is_written(env, message):
    report = sparring.check(env)
    assert not report["ok"]
    assert message in report["errors"][0]
    with pytest.raises(sparring.EnvError, match=re.escape(message)):
        sparring.start(env=env)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("env", "message", "quick"),
    [
        (faulty(observation=probes.ONE * 101), "holds 101, which is outside its space", True),
        (faulty(observation=np.ones((1, 1), np.float32)), "has shape (1, 1), but its space says (1,)", True),
        (faulty(reward=1e6), "Scale rewards", True),
        (Pixels, "has type float32, but its space says uint8", True),
        (Unpaid, "agent 'blue' is missing from a step's rewards", True),
        (Unseeded, "the seed has no effect: two resets with one seed", True),
        (probes.Counting, "the seed has no effect: three seeds", False),
        (Stateless, "the global state should be 1 finite numbers", False),
        (sloppy, "but `rewards` gave it", True),
        (probes.Endless, "an episode never ended in 10,000 steps", False),
        (probes.Joining, "agent 'agent_2' is declared, but never had to act", False),
    ],
)
@pytest.mark.full_after(4)
def test_what_may_mislead_is_a_warning(env, message, quick, capsys):
    report = sparring.check(env)
    assert report["ok"]
    assert any(message in warning for warning in report["warnings"])
    assert train(env=env, rollout={"envs": 1, "length": 8}, stop={"iterations": 1}, quiet=False).summary["steps"] == 8
    assert (message in capsys.readouterr().err) == quick


@pytest.mark.parametrize("env", [probes.Noise, "gymnasium/CartPole-v1", "openspiel/kuhn_poker"])
def test_a_correct_environment_has_no_findings(env):
    report = sparring.check(env)
    assert (report["errors"], report["warnings"]) == ([], [])
    assert report["episodes"] > 10


class Guess:
    """Rules without chance: the one player wins by choosing action 1."""

    num_players, num_actions, move = 1, 2, None

    def current_player(self):
        return 0

    def legal_actions(self):
        return [0, 1]

    def apply_action(self, action):
        self.move = action

    def observation(self, player):
        return [1.0]

    def is_terminal(self):
        return self.move is not None

    def returns(self):
        return [float(self.move)]


@pytest.mark.parametrize("env", [Guess, "openspiel/matrix_rps"])
def test_a_game_that_is_given_no_seed_is_not_told_to_use_it(env):
    report = sparring.check(env)
    assert (report["errors"], report["warnings"]) == ([], [])


@pytest.mark.full
def test_the_command_prints_the_api_teams_and_speed():
    good = command("check", f"{PROBES}:Endless", "env.limit=5", "teams.solo.agents=agent")
    assert good.returncode == 0
    assert all(part in good.stdout for part in ("Gymnasium", "team solo", "steps/s"))
    Path("bad.py").write_text(
        f"{PROBES.read_text()}\nclass Bad(Noise):\n    def play(self, action):\n        return 1 / 0\n"
    )
    bad = command("check", "bad.py:Bad", "--json")
    assert bad.returncode == 2
    assert "return 1 / 0" in json.loads(bad.stdout)["errors"][0]


def test_a_nan_during_training_stops_the_run_and_leaves_the_last_checkpoint():
    with pytest.raises(sparring.EnvError, match="agent 'agent', at step 3 of an episode: its observation holds NaN"):
        train(env=faulty(when=203, observation=probes.ONE * np.nan), checkpoint={"seconds": 0}, out="run")
    assert sparring.open("run").summary["steps"] == 3 * 1024
    assert sparring.resume("run", env=faulty(when=0), stop={"iterations": 4}, quiet=True).summary["steps"] == 4 * 1024


@pytest.mark.parametrize(
    "space", [spaces.Text(5), spaces.Sequence(spaces.Discrete(2)), spaces.Graph(probes.UNIT, None)]
)
@pytest.mark.parametrize("kind", ["observation_space", "action_space"])
def test_a_space_that_cannot_be_supported_is_refused_by_name(kind, space):
    with pytest.raises(sparring.EnvError, match=rf"\['chat'\] is a {type(space).__name__}, which is not supported"):
        sparring.check(type("Odd", (probes.Noise,), {kind: spaces.Dict(chat=space)}))
