"""Distributions over line-ups. A line-up names one policy for each team."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

#: Policies' names, and their probabilities.
Mixture = Mapping[str, float]


@dataclass(frozen=True)
class Lineups:
    """Draw a component by its weight, and then each team's policy from that component's mixture for it.

    One component makes the teams independent. Several can correlate them, or move a learner between sides.
    """

    components: tuple[tuple[float, tuple[Mixture, ...]], ...]

    @classmethod
    def independent(cls, mixtures: Iterable[Mixture]) -> Lineups:
        return cls(((1.0, tuple({name: p for name, p in mixture.items() if p > 0} for mixture in mixtures)),))

    @classmethod
    def of(cls, lineups: Iterable[Sequence[str]]) -> Lineups:
        """These line-ups, in this order and equally likely."""
        return cls.blend([cls(((1.0, tuple({name: 1.0} for name in lineup)),)) for lineup in lineups])

    @classmethod
    def blend(cls, parts: Sequence[Lineups]) -> Lineups:
        """One of `parts`, each as likely as the next."""
        return cls(tuple((weight / len(parts), mixtures) for part in parts for weight, mixtures in part.components))

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for _, mixtures in self.components for m in mixtures for name in m))

    def marginal(self, team: int) -> dict[str, float]:
        total: dict[str, float] = {}
        for weight, mixtures in self.components:
            for name, probability in mixtures[team].items():
                total[name] = total.get(name, 0.0) + weight * probability
        return total

    def given(self, team: int, name: str) -> Lineups:
        """The distribution when `team` is known to field `name`."""
        total = self.marginal(team)[name]
        return Lineups(
            tuple(
                (weight * mixtures[team][name] / total, (*mixtures[:team], {name: 1.0}, *mixtures[team + 1 :]))
                for weight, mixtures in self.components
                if name in mixtures[team]
            )
        )

    def only(self, team: int) -> Lineups:
        return Lineups.independent([self.marginal(team)])

    def draw(self, rng: np.random.Generator) -> tuple[str, ...]:
        _, mixtures = self.components[_choose([weight for weight, _ in self.components], rng)]
        return tuple(list(mixture)[_choose(list(mixture.values()), rng)] for mixture in mixtures)

    def plain(self) -> list[Any]:
        return [[weight, [list(mixture.items()) for mixture in mixtures]] for weight, mixtures in self.components]

    @classmethod
    def from_plain(cls, plain: list[Any]) -> Lineups:
        return cls(tuple((weight, tuple(map(dict, mixtures))) for weight, mixtures in plain))


def _choose(weights: list[float], rng: np.random.Generator) -> int:
    cumulative = np.cumsum(weights)
    return int(np.searchsorted(cumulative[:-1], rng.random() * cumulative[-1], side="right"))
