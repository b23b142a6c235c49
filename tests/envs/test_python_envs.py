import re

import gymnasium
import numpy as np
import probes
import pytest
from generated import ACTION_SPACES, OBSERVATION_SPACES, flat
from harness import arena_of, new_policy, seated, train, values_of
from hypothesis import given

import sparring
from sparring.experience.decisions import decisions


@given(OBSERVATION_SPACES, ACTION_SPACES)
def test_the_trajectory_holds_what_the_environment_saw_and_gave(observations, actions):
    played = []

    class Recording(probes.Single):
        observation_space, action_space = observations, actions

        def observe(self):
            self.shown = observations.sample()
            return self.shown

        def play(self, action):
            assert actions.contains(action)
            played.append((flat(observations, self.shown), flat(actions, action), len(played)))
            return played[-1][2], self.time == 3, False

    observations.seed(0)
    arena = arena_of(Recording, envs=1, length=7)
    trajectory, _ = seated(arena, {"agent": new_policy(arena.teams[0], spread=0.3)}).collect({})
    batch, codec = decisions(trajectory, "agent", [0]), arena.teams[0].seats[0].actions
    seen, taken, rewards = zip(*played, strict=True)
    np.testing.assert_allclose(batch.observations[batch.seen], seen, rtol=1e-6)
    np.testing.assert_array_equal([flat(actions, codec.decode(row)) for row in batch.action], taken)
    assert batch.reward.tolist() == list(rewards)


@pytest.mark.parametrize(
    ("env", "teams"),
    [
        ("gymnasium/CartPole-v1", {"agent": ["agent"]}),
        ("gymnasium/Pendulum", {"agent": ["agent"]}),
        ("gymnasium/Blackjack-v1", {"agent": ["agent"]}),
        ("pettingzoo/classic/rps", {"player_0": ["player_0"], "player_1": ["player_1"]}),
        ("pettingzoo/mpe/simple_speaker_listener", {"team": ["speaker_0", "listener_0"]}),
        (
            {"name": "pettingzoo/mpe/simple_adversary", "continuous_actions": True},
            {"adversary": ["adversary_0"], "agent": ["agent_0", "agent_1"]},
        ),
        ("openspiel/tiny_hanabi", {"player": ["player_0", "player_1"]}),
    ],
)
def test_an_environment_trains_by_name_with_its_declared_teams(env, teams):
    run = train(env=env, rollout={"envs": 2, "length": 16}, stop={"iterations": 2})
    assert {name: team["agents"] for name, team in run.config["teams"].items()} == teams
    assert run.summary["steps"] == 64
    assert len(values_of(run, "value_loss")) >= len(teams)


def test_an_environment_that_only_the_script_registered_reaches_the_workers():
    gymnasium.register("OnlyHere-v0", lambda: gymnasium.make("CartPole-v1").unwrapped, max_episode_steps=3)
    run = train(env="gymnasium/OnlyHere-v0", runtime="process", stop={"iterations": 1})
    assert run.summary["returns"] == {"agent": 3}


def test_numbers_in_info_become_metrics():
    class Scoring(probes.Endless):
        def step(self, action):
            *rest, _ = super().step(action)
            return *rest, {"goals": self.time, "won": True, "note": "text"}

    run = train(env={"name": Scoring, "limit": 4}, score={"metric": "goals"}, stop={"iterations": 1})
    assert (values_of(run, "goals"), values_of(run, "won"), run.summary["score"]) == ([4], [1], 4)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ((probes.ONE * np.nan, 0, {}), "agent 'agent', at step 3 of an episode: its observation holds NaN"),
        ((probes.ONE, np.inf, {}), "agent 'agent', at step 3 of an episode: its reward is not finite"),
        ((probes.ONE, [1, 2], {}), "its reward is [1, 2], but should be one number"),
        ((np.ones(2), 0, {}), "its observation should be a Box(1,), but has shape (2,)"),
        ((probes.ONE, 0, {"action_mask": [0, 0]}), "its action mask allows nothing"),
        ((probes.ONE, 0, {"action_mask": [1]}), "its action mask has 1 entries, but Discrete(2) needs 2"),
    ],
)
def test_a_broken_contract_is_named(result, message):
    class Broken(probes.Endless):
        def step(self, action):
            usual = super().step(action)
            return (*result[:2], False, False, result[2]) if self.time == 3 else usual

    with pytest.raises(sparring.EnvError, match=re.escape(message)):
        train(env=Broken)
