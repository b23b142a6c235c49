"""The view of a trajectory as the positions that a learner's search has played, with what it found in each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparring.envs.teams import Team
from sparring.experience.decisions import ObsIndices
from sparring.experience.trajectory import FIRST, Trajectory
from sparring.ops.arrays import Floats
from sparring.policies.network import Network
from sparring.policies.torch_view import ObsBatch


@dataclass(frozen=True)
class SearchTargets:
    rows: ObsBatch
    policy: Floats  # [position, action]
    value: Floats  # [position]

    def __len__(self) -> int:
        return len(self.value)

    def observed(self) -> list[ObsIndices]:
        indices = np.arange(len(self))[:, None]
        return [ObsIndices(self.rows, indices, np.full_like(indices, -1))]


def search_targets(
    trajectory: Trajectory, policy: str, network: Network, sides: Sequence[Team], td_lambda: float
) -> SearchTargets:
    """A value's target mixes the search's value with the team's rewards and the target of the agent's next decision.

    It is the search's value alone if what followed is not in this batch, or was not played as the search assumed.
    """
    frames, steps = trajectory.frames, slice(FIRST, -1)
    slots = np.array([team.slots[seat] for team in sides for seat in network.seats])
    rewards = np.stack(
        [frames.reward[..., list(team.slots)].mean(axis=-1) for team in sides for _ in network.seats], -1
    )
    found = trajectory.features[steps][:, :, slots]  # [time, env, agent, feature]
    acted = frames.acting[steps][..., slots] & ~frames.skipped[FIRST + 1 :, :, None]
    searched = acted & (trajectory.policy[steps][..., slots] == trajectory.policies.index(policy))
    searched &= ~np.isnan(found[..., -2])

    targets, following = np.zeros(searched.shape, np.float32), np.full(searched.shape[1:], np.nan)
    for time in reversed(range(len(searched))):
        after = FIRST + time + 1
        is_cut = frames.aborted[after] | frames.truncated[after].any(axis=1)
        following[frames.ended[after]], following[is_cut] = 0, np.nan
        following += rewards[after]
        value, weight = found[time, ..., -2], td_lambda * found[time, ..., -1]
        targets[time] = np.where(np.isnan(following), value, value + weight * (following - value))
        following = np.where(searched[time], targets[time], np.where(acted[time], np.nan, following))

    step, env, agent = np.nonzero(searched)
    places = np.ravel_multi_index((FIRST + step, env, slots[agent]), trajectory.policy.shape)
    views = trajectory.observations_and_masks(trajectory.spec.group_of(slots[0]), places, np.zeros(len(places), bool))
    rows = network.rows(*views)._replace(seat=agent % len(network.seats))
    return SearchTargets(rows, found[searched][:, : network.spaces.actions.mask_size], targets[searched])
