"""Payoff tables. A table is `[team, *members]`: what each team gets when each plays one of its members."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]


def uniform(payoffs: Floats) -> list[Floats]:
    return [np.full(count, 1 / count) for count in payoffs.shape[1:]]


def normalized(weights: Floats, negligible: float = 1e-10) -> Floats:
    """Normalise to a mixture, dropping the members whose weight is `negligible` beside the largest."""
    significant = np.where(weights > negligible * weights.max(), weights, 0)
    return significant / significant.sum()


def padded(mixtures: Sequence[Floats], payoffs: Floats) -> list[Floats]:
    """The mixtures of a table before it grew, with no weight on the members that have joined since."""
    return [np.pad(old, (0, size - len(old))) for old, size in zip(mixtures, payoffs.shape[1:], strict=True)]


def rescaled(values: Floats) -> Floats:
    """Rescale to the range from 0 to 1, in double precision."""
    return np.subtract(values, values.min(), dtype=np.float64) / max(float(np.ptp(values)), 1e-300)


def by_member(cells: Floats, team: int) -> Floats:
    """Reshape an array of cells to `[member of team, line-up of the others]`."""
    return np.moveaxis(cells, team, 0).reshape(cells.shape[team], -1)


def marginals(joint: Floats) -> list[Floats]:
    """Each team's marginal of a distribution over the cells."""
    return [by_member(joint, team).sum(axis=1) for team in range(joint.ndim)]


def member_values(payoffs: Floats, mixtures: Sequence[Floats], team: int) -> Floats:
    """What each of `team`'s members gets against the other teams' mixtures."""
    values, mixtures = payoffs[team], list(mixtures)
    for other, mixture in enumerate(mixtures):
        # In a large population, most members have no weight.
        if other != team and np.count_nonzero(mixture) < len(mixture) / 4:
            values, mixtures[other] = values[*[slice(None)] * other, mixture > 0], mixture[mixture > 0]
    for mixture in reversed(mixtures[team + 1 :]):
        values = values.reshape(-1, len(mixture)) @ mixture
    for mixture in mixtures[:team]:
        values = mixture @ values.reshape(len(mixture), -1)
    return values.reshape(-1)


def nash_gap(payoffs: Floats, mixtures: Sequence[Floats]) -> float:
    """NashConv within the table: the sum over teams of what each gains by playing its best member."""
    values = [member_values(payoffs, mixtures, team) for team in range(len(mixtures))]
    return float(sum(value.max() - value @ mixture for value, mixture in zip(values, mixtures, strict=True)))


def is_constant_sum(payoffs: Floats) -> bool:
    return bool(np.ptp(payoffs.sum(axis=0)) <= 1e-5 * max(np.abs(payoffs).max(), 1e-12))


def symmetrize(payoffs: Floats) -> Floats:
    """The table of the game in which the members are assigned to the sides at random."""
    for team in range(1, len(payoffs)):
        # The sides before this one are already alike, so it need only change places with each of them.
        total = payoffs.copy()
        for other in range(team):
            sides = list(range(len(payoffs)))
            sides[team], sides[other] = other, team
            total += payoffs[sides].swapaxes(team + 1, other + 1)
        payoffs = total / (team + 1)
    return payoffs
