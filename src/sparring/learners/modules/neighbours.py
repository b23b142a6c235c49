"""The mean rewards of an agent's neighbours, and of its whole team, over each of its decisions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from sparring.envs.teams import Team
from sparring.errors import ConfigError
from sparring.experience.links import link
from sparring.experience.trajectory import FIRST, Trajectory
from sparring.learners.contract import Experience, LearnerContext
from sparring.ops.arrays import Floats, Ints
from sparring.ops.devices import to_host
from sparring.options import Options, option


class NeighbourOptions(Options):
    position: tuple[int, ...] = option(
        (), "The features that say where an agent is. With none, all living teammates are neighbours.", fixed=True
    )
    position_in: Literal["observation", "state"] = option(
        "observation", "Whether `position` indexes an agent's flat observation, or its part of the state.", fixed=True
    )
    radius: float | None = option(None, "How near a neighbour is, in the units of `position`.", fixed=True, gt=0)


def check_positions(options: NeighbourOptions, context: LearnerContext) -> None:
    if bool(options.position) != bool(options.radius):
        raise ConfigError("'learner.position' and 'learner.radius' go together. Give both, or neither.")
    if not options.position:
        return
    spec, width = context.spec, min(seat.observations.size for seat in context.team.seats)
    if options.position_in == "state":
        width, rest = divmod(spec.state_size, len(spec.agents))
        if rest or not width:
            raise ConfigError(
                f"'learner.position_in' is state, but a global state of {spec.state_size} numbers does not have an "
                f"equal part for each of {len(spec.agents)} agents. Use learner.position_in=observation."
            )
    if not all(0 <= feature < width for feature in options.position):
        raise ConfigError(
            f"'learner.position' is {list(options.position)}, but the features of an agent's {options.position_in} "
            f"in team '{context.team.name}' are numbered 0 to {width - 1}."
        )


def shared_rewards(
    experience: Experience, slots: Ints, teams: Sequence[Team], options: NeighbourOptions
) -> tuple[Floats, Floats]:
    """For each decision in `slots`, the mean reward of its agent's neighbours, or 0 without any, and that of its team.

    Both are summed over the steps until its next decision. A batch does not record what others earned before it began.
    """
    trajectory = experience.trajectory
    frames, credit = trajectory.frames, trajectory.credit()
    positions = _positions(trajectory, options) if options.position else None
    nearby, overall = np.zeros((2, *frames.reward.shape), np.float32)
    for team in (list(team.slots) for team in teams):
        reward = credit.reward[FIRST + 1 :, :, team]
        present = frames.alive[FIRST:-1, :, team] | (frames.reward[FIRST + 1 :, :, team] != 0)
        earned = reward * present
        total, count = earned.sum(axis=-1, keepdims=True), present.sum(axis=-1, keepdims=True)
        overall[FIRST + 1 :, :, team] = total / np.maximum(count, 1)
        if positions is None:
            nearby[FIRST + 1 :, :, team] = (total - earned) / np.maximum(count - present, 1)
            continue
        # One step is taken at a time, since a crowd's pairs would take too much memory.
        for step, points in enumerate(positions[FIRST:-1, :, team]):
            distance = np.linalg.norm(points[:, :, None] - points[:, None], axis=-1)  # [env, agent, other]
            near = (distance < options.radius) & present[step, :, None] & ~np.eye(len(team), dtype=bool)
            nearby[FIRST + 1 + step][:, team] = (near * earned[step, :, None]).sum(-1) / np.maximum(near.sum(-1), 1)
    without_pending = replace(trajectory, pending_reward=np.zeros_like(trajectory.pending_reward))
    nearby_links, overall_links = (
        link(without_pending, credit._replace(reward=mean), experience.policy, slots) for mean in (nearby, overall)
    )
    return nearby_links.reward, overall_links.reward


def _positions(trajectory: Trajectory, options: NeighbourOptions) -> Floats:
    """`[time, env, agent, axis]`. An agent that is waiting is where it last saw itself, or else at NaN."""
    frames, spec, features = trajectory.frames, trajectory.spec, list(options.position)
    if options.position_in == "state":
        declared_order = [list(spec.spaces).index(agent) for agent in spec.agents]
        return to_host(frames.state.reshape(*frames.alive.shape, -1)[..., features][:, :, declared_order])
    positions = np.full((*frames.alive.shape, len(features)), np.nan, np.float32)
    for group, observations in zip(spec.groups, frames.observation, strict=True):
        # Another team's observations may be shorter.
        if max(features) < observations.shape[-1]:
            positions[:, :, group.slots] = to_host(observations[..., features])
    positions[~frames.acting] = np.nan
    for time in range(FIRST, len(positions)):
        waits = ~frames.acting[time] & ~(frames.ended[time] | frames.aborted[time])[:, None]
        positions[time][waits] = positions[time - 1][waits]
    return positions
