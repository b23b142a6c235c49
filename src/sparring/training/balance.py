"""The balance of a turn-based game, as the run's final strategy plays it against itself."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from sparring.experience.episodes import Episodes
from sparring.experiment.experiment import Experiment
from sparring.ops.seeding import named_seed
from sparring.policies.lineups import Lineups
from sparring.population.ledger import ranking, team_returns, without_result
from sparring.population.replays import independent_games
from sparring.population.results import mean_of, share_of
from sparring.workers.messages import MatchSet

#: It plays this share of the training's episodes, within these limits. The games are played in sets.
_SHARE, _MOST_GAMES, _SET = 0.05, 1000, 100
#: Sets that have not ended after this share of the run's seconds, or after the least seconds, are left out.
_TIME_SHARE, _LEAST_SECONDS = 0.02, 5.0
_OPENINGS_SHOWN = 10


def matches(experiment: Experiment, lineups: Lineups, episodes: int) -> list[MatchSet]:
    """There are none unless teams take turns, or if the run trained on too few episodes to afford a set."""
    spec, source = experiment.source.spec, experiment.source
    if not spec.turn_based or len(experiment.game.teams) < 2 or source.engine == "external":
        return []
    games = min(_MOST_GAMES, int(_SHARE * episodes)) if experiment.plays_episodes else _MOST_GAMES
    seed = named_seed(experiment.config.settings.seed, "balance")
    return [MatchSet(lineups, _SET, named_seed(seed, number), (), True) for number in range(games // _SET)]


def seconds_for(run_seconds: float) -> float:
    return max(_LEAST_SECONDS, _TIME_SHARE * run_seconds)


def summarize(experiment: Experiment, episodes: Episodes) -> dict[str, Any] | None:
    """Return plain data for the report, or None if no game had a result."""
    spec, teams = experiment.source.spec, experiment.game.teams
    games = independent_games(episodes)
    episodes = episodes.select(~without_result(episodes, teams, spec.constant_sum))
    if not len(episodes) or episodes.opening is None:
        return None
    team_of = {slot: index for index, team in enumerate(teams) for slot in team.slots}
    first, every = np.array([team_of[max(slot, 0)] for slot in episodes.opening[:, 0].tolist()]), range(len(episodes))
    returns = team_returns(episodes, teams)
    others = (returns.sum(axis=0) - returns[first, every]) / (len(teams) - 1)
    summary: dict[str, Any] = {
        "games": len(episodes),
        "advantage": mean_of(returns[first, every] - others, games),
        "length": mean_of(episodes.length, games),
        "lengths": sorted(Counter(episodes.length.tolist()).items()),
    }
    if not np.isnan(standing := ranking(episodes, teams, returns, spec.constant_sum)).any():
        leads = standing == standing.max(axis=0)
        is_won = leads.sum(axis=0) == 1
        results = {"first": is_won & leads[first, every], "draw": ~is_won, "other": is_won & ~leads[first, every]}
        summary["results"] = {name: share_of(flags, games) for name, flags in results.items()}
    spaces = {spaces.action.start if isinstance(spaces.action, Discrete) else None for spaces in spec.spaces.values()}
    if len(spaces) == 1 and (start := spaces.pop()) is not None:
        counts = Counter(tuple(int(move + start) for move in row if move >= 0) for row in episodes.opening[:, 1:])
        summary["openings"] = [[list(moves), count] for moves, count in counts.most_common(_OPENINGS_SHOWN)]
    return summary
