"""Cross-play: the seats of one team are filled from strategies that were trained apart."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparring.config.layers import SettingsDict
from sparring.envs.teams import Team
from sparring.errors import ConfigError
from sparring.evaluation.match_runner import MatchRunner
from sparring.evaluation.matches import Matches, MatchOptions, fix_teams, read_entrants
from sparring.evaluation.team_assignment import MAX_LINEUPS, Entrant, TeamAssignment, combine
from sparring.experience.episodes import Episodes
from sparring.experiment.strategy_lookup import policies_for
from sparring.ops.arrays import Floats
from sparring.policies.central_policy import is_central
from sparring.policies.contract import Policy
from sparring.policies.lineups import Lineups
from sparring.population import notes
from sparring.population.results import CONFIDENCE, Estimate, mean_of, results
from sparring.population.standings import distinct
from sparring.reports.figures import Axis, Figure, heat_map
from sparring.reports.pictures import reserve_paths, save_figures

_TITLE = "Cross-play"
_MAX_STRATEGIES = math.isqrt(MAX_LINEUPS)


def evaluation(
    names: Sequence[Any],
    settings: SettingsDict,
    options: MatchOptions,
    trust: bool,
    cross_play: bool,
    csv: Path | None,
    figures: Path | None,
) -> CrossPlay | Matches:
    """Check a request of `eval`, and return what plays it."""
    if cross_play and csv:
        raise ConfigError("cross-play has no ratings for --csv. To save its table, name a folder with --figures.")
    if figures and not cross_play:
        raise ConfigError("--figures saves the heat map of cross-play. Add --cross-play, or leave it out.")
    return (
        CrossPlay(names, settings, options, trust, figures)
        if cross_play
        else Matches(names, settings, options, trust, csv)
    )


class CrossPlay:
    """In cell `[i][j]`, strategy i plays the first half of the seats, rounded up, and strategy j plays the rest."""

    def __init__(
        self, names: Sequence[Any], settings: SettingsDict, options: MatchOptions, trust: bool, figures: Path | None
    ) -> None:
        """`figures` names a folder for the heat map."""
        if not 2 <= len(names) <= _MAX_STRATEGIES:
            raise ConfigError(f"cross-play needs from 2 to {_MAX_STRATEGIES} strategies, but was given {len(names)}.")
        setup, entrants, fixed_teams = read_entrants(names, settings, trust, joins=True)
        self._game, self._options = setup.game, options
        self._entrants, fixed = fix_teams(entrants, fixed_teams, self._game)
        self._fixed, self._teams = list(fixed.values()), [team for team in self._game.teams if team.name not in fixed]
        self._game.require_partners(self._teams, "cross-play")
        for entrant, team in itertools.product(self._entrants, self._teams):
            _require_divisible(entrant, team)
        spec, free = self._game.source.spec, {agent for team in self._teams for agent in team.agents}
        agents = tuple(agent for agent in spec.spaces if agent in free)
        name = self._teams[0].name if len(self._teams) == 1 else "team"
        self._team = Team(
            name, agents, tuple(map(spec.agents.index, agents)), tuple(map(spec.spaces.__getitem__, agents))
        )
        self._halves = agents[: math.ceil(len(agents) / 2)], agents[math.ceil(len(agents) / 2) :]
        self._figures = figures
        if figures:
            reserve_paths([_TITLE], figures)

    def play(self) -> dict[str, Any]:
        game, options, count = self._game, self._options, len(self._entrants)
        pairs = list(itertools.product(self._entrants, repeat=2))
        with MatchRunner(game, game.source, options.episodes, by_agent=True) as runner:
            played = [self._play_pair(runner, *pair) for pair in pairs]
        lineups: list[dict[str, Any]] = [
            {"teams": {self._team.name: f"{first.label} with {second.label}"}}
            | results(episodes, game.source.spec, [self._team])
            for (first, second), episodes in zip(pairs, played, strict=True)
        ]
        cells = [lineup["returns"][self._team.name] for lineup in lineups]
        table = [cells[row * count : (row + 1) * count] for row in range(count)]
        names = distinct(entrant.label for entrant in self._entrants)
        return {
            "env": game.name,
            "greedy": options.greedy,
            "confidence": CONFIDENCE,
            "lineups": lineups,
            "cross_play": {"names": names, "seats": [*map(list, self._halves)], "returns": table, **summarize(table)},
            "figures": save_figures([_heat_map(names, self._halves, table)], self._figures) if self._figures else [],
            "notes": [*game.notes_on_teams(), *notes.on_the_cap(played), *notes.on_replays(played, options.greedy)],
        }

    def _play_pair(self, runner: MatchRunner, first: Entrant, second: Entrant) -> Episodes:
        all_agents = list(self._game.source.spec.spaces)
        # A mixture that plays with itself draws one member for the whole team, as it does in any other evaluation.
        shares = [(first, self._team.agents)] if first is second else [*zip((first, second), self._halves, strict=True)]
        groups = [([TeamAssignment(entrant, team) for team in self._teams], agents) for entrant, agents in shares]
        if self._fixed:
            groups.append((self._fixed, tuple(agent for _, team in self._fixed for agent in team.agents)))
        parts, policies = [], dict[str, Policy]()
        for assignments, agents in groups:
            lineups, members = combine(assignments)
            team_of = {agent: index for index, (_, team) in enumerate(assignments) for agent in team.agents}
            parts.append(([*map(all_agents.index, agents)], _by_agent(lineups, [team_of[agent] for agent in agents])))
            policies |= members
        # The interval of the gap needs the cells to be independent.
        stream: list[str | int] = ["cross-play", first.number, second.number]
        return self._options.play(runner, Lineups.product(parts), policies, stream)


def _heat_map(names: Sequence[str], halves: Sequence[Sequence[str]], table: Sequence[Sequence[Estimate]]) -> Figure:
    folders = {name.rpartition("/")[0] for name in names}
    labels = [name.rpartition("/")[2] for name in names] if len(folders) == 1 else names
    rows, columns = (Axis(f"{', '.join(agents)} played by", labels) for agents in halves)
    means = np.array([[cell["mean"] for cell in row] for row in table], float)
    return heat_map(_TITLE, "The diagonal is self-play.", rows, columns, means, "return")


def _require_divisible(entrant: Entrant, team: Team) -> None:
    _, policies = policies_for(entrant.strategy, team, entrant.label)
    if any(map(is_central, policies.values())):
        raise ConfigError(
            f"'{entrant.label}' is centralised: its agents read each other's observations, so none of them can play "
            "with another strategy's."
        )
    if policies.keys() & entrant.strategy.searching():
        raise ConfigError(f"'{entrant.label}' searches, which assumes its own partners. Leave out +search.")


def _by_agent(lineups: Lineups, teams: Sequence[int]) -> Lineups:
    """Name a policy for each of some agents, whose `teams` these are. Teammates get the same member."""
    used = sorted(set(teams))
    return Lineups(
        tuple(
            (weight * math.prod(p for _, p in drawn), tuple({drawn[used.index(team)][0]: 1.0} for team in teams))
            for weight, mixtures in lineups.components
            for drawn in itertools.product(*(mixtures[team].items() for team in used))
        )
    )


def summarize(table: Sequence[Sequence[Estimate]]) -> dict[str, Estimate]:
    """Return the mean of the diagonal, the mean of the other cells, and the gap between them.

    Their intervals hold for these strategies. That of `gap_over_runs` holds for others that are trained in the same
    way. It is the jackknife's, and needs three strategies.
    """
    means, highs = (np.array([[cell[key] for cell in row] for row in table], float) for key in ("mean", "high"))

    def weighted(weights: Floats) -> Estimate:
        # The cells are independent, so their half-widths add in squares.
        counted = weights != 0
        mean, half_width = (weights * means)[counted].sum(), np.linalg.norm((weights * (highs - means))[counted])
        bounds = {"mean": mean, "low": mean - half_width, "high": mean + half_width}
        return {key: None if np.isnan(value) else float(value) for key, value in bounds.items()}

    count = len(table)
    own, other = _weights(count)
    summary = {"self_play": weighted(own), "cross_play": weighted(other), "gap": weighted(own - other)}
    if count < 3 or (gap := summary["gap"]["mean"]) is None:
        return summary | {"gap_over_runs": summary["gap"] | {"low": None, "high": None}}
    fewer = np.subtract(*_weights(count - 1))
    left_out = np.array([(fewer * np.delete(np.delete(means, k, 0), k, 1)).sum() for k in range(count)])
    return summary | {"gap_over_runs": mean_of(count * gap - (count - 1) * left_out)}


def _weights(count: int) -> tuple[Floats, Floats]:
    """Return the weights that average a table's diagonal, and those that average its other cells."""
    return np.eye(count) / count, (1 - np.eye(count)) / (count * (count - 1))
