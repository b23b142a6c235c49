"""Playing an environment at random, to find what would break or mislead training."""

from __future__ import annotations

import collections
import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from sparring.envs.adapters.env_adapter import TimeStep
from sparring.envs.adapters.recognize import PythonEnvFactory
from sparring.envs.contract import Env, EnvFactory, Frame
from sparring.envs.random_play import RandomPlay, open_smallest
from sparring.envs.spaces import leaves, subscript, value_at
from sparring.errors import EnvError

#: An episode of this length is assumed never to end.
MAX_EPISODE_STEPS = 10_000
#: Beyond this size, an observation or a reward is hard for a network to learn from.
LARGE_VALUE = 1e3
#: If the returns cancel in this many episodes, they are assumed always to cancel.
_ENOUGH_EPISODES = 20


class CheckLimits(NamedTuple):
    steps: int
    seconds: float
    #: The number of steps that are replayed to test the effect of the seed.
    replayed: int


QUICK, THOROUGH = CheckLimits(12, 1.0, 3), CheckLimits(2000, 10.0, 50)


class Finding(NamedTuple):
    #: An error prevents training, and a warning does not.
    level: Literal["error", "warning"]
    kind: str
    message: str


@dataclass
class CheckResult:
    findings: dict[str, Finding] = field(default_factory=dict)
    steps: int = 0
    episodes: int = 0
    #: The time spent in the environment and its adapter.
    seconds: float = 0.0
    #: Whether the user's code raised an exception after at least one step had worked.
    crashed: bool = False

    def warn(self, kind: str, message: str) -> None:
        """Record a warning, unless there is one of that kind already."""
        self.findings.setdefault(kind, Finding("warning", kind, message))


def check(factory: EnvFactory, time_limit: int | None, limits: CheckLimits) -> CheckResult:
    result = CheckResult()
    with open_smallest(factory, time_limit) as env:
        if frame_writer := getattr(env, "frame_writer", None):
            frame_writer.on_timestep = lambda timestep: _inspect(timestep, factory, result)
        try:
            _play(env, factory, limits, result)
            _compare_seeds(env, factory, limits, result)
            if limits is THOROUGH and factory.spec.state_size:
                _try_state(env, factory, limits, result)
        except EnvError as error:
            result.findings["contract"] = Finding("error", "contract", str(error))
            result.crashed = bool(error.__cause__ and result.steps)
    return result


def step_seconds(factory: EnvFactory, time_limit: int | None, first_index: int, failures: int) -> float:
    """Measure the median time that one copy takes for a step, over a few steps."""
    totals = []
    with open_smallest(factory, time_limit, first_index) as env:
        env.tolerate_failures(failures)
        for _ in (play := RandomPlay(env, factory, seed=1)):
            totals.append(play.seconds)
            if len(totals) > 20 or play.seconds > 0.2:
                break
    return float(np.median(np.diff(totals))) / factory.env_multiple


def rewards_cancel(factory: EnvFactory, time_limit: int | None, slots: Sequence[int]) -> bool:
    """Whether the returns of the agents in `slots` sum to zero in every episode, and are not always all zero."""
    deadline, returns, decided = time.monotonic() + THOROUGH.seconds, np.zeros((factory.env_multiple, len(slots))), 0
    with open_smallest(factory, time_limit) as env:
        for frame in itertools.islice(RandomPlay(env, factory, seed=1), THOROUGH.steps):
            returns += frame.reward[:, slots]
            ended = returns[frame.ended]
            if (np.abs(ended.sum(axis=1)) > 1e-5 * np.abs(ended).sum(axis=1)).any():
                return False
            decided += int(ended.any(axis=1).sum())
            returns[frame.ended | frame.aborted] = 0
            if decided >= _ENOUGH_EPISODES or time.monotonic() > deadline:
                break
    return decided >= _ENOUGH_EPISODES // 4


def _frames(env: Env, factory: EnvFactory, seed: int, result: CheckResult, with_state: bool = False) -> Iterator[Frame]:
    """Play at random, with the same actions whatever the environment's seed, and add the steps to `result`."""
    steps, seconds = result.steps, result.seconds
    for frame in (play := RandomPlay(env, factory, seed, with_state=with_state)):
        result.steps, result.seconds = steps + play.steps, seconds + play.seconds
        yield frame


def _play(env: Env, factory: EnvFactory, limits: CheckLimits, result: CheckResult) -> None:
    deadline, rewarded = time.monotonic() + limits.seconds, False
    acted = np.zeros(len(factory.spec.agents), bool)
    for steps, frame in enumerate(_frames(env, factory, 1, result)):
        result.episodes += int(frame.ended.sum())
        acted |= frame.acting.any(axis=0)
        rewarded |= bool(frame.reward.any())
        if (largest := np.abs(frame.reward).max()) > LARGE_VALUE:
            result.warn("large reward", f"a reward of {largest:.3g} will swamp the critic. Scale rewards to about 1.")
        awaits_ending = limits is THOROUGH and not result.episodes
        if steps >= (MAX_EPISODE_STEPS if awaits_ending else limits.steps) or time.monotonic() > deadline:
            break
    if awaits_ending:
        result.warn(
            "endless",
            f"an episode never ended in {steps:,} steps of random play, so there may be no return to report. Flag it "
            "terminated or truncated, or set env.time_limit.",
        )
    if limits is THOROUGH and not acted.all():
        result.warn(
            "absent",
            f"agent '{factory.spec.agents[acted.argmin()]}' is declared, but never had to act in {steps:,} steps of "
            "random play. If it is missing by mistake, list it in `agents` and give it an observation.",
        )
    if limits is THOROUGH and not rewarded:
        result.warn("no reward", f"every reward in {steps:,} steps of random play was 0, so learning may never begin.")


def _try_state(env: Env, factory: EnvFactory, limits: CheckLimits, result: CheckResult) -> None:
    try:
        collections.deque(itertools.islice(_frames(env, factory, 1, result, with_state=True), limits.replayed), 0)
    except EnvError as error:
        result.warn("state", f"a learner that uses the global state would fail: {error}")


def _compare_seeds(env: Env, factory: EnvFactory, limits: CheckLimits, result: CheckResult) -> None:
    def trace(seed: int) -> list[bytes]:
        outputs = []
        for frame in itertools.islice(_frames(env, factory, seed, result), limits.replayed + 1):
            outputs.append(frame.reward.tobytes())
            for observations, group in zip(frame.observation, factory.spec.groups, strict=True):
                outputs.append(observations[frame.acting[:, group.slots]].tobytes())
        return outputs

    if result.seconds > limits.seconds / 2:
        limits = limits._replace(replayed=1)
    if (first := trace(1)) != trace(1):
        result.warn(
            "seed",
            "the seed has no effect: two resets with one seed played out differently, so a run cannot be repeated. "
            "Draw all randomness from a generator that reset(seed=...) seeds.",
        )
    # Only an environment is given the seed. For rules and for OpenSpiel, Sparring draws the chance moves itself.
    elif limits is THOROUGH and isinstance(factory, PythonEnvFactory) and first == trace(1000) == trace(2000):
        result.warn(
            "same",
            "the seed has no effect: three seeds played out alike. That is fine for a game without chance. "
            "Otherwise, use the seed that reset is given, or all copies will play the same episodes.",
        )


def _inspect(timestep: TimeStep, factory: EnvFactory, result: CheckResult) -> None:
    """Check the values that the environment gave, before they are converted."""
    if timestep.warning:
        result.warn("doubt", timestep.warning)
    for agent, observation in timestep.observations.items():
        if agent in factory.spec.spaces:
            codec = factory.spec.spaces[agent].observations
            for path, leaf in leaves(codec.space):
                # A value that cannot be converted at all is reported as an error by the adapter.
                with contextlib.suppress(LookupError, TypeError, ValueError):
                    value = np.asarray(value_at(codec.content(observation), path))
                    _inspect_leaf(value, leaf, f"the observation{subscript(path)} of agent '{agent}'", result)
    if timestep.rewards and not factory.spec.turn_based and len(timestep.acting) == len(timestep.alive):
        for agent in {*timestep.acting, *timestep.terminated} - timestep.rewards.keys():
            result.warn("no reward for", f"agent '{agent}' is missing from a step's rewards, and is given 0.")


def _inspect_leaf(value: Any, leaf: Any, what: str, result: CheckResult) -> None:
    if not isinstance(leaf, spaces.Box | spaces.MultiBinary) or value.size != spaces.flatdim(leaf):
        return
    if value.shape != leaf.shape:
        result.warn("shape", f"{what} has shape {value.shape}, but its space says {leaf.shape}. It is reshaped.")
    value = value.reshape(leaf.shape)
    low, high = (leaf.low, leaf.high) if isinstance(leaf, spaces.Box) else (0, 1)
    if value.dtype.kind == "f" and leaf.dtype.kind != "f":
        result.warn("type", f"{what} has type {value.dtype}, but its space says {leaf.dtype}. Make them agree.")
    slack = 1e-6 * np.abs(value, dtype=np.float64)
    if (outside := (value < low - slack) | (value > high + slack)).any():
        result.warn(
            "bounds",
            f"{what} holds {value[outside].flat[0]:.6g}, which is outside its space {leaf}. Widen the space, or clip "
            "the value.",
        )
    if LARGE_VALUE < (largest := np.abs(value, dtype=np.float64).max(initial=0)) < np.inf:
        result.warn("large", f"{what} holds {largest:.3g}, which is large for a network. Set model.normalize=true.")
