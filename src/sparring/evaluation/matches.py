"""Playing finished strategies against each other."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sparring.config.config import parse_teams
from sparring.config.layers import DIVISION, SettingsDict
from sparring.errors import ConfigError
from sparring.evaluation.eval_setup import EvalSetup
from sparring.evaluation.match_runner import BatchCallback, MatchRunner
from sparring.evaluation.ratings_file import RatingsFile
from sparring.evaluation.team_assignment import Entrant, TeamAssignment, assign_teams, combine
from sparring.experience.episodes import CAPPED, Episodes
from sparring.experiment.resolved_env import ResolvedEnv
from sparring.experiment.strategy_lookup import in_teams, label_of
from sparring.ops.seeding import named_seed
from sparring.options import Options, option
from sparring.policies.contract import Policy
from sparring.policies.lineups import Lineups
from sparring.population import notes
from sparring.population.ledger import without_result
from sparring.population.results import CONFIDENCE, results
from sparring.population.tournament import tournament


class MatchOptions(Options):
    episodes: int = option(100, "The number of episodes for each line-up.", ge=1)
    greedy: bool = option(False, "Have every network take its most likely action.")
    seed: int = option(0, "The seed of all random choices.", ge=0)
    openings: int = option(0, "How many moves are random at the start of each episode, alike in every line-up.", ge=0)

    def play(
        self,
        runner: MatchRunner,
        lineups: Lineups,
        policies: Mapping[str, Policy],
        stream: Sequence[str | int],
        on_batch: BatchCallback = id,
    ) -> Episodes:
        """Calls with the same `stream` get the same chance events."""
        if self.greedy:
            policies = {name: policy.made_greedy() for name, policy in policies.items()}
        openings = (self.openings, named_seed(self.seed, "openings")) if self.openings else None
        return runner.play(policies, lineups, self.episodes, named_seed(self.seed, *stream), on_batch, openings)


class Matches:
    """The constructor checks the request and chooses the line-ups, and `play` plays them."""

    def __init__(
        self, names: Sequence[Any], settings: SettingsDict, options: MatchOptions, trust: bool, csv: Path | None = None
    ) -> None:
        setup, self._entrants, self._fixed_teams = read_entrants(names, settings, trust)
        self._options = options
        self._choose_lineups(setup.game)
        if csv and not self._pairings:
            raise ConfigError("there will be no ratings to write: they need two strategies, and two teams to contest.")
        self._ratings_file = RatingsFile(csv) if csv else None

    def _choose_lineups(self, game: ResolvedEnv) -> None:
        self.game = game
        entrants, fixed = fix_teams(self._entrants, self._fixed_teams, game)
        #: The teams that `--team` does not fix.
        self.free_teams = [team for team in game.teams if team.name not in fixed]
        choices, self._pairings = assign_teams(entrants, game.teams, self.free_teams, self._options.seed)
        self.lineups = [[(fixed | choice)[team.name] for team in game.teams] for choice in choices]

    def play(self, on_batch: BatchCallback | None = None) -> dict[str, Any]:
        game = self.game
        with MatchRunner(game, game.source, self._options.episodes) as runner:
            played = [self._play_lineup(runner, index, on_batch or id) for index in range(len(self.lineups))]
        # These strategies may show that guessed teams are wrong, where random play could not. The matches are then
        # played again, unless a callback has already been given their batches.
        if game.untested and on_batch is None:
            game = game.retested(Episodes.join(played).returns)
            if game.teams != self.game.teams:
                self._choose_lineups(dataclasses.replace(game, untested=()))
                return self.play()
        result = self._summarize(game, played)
        if self._ratings_file:
            self._ratings_file.write(result["tournament"]["ratings"])
        return result

    def _play_lineup(self, runner: MatchRunner, index: int, on_batch: BatchCallback) -> Episodes:
        # One seed gives all line-ups the same chance events, which makes their differences less noisy. But a
        # tournament pools line-ups, and its intervals need them to be independent.
        stream: list[str | int] = ["eval", index] if self._pairings else ["eval"]
        return self._options.play(runner, *combine(self.lineups[index]), stream, on_batch)

    def _summarize(self, game: ResolvedEnv, played: list[Episodes]) -> dict[str, Any]:
        spec, greedy, joined = game.source.spec, self._options.greedy, Episodes.join(played)
        cut = without_result(joined, game.teams, spec.constant_sum)  # [episode]
        lineups = [
            {"teams": {assignment.team.name: assignment.entrant.label for assignment in lineup}}
            | results(episodes, spec, game.teams, lineup_cut)
            for lineup, episodes, lineup_cut in zip(self.lineups, played, cut.reshape(len(played), -1), strict=True)
        ]
        result: dict[str, Any] = {"env": game.name, "greedy": greedy, "confidence": CONFIDENCE, "lineups": lineups}
        central = list(dict.fromkeys(entrant.label for entrant in self._entrants if entrant.strategy.centralised))
        result |= {"centralised": central} if central else {}
        result["notes"] = [
            *notes.on_centralised(central),
            *game.notes_on_teams(),
            *notes.on_the_cap(played),
            *notes.on_the_time_limit(int((cut & ~joined.stopped(CAPPED)).sum()), len(joined)),
            *notes.on_replays(played, greedy),
        ]
        if self._pairings:
            result["tournament"] = tournament(self._pairings, played, game.teams, spec.constant_sum)
        return result


def read_entrants(
    names: Sequence[Any], settings: SettingsDict, trust: bool, joins: bool = False
) -> tuple[EvalSetup, list[Entrant], list[str]]:
    """Also return the teams that the settings fix. Their entrants come last. `joins` is that of `EvalSetup`."""
    settings = settings | {"teams": _expand_shorthand(settings.get("teams", {}))}
    fixed = {name: team.policy for name, team in parse_teams(settings)[1].items() if team.policy is not None}
    if not names and not fixed:
        raise ConfigError("name a strategy to play, such as a run's folder.")
    names = [*names, *fixed.values()]
    setup = EvalSetup(names, settings, trust, joins=joins)
    return setup, [Entrant(n, label_of(names[n]), strategy) for n, strategy in enumerate(setup.strategies())], [*fixed]


def fix_teams(
    entrants: Sequence[Entrant], fixed_teams: Sequence[str], game: ResolvedEnv
) -> tuple[list[Entrant], dict[str, TeamAssignment]]:
    """Return the entrants that are free to play any team, and who plays each fixed team."""
    entrants = [entrant._replace(strategy=in_teams(entrant.strategy, game)) for entrant in entrants]
    num_free = len(entrants) - len(fixed_teams)
    pairs = zip(fixed_teams, entrants[num_free:], strict=True)
    fixed = {team.name: TeamAssignment.of(entrant, team) for name, entrant in pairs for team in game.teams_named(name)}
    return entrants[:num_free], fixed


def _expand_shorthand(teams: SettingsDict) -> SettingsDict:
    """`{red: STRATEGY}` is short for `{red: {policy: STRATEGY}}`."""
    return {key: team if key == DIVISION or isinstance(team, dict) else {"policy": team} for key, team in teams.items()}
