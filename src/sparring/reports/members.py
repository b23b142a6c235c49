"""The figures of a population: its payoffs, its mixtures, its members' ratings and their actions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from sparring.ops.arrays import Floats
from sparring.population import member_ratings
from sparring.population.results import CONFIDENCE, Z
from sparring.reports import figures
from sparring.reports.figures import Figure
from sparring.reports.subject import Subject

#: A heat map's side has at most this many cells. Beyond that, neighbouring members share one.
MOST_CELLS = 80
MOST_MEMBERS, MOST_ACTIONS, MOST_TEAMS = 500, 24, 4


def population_figures(subject: Subject) -> Iterator[Figure]:
    yield from _payoffs(subject)
    yield from _mixtures(subject)
    yield from _ratings(subject)
    yield from _actions(subject)


def _payoffs(subject: Subject) -> Iterator[Figure]:
    if (payoffs := subject.payoffs) is None:
        return
    weights = member_ratings.weights_of(payoffs, subject.latest)
    pair = np.sort(np.argsort([-len(own) for own in payoffs.members], kind="stable")[:2]).tolist()
    tables = [member_ratings.averaged(payoffs.values[team], weights, pair) for team in pair]
    cancel = np.allclose(tables[0] + tables[1], tables[0][0, 0] + tables[1][0, 0], atol=1e-5)
    (rows, by_row), (columns, by_column) = (_blocks(payoffs.members[team]) for team in pair)
    caption = "Simulated." if payoffs.games.any() else "Exact."
    caption += " The other teams draw from their mixtures." * (len(weights) > 2)
    caption += " Each cell is the mean of a block of members." * (max(tables[0].shape) > MOST_CELLS)
    for team, table in list(zip(pair, tables, strict=True))[: 1 if cancel else 2]:
        means = (by_row @ table @ by_column.T) / np.outer(by_row.sum(axis=1), by_column.sum(axis=1))
        sides = (payoffs.teams[pair[0]], rows), (payoffs.teams[pair[1]], columns)
        yield figures.heat_map(f"payoffs of {payoffs.teams[team]}", caption, *sides, means, "return")


def _mixtures(subject: Subject) -> Iterator[Figure]:
    mixed = {team: own for team, own in subject.mixtures.items() if len(own) > 1 and max(map(len, own.values())) > 1}
    for team, history in list(mixed.items())[:MOST_TEAMS]:
        used = {name for mixture in history.values() for name in mixture}
        members = [name for name in subject.members if name in used]
        labels, blocks = _blocks(members)
        weights = blocks @ np.array([[own.get(name, 0.0) for own in history.values()] for name in members])
        sides = ("member", labels[::-1]), ("iteration", list(map(str, history)))
        caption = "What the run stood for. Members that never had a weight are left out."
        yield figures.heat_map(
            f"mixture of {team}", caption, *sides, np.where(weights, weights, np.nan)[::-1], "weight"
        )


def _ratings(subject: Subject) -> Iterator[Figure]:
    if subject.payoffs is not None:
        rated, unit = member_ratings.by_payoffs(subject.payoffs, subject.latest), "return"
        caption = "Each member against the other side's last mixture"
        caption += (
            f", with {CONFIDENCE:.0%} intervals."
            if subject.payoffs.games.any()
            else ". Exact, so the intervals have no width."
        )
    else:
        assert subject.ledger is not None
        teams = {name: own.team for name, own in subject.members.items()}
        rated, unit = member_ratings.by_elo(subject.ledger, teams, set(subject.learners)), "Elo"
        caption = f"From training games, about the team's mean, with {CONFIDENCE:.0%} intervals. "
        caption += "A learner's is from its latest."
    for team, members, values, errors in list(rated)[:MOST_TEAMS]:
        estimates = np.column_stack([values, values - Z * errors, values + Z * errors])
        records = [
            {"name": members[place], "origin": subject.members[members[place]].origin}
            | dict(zip(("value", "low", "high"), figures.plain(estimates[place], 4), strict=True))
            for place in _spread(len(members), 2 * MOST_MEMBERS)
        ]
        yield figures.intervals(f"ratings of {team}", caption, records, unit, "origin")


def _actions(subject: Subject) -> Iterator[Figure]:
    kinds = [(team, own) for team in subject.mixtures for own in subject.actions]
    shown = 0
    for team, (names, counts) in kinds:
        members = [name for name, own in subject.members.items() if own.team == team and name in counts]
        if not members or (shown := shown + 1) > MOST_TEAMS:
            continue
        members = [members[place] for place in _spread(len(members), MOST_MEMBERS)]
        table = np.array([counts[name] for name in members]).T
        parts = len({name.partition("] ")[0] for name in names}) if names[0].startswith("[") else 1
        shares = parts * table / table.sum(axis=0)
        usual = np.sort(np.argsort(-shares.sum(axis=1), kind="stable")[:MOST_ACTIONS])
        caption = "In training games. A snapshot's begin with its learner's last batch. "
        caption += "A greedy one that never played has none."
        caption += f" These are the {MOST_ACTIONS} most usual." * (len(usual) < len(names))
        sides = ("action", [names[place] for place in usual]), ("member", members)
        yield figures.heat_map(f"actions of {team}", caption, *sides, shares[usual], "share")


def _blocks(names: Sequence[str]) -> tuple[list[str], Floats]:
    """Labels, and `[block, member]`: 1 where the member is in the block."""
    blocks = np.array_split(np.arange(len(names)), min(len(names), MOST_CELLS))
    labels = [names[own[0]] + f" +{len(own) - 1}" * (len(own) > 1) for own in blocks]
    return labels, np.eye(len(blocks)).repeat(list(map(len, blocks)), axis=1)


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
