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
from sparring.policies.torch_view import Rows


@dataclass(frozen=True)
class Decisions:
    """One agent's decisions follow one another in order. Equal observations may share one row.

    Where the rows are laid out in order, an agent's consecutive observations are neighbours instead.
    """

    rows: Rows
    seen: Ints  # [decision]: the row that it was made on
    following: Ints  # [decision]: the row that came next, or -1 if the agent's episode terminated
    chained: Bools  # [decision]: the next decision here was made on `following`
    action: Floats  # [decision, size]
    log_prob: Floats  # [decision]
    version: Ints  # [decision]
    reward: Floats  # [decision]
    #: [decision]: false where an empty slot only carries its team's value on. Nothing was chosen there.
    real: Bools
    #: [row, feature]: what a central critic sees, if it was asked for.
    states: Floats | None = None

    def __len__(self) -> int:
        return len(self.seen)

    def ages(self) -> Ints:
        """[decision]: how many come before it in its chain."""
        each = np.arange(len(self))
        return each - np.maximum.accumulate(np.where(np.roll(self.chained, 1), 0, each))


def decisions(
    trajectory: Trajectory, policy: str, *sides: Sequence[int], memory: int | None = None, central: bool = False
) -> Decisions:
    """The decisions that `policy` made in some slots, whose agents are alike. The arrays are copies.

    Each side lists one network's slots by seat. With a `memory` size, even 0, each row belongs to one agent,
    whose seat and memory it holds, and the rows are laid out in order. That is needed for `central` states.
    """
    frames, spec, credit = trajectory.frames, trajectory.spec, trajectory.credit()
    slots, number = np.concatenate(sides), spec.group_of(sides[0][0])
    group = spec.groups[number]
    mine = credit.deciding & (trajectory.policy == trajectory.policies.index(policy))
    links = _link(mine, *credit, frames.ended, frames.aborted, trajectory.owed, slots)
    has_blanks = credit.deciding is not frames.acting
    keys = 0 if has_blanks or memory is not None else spec.keys
    layout = _assign_rows(links, frames.key.reshape(-1), keys) if memory is None else _in_order(links)
    seen, following, places, is_final = layout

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
    if memory is None and not keys and (distinct := distinct_rows(observations, masks)):
        firsts, kinds = distinct
        observations, masks = observations[firsts], masks[firsts]
        seen, following = kinds[seen], np.where(following < 0, -1, kinds[following])

    rows = Rows(observations, masks, np.zeros(len(masks), np.int64), np.zeros((len(masks), memory or 0), np.float32))
    if memory is not None:
        seat_of = np.zeros(len(spec.agents), np.int64)
        seat_of[slots] = np.concatenate([np.arange(len(side)) for side in sides])
        rows.seat[:] = seat_of[places % len(spec.agents)]
        kept = (
            trajectory.memory[np.unravel_index(links.place, trajectory.policy.shape)][..., :memory]
            * real[:, None, None]
        )
        rows.memory[following[following >= 0]] = kept[following >= 0, 1]
        rows.memory[seen] = kept[:, 0]
    states = trajectory.states(places, is_final) if central else None
    log_prob, version = trajectory.log_prob.take(links.place), trajectory.version.take(links.place)
    return Decisions(rows, seen, following, links.chained, action, log_prob, version, links.reward, real, states)


def _in_order(links: _Links) -> tuple[Ints, Ints, Ints, Bools]:
    """As `_assign_rows`, with the observation that ends a chain placed right after it."""
    has_tail = ~links.chained & (links.next_place >= 0)
    seen = np.arange(len(has_tail)) + np.cumsum(has_tail) - has_tail
    places = np.zeros(len(seen) + np.count_nonzero(has_tail), np.int64)
    is_final = np.zeros(len(places), bool)
    tails = seen[has_tail] + 1
    places[seen], places[tails], is_final[tails] = links.place, links.next_place[has_tail], links.cut[has_tail]
    return seen, np.where(links.next_place >= 0, seen + 1, -1), places, is_final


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
