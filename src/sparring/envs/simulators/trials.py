"""Tests by play that an environment's episodes depend on nothing but their moves and their draws."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium

from sparring.envs.simulators.draws import ADVICE
from sparring.envs.simulators.environment import EnvSimulator, Reached
from sparring.envs.simulators.inspection import ATOMS, is_game_code
from sparring.envs.simulators.live_game import Position
from sparring.envs.trees.size import MAX_DEPTH
from sparring.errors import NoTree

EPISODES = 12
CARRIES_STATE = "it carries state from one episode to the next{}. Set all that an episode depends on in reset"
#: `LeftoverCheck` watches attributes of at most this many bytes, and tests this many different endings.
_LARGEST_WATCHED, _MOST_TESTS = 1000, 200

#: A layer's number, and the names that lead from it to an attribute.
Path = tuple[int, tuple[str, ...]]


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
        # Snapshots are two resets apart, and once three, so that no cycle such as an alternating dealer fits both.
        for repeats in (1, 1, 1, 2) if seed == 0 else (1, 1, 1):
            episodes += [shown(simulator.playout(seed, MAX_DEPTH)) for _ in range(repeats)]
            simulator.playout(seed, 1)
            attributes.append({(name, fingerprint(value)) for name, value in simulator.attributes()})
        if changed := sorted(name for later in attributes[2:] for name, _ in attributes[1] ^ later):
            raise NoTree(CARRIES_STATE.format(f" (in {changed[0]})"))
        if len(set(episodes[1:])) > 1:
            raise NoTree(f"the same moves and draws played differently, so it takes chance from elsewhere. {ADVICE}")
        if episodes[0] != episodes[1]:
            raise NoTree(CARRIES_STATE.format(""))


class Leftover(NoTree):
    """The walk has changed the game for good, so it cannot be tried again in another way."""


class LeftoverCheck:
    """Finds state that only a rare ending leaves to later episodes, which random play would not meet.

    It watches the attributes that are the same after a few episodes. When the walk comes to an ending at which they
    differ, those episodes are played again from there.
    """

    def __init__(self, simulator: EnvSimulator) -> None:
        self._simulator, self._episodes, fingerprint = simulator, [], simulator.comparer.fingerprint
        seen: dict[Path, set[bytes]] = {}
        for seed in range(EPISODES):
            self._episodes.append(shown(simulator.playout(seed, MAX_DEPTH)))
            for number, layer in enumerate(simulator.layers):
                for names, value in _attributes_of(layer, simulator.layers):
                    seen.setdefault((number, names), set()).add(fingerprint(value))
        # A large constant would take longer to compare than a step takes.
        self._usual = {path: prints.pop() for path, prints in seen.items() if len(prints) == 1}
        self._usual = {path: usual for path, usual in self._usual.items() if len(usual) <= _LARGEST_WATCHED}
        self._tested = {self._signature()}

    def at_ending(self) -> None:
        """Call it while the environment is at the end of an episode."""
        if len(self._tested) < _MOST_TESTS and (signature := self._signature()) not in self._tested:
            self._tested.add(signature)
            values = zip(self._usual.items(), self._values(), strict=True)
            fingerprint = self._simulator.comparer.fingerprint
            names = [".".join(path[1]) for (path, usual), value in values if fingerprint(value) != usual]
            self.replay(f" (in self.{names[0]})" if len(names) == 1 else "")

    def replay(self, where: str = "") -> None:
        """Raise `NoTree` unless the episodes play as they did at first."""
        for seed, episode in enumerate(self._episodes):
            if shown(self._simulator.playout(seed, MAX_DEPTH)) != episode:
                raise Leftover(CARRIES_STATE.format(where))

    def _values(self) -> list[Any]:
        values = []
        for number, names in self._usual:
            value = self._simulator.layers[number]
            for name in names:
                value = getattr(value, "__dict__", {}).get(name)
            values.append(value)
        return values

    def _signature(self) -> tuple[Any, ...]:
        values = self._values()
        objects = self._simulator.comparer.fingerprint([value for value in values if type(value) not in ATOMS])
        counts = (len(vars(layer)) for layer in self._simulator.layers)
        return objects, *counts, *(value for value in values if type(value) in ATOMS)


def _attributes_of(holder: Any, layers: Sequence[Any], depth: int = 3) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the names that lead to each attribute, and its value. Objects of the game's own classes are entered."""
    for name, value in vars(holder).items():
        if callable(value) or isinstance(value, gymnasium.Space) or any(value is layer for layer in layers):
            continue
        if depth and is_game_code(type(value)) and hasattr(value, "__dict__"):
            yield from (((name, *names), inner) for names, inner in _attributes_of(value, layers, depth - 1))
        else:
            yield (name,), value
