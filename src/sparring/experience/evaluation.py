"""What an evaluation records beyond returns: episodes that do not end, and fingerprints of the games played."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from sparring.envs.contract import EnvSpec
from sparring.experience.episodes import CAPPED, TRUNCATED, Episodes, OpenEpisodes
from sparring.experience.openings import OpeningLog
from sparring.experience.trajectory import FIRST, Trajectory
from sparring.ops.arrays import Array, Bools, Floats, Ints

#: With no time limit, an evaluation waits this many steps for an episode to end: a greedy policy can loop for ever.
SAFETY_CAP = 100_000
#: After one episode has been capped, the others get this many steps, or twice the longest that did end.
SHORTER_CAP = 10_000


class EvaluationLog:
    """Tracks the episodes of one evaluation across its batches."""

    def __init__(self, spec: EnvSpec, episodes: OpenEpisodes, has_time_limit: bool) -> None:
        self._openings = OpeningLog(len(episodes.length)) if spec.turn_based else None
        self._open_episodes, self._has_time_limit = episodes, has_time_limit
        self._longest, self._has_capped, self._restarted = 0, False, True
        # [env]: how many episodes each copy has ended, and two fingerprints of the one that it is in.
        self._position, self._opening_hash, self._play_hash = np.zeros((3, len(episodes.length)), np.int64)

    def add_batch(self, batch: Trajectory, finished: Episodes, env_indices: Ints) -> Episodes:
        """Add a `trace` to the episodes that ended in this batch. `env_indices` gives the copy of each."""
        frames = batch.frames
        begins = frames.ended | frames.aborted
        begins[:FIRST], begins[FIRST] = False, self._restarted
        openings = np.zeros(begins.shape, np.int64)
        first_observations = [column[begins] for column in frames.observation]
        openings[begins] = _fingerprints(batch, first_observations, frames.acting[begins])
        action_hashes = _fingerprints(batch, [column[:-1] for column in batch.action], frames.acting[:-1])
        step_hashes = action_hashes + 3 * _hash(frames.reward[1:]) + 1

        traces = np.zeros((3, *begins.shape), np.int64)  # [column, time, env]
        for time in range(FIRST, len(begins)):
            if time > FIRST:
                self._play_hash = np.where(
                    frames.skipped[time], self._play_hash, self._play_hash * _MULTIPLIER + step_hashes[time - 1]
                )
                traces[:, time] = self._position, self._opening_hash, self._play_hash
                self._position = self._position + frames.ended[time]
            self._opening_hash = np.where(begins[time], openings[time], self._opening_hash)
            self._play_hash = np.where(begins[time], openings[time], self._play_hash)
        self._restarted = False

        assert finished.ending is not None
        # Only external environments cut their episodes at the cap themselves.
        capped = (finished.ending == TRUNCATED) & (finished.length == SAFETY_CAP) & (not self._has_time_limit)
        self._longest = max(self._longest, finished.length[~capped].max(initial=0))
        opening = self._openings.add_batch(batch)[finished.time, env_indices] if self._openings else None
        trace = np.column_stack([env_indices, *traces[:, finished.time, env_indices]])
        return dataclasses.replace(
            finished, ending=np.where(capped, CAPPED, finished.ending), trace=trace, opening=opening
        )

    def overdue(self) -> bool:
        """Return whether every episode that is still waited for has reached the cap."""
        cap = max(SHORTER_CAP if self._has_capped else SAFETY_CAP, 2 * self._longest)
        lengths = self._open_episodes.length[self._open_episodes.is_counted]
        return not self._has_time_limit and len(lengths) > 0 and lengths.min() >= cap

    def abandon(self, batch: Trajectory) -> Episodes:
        """End the overdue episodes, and mark that in the batch. Every copy must be reset before play goes on."""
        episodes, envs = self._open_episodes, np.flatnonzero(self._open_episodes.is_counted)
        batch.frames.ended[-1, envs] = True
        returns = np.where(episodes.took_part, episodes.returns, np.nan)[envs]
        trace = np.column_stack([envs, self._position[envs], self._opening_hash[envs], self._play_hash[envs]])
        self._position = self._position + 1
        self._has_capped = self._restarted = True
        time, ending = np.full(len(envs), len(batch.policy) - 1), np.full(len(envs), CAPPED)
        outcome = np.full(returns.shape, np.nan)
        opening = self._openings.current[envs] if self._openings else None
        if self._openings:
            self._openings.restart()
        columns = episodes.length[envs], episodes.lineup[envs], returns, outcome
        return Episodes(time, *columns, {}, ending, trace, opening)


_MULTIPLIER = 0x5851F42D4C957F2D


def _fingerprints(batch: Trajectory, values: list[Array], acting: Bools) -> Ints:
    """Hash each group's `values[..., agent, feature]` into `[...]`, over the agents that are `acting[..., agent]`."""
    total = np.zeros(acting.shape[:-1], np.int64)
    for group, column in zip(batch.spec.groups, values, strict=True):
        masked = np.where(acting[..., group.slots, None], column, 0)
        total = (total + _hash(masked.reshape(*total.shape, group.size * column.shape[-1]))) * _MULTIPLIER
    return total


def _hash(values: Floats) -> Ints:
    """Hash the last axis. The integer arithmetic wraps around and is exact, so equal rows have equal hashes."""
    return np.ascontiguousarray(values, np.float32).view(np.int32) @ _multipliers(values.shape[-1])


@functools.cache
def _multipliers(count: int) -> Ints:
    return np.random.default_rng(0).integers(2**63, size=count) | 1
