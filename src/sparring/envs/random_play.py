"""Playing an environment with uniformly random legal actions."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparring.envs.contract import Env, EnvFactory, Frame
from sparring.errors import EnvError
from sparring.ops.arrays import Floats


def open_smallest(factory: EnvFactory, time_limit: int | None = None, first_index: int = 0) -> contextlib.closing[Env]:
    """Make the smallest possible batch, for use in a `with` block."""
    return contextlib.closing(factory.make(range(first_index, first_index + factory.env_multiple), time_limit))


class RandomPlay:
    """Resets an environment of `factory.env_multiple` copies, and yields its frames. One `Frame` is reused."""

    def __init__(
        self, env: Env, factory: EnvFactory, seed: int, action_seed: int = 0, with_state: bool = False
    ) -> None:
        self._env, self._factory, self._seed, self._with_state = env, factory, seed, with_state
        self._rng = np.random.default_rng(action_seed)
        #: The steps of all copies so far, and the seconds that the environment and its adapter took for them.
        self.steps, self.seconds = 0, 0.0

    def __iter__(self) -> Iterator[Frame]:
        spec, num_envs = self._factory.spec, self._factory.env_multiple
        frame = Frame.allocate(spec, (num_envs,), self._with_state)
        self._env.reset(np.arange(num_envs, dtype=np.uint64) + np.uint64(self._seed), frame)
        while True:
            yield frame
            masks = zip(spec.groups, frame.mask, strict=True)
            actions = [group.spaces.actions.sample(mask, self._rng) for group, mask in masks]
            frame.clear()
            began = time.perf_counter()
            self._env.step(actions, frame)
            self.seconds += time.perf_counter() - began
            self.steps += num_envs


class RandomEpisodes(NamedTuple):
    #: [episode, agent]. If no episode ended, the rewards so far stand for one.
    returns: Floats
    #: The lengths of the episodes that ended.
    lengths: list[int]
    #: The share of the steps in which some agent had a reward.
    reward_density: float


def random_episodes(
    factory: EnvFactory, time_limit: int | None, episodes: int, steps: int, seconds: float
) -> RandomEpisodes:
    """Play until the first of the three limits, or until a fault."""
    ended, lengths, paid = list[Floats](), list[int](), list[float]()
    totals, ages = np.zeros((factory.env_multiple, len(factory.spec.agents))), np.zeros(factory.env_multiple, int)
    deadline = time.monotonic() + seconds
    # Whatever plays the environment next reports its faults, in more detail.
    with contextlib.suppress(EnvError), open_smallest(factory, time_limit) as env:
        # The first frame is that of the reset.
        for frame in itertools.islice(RandomPlay(env, factory, seed=1), 1, steps):
            totals, ages = totals + frame.reward, ages + 1
            ended += list(totals[frame.ended])
            lengths += ages[frame.ended].tolist()
            paid.append(frame.reward.any(axis=1).mean())
            totals[frame.ended | frame.aborted], ages[frame.ended | frame.aborted] = 0, 0
            if len(ended) >= episodes or time.monotonic() > deadline:
                break
    return RandomEpisodes(np.array(ended) if ended else totals, lengths, float(np.mean(paid or 0)))
