"""A trajectory as a team's joint steps, for learners that value the team as a whole."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sparring.envs.teams import Team
from sparring.experience.trajectory import FIRST, Trajectory
from sparring.ops.arrays import Array, Bools, Floats


@dataclass(frozen=True)
class Position:
    """Where a team stands, `[time, env]`. An agent with nothing to see has a zero observation."""

    observations: tuple[Array, ...]  # for each seat, [time, env, feature]
    masks: tuple[Bools, ...]  # for each seat, [time, env, choice]
    #: [time, env, feature]: the global state if it was recorded, else the team's observations joined.
    state: Floats


@dataclass(frozen=True)
class JointSteps:
    """Every step of every copy. The team's episode goes on as long as the game does, whoever dies."""

    valid: Bools  # [time, env]: the policy played this team here, and the episode was not lost
    before: Position
    after: Position  # the final one, where the episode ended
    acting: Bools  # [time, env, seat]
    alive: Bools  # [time, env, seat]
    actions: tuple[Floats, ...]  # for each seat, [time, env, size]; zero where it is not acting
    reward: Floats  # [time, env]: the mean over the team's slots
    terminated: Bools  # [time, env]: do not bootstrap from `after`
    ended: Bools  # [time, env]: the next step belongs to another episode


def joint_steps(trajectory: Trajectory, policy: str, team: Team) -> JointSteps:
    spec, slots = trajectory.spec, list(team.slots)
    now, then = trajectory.frames[FIRST:-1], trajectory.frames[FIRST + 1 :]
    places = [(group := spec.group_of(slot), slot - spec.groups[group].slots.start) for slot in slots]

    def by_seat(arrays: tuple[Array, ...], where: Bools, otherwise: float = 0) -> tuple[Array, ...]:
        return tuple(
            np.where(where[..., seat, None], arrays[group][:, :, index], arrays[group].dtype.type(otherwise))
            for seat, (group, index) in enumerate(places)
        )

    def position(observations: tuple[Array, ...], masks: tuple[Bools, ...], state: Floats) -> Position:
        joined = state if state.shape[-1] else np.concatenate(observations, axis=-1, dtype=np.float32)
        return Position(observations, masks, joined)

    acting, cut = now.acting[..., slots], then.truncated[..., slots]
    going_on = then.acting[..., slots] & ~then.ended[..., None] & ~cut
    next_observations = zip(by_seat(then.observation, going_on), by_seat(then.final_observation, cut), strict=True)
    next_masks = zip(by_seat(then.mask, going_on, 1), by_seat(then.final_mask, cut, 1), strict=True)
    return JointSteps(
        valid=(trajectory.policy[FIRST:-1, :, slots[0]] == trajectory.policies.index(policy)) & ~then.aborted,
        before=position(by_seat(now.observation, acting), by_seat(now.mask, acting, 1), now.state.copy()),
        after=position(
            tuple(playing + final for playing, final in next_observations),
            tuple(playing & final for playing, final in next_masks),
            np.where(then.ended[..., None], then.final_state, then.state),
        ),
        acting=acting,
        alive=now.alive[..., slots],
        actions=by_seat(tuple(action[FIRST:-1] for action in trajectory.action), acting),
        reward=then.reward[..., slots].mean(axis=-1),
        terminated=then.ended & ~then.truncated.any(axis=-1),
        ended=then.ended | then.aborted,
    )
