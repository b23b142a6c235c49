"""What the episodes of one line-up show: means, each with a 95% confidence interval."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparring.envs.contract import EnvSpec
from sparring.envs.teams import Team
from sparring.experience.episodes import Episodes
from sparring.ops.arrays import Array
from sparring.population.ledger import ranking, team_means

CONFIDENCE = 0.95
#: The standard errors on each side of a normal interval.
Z = 1.959963984540054

#: `mean`, `low` and `high`. One sample gives no interval.
Estimate = dict[str, float | None]


def results(episodes: Episodes, spec: EnvSpec, teams: Sequence[Team]) -> dict[str, Any]:
    returns = team_means(np.nan_to_num(episodes.returns), teams)
    found: dict[str, Any] = {
        "episodes": len(episodes),
        "returns": {team.name: mean_of(own) for team, own in zip(teams, returns, strict=True)},
        "agent_returns": _means(dict(zip(spec.agents, episodes.returns.T, strict=True))),
        "length": mean_of(episodes.length),
        "info": {team.name: _means(episodes.team_info(team.slots)) for team in teams},
    }
    standing = ranking(episodes, teams, returns, spec.constant_sum)
    if len(teams) > 1 and not np.isnan(standing).any():
        leads = standing == standing.max(axis=0)
        alone = leads.sum(axis=0) == 1
        found["wins"] = {team.name: share_of(own & alone) for team, own in zip(teams, leads, strict=True)}
        found["draws"] = share_of(~alone)
    return found


def mean_of(values: Array) -> Estimate:
    """With Student's interval."""
    from scipy.special import stdtrit

    mean, count = float(values.mean()), len(values)
    if count < 2:
        return {"mean": mean, "low": None, "high": None}
    reach = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * values.std(ddof=1) / math.sqrt(count))
    return {"mean": mean, "low": mean - reach, "high": mean + reach}


def share_of(flags: Array) -> Estimate:
    """With Wilson's interval, which stays honest at 0 and 1. A flag may be a fraction, which only errs wide."""
    share, pull = float(flags.mean()), Z**2 / len(flags)
    centre, reach = share + pull / 2, math.sqrt(pull * (share * (1 - share) + pull / 4))
    return {
        "mean": share,
        "low": max(0.0, (centre - reach) / (1 + pull)),
        "high": min(1.0, (centre + reach) / (1 + pull)),
    }


def _means(columns: dict[str, Array]) -> dict[str, Estimate]:
    return {name: mean_of(known) for name, values in columns.items() if len(known := values[np.isfinite(values)])}
