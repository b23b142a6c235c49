"""A tensor environment plays on the device as it does on the CPU, and the host waits once for each batch."""

import dataclasses
import pickle

import numpy as np
import pytest
import torch
from device_play import assert_same, job_on, played, population, runner_for
from devices import STAND_IN, stand_in  # noqa: F401
from harness import rollout_spec_of
from hypothesis import given
from hypothesis import strategies as st
from tensor_games import TEAMS, Relay

import sparring
from sparring.experience.agent_set import AgentSet
from sparring.experience.decisions import decisions
from sparring.experience.device_rollout import _pick
from sparring.experience.env_runner import CreditSpec
from sparring.experience.joint import joint_steps
from sparring.ops import devices, seeding
from sparring.policies.bot_policy import BotPolicy
from sparring.policies.lineups import Lineups
from sparring.references import Reference

pytestmark = pytest.mark.usefixtures("stand_in")
GRU = {"model": {"name": "gru"}, "size": 2}


def relay(**options):
    return rollout_spec_of(Relay, envs=11, length=4, with_state=True, teams=TEAMS, **options)


def tag():
    return rollout_spec_of("mpe/simple_tag", envs=11, length=4, time_limit=3, with_state=True)


def push(observation, legal):
    return np.ones(1, np.float32)


def doubled(agent, observation, action, reward, info):
    return 2 * reward


def arrays_in(value, name=""):
    if isinstance(value, np.ndarray):
        return {name: value}
    parts = (
        vars(value) if dataclasses.is_dataclass(value) else dict(enumerate(value)) if isinstance(value, tuple) else {}
    )
    return {
        key: array
        for part in parts
        if part != "agent_set"
        for key, array in arrays_in(parts[part], f"{name}.{part}").items()
    }


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=5).filter(any), min_size=1, max_size=4))
def test_the_device_picks_what_the_host_does_even_on_a_threshold(weights):
    cumulative = np.concatenate([np.cumsum(mixture) / sum(mixture) for mixture in weights])
    starts, edges = np.cumsum([0, *map(len, weights)]), np.int64(cumulative * 2**53)
    draws = np.concatenate([[0], edges - 1, edges, edges + 1]).clip(0, 2**53 - 1)
    for mixture in range(len(weights)):
        expected = [seeding.pick(cumulative, *starts[mixture : mixture + 2], draw / 2**53) for draw in draws]
        assert _pick(cumulative, starts, mixture, torch.from_numpy(draws)).tolist() == expected


@pytest.mark.parametrize(
    ("game", "traits"), [(tag, {}), (relay, {"epsilon": 0.1}), pytest.param(relay, GRU, marks=pytest.mark.full)]
)
def test_batches_are_those_of_the_cpu_with_one_wait_each(game, traits, stand_in):  # noqa: F811
    rollout_spec = game()
    policies, lineups = population(rollout_spec.teams, **traits)
    on_cpu = runner_for(rollout_spec, policies, lineups)
    expected = [played(on_cpu) for _ in range(4)]
    with job_on(STAND_IN):
        runner = runner_for(rollout_spec, policies, lineups)
        for batch in expected:
            assert_same(played(runner), batch)
        stand_in.waits.clear()
        assert devices.is_on_device(runner.collect({})[0].frames.observation[0])
    assert len(stand_in.waits) == 1, stand_in.waits
    assert len(np.unique(np.concatenate([batch["episodes.lineup"] for batch in expected]), axis=0)) > 4


@pytest.mark.parametrize("joint", [pytest.param(False, marks=pytest.mark.full), True])
def test_the_views_of_a_trajectory_are_those_of_the_cpu_and_do_not_wait(joint, stand_in):  # noqa: F811
    rollout_spec, views = relay(), {}
    policies, lineups = population(rollout_spec.teams, 1, model={"name": "gru"})
    team = rollout_spec.teams[0]
    agent_set = AgentSet.joint(rollout_spec.source.spec, policies["runner/0"].networks, [team])
    agent_set = dataclasses.replace(agent_set, central=True, sees_others=True)
    for device in ("cpu", STAND_IN):
        with job_on(device):
            runner = runner_for(rollout_spec, policies, lineups, joint_teams=[team] * joint, team_reward=not joint)
            for index in range(4):
                batch, waits = runner.collect({})[0], len(stand_in.waits)
                if joint:
                    view = joint_steps(batch, "runner/0", agent_set, team_reward=False)
                else:
                    view = decisions(batch, "runner/0", team.slots, memory=8, central=True)
                assert len(stand_in.waits) == waits
                assert_same(arrays_in(devices.to_host(view)), views.setdefault(index, arrays_in(view)))


@pytest.mark.parametrize("game", [pytest.param(tag, marks=pytest.mark.full), relay])
def test_a_rollout_resumes_exactly_on_its_device_and_closely_on_the_other(game):
    rollout_spec = game()
    policies, lineups = population(rollout_spec.teams, 1, model={"name": "gru"})

    def second_batch(first_device, second_device):
        with job_on(first_device):
            runner = runner_for(rollout_spec, policies, lineups)
            runner.collect({})
            saved = runner.save()
        assert devices.to_host(saved) is saved
        with job_on(second_device or first_device):
            if second_device:
                runner = runner_for(rollout_spec, policies, lineups, pickle.loads(pickle.dumps(saved)))
            return played(runner)

    expected = second_batch(STAND_IN, None)
    assert_same(second_batch(STAND_IN, STAND_IN), expected, tolerance=0)
    assert_same(second_batch(STAND_IN, "cpu"), expected)
    assert_same(second_batch("cpu", STAND_IN), expected)


@pytest.mark.full
def test_jobs_with_a_bot_or_a_reward_function_go_through_the_host_and_the_next_returns_to_the_device():
    rollout_spec = relay()
    policies, lineups = population(rollout_spec.teams, 1, model={"name": "gru"})
    bot = {"uniform bot": BotPolicy(rollout_spec.teams[1].seats, Reference.of(push))}
    against_bot = Lineups.of([["runner/0", "uniform bot"]])
    shaped = CreditSpec(rewards={"runner/0": Reference.of(doubled)})
    jobs = [({}, lineups, None), (bot, against_bot, None), *[(bot, lineups, None)] * 2, ({}, lineups, None)]
    jobs += [({}, lineups, shaped), ({}, lineups, None)]
    batches, on_device = {}, []
    for device in ("cpu", STAND_IN):
        with job_on(device):
            runner = runner_for(rollout_spec, policies, lineups)
            for index, (more, job_lineups, credit_spec) in enumerate(jobs):
                runner.set_policies(policies | more, job_lineups, credit_spec)
                batch = played(runner)
                assert_same(batch, batches.setdefault(index, batch))
                on_device.append(devices.is_on_device(runner.collect({})[0].log_prob))
    assert on_device[len(jobs) :] == [True, False, False, False, True, False, True]


@pytest.mark.parametrize("device", ["cpu", STAND_IN])
@pytest.mark.parametrize(
    ("fault", "message"),
    [("reward", "reward is NaN"), ("observation", "observation holds NaN"), ("mask", "action mask allows nothing")],
)
def test_a_value_that_would_ruin_training_is_reported_on_either_device(device, fault, message):
    rollout_spec = relay(fault=fault)
    with job_on(device), pytest.raises(sparring.EnvError, match=f"'runner_0', at step 2 of an episode: its {message}"):
        runner_for(rollout_spec, *population(rollout_spec.teams, 1)).collect({})
