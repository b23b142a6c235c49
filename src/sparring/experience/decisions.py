"""A trajectory as agents' decisions.

A decision's reward is all that came to its agent before that agent's next decision, on whoever's turn it
came. A decision whose outcome is still open is left out, and appears in a later batch.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparring.experience.trajectory import Trajectory
from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.distinct import distinct_rows
from sparring.ops.jit import kernel


@dataclass(frozen=True)
class Decisions:
    """One agent's decisions follow one another in order. Equal observations may share one row."""

    observations: Array  # [row, feature]
    masks: Bools  # [row, choice]
    seen: Ints  # [decision]: the row that it was made on
    following: Ints  # [decision]: the row that came next, or -1 if the agent's episode terminated
    chained: Bools  # [decision]: the next decision here was made on `following`
    action: Floats  # [decision, size]
    log_prob: Floats  # [decision]
    version: Ints  # [decision]
    reward: Floats  # [decision]
    #: [decision]: false where an empty slot only carries its team's value on. Nothing was chosen there.
    real: Bools

    def __len__(self) -> int:
        return len(self.seen)


def decisions(trajectory: Trajectory, policy: str, slots: Sequence[int]) -> Decisions:
    """The decisions that `policy` made in these slots, whose agents are alike. The arrays are copies."""
    frames, spec = trajectory.frames, trajectory.spec
    number = spec.group_of(slots[0])
    group = spec.groups[number]
    credit = trajectory.credit()
    mine = credit.deciding & (trajectory.policy == trajectory.policies.index(policy))
    links = _link(mine, *credit, frames.ended, frames.aborted, trajectory.owed, np.array(slots, np.int64))
    has_blanks = credit.deciding is not frames.acting
    keys = 0 if has_blanks else spec.keys
    seen, following, places, is_final = _assign_rows(links, frames.key.reshape(-1), keys)

    def take(array: Array, at: Ints) -> Array:
        if group.size < len(spec.agents):
            moment, slot = np.divmod(at, len(spec.agents))
            at = moment * group.size + slot - group.slots.start
        return array.reshape(math.prod(array.shape[:3]), array.shape[3]).take(at, axis=0)

    observations, masks = take(frames.observation[number], places), take(frames.mask[number], places)
    if is_final.any():
        observations[is_final] = take(frames.final_observation[number], places[is_final])
        last = take(frames.final_mask[number], places[is_final])
        # An agent that is cut off out of turn may have no legal action to show. Then all of them count.
        masks[is_final] = last | ~group.spaces.actions.has_choice(last)[:, None]
    action, real = take(trajectory.action[number], links.place), np.ones(len(seen), bool)
    if has_blanks:
        blank = ~np.where(is_final, frames.truncated.take(places), frames.acting.take(places))
        real, only_first = ~blank[seen], np.isin(np.arange(masks.shape[1]), group.spaces.actions.head.edges)
        observations[blank], masks[blank], action[~real] = 0, only_first, 0
    if not keys and (distinct := distinct_rows(observations, masks)):
        firsts, kinds = distinct
        observations, masks = observations[firsts], masks[firsts]
        seen, following = kinds[seen], np.where(following < 0, -1, kinds[following])
    return Decisions(
        observations,
        masks,
        seen,
        following,
        links.chained,
        action,
        trajectory.log_prob.take(links.place),
        trajectory.version.take(links.place),
        links.reward,
        real,
    )


class _Links(NamedTuple):
    """For each decision. A place is a flat index into `[time, env, agent]`."""

    place: Ints
    next_place: Ints  # -1 where the agent's episode terminated
    cut: Bools  # `next_place` is in the final observations
    chained: Bools
    reward: Floats


@kernel
def _link(
    mine: Bools,
    reward: Floats,
    acting: Bools,
    terminated: Bools,
    truncated: Bools,
    ended: Bools,
    aborted: Bools,
    owed: Floats,
    slots: Ints,
) -> _Links:
    times, envs, agents = acting.shape
    room = times * envs * len(slots)
    places, next_places, rewards = (np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.float32))
    cut, chained = np.empty(room, np.bool_), np.zeros(room, np.bool_)
    count = 0
    for env in range(envs):
        for slot in slots:
            made = env * agents + slot if mine[0, env, slot] else -1
            earned = owed[env, slot]
            for time in range(1, times):
                place = (time * envs + env) * agents + slot
                earned += reward[time, env, slot]
                is_cut = truncated[time, env, slot]
                is_over = (terminated[time, env, slot] | ended[time, env]) & ~is_cut
                if made >= 0 and (is_cut | is_over | acting[time, env, slot]) and not aborted[time, env]:
                    if count > 0:
                        chained[count - 1] = next_places[count - 1] == made and not cut[count - 1]
                    places[count], rewards[count], cut[count] = made, earned, is_cut
                    next_places[count] = -1 if is_over else place
                    count += 1
                if is_cut | is_over | acting[time, env, slot] | aborted[time, env]:
                    made, earned = place if mine[time, env, slot] else -1, np.float32(0)
    return _Links(places[:count], next_places[:count], cut[:count], chained[:count], rewards[:count])


@kernel
def _assign_rows(links: _Links, key: Ints, keys: int) -> tuple[Ints, Ints, Ints, Bools]:
    """Number the observations. Returns `seen`, `following`, and each row's place and whether it is final."""
    count = len(links.place)
    seen, following = np.empty(count, np.int64), np.empty(count, np.int64)
    places, is_final = np.empty(2 * count, np.int64), np.zeros(2 * count, np.bool_)
    row_of_key = np.full(keys, -1, np.int32)
    rows = 0
    for half in range(2):
        for index in range(count):
            place = links.next_place[index] if half else links.place[index]
            final = half and links.cut[index]
            if place < 0:
                row = -1
            elif half and links.chained[index]:
                row = seen[index + 1]
            elif keys and not final and row_of_key[key[place]] >= 0:
                row = row_of_key[key[place]]
            else:
                row, places[rows], is_final[rows] = rows, place, final
                rows += 1
                if keys and not final:
                    row_of_key[key[place]] = row
            (following if half else seen)[index] = row
    return seen, following, places[:rows], is_final[:rows]
