"""Finding out whether the copies of a Python environment share state, through one object, a class or a module."""

from __future__ import annotations

import contextlib
import itertools
import random
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from sparring.envs.contract import Env, EnvFactory, Frame
from sparring.envs.random_play import RandomPlay, open_smallest
from sparring.envs.rng_state import preserved, rngs_in, snapshot
from sparring.envs.user_objects import layers_of
from sparring.errors import EnvError
from sparring.ops.arrays import Array

#: A trial lasts for two episodes and `MIN_STEPS`, unless that takes more than `MAX_STEPS` or `MAX_SECONDS`.
MIN_STEPS, MAX_STEPS, MAX_SECONDS = 20, 300, 0.25
#: A difference must appear in this many trials in a row. Unseeded randomness does that once in 4**TRIALS.
TRIALS = 10
SAME_OBJECT = "its factory returns the same object for more than one copy"
INTERFERENCE = "stepping one copy changed how another played, as happens with state in a class or a module"


def find_sharing(factory: EnvFactory) -> str | None:
    """Return the evidence that two copies share state, or None if there is none.

    One copy plays the same seed and actions, first alone and then alternating with a second copy. They share state if
    some value always repeats alone, and never does beside the other copy. Sharing a random generator is allowed.
    """
    # Whatever plays the environment next reports its faults, in more detail.
    with (
        contextlib.suppress(EnvError),
        preserved(_rngs_of([])),
        open_smallest(factory) as first,
        open_smallest(factory, first_index=factory.env_multiple) as second,
    ):
        games = [_games(env) for env in (first, second)]
        if len({id(game) for game in itertools.chain(*games)}) < sum(map(len, games)):
            return SAME_OBJECT
        if _interferes(factory, first, second):
            return INTERFERENCE
    return None


def _interferes(factory: EnvFactory, env: Env, other: Env) -> bool:
    steps = _trial_length(factory, env)
    other.tolerate_failures(TRIALS)
    rngs = _rngs_of([layer for holder in getattr(env, "objects", ()) for layer in layers_of(holder)])
    initial_states = [snapshot(rng) for rng in rngs]

    def trial(between_steps: Callable[[], object]) -> Array:
        for restore in initial_states:
            restore()
        rows = []
        for frame in itertools.islice(RandomPlay(env, factory, seed=1), steps):
            rows.append(_features(factory, frame))
            between_steps()
        return np.array(rows)

    def interleaved_trial() -> Array:
        frames = iter(RandomPlay(other, factory, seed=1000, action_seed=1))
        # The pace varies, or the two copies could end their episodes at just the steps at which one alone does.
        paces = itertools.cycle((1, 1, 2, 1, 3, 1, 1))

        def step_other() -> None:
            # A failure of the other copy says nothing about this one.
            with preserved(rngs), contextlib.suppress(EnvError):
                for _ in range(next(paces)):
                    next(frames, None)

        try:
            return trial(step_other)
        except EnvError:
            return np.full(alone.shape, np.nan)

    alone = trial(lambda: None)
    suspect = np.ones(alone.shape[1], bool)
    for _ in range(TRIALS):
        suspect &= (interleaved_trial() != alone).any(axis=0)
        if suspect.any():
            suspect &= (trial(lambda: None) == alone).all(axis=0)
        if not suspect.any():
            return False
    return True


def _trial_length(factory: EnvFactory, env: Env) -> int:
    deadline, episodes = time.monotonic() + MAX_SECONDS, 0
    for steps, frame in enumerate(RandomPlay(env, factory, seed=1), start=1):
        episodes += int(frame.ended[0])
        past_deadline = steps > 2 and time.monotonic() > deadline
        if steps >= MAX_STEPS or past_deadline or (episodes >= 2 and steps >= MIN_STEPS):
            break
    return steps


def _features(factory: EnvFactory, frame: Frame) -> Array:
    """Flatten everything that a learner would read from a frame into one row."""
    parts: list[Array] = [frame.reward, frame.acting, frame.ended]
    for group, observations, masks in zip(factory.spec.groups, frame.observation, frame.mask, strict=True):
        acting = frame.acting[:, group.slots, None]
        parts += [np.where(acting, observations, 0), acting & masks]
    return np.concatenate([part.ravel() for part in parts], dtype=np.float32)


def _games(env: Env) -> list[Any]:
    """Return the user's innermost objects. A Gymnasium vector environment has one for each of its copies."""
    games = []
    for holder in getattr(env, "objects", ()):
        *_, innermost = layers_of(holder)
        parts = getattr(innermost, "envs", None) if hasattr(innermost, "num_envs") else None
        games += [list(layers_of(part))[-1] for part in parts] if isinstance(parts, list) else [innermost]
    return games


def _rngs_of(objects: list[Any]) -> list[Any]:
    """Return the global random generators, and those in the objects, their classes and their modules."""
    classes = [cls for holder in objects for cls in type(holder).__mro__]
    scopes = [getattr(holder, "__dict__", {}) for holder in (*objects, *classes)]
    scopes += [getattr(vars(cls).get("step"), "__globals__", {}) for cls in classes]
    values = {id(value): value for scope in scopes for value in list(scope.values())}
    return [random, np.random, *filter(None, [sys.modules.get("torch")]), *rngs_in(values.values())]
