"""What matches between a run's successive strategies show: their ratings, the best of them, and what has gone wrong."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparring.games.ratings import ELO_PER_LOGIT
from sparring.ops.arrays import Floats

#: An interval reaches this many standard errors to each side. It is wide, since many results are compared at once.
INTERVAL = 2.5
#: No progress is claimed, or denied, for less than this share of the margin over the first yardstick.
NEGLIGIBLE = 0.05
#: A run is not said to have stalled before it has this many figures.
FEWEST_FIGURES = 6
#: An exact NashConv has stalled if the second half of the run did not bring it below this share of the first half's.
STALLED_ABOVE = 0.95

ADVICE = {
    "collapsed": "the run has collapsed: it now plays far worse than it did. RUN@best has the earlier strategy. Try a "
    "lower learner.lr, or a higher learner.entropy.",
    "cycling": "the run has begun to cycle: it beats a recent strategy of its own, and loses to an older one that "
    "it had overcome. Try a higher learner.entropy, or a method whose strategy is a mixture, such as league or psro.",
    "stalled": "the run has stalled: it has not improved in the latter half of its training. It may have nothing left "
    "to learn. If `sparring exploit` finds much to gain against it, try a larger model.hidden or rollout.envs, or "
    "another method or learner.",
}


class Results(NamedTuple):
    """Matches between every two strategies. The yardsticks come first, and then the run's strategies in order."""

    #: [strategy, opponent]: how much more the strategy earns in an episode, over all the sides. It is antisymmetric.
    margins: Floats
    #: [strategy, opponent]: the standard errors of those.
    errors: Floats

    @property
    def low(self) -> Floats:
        return self.margins - INTERVAL * self.errors

    @property
    def high(self) -> Floats:
        return self.margins + INTERVAL * self.errors

    def with_newest(self, margins: Floats, errors: Floats) -> Results:
        """Add a strategy, given its results against all the others."""
        grown = Results(*(np.pad(table, (0, 1)) for table in self))
        grown.margins[-1, :-1], grown.margins[:-1, -1] = margins, -margins
        grown.errors[-1, :-1] = grown.errors[:-1, -1] = errors
        return grown

    def without(self, strategy: int) -> Results:
        return Results(*(np.delete(np.delete(table, strategy, 0), strategy, 1) for table in self))

    def best(self, yardsticks: int) -> int:
        """Return the strategy whose worst result is best. It is the newest, unless the intervals show another."""
        at_least, at_most = self.low.min(axis=1), self.high.min(axis=1)
        better = [index for index in range(yardsticks, len(at_least)) if at_least[index] > at_most[-1]]
        return max(better, key=at_least.__getitem__, default=len(at_least) - 1)

    def diagnosis(self, steps: Sequence[int]) -> str | None:
        """Return a key of `ADVICE`, if one holds of the newest strategy. The run's strategies had these `steps`."""
        past, newest = list(range(len(self.margins) - len(steps), len(self.margins) - 1)), len(self.margins) - 1
        if not past:
            return None
        peak = float(self.low[past, 0].max())
        beats = self.low > NEGLIGIBLE * max(peak, 0)
        if peak > 0 and self.high[newest, 0] < peak / 2 and beats[past, newest].mean() > 0.5:
            return "collapsed"
        pairs = itertools.combinations(past, 2)
        if any(beats[newest, recent] and beats[recent, old] and beats[old, newest] for old, recent in pairs):
            return "cycling"
        halfway = [index for index, step in zip(past, steps, strict=False) if 2 * step <= steps[-1]]
        if len(steps) >= FEWEST_FIGURES and halfway and self.high[newest, halfway[-1]] <= NEGLIGIBLE * peak:
            return "stalled"
        return None


def performance_rating(scores: Floats, games: Floats, opponents: Floats) -> float:
    """Return the Elo rating at which these mean `scores`, from 0 to 1, are expected against `opponents` so rated.

    One more drawn game with each opponent keeps the rating finite.
    """
    from scipy import optimize, special

    total = ((scores * games + 0.5) / (games + 1)).sum()
    bounds = opponents.min() - 5000, opponents.max() + 5000
    return float(optimize.brentq(lambda elo: special.expit((elo - opponents) / ELO_PER_LOGIT).sum() - total, *bounds))


def exact_diagnosis(steps: Floats, nash_convs: Floats) -> str | None:
    """Return a key of `ADVICE`, if one holds of a curve of exact NashConv. One that is nearly 0 needs none."""
    first, earlier = nash_convs[0], nash_convs[2 * steps <= steps[-1]]
    if len(earlier) < FEWEST_FIGURES or nash_convs[-1] <= NEGLIGIBLE * first:
        return None
    if nash_convs.min() < first / 4 and nash_convs[-1] > first / 2:
        return "collapsed"
    return "stalled" if nash_convs[len(earlier) :].min() > STALLED_ABOVE * earlier.min() else None
