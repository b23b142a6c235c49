"""The values that population-based training may give a learner's option, and how it moves among them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparring.errors import ConfigError

#: What a number is multiplied by when it is perturbed, in a wide range.
FACTORS = (0.8, 1.2)
#: The share of a narrow range's width by which it is moved.
STEPS = (-0.1, 0.1)


@dataclass(frozen=True)
class Range:
    """One that spans a factor of ten or more is wide, and is drawn and perturbed on a log scale."""

    low: float
    high: float
    whole: bool

    @property
    def extremes(self) -> Sequence[Any]:
        return self.low, self.high

    @property
    def wide(self) -> bool:
        return self.high >= 10 * self.low > 0

    def draw(self, rng: np.random.Generator) -> Any:
        if self.wide:
            drawn = self._within(math.exp(rng.uniform(math.log(self.low), math.log(self.high + self.whole))))
            return int(drawn) if self.whole else drawn
        if self.whole:
            return int(rng.integers(int(self.low), int(self.high) + 1))
        return float(rng.uniform(self.low, self.high))

    def perturb(self, value: Any, rng: np.random.Generator) -> Any:
        way = rng.integers(2)
        moved = value * FACTORS[way] if self.wide else value + STEPS[way] * (self.high - self.low)
        if self.whole:
            return int(self._within(math.ceil(moved) if moved > value else math.floor(moved)))
        return self._within(moved)

    def _within(self, value: float) -> float:
        return float(min(max(value, self.low), self.high))


@dataclass(frozen=True)
class Choice:
    """Perturbing moves to a neighbour in the list."""

    extremes: Sequence[Any]

    def draw(self, rng: np.random.Generator) -> Any:
        return self.extremes[int(rng.integers(len(self.extremes)))]

    def perturb(self, value: Any, rng: np.random.Generator) -> Any:
        if value not in self.extremes:
            return self.draw(rng)
        place = self.extremes.index(value) + int(rng.choice([-1, 1]))
        return self.extremes[min(max(place, 0), len(self.extremes) - 1)]


def domain(given: Any, key: str, whole: bool = False) -> Range | Choice:
    """From `[low, high]`, or `{choices: [...]}`. Any other list is of choices too."""
    listed = given["choices"] if isinstance(given, dict) and list(given) == ["choices"] else given
    if not isinstance(listed, list | tuple) or not listed:
        raise ConfigError(f"'{key}' is {given!r}, but should be a range, [low, high], or {{choices: [a, b, c]}}.")
    if listed is not given or len(listed) != 2 or not all(type(end) in (int, float) for end in listed):
        return Choice(listed)
    if listed[0] > listed[1]:
        raise ConfigError(f"'{key}' is {given!r}, but a range is [low, high].")
    return Range(listed[0], listed[1], whole)
