"""Rating a competitive run against its own past and against fixed yardsticks, where no exact figure shows progress.

A strategy's margin over an opponent is what one team gains by playing it, while the others play the opponent. So
harming them earns nothing. Where returns have a constant sum, the opponent's games against itself are not needed for
that. Ratings are made between whole rounds, and have no effect on training.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.experiment.experiment import Experiment
from sparring.methods.contract import Metric
from sparring.ops.arrays import Floats
from sparring.ops.seeding import named_seed
from sparring.policies.contract import Policy
from sparring.policies.files import deserialize_policies, serialize_policies
from sparring.policies.lineups import Lineups, Mixture
from sparring.policies.network_policy import NetworkPolicy
from sparring.policies.strategy import Strategy
from sparring.policies.trust import Trust
from sparring.population.ledger import team_returns
from sparring.population.progress import Results, performance_rating
from sparring.reports.curves import RATING, WORST_RESULT
from sparring.training.stopping import Counters
from sparring.workers.messages import MatchResults, MatchSet

#: The most of the run's own strategies that a new one plays.
PAST_KEPT = 8
#: The steps grow by at least this factor from one rating to the next.
GROWTH = 1.15
#: A rating waits until it can afford this many games with each opponent, on each side.
FEWEST_GAMES = 12


@dataclasses.dataclass
class _Rated:
    """A yardstick, or the run's strategy after some steps."""

    lineups: Lineups
    #: Those of its policies that are not among the snapshots.
    policies: Mapping[str, Policy]
    steps: int = 0
    rating: float = 0.0


class _Samples(NamedTuple):
    """The returns of a rating's games with one opponent."""

    #: For each side, the rated strategy's.
    sides: Sequence[Floats]
    #: The mean over the sides, when the opponent plays them all.
    baseline: Floats

    def margin(self, scale: float) -> tuple[float, float]:
        """Return the mean over the sides, less the baseline, and its standard error.

        A few equal results do not show that there is no variance, so each side gets one more deviation of size `scale`.
        """
        variance = np.mean([side.var() / len(side) + (scale / len(side)) ** 2 for side in self.sides]) / len(self.sides)
        margin = np.mean([side.mean() for side in self.sides]) - self.baseline.mean()
        return float(margin), math.sqrt(variance + self.baseline.var() / len(self.baseline))


class ProgressRater:
    def __init__(self, snapshots: Mapping[str, Policy], envs: int) -> None:
        self._snapshots, self._envs = snapshots, envs
        #: The yardsticks, of which the first is random play, and then the strategies that are kept.
        self._rated: list[_Rated] = []
        self._yardsticks = 0
        self._results = Results(np.zeros((0, 0)), np.zeros((0, 0)))
        #: The steps that ratings have taken, and the run's steps at the last attempt.
        self._spent = self._last = 0
        #: Whether the learning teams' returns had a constant sum in the last rating's games.
        self._had_constant_sum = False

    @property
    def rating(self) -> float | None:
        return self._past[-1].rating if self._past else None

    @property
    def diagnosis(self) -> str | None:
        return self._results.diagnosis([rated.steps for rated in self._past])

    def better_than_last(self, last: Strategy) -> Strategy | None:
        """Return an earlier strategy, if the last rating showed one to be better."""
        if not self._past or self._past[-1].steps != self._last:
            return None
        best = self._rated[self._results.best(self._yardsticks)]
        policies = {name: best.policies.get(name) or self._snapshots[name] for name in best.lineups.names()}
        return None if best is self._rated[-1] else dataclasses.replace(last, lineups=best.lineups, policies=policies)

    def is_due(self, experiment: Experiment, counters: Counters, is_final: bool) -> bool:
        if not experiment.is_rated or counters.steps == self._last:
            return False
        if is_final and self._past:
            return True
        # With far fewer games than environments, most of the steps would be thrown away.
        fewest = max(FEWEST_GAMES, self._envs / (4 * max(1, len(self._rated))))
        return (is_final or counters.steps >= GROWTH * self._last) and self._games(experiment, counters) >= fewest

    def matches(
        self, experiment: Experiment, counters: Counters, strategy: Strategy, others: Sequence[Mapping[str, Mixture]]
    ) -> tuple[MatchSet, dict[str, Policy]]:
        """Return the games of a rating, and the opponents' policies. `others` are yardsticks besides random play."""
        if not self._rated:
            self._add_yardsticks(experiment, strategy.lineups, others)
        teams, parts, opponents = range(len(experiment.sides.teams)), [], dict[str, Policy]()
        for index, rated in enumerate(self._rated):
            # The names tell which opponent played an episode, even where two have a member in common.
            names = {name: _alias(index, name) for name in rated.lineups.names()}
            opponents |= {names[name]: rated.policies.get(name) or self._snapshots[name] for name in names}
            lineups = rated.lineups.renamed([names for _ in teams])
            parts += [lineups.with_team(side, strategy.lineups.marginal(side)) for side in _learning_sides(experiment)]
            parts += [] if self._had_constant_sum else [lineups]
        games = len(parts) * max(FEWEST_GAMES, math.floor(self._games(experiment, counters)))
        seed = named_seed(experiment.config.settings.seed, "rating", counters.steps)
        return MatchSet(Lineups.blend(parts), games, seed, (), True), opponents

    def give_up(self, counters: Counters) -> None:
        """Note that the games took too long, so that they are not tried again at once."""
        self._last = counters.steps

    def add_result(
        self,
        experiment: Experiment,
        counters: Counters,
        strategy: Strategy,
        live: Collection[str],
        played: MatchResults,
    ) -> list[Metric]:
        """Rate `strategy`, and keep it. `live` names the policies that go on learning."""
        self._spent, self._last = self._spent + played.steps, counters.steps
        samples = self._samples(experiment, played)
        if not all(len(sample) for each in samples for sample in (*each.sides, each.baseline)):
            return []
        scale = max(np.abs(side - each.baseline.mean()).max() for each in samples for side in each.sides) or 1.0
        margins, errors = np.array([each.margin(scale) for each in samples]).T
        games = np.array([sum(map(len, each.sides)) for each in samples])
        scores = (1 + margins / scale) / 2
        if not self._past:
            self._rate_yardsticks(scores, games)
        rating = performance_rating(scores, games, np.array([rated.rating for rated in self._rated]))
        policies = {name: strategy.policies[name] for name in strategy.lineups.names() if name in live}
        self._rated.append(_Rated(strategy.lineups, policies, counters.steps, rating))
        self._results = self._results.with_newest(margins, errors)
        if len(self._past) > PAST_KEPT:
            self._forget_one()
        return [Metric(RATING, rating), Metric(WORST_RESULT, float(margins.min()))]

    def state(self) -> dict[str, Any]:
        rated = [[r.lineups.serialize(), serialize_policies(r.policies), r.steps, r.rating] for r in self._rated]
        counts = [self._yardsticks, self._spent, self._last]
        return {"rated": rated, "results": list(self._results), "counts": counts, "constant": self._had_constant_sum}

    def restore(self, state: Mapping[str, Any], trust: Trust) -> None:
        self._rated = [
            _Rated(Lineups.deserialize(lineups), dict(deserialize_policies(policies, trust)), steps, rating)
            for lineups, policies, steps, rating in state["rated"]
        ]
        self._results, (self._yardsticks, self._spent, self._last) = Results(*state["results"]), state["counts"]
        self._had_constant_sum = state["constant"]

    @property
    def _past(self) -> list[_Rated]:
        return self._rated[self._yardsticks :]

    def _games(self, experiment: Experiment, counters: Counters) -> float:
        """Return how many games with each opponent, on each side, the unspent steps allow."""
        steps = experiment.config.settings.rating_share * counters.steps - self._spent
        lineups = max(1, len(self._rated)) * (len(experiment.training) + (not self._had_constant_sum))
        return steps * counters.episodes / counters.steps / lineups

    def _add_yardsticks(
        self, experiment: Experiment, lineups: Lineups, others: Sequence[Mapping[str, Mixture]]
    ) -> None:
        """A yardstick plays every learning team. The fixed teams keep their policies."""
        teams = [team for team in experiment.game.teams if team.name in experiment.training]
        uniform = {team.name: NetworkPolicy.uniform(team.seats) for team in teams}
        for mixtures in [{name: {name: 1.0} for name in uniform}, *others]:
            if mixtures.keys() >= uniform.keys():
                for side in _learning_sides(experiment):
                    lineups = lineups.with_team(side, mixtures[experiment.sides.teams[side]])
                self._rated.append(_Rated(lineups, {} if self._rated else uniform))
        self._yardsticks = len(self._rated)
        self._results = Results(*np.zeros((2, self._yardsticks, self._yardsticks)))

    def _rate_yardsticks(self, scores: Floats, games: Floats) -> None:
        """Yardsticks do not play each other, so they are placed by the first strategy's results against them."""
        leads = [performance_rating(scores[[k]], games[[k]], np.zeros(1)) for k in range(self._yardsticks)]
        for yardstick, lead in zip(self._rated, leads, strict=True):
            yardstick.rating = leads[0] - lead

    def _samples(self, experiment: Experiment, played: MatchResults) -> list[_Samples]:
        """Sort the returns by opponent, and note whether they have a constant sum."""
        assert played.episodes
        sides = _learning_sides(experiment)
        returns = team_returns(played.episodes, experiment.game.teams)[sides]  # [side, episode]
        owner_of = {_alias(k, name): k for k, rated in enumerate(self._rated) for name in rated.lineups.names()}
        owners = np.array([owner_of.get(name, -1) for name in played.names])[played.episodes.lineup[:, sides].T]
        means, opponents, is_rated = returns.mean(axis=0), owners.max(axis=0), owners < 0
        self._had_constant_sum = bool(len(means) and np.ptp(means) <= 1e-5 * np.ptp(returns))
        return [
            _Samples(
                [values[(opponents == opponent) & own] for values, own in zip(returns, is_rated, strict=True)],
                means if self._had_constant_sum else means[(opponents == opponent) & ~is_rated.any(axis=0)],
            )
            for opponent in range(len(self._rated))
        ]

    def _forget_one(self) -> None:
        """Drop the strategy whose neighbours are closest together, so that those kept span the whole run."""
        steps, best = [0, *(rated.steps for rated in self._past)], self._results.best(self._yardsticks)
        gaps = {self._yardsticks + k: steps[k + 2] - steps[k] for k in range(len(self._past) - 1)}
        dropped = min(gaps.keys() - {best}, key=gaps.__getitem__)
        del self._rated[dropped]
        self._results = self._results.without(dropped)


def _alias(opponent: int, name: str) -> str:
    return f"rated opponent {opponent}/{name}"


def _learning_sides(experiment: Experiment) -> list[int]:
    return [side for side, team in enumerate(experiment.sides.teams) if team in experiment.training]
