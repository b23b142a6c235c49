"""Prioritised fictitious self-play: choosing opponents by the learner's chance of beating them."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from sparring.policies.lineups import Mixture, normalized

PRIORITIES: dict[str, Callable[[float], float]] = {
    "hard": lambda rate: (1 - rate) ** 2,
    "even": lambda rate: rate * (1 - rate),
    "uniform": lambda rate: 1.0,
}


def prioritized(win_rates: Mapping[str, float], priority: str) -> Mixture:
    """`hard` favours the opponents that the learner loses to, and `even` those of its own strength."""
    return normalized({opponent: PRIORITIES[priority](rate) for opponent, rate in win_rates.items()})
