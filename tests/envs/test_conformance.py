"""Every adapter, on generated spaces and turn orders, is compared with a simple loop over the original game."""

import functools

import apis
import numpy as np
import pytest
from generated import ACTION_SPACES, OBSERVATION_SPACES
from harness import new_policy, rollout_spec_of, seated
from hypothesis import given
from hypothesis import strategies as st

import sparring
from sparring.envs.adapters.serial_vector import small_seed
from sparring.experience.decisions import decisions
from sparring.experience.trajectory import FIRST
from sparring.ops.seeding import named_seed, seeds_of


@st.composite
def plans(draw, api):
    names = [f"agent_{number}" for number in range(draw(st.integers(1, 3)))] if api.multi_agent else ["agent"]
    kinds = st.just(api.only) if hasattr(api, "only") else st.builds(sparring.Spaces, OBSERVATION_SPACES, ACTION_SPACES)
    pool = draw(st.lists(kinds, min_size=1, max_size=1 if hasattr(api, "alike") else 2))
    length, lives = draw(st.integers(1, 5)), {}
    for number, name in enumerate(names):
        first = draw(st.integers(0, length)) if number and api.joins else 0
        lives[name] = range(first, draw(st.integers(min(first + 1, length), length)) if number and api.dies else length)
    subsets = st.lists(st.sampled_from(names), min_size=1, max_size=1 if api.moves == "one" else None, unique=True)
    movers = [names if api.moves == "all" else draw(subsets) for _ in range(length)]
    return apis.Plan({name: draw(st.sampled_from(pool)) for name in names}, lives, movers, draw(st.booleans()))


def collected(rollout_spec, batches):
    """Return each agent's decisions in copy 0, and the actions that it took there."""
    spec, recorded, actions = rollout_spec.source.spec, {}, {}
    runner = seated(
        rollout_spec, {team.name: new_policy(team, spread=0.3, per_key=False) for team in rollout_spec.teams}
    )
    for _ in range(batches):
        trajectory, _ = runner.collect({})
        is_copy_0 = np.arange(rollout_spec.envs)[:, None] == 0
        for team in rollout_spec.teams:
            for agent, slot, kind in zip(team.agents, team.slots, team.seats, strict=True):
                group = spec.group_of(slot)
                rows = trajectory.action[group][FIRST:-1, 0, slot - spec.groups[group].slots.start]
                actions.setdefault(agent, []).extend(
                    map(kind.actions.decode, rows[trajectory.frames.acting[FIRST:-1, 0, slot]])
                )
                only_copy_0 = type(trajectory)(
                    **vars(trajectory) | {"policy": np.where(is_copy_0, trajectory.policy, -1)}
                )
                batch = decisions(only_copy_0, team.name, [slot])
                observations = [*batch.rows.observations.astype(np.float32).tolist(), None]
                steps = zip(batch.obs_index, batch.reward.tolist(), batch.next_obs_index, strict=True)
                recorded.setdefault(agent, []).extend(
                    (observations[row], batch.rows.masks[row].tolist(), reward, observations[next_row])
                    for row, reward, next_row in steps
                )
    runner.close()
    return recorded, actions


@pytest.mark.parametrize("api", apis.APIS, ids=lambda api: api.__name__)
@given(data=st.data(), length=st.integers(1, 7))
@pytest.mark.full_after(4)
def test_the_trajectory_is_what_a_simple_loop_sees(api, data, length):
    plan = data.draw(plans(api))
    rollout_spec = rollout_spec_of(functools.partial(getattr(api, "make", api), plan), envs=2, length=length)
    assert rollout_spec.source.api == api.name
    recorded, actions = collected(rollout_spec, batches=-(-3 * (len(plan.movers) + 1) // length))

    log, env = apis.DecisionLog(plan, actions), api(plan)
    seed = small_seed(seeds_of(named_seed(0, "chance"), range(1))[0])
    for episode in range(3):
        env.episode(None if episode else seed, log)
    assert any(log.decisions.values())
    for agent in plan.spaces:
        assert recorded.get(agent, [])[: len(log.decisions[agent])] == log.decisions[agent]
        assert bool(recorded.get(agent)) == bool(log.decisions[agent])
