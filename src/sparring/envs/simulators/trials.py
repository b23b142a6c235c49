"""Tests by play that an environment's episodes depend on nothing but their moves and their draws."""

from __future__ import annotations

import statistics
import time

from sparring.envs.simulators.environment import EnvSimulator, Reached
from sparring.envs.simulators.interception import ADVICE
from sparring.envs.simulators.live_game import Position
from sparring.envs.trees.size import MAX_DEPTH
from sparring.errors import NoTree

EPISODES = 12
CARRIES_STATE = "it carries state from one episode to the next{}. Set all that an episode depends on in reset"


def shown(states: list[Reached]) -> tuple[Position, ...]:
    return tuple(state.position for state in states)


def seconds_per_step(simulator: EnvSimulator) -> float:
    """Return the median time of the first few steps of an episode."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        steps = len(simulator.playout(0, 3))
        times.append((time.perf_counter() - began) / steps)
    return statistics.median(times)


def require_independent_episodes(simulator: EnvSimulator) -> None:
    """Refuse a game in which the same moves and draws play differently, or in which something adds up over episodes.

    What the last episode left behind is allowed if play does not show it. A count is not, since it may show only later.
    """
    fingerprint = simulator.comparer.fingerprint
    for seed in range(EPISODES):
        episodes, attributes = [], []
        for _ in range(3):
            episodes.append(shown(simulator.playout(seed, MAX_DEPTH)))
            simulator.playout(seed, 1)
            attributes.append([(name, fingerprint(value)) for name, value in simulator.attributes()])
        if changed := [name for name, _ in sorted(set(attributes[1]) ^ set(attributes[2]))]:
            raise NoTree(CARRIES_STATE.format(f" (in {changed[0]})"))
        if episodes[1] != episodes[2]:
            raise NoTree(f"the same moves and draws played differently, so it takes chance from elsewhere. {ADVICE}")
        if episodes[0] != episodes[1]:
            raise NoTree(CARRIES_STATE.format(""))
