"""PettingZoo's environments, by name."""

import copy
import functools
import importlib.util

import numpy as np
import pettingzoo
import pytest
from harness import train, values_of

import sparring
from sparring.envs.suites.pettingzoo import trimmed

FAMILIES = tuple(f"pettingzoo/{family}/" for family in ("classic", "butterfly", "sisl", "mpe"))
NAMES = [entry["name"] for entry in sparring.list("envs")["envs"] if entry["name"].startswith(FAMILIES)]
QUICK = ("connect_four", "leduc_holdem", "cooperative_pong", "simple_world_comm")
CASES = [pytest.param(name, marks=[] if any(game in name for game in QUICK) else pytest.mark.full) for name in NAMES]
if not importlib.util.find_spec("Box2D"):  # it has no wheel for ARM Linux
    CASES = [case for case in CASES if "multiwalker" not in case.values[0]]


def test_each_family_is_there():
    assert all(any(name.startswith(family) for name in NAMES) for family in FAMILIES)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.full_after(1)
def test_it_trains_and_plays_after_loading(name):
    run = train(env=name, rollout={"envs": 2, "length": 8}, learner={"epochs": 1}, stop={"iterations": 3})
    assert len(values_of(run, "value_loss")) >= 3

    strategy, env = sparring.load(run.path), pettingzoo.make("aec", name.removeprefix("pettingzoo/"))
    env.reset(seed=0)
    players = {agent: strategy.player(agent, seed=0) for agent in env.possible_agents}
    for agent in env.agent_iter(30):
        observation, _, terminated, truncated, info = env.last()
        action = None if terminated or truncated else players[agent].act(observation, legal=info.get("action_mask"))
        assert action is None or env.action_space(agent).contains(action)
        if action is not None and isinstance(observation, dict):
            assert np.asarray(observation["action_mask"])[action]
        env.step(action)
    env.close()


@pytest.mark.parametrize(
    "name", [case for case in CASES if case.values[0].partition("/")[2] in pettingzoo.parallel_registry]
)
def test_a_trimmed_environment_plays_as_the_original_does(name):
    def play(env):
        history = [env.reset(seed=0)[0]]
        for index, agent in enumerate(env.possible_agents):
            env.action_space(agent).seed(index)
        while env.agents and len(history) < 30:
            actions = {agent: env.action_space(agent).sample() for agent in env.agents}
            history.append(copy.deepcopy(env.step(actions)[:4]))
        env.close()
        return history

    make = functools.partial(pettingzoo.make, "parallel", name.partition("/")[2])
    np.testing.assert_equal(play(trimmed(make())), play(make()))
