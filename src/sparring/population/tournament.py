"""What the line-ups of a tournament show together: each pair's payoffs and win rates, and the ratings."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.teams import Team
from sparring.experience.episodes import Episodes
from sparring.games.rankings import Rankings, rank_population, rank_teams
from sparring.games.ratings import Finish
from sparring.ops.arrays import Floats, Ints
from sparring.population.ledger import ranking, standing_of, team_means
from sparring.population.results import mean_of, share_of
from sparring.population.standings import rate, standings


class Draw(NamedTuple):
    """Who meets whom."""

    names: Sequence[str]  # [player]
    #: [player]: the one team that it plays, team after team; or None, where every player takes every seat.
    sides: Sequence[str] | None
    seats: Sequence[int]  # [seat]: the teams that the players contest
    lineups: Ints  # [line-up, seat]: players
    #: How many line-ups there are, of which `lineups` may be a sample.
    possible: int

    @property
    def sampled(self) -> bool:
        return len(self.lineups) < self.possible


def tournament(
    draw: Draw, played: Sequence[Episodes], teams: Sequence[Team], constant_sum: bool | None
) -> dict[str, Any]:
    """`played` has equally many episodes of each line-up."""
    # Who won is decided over all the line-ups at once. Within one, every side beats its median half of the time.
    episodes = Episodes.join(played)
    every_return = team_means(np.nan_to_num(episodes.returns), teams)
    returns, standing = (
        own[list(draw.seats)].reshape(len(draw.seats), len(played), -1)  # [seat, line-up, episode]
        for own in (every_return, standing_of(episodes, teams, every_return, constant_sum))
    )
    meetings = _meetings(draw, returns, standing)

    def table(figure: Callable[[Floats], Any]) -> list[list[Any]]:
        players = range(len(draw.names))
        return [[figure(meetings[i, j]) if (i, j) in meetings else None for j in players] for i in players]

    def samples(values: Floats) -> Floats:
        # Where line-ups were drawn at random, the episodes of one are not independent evidence.
        return values.mean(axis=1) if draw.sampled else values.ravel()

    notes = []
    if draw.sampled:
        notes.append(f"Of {draw.possible:,} line-ups, a sample of {len(played):,} was played, in which all pairs meet.")
    if np.isnan(ranking(episodes, teams, every_return, constant_sum)).any():
        notes.append(
            "Returns do not cancel and no winner is declared, so a side wins by beating its own median return."
        )
    rankings = _rankings(draw, returns, meetings)
    figures = rate(_finishes(draw, standing), len(draw.names)) | rankings.columns
    return {
        "ratings": standings(draw.names, draw.sides, figures),
        "payoffs": table(lambda met: mean_of(samples(met[0]))),
        "win_rates": table(lambda met: share_of(samples(met[1]))),
        "draws": table(lambda met: float(met[2].mean())),
        "games": table(lambda met: met[0].size),
        "sampled": draw.sampled,
        "notes": notes + rankings.notes,
    }


def _meetings(draw: Draw, returns: Floats, standing: Floats) -> dict[tuple[int, int], Floats]:
    """For each two players, `[3, line-up, episode]`: the first's return, its points against the second, and draws."""
    found = defaultdict(list)
    for number, lineup in enumerate(draw.lineups):
        for player, other in itertools.permutations(np.unique(lineup).tolist(), 2):
            ours, theirs = lineup == player, lineup == other
            lead = np.sign(standing[ours, number][:, None] - standing[theirs, number])
            points, draws = ((1 + lead) / 2).mean(axis=(0, 1)), (lead == 0).mean(axis=(0, 1))
            found[player, other].append([returns[ours, number].mean(axis=0), points, draws])
    return {pair: np.array(own).swapaxes(0, 1) for pair, own in found.items()}


def _finishes(draw: Draw, standing: Floats) -> Counter[Finish]:
    places = (standing[:, None] > standing).sum(axis=0)  # [seat, line-up, episode]
    finishes: Counter[Finish] = Counter()
    for number, lineup in enumerate(draw.lineups.tolist()):
        finishes.update(tuple(sorted(zip(lineup, own, strict=True))) for own in places[:, number].T.tolist())
    return finishes


def _rankings(draw: Draw, returns: Floats, meetings: dict[tuple[int, int], Floats]) -> Rankings:
    if draw.sides is None:
        means = np.zeros((len(draw.names), len(draw.names)))
        for pair, met in meetings.items():
            means[pair] = met[0].mean()
        # Nobody played itself, so the diagonal is known only for the margins.
        return rank_population((means - means.T) / 2)
    members = draw.lineups - draw.lineups.min(axis=0)
    payoffs = np.zeros((len(draw.seats), *members.max(axis=0) + 1))
    payoffs[:, *members.T] = returns.mean(axis=2)
    return rank_teams(payoffs)
