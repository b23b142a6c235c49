"""Linking each decision to its outcome: its reward, and the observation that followed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparring.experience.trajectory import Credit, Trajectory
from sparring.ops.arrays import Bools, Floats, Ints
from sparring.ops.jit import inner_kernel


class Links(NamedTuple):
    """The outcomes of decisions. Each array is `[decision]`, and a place is a flat index into `[time, env, agent]`."""

    place: Ints
    next_place: Ints  # -1 where the agent's episode terminated
    truncated: Bools  # a time limit ended the episode, so `next_place` is in the final observations
    continues: Bools  # the next decision here was made at `next_place`
    reward: Floats


def link(trajectory: Trajectory, credit: Credit, policy: str, slots: Ints) -> Links:
    """Link the decisions of `policy` whose outcomes are known, ordered by copy, then by slot, then by time."""
    selected = credit.deciding & (trajectory.policy == trajectory.policies.index(policy))
    if trajectory.withheld is not None:
        selected &= ~trajectory.withheld
    frames = trajectory.frames
    capacity = selected.shape[0] * selected.shape[1] * len(slots)
    columns = [np.zeros(capacity, kind) for kind in (np.int64, np.int64, bool, bool, np.float32)]
    count = _link(selected, *credit, frames.ended, frames.aborted, trajectory.pending_reward, slots, *columns)
    return Links._make(column[:count] for column in columns)


def ages(continues: Bools) -> Ints:
    """Count the entries before each one in its chain. `continues[i]` joins `i` to `i + 1`, and ends with False."""
    index = np.arange(len(continues))
    return index - np.maximum.accumulate(np.where(np.roll(continues, 1), 0, index))


def in_order(links: Links) -> tuple[Ints, Ints, Ints, Bools]:
    """Give each observation a row, with the observation that ends a chain right after the chain.

    The results are each decision's row and the row that followed it, and each row's place and whether it is final.
    """
    has_tail = ~links.continues & (links.next_place >= 0)
    obs_index = np.arange(len(has_tail)) + np.cumsum(has_tail) - has_tail
    places = np.zeros(len(obs_index) + np.count_nonzero(has_tail), np.int64)
    is_final = np.zeros(len(places), bool)
    tails = obs_index[has_tail] + 1
    places[obs_index] = links.place
    places[tails], is_final[tails] = links.next_place[has_tail], links.truncated[has_tail]
    return obs_index, np.where(links.next_place >= 0, obs_index + 1, -1), places, is_final


@inner_kernel
def _link(
    selected: Bools,
    reward: Floats,
    acting: Bools,
    terminated: Bools,
    truncated: Bools,
    ended: Bools,
    aborted: Bools,
    pending_reward: Floats,
    slots: Ints,
    places: Ints,
    next_places: Ints,
    ends_truncated: Bools,
    continues: Bools,
    rewards: Floats,
) -> int:
    times, envs, agents = acting.shape
    count = 0
    for env in range(envs):
        for slot in slots:
            open_place = env * agents + slot if selected[0, env, slot] else -1
            earned = pending_reward[env, slot]
            for time in range(1, times):
                place = (time * envs + env) * agents + slot
                earned += reward[time, env, slot]
                is_truncated = truncated[time, env, slot]
                is_over = (terminated[time, env, slot] | ended[time, env]) & ~is_truncated
                if open_place >= 0 and (is_truncated | is_over | acting[time, env, slot]) and not aborted[time, env]:
                    if count > 0:
                        continues[count - 1] = next_places[count - 1] == open_place and not ends_truncated[count - 1]
                    places[count], rewards[count], ends_truncated[count] = open_place, earned, is_truncated
                    next_places[count] = -1 if is_over else place
                    count += 1
                if is_truncated | is_over | acting[time, env, slot] | aborted[time, env]:
                    open_place, earned = place if selected[time, env, slot] else -1, np.float32(0)
    return count
