"""Which strategy plays which team, in each line-up of an evaluation."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparring.envs.teams import Team
from sparring.errors import ConfigError
from sparring.experiment.strategy_lookup import lineups_for, policies_for
from sparring.ops.seeding import named_seed
from sparring.policies.contract import Policy
from sparring.policies.lineups import Lineups
from sparring.policies.strategy import Strategy
from sparring.population.standings import distinct
from sparring.population.tournament import Pairings

MAX_LINEUPS = 1000


class Entrant(NamedTuple):
    """A strategy that the user named. Two entrants may have the same `label`, but never the same `number`."""

    number: int
    label: str
    strategy: Strategy

    @property
    def rated_as(self) -> str:
        """Its name in a table of ratings, which may be saved apart from the result's notes."""
        return f"{self.label} (centralised)" if self.strategy.centralised else self.label


class TeamAssignment(NamedTuple):
    entrant: Entrant
    team: Team

    @classmethod
    def of(cls, entrant: Entrant, team: Team) -> TeamAssignment:
        """Raise `ConfigError` if the entrant's strategy does not fit the team."""
        policies_for(entrant.strategy, team, entrant.label)
        return cls(entrant, team)


def combine(assignments: Sequence[TeamAssignment]) -> tuple[Lineups, dict[str, Policy]]:
    """Return the distribution over line-ups that these assignments give, and the policies in it.

    Entrants draw their members independently, but one that plays several teams draws for all of them jointly.
    """
    parts, policies = [], dict[str, Policy]()
    for number, label, strategy in {entrant.number: entrant for entrant, _ in assignments}.values():
        indices = [index for index, (entrant, _) in enumerate(assignments) if entrant.number == number]
        lineups = lineups_for(strategy, [assignments[index].team for index in indices], label)
        # Members of different runs may have the same name.
        new_names = {name: f"{number}/{name}" for name in lineups.names()}
        parts.append((indices, lineups.renamed([new_names] * len(indices))))
        policies |= {new_name: strategy.policies[name] for name, new_name in new_names.items()}
    return Lineups.product(parts), policies


def assign_teams(
    entrants: Sequence[Entrant], teams: Sequence[Team], free: Sequence[Team], seed: int
) -> tuple[list[dict[str, TeamAssignment]], Pairings | None]:
    """Return the ways to give the `free` teams to entrants that fit them, and the pairings if entrants then meet.

    If every entrant fits every team, they swap sides and none plays only itself. Otherwise each team is rated apart.
    """
    candidates = _candidates(entrants, free)
    counts = list(map(len, candidates))
    contested = min(len(entrants), len(free)) > 1
    swapping = contested and set(counts) == {len(entrants)}
    possible = math.prod(counts) - (len(entrants) if swapping else 0)
    # [line-up, team]: an index into that team's candidates.
    if possible <= MAX_LINEUPS:
        rows = [row for row in itertools.product(*map(range, counts)) if not swapping or len(set(row)) > 1]
    else:
        rows = _sample(len(entrants), len(free), seed) if swapping else []
    if not rows:
        raise ConfigError(
            f"these strategies make {possible:,} line-ups, and {MAX_LINEUPS:,} are the most that are played, which is "
            "too few for them all to meet. Name fewer strategies, or fix some teams with --team."
        )
    choices = [{team.name: candidates[index][row[index]] for index, team in enumerate(free)} for row in rows]
    if not contested:
        return choices, None
    indices = [teams.index(team) for team in free]
    if swapping:
        names = distinct(entrant.rated_as for entrant in entrants)
        return choices, Pairings(names, None, indices, np.array(rows), possible)
    names = [name for fitting in candidates for name in distinct(entrant.rated_as for entrant, _ in fitting)]
    sides = [team.name for fitting in candidates for _, team in fitting]
    return choices, Pairings(names, sides, indices, np.array(rows) + np.cumsum([0, *counts[:-1]]), possible)


def _candidates(entrants: Sequence[Entrant], free: Sequence[Team]) -> list[list[TeamAssignment]]:
    """Return the entrants that fit each team. Every team must have an entrant, and every entrant a team."""
    if free and not entrants:
        raise ConfigError(f"no strategy plays team '{free[0].name}'. Name one, as in --team {free[0].name}=random.")
    fitting: dict[str, list[TeamAssignment]] = {team.name: [] for team in free}
    errors: dict[tuple[int, str], ConfigError] = {}
    for entrant, team in itertools.product(entrants, free):
        try:
            fitting[team.name].append(TeamAssignment.of(entrant, team))
        except ConfigError as error:
            errors[entrant.number, team.name] = error
    for (number, name), misfit in errors.items():
        if not fitting[name] or all((number, team.name) in errors for team in free):
            raise misfit
    return list(fitting.values())


def _sample(num_entrants: int, num_teams: int, seed: int) -> list[tuple[int, ...]]:
    """Draw equally many line-ups for each pair of entrants, or none if even one for each would be too many.

    Random entrants fill the other teams, and each line-up is played in every rotation.
    """
    rng, rows = np.random.default_rng(named_seed(seed, "seating")), []
    for _ in range(MAX_LINEUPS // (math.comb(num_entrants, 2) * num_teams)):
        for pair in itertools.combinations(range(num_entrants), 2):
            row = rng.permutation([*pair, *rng.integers(num_entrants, size=num_teams - 2)])
            rows += [tuple(np.roll(row, shift).tolist()) for shift in range(num_teams)]
    return rows
