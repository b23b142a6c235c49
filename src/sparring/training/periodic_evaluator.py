"""Evaluation during training: which matches are due, and the metrics that they give."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sparring.experience.episodes import Episodes
from sparring.experiment.experiment import Experiment
from sparring.experiment.strategy_lookup import label_of
from sparring.methods.contract import Metric
from sparring.ops.seeding import named_seed
from sparring.policies.lineups import Lineups, Mixture
from sparring.population.ledger import team_returns
from sparring.population.results import results
from sparring.reports.curves import EVALUATED
from sparring.training.payoff_filler import EPISODES_PER_ENV
from sparring.training.stopping import Counters
from sparring.workers.episode_stats import info_metric
from sparring.workers.messages import MatchResults, MatchSet

#: This replaces `return` if the safety cap cut some episodes. It is the mean reward that all episodes had collected.
PARTIAL_RETURN = "partial_return"


class EvalMatchup(NamedTuple):
    #: The teams that the run's strategy plays.
    teams: Sequence[str]
    opponent: str
    sets: Sequence[MatchSet]


class PeriodicEvaluator:
    def __init__(self, envs: int) -> None:
        self._envs = envs
        #: Each opponent's name, and its snapshots for the teams that it plays.
        self._opponents: list[tuple[str, dict[str, Mixture]]] = []
        #: The steps and iterations at the last evaluation.
        self._last = [0, 0]

    def start(self, experiment: Experiment, admit: Callable[[Any, str], Mixture]) -> None:
        """Add the opponents to the snapshots, so that the run's folder holds them."""
        evaluated = _evaluated_teams(experiment)
        teams = [team for team in experiment.sides.teams if evaluated != [team]]
        for name in experiment.eval.against if experiment.eval else ():
            self._opponents.append((label_of(name), {team: admit(name, team) for team in teams}))

    @property
    def opponents(self) -> list[dict[str, Mixture]]:
        return [mixtures for _, mixtures in self._opponents]

    def steps_left(self, experiment: Experiment, counters: Counters) -> float:
        """Return the training steps until the next evaluation."""
        every = experiment.eval and experiment.eval.every
        return (self._last[0] // every + 1) * every - counters.steps if every else math.inf

    def is_stale(self, experiment: Experiment, counters: Counters) -> bool:
        """Whether the run has evaluations, and has made steps or iterations since the last one."""
        return experiment.eval is not None and self._last != [counters.steps, counters.iterations]

    def matchups(self, experiment: Experiment, counters: Counters, lineups: Lineups) -> list[EvalMatchup]:
        settings, teams = experiment.eval, experiment.sides.teams
        assert settings
        marginals = {team: lineups.marginal(side) for side, team in enumerate(teams)}
        greedy = [name for team in experiment.sides.learning for name in marginals[team]] if settings.greedy else []
        parts = math.ceil(settings.episodes / (self._envs * EPISODES_PER_ENV))
        sizes = [(settings.episodes + part) // parts for part in range(parts)]

        def matchup(evaluated: Sequence[str], opponent: str, opponent_mixtures: Mapping[str, Mixture]) -> EvalMatchup:
            players = lineups
            for side, team in enumerate(teams):
                if team not in evaluated:
                    players = players.with_team(side, opponent_mixtures[team])
            seed = named_seed(experiment.config.settings.seed, "eval", counters.steps, list(evaluated), opponent)
            sets = [MatchSet(players, size, named_seed(seed, part), greedy, True) for part, size in enumerate(sizes)]
            return EvalMatchup(evaluated, opponent, sets)

        if not self._opponents:
            return [matchup(teams, "", {})]
        return [matchup([team], *opponent) for opponent in self._opponents for team in _evaluated_teams(experiment)]

    def add_result(
        self,
        experiment: Experiment,
        counters: Counters,
        matchups: Sequence[EvalMatchup],
        played: Sequence[MatchResults],
    ) -> list[Metric]:
        """Return the metrics of the matchups, whose sets were `played` in order. Their `member` is the opponent."""
        self._last, metrics, parts = [counters.steps, counters.iterations], [], iter(played)
        for teams, opponent, sets in matchups:
            episodes = Episodes.join([part for _ in sets if (part := next(parts).episodes)])
            summary = results(episodes, experiment.source.spec, experiment.game.teams)
            returns = dict(zip(experiment.sides.teams, team_returns(episodes, experiment.game.teams), strict=True))
            for team in teams:
                # A mean of only the finished episodes would overrate a strategy that seldom finishes.
                values = {PARTIAL_RETURN if summary["unfinished"] else "return": float(returns[team].mean())}
                values |= {"episode_length": summary["length"]["mean"]}
                values |= {"win_rate": summary["wins"][team]["mean"]} if "wins" in summary else {}
                values |= {"cut_episodes": summary["cut"]} if summary["cut"] else {}
                values |= {info_metric(key): estimate["mean"] for key, estimate in summary["info"][team].items()}
                metrics += [Metric(EVALUATED + name, value, team, opponent) for name, value in values.items()]
        return metrics

    def state(self) -> dict[str, Any]:
        opponents = [
            [name, [[team, list(mixture.items())] for team, mixture in mixtures.items()]]
            for name, mixtures in self._opponents
        ]
        return {"opponents": opponents, "last": self._last}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._opponents = [
            (name, {team: dict(mixture) for team, mixture in mixtures}) for name, mixtures in state["opponents"]
        ]
        self._last = state["last"]


def _evaluated_teams(experiment: Experiment) -> list[str]:
    """Return the teams that face each opponent: the score's team, and the learning teams with the same spaces."""
    teams = {team.name: team for team in experiment.game.teams}
    first = teams[experiment.score.team or experiment.sides.learning[0]]
    return [
        name
        for name, team in teams.items()
        if team is first or (name in experiment.training and team.seats == first.seats)
    ]
