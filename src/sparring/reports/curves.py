"""A run's metrics as curves, and ways to pool, shorten and average them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.ops.arrays import Floats
from sparring.population.results import mean_of

#: What a curve can be drawn against. These are also its first columns.
AXES = ("steps", "episodes", "seconds", "iteration")
#: The columns of a curve. Only a pooled curve has LOW and HIGH.
STEPS, EPISODES, SECONDS, ITERATION, VALUE, LOW, HIGH = range(7)
MAX_POINTS = 200
#: The prefix of an evaluation's metrics. Their `member` is the opponent.
EVALUATED = "eval_"
#: The metrics of a run that is rated against its own past.
RATING, WORST_RESULT = "elo", "worst_result"


class Key(NamedTuple):
    metric: str
    team: str
    member: str


#: Each curve is [point, column], with the columns up to VALUE.
Curves = Mapping[Key, Floats]


def curves_of(columns: Mapping[str, Sequence[Any]]) -> Curves:
    """Split the columns of `metrics.csv` into curves, leaving out values that are not finite."""
    table = np.array([columns[name] for name in (*AXES, "value")], float).T
    rows = defaultdict(list)
    for row, key in enumerate(zip(*(columns[name] for name in Key._fields), strict=True)):
        rows[key].append(row)
    curves = {Key(*key): table[indices] for key, indices in rows.items()}
    return {key: curve[finite] for key, curve in curves.items() if (finite := np.isfinite(curve[:, VALUE])).any()}


def extend_to_end(curves: Curves, metric: str) -> Curves:
    """Hold a metric's last value to the end of the run, for one that is written only when the strategy changes."""
    if (curve := curves.get(key := Key(metric, "", ""))) is None:
        return curves
    end = np.append(last_position(curves), curve[-1, VALUE])
    return {**curves, key: np.vstack([curve, end])} if end[STEPS] > curve[-1, STEPS] else curves


def last_position(curves: Curves) -> Floats:
    """Return the steps, episodes, seconds and iteration that the run has reached."""
    return np.max([np.zeros(VALUE), *(curve[-1, :VALUE] for curve in curves.values())], axis=0)


def by_metric(curves: Curves) -> dict[str, Curves]:
    grouped: dict[str, dict[Key, Floats]] = {}
    for key, curve in curves.items():
        grouped.setdefault(key.metric, {})[key] = curve
    return dict(grouped)


def whose(team: str, member: str) -> str:
    """Join a team's and a member's names, unless the member's already begins with the team's, as a learner's does."""
    return member if member == team or member.startswith(f"{team}/") else "/".join(filter(None, [team, member]))


def role_of(key: Key) -> str:
    """Return a learner's role, which is its name without the trailing number."""
    name = whose(key.team, key.member)
    return name if name == key.team else re.sub(r"[_/]\d+$", "", name)


def pooled(curves: Iterable[Floats]) -> Floats:
    """At each step, take the mean, the lowest and the highest of the curves that have a value there."""
    points = np.concatenate(list(curves))
    # A solver takes no steps.
    axis = STEPS if points[:, STEPS].any() else ITERATION
    points = points[np.argsort(points[:, axis], kind="stable")]
    _, starts = np.unique(points[:, axis], return_index=True)
    extremes = (extreme.reduceat(points[:, VALUE], starts) for extreme in (np.minimum, np.maximum))
    return np.column_stack([_segment_means(points, starts), *extremes])


def subsample(points: Floats, max_points: int = MAX_POINTS) -> Floats:
    """Shorten a curve by averaging neighbouring points. The first point and the last are kept as they are."""
    if len(points) <= max_points:
        return points
    return _segment_means(points, np.append(0, np.linspace(1, len(points) - 1, max_points - 1).astype(int)))


def over_seeds(curves: Sequence[Floats], axis: int) -> Floats:
    """Return `[point, (position, mean, low, high)]` over the range of the column `axis` that all the curves cover."""
    curves = [subsample(curve, MAX_POINTS // 2) for curve in curves]
    first, last = max(curve[0, axis] for curve in curves), min(curve[-1, axis] for curve in curves)
    if first > last:
        return np.zeros((0, 4))
    positions = np.unique(np.concatenate([curve[:, axis] for curve in curves]).clip(first, last))
    if len(positions) > MAX_POINTS // 2:
        positions = np.linspace(first, last, MAX_POINTS // 2)
    values = np.array([np.interp(positions, curve[:, axis], curve[:, VALUE]) for curve in curves])
    return np.column_stack([positions, *mean_over_seeds(values)])


def mean_over_seeds(values: Floats) -> Floats:
    """Return the mean of `values[seed, ...]`, and the ends of Student's interval, which are NaN for a single seed.

    A percentile bootstrap would be far too narrow with the few seeds that are usual.
    """
    estimates = map(mean_of, values.reshape(len(values), -1).T)
    table = np.array([(estimate["mean"], estimate["low"], estimate["high"]) for estimate in estimates], float)
    return table.T.reshape(3, *values.shape[1:])


def _segment_means(points: Floats, starts: Any) -> Floats:
    return np.add.reduceat(points, starts) / np.diff(starts, append=len(points))[:, None]
