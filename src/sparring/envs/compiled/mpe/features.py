"""An observation as a list of features, each read from the world, so that one kernel serves every scenario."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from sparring.envs.compiled.mpe.physics import MARKS, NOBODY, SAID, VX, VY, X, Y
from sparring.ops.arrays import Floats, Ints
from sparring.ops.jit import inner_kernel

#: Observations are filled for this many copies at a time, so that the lines being written stay in the cache.
TILE = 32


class Feature(NamedTuple):
    """One field of a body, less the same field of `origin`."""

    #: Below NOBODY, it is a slot of sight: the body is then `seen[NOBODY - 1 - body, copy]`.
    body: int
    field: int
    origin: int = NOBODY
    #: A slot that holds a body before this one shows 0, as an empty slot does.
    first: int = 0


def positions(bodies: Iterable[int], origin: int = NOBODY) -> list[Feature]:
    return [Feature(body, field, origin) for body in bodies for field in (X, Y)]


def velocities(bodies: Iterable[int], first: int = 0) -> list[Feature]:
    return [Feature(body, field, first=first) for body in bodies for field in (VX, VY)]


def marks(bodies: Iterable[int], count: int, start: int = 0) -> list[Feature]:
    return [Feature(body, MARKS + start + mark) for body in bodies for mark in range(count)]


def message(speaker: int, words: int) -> list[Feature]:
    return [Feature(speaker, SAID + word) for word in range(words)]


def zeros(count: int) -> list[Feature]:
    return [Feature(NOBODY, X)] * count


@inner_kernel
def observe(world: Floats, seen: Ints, features: Ints, observation: Floats) -> None:
    """Fill `observation[copy, agent, feature]` from `features[agent, feature, 4]`."""
    for start in range(0, len(observation), TILE):
        tile = observation[start : start + TILE]
        for agent in range(features.shape[0]):
            for index in range(features.shape[1]):
                body, field = features[agent, index, 0], features[agent, index, 1]
                origins = world[features[agent, index, 2], field, start:]
                if body >= NOBODY:
                    values = world[body, field, start:]
                    for copy in range(len(tile)):
                        tile[copy, agent, index] = values[copy] - origins[copy]
                    continue
                for copy in range(len(tile)):
                    held = seen[NOBODY - 1 - body, start + copy]
                    shown = held >= features[agent, index, 3]
                    tile[copy, agent, index] = world[held, field, start + copy] - origins[copy] if shown else 0
