"""The first moves of an evaluation's episodes: playing them at random, and recording them."""

from __future__ import annotations

import numpy as np

from sparring.envs.contract import EnvSpec
from sparring.experience.episodes import OpenEpisodes
from sparring.experience.trajectory import FIRST, Trajectory
from sparring.ops.arrays import Ints
from sparring.ops.seeding import named_seed
from sparring.policies.contract import StepView

#: How many of an episode's first moves are recorded.
RECORDED_MOVES = 3


class RandomOpenings:
    """Replaces the first actions of each episode. The n-th episode of any evaluation with this seed gets the same."""

    def __init__(self, spec: EnvSpec, episodes: OpenEpisodes, moves: int, seed: int) -> None:
        self._groups, self._episodes, self._moves, self._seed = spec.groups, episodes, moves, seed
        self._begun, self._episode = 0, np.full(len(episodes.length), -1)
        self._rngs: dict[int, np.random.Generator] = {}

    def apply(self, step: StepView) -> None:
        for env in np.flatnonzero(self._episodes.length < self._moves).tolist():
            if self._episode[env] != step.episode[env]:
                self._episode[env], self._begun = step.episode[env], self._begun + 1
                self._rngs[env] = np.random.default_rng(named_seed(self._seed, self._begun))
            for group, actions, masks in zip(self._groups, step.action, step.frame.mask, strict=True):
                acting = step.frame.acting[env, group.slots]
                actions[env, acting] = group.spaces.actions.sample(masks[env, acting], self._rngs[env])


class OpeningLog:
    """Records who moved first in each episode of a turn-based game, and the first part of each of its first actions."""

    def __init__(self, num_envs: int) -> None:
        #: [env, 1 + move]: the first mover's slot, and then the actions. -1 stands for none.
        self.current = np.full((num_envs, 1 + RECORDED_MOVES), -1)
        self._moves = np.zeros(num_envs, np.int64)

    def add_batch(self, batch: Trajectory) -> Ints:
        """Return `[time, env, 1 + move]`: the opening of the episode that each step led into, or ended."""
        frames, openings = batch.frames, np.full((len(batch.policy), *self.current.shape), -1)
        actions = np.concatenate([action[..., 0] for action in batch.action], axis=2)
        for time in range(FIRST, len(batch.policy) - 1):
            moved = frames.acting[time].any(axis=1) & ~frames.skipped[time + 1]
            envs = np.flatnonzero(moved & (self._moves < RECORDED_MOVES))
            slots = frames.acting[time, envs].argmax(axis=1)
            self.current[envs, 0] = np.where(self._moves[envs] == 0, slots, self.current[envs, 0])
            self._moves[envs] += 1
            self.current[envs, self._moves[envs]] = actions[time, envs, slots]
            openings[time + 1], over = self.current, frames.ended[time + 1] | frames.aborted[time + 1]
            self.current[over], self._moves[over] = -1, 0
        return openings

    def restart(self) -> None:
        self.current[:], self._moves[:] = -1, 0
