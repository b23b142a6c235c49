"""Whom each role in a league plays, by the learner's chance of beating them (prioritised fictitious self-play)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal

from sparring import options
from sparring.options import option
from sparring.policies.lineups import Mixture, normalized

MAIN, MAIN_EXPLOITER, LEAGUE_EXPLOITER = "main", "main_exploiter", "league_exploiter"
#: Below these win rates, a main agent has forgotten a past one, and a main exploiter turns to easier opponents.
FORGOTTEN, HOPELESS = 0.3, 0.1
#: The share of its games in which it still meets its quarry then, to tell when that has come within reach.
SCOUTING = 0.1
PRIORITIES: dict[str, Callable[[float], float]] = {
    "hard": lambda rate: (1 - rate) ** 2,
    "even": lambda rate: rate * (1 - rate),
    "uniform": lambda rate: 1.0,
}


class MatchmakingOptions(options.Options):
    self_play: float = option(0.35, "The share of a main agent's games against the main agents.", ge=0, le=1)
    forgotten: float = option(0.15, "Its share against the past that beats it. The rest is by priority.", ge=0, le=1)
    priority: Literal["hard", "even", "uniform"] = option("hard", "By win rate x: (1-x)^2, x(1-x), or none.")


def prioritized(win_rates: Mapping[str, float], priority: str) -> Mixture:
    """`hard` favours the opponents that the learner loses to, and `even` those of its own strength."""
    return normalized({opponent: PRIORITIES[priority](rate) for opponent, rate in win_rates.items()})


def shares(role: str, options: MatchmakingOptions) -> list[float]:
    """Of a role's games, for each of its `opponents`."""
    return [options.self_play, 1 - options.self_play - options.forgotten, options.forgotten] if role == MAIN else [1]


def opponents(
    role: str, options: MatchmakingOptions, quarry: Mixture, league: Mapping[str, str], rate: Callable[[str], float]
) -> list[Mixture]:
    """What one rival team fields. `quarry` is its main agents, and `league` its frozen members with their roles."""

    def rates(*roles: str) -> dict[str, float]:
        return {member: rate(member) for member, own in league.items() if own in roles or not roles}

    if role == LEAGUE_EXPLOITER:
        return [prioritized(rates(), options.priority)]
    if role == MAIN:
        lost = {member: own for member, own in rates(MAIN, MAIN_EXPLOITER).items() if own < FORGOTTEN}
        return [quarry, prioritized(rates(), options.priority), prioritized(lost, "hard") if lost else quarry]
    if max(map(rate, quarry)) >= HOPELESS or not (past := rates(MAIN)):
        return [quarry]
    easier = prioritized(past, "even")
    return [
        {name: SCOUTING * quarry.get(name, 0) + (1 - SCOUTING) * easier.get(name, 0) for name in {**quarry, **easier}}
    ]
