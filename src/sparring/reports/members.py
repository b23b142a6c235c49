"""The figures of a population: its payoffs, its mixtures, its members' ratings and their actions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from sparring.methods.shortlist import LEAST_EXPLOITABLE
from sparring.ops.arrays import Floats
from sparring.population import member_ratings
from sparring.population.ledger import Ledger
from sparring.population.payoffs import Payoffs, PayoffTable
from sparring.population.results import CONFIDENCE, Z
from sparring.reports import figures
from sparring.reports.figures import Axis, Figure
from sparring.reports.run_data import RunData

#: An axis of a heat map has at most this many cells. Beyond that, neighbouring members share one.
MAX_CELLS = 80
MAX_MEMBERS, MAX_ACTIONS, MAX_TEAMS = 500, 24, 4


def population_figures(run_data: RunData) -> Iterator[Figure]:
    ledger = run_data.ledger
    assert ledger is not None
    # A league's short list leaves out most of its members, whom the training games do cover.
    payoffs = None if run_data.settings["method"].get("solver") == LEAST_EXPLOITABLE else run_data.payoffs
    yield from _payoffs(run_data, payoffs) if payoffs else _training_payoffs(run_data, ledger)
    yield from _mixtures(run_data)
    yield from _ratings(run_data, payoffs, ledger)
    yield from itertools.islice(_actions(run_data), MAX_TEAMS)


def _payoffs(run_data: RunData, payoffs: Payoffs) -> Iterator[Figure]:
    """Draw each team's members against those of the largest other team."""
    if np.isnan(payoffs.values).all():
        return
    weights = member_ratings.weights_of(payoffs, run_data.last_mixtures)
    totals, teams = payoffs.values.sum(axis=0), range(len(weights))
    constant_sum = len(teams) == 2 and np.nanmax(totals) - np.nanmin(totals) < 1e-5
    caption = "Simulated." if payoffs.games.any() else "Exact."
    if constant_sum:
        caption += " The other side's are the opposite."
    if len(teams) > 2:
        caption += " The other teams draw from their mixtures."
    for team in teams[: 1 if constant_sum else MAX_TEAMS]:
        other = max((index for index in teams if index != team), key=lambda index: len(weights[index]))
        table = member_ratings.averaged(payoffs.values[team], weights, (team, other))
        rows, columns = (Axis(payoffs.teams[index], payoffs.members[index], members=True) for index in (team, other))
        yield _payoff_figure(caption, rows, columns, table if team < other else table.T)


def _training_payoffs(run_data: RunData, ledger: Ledger) -> Iterator[Figure]:
    """If two teams keep no payoff table, draw each team's learners against the opponents that they met recently."""
    teams = list(run_data.mixtures)
    if len(teams) != 2 or not len(ledger):
        return
    # A job's wins and losses are different rows, so the last quarter must begin where a job does.
    first = int(np.searchsorted(ledger.jobs(), ledger.jobs()[len(ledger) * 3 // 4]))
    names = list(ledger.names)
    played = [{names[index] for index in np.unique(column)} for column in ledger.rows(first).lineup.T]
    for team, other in ((0, 1), (1, 0)):
        members = {team: [name for name in run_data.learners if name in played[team]]}
        members[other] = [name for name in run_data.members if name in played[other]]
        if members[team] and len(members[other]) > 1:
            table = PayoffTable(ledger, 2).with_live_members([[], []], [members[0], members[1]], first)[team]
            caption = "The team's learners, in the last quarter of the training games. A blank pair did not meet."
            rows, columns = (Axis(teams[index], members[index], members=True) for index in (team, other))
            yield _payoff_figure(caption, rows, columns, table.T if team else table)


def _payoff_figure(caption: str, rows: Axis, columns: Axis, values: Floats) -> Figure:
    (rows, by_row), (columns, by_column) = _blocks(rows), _blocks(columns)
    sums, counts = (by_row @ table @ by_column.T for table in (np.nan_to_num(values), np.isfinite(values)))
    if max(values.shape) > MAX_CELLS:
        caption += " Each cell is the mean of a block of members."
    means = sums / np.where(counts, counts, np.nan)
    return figures.heat_map(f"payoffs of {rows.title}", caption, rows, columns, means, "return")


def _mixtures(run_data: RunData) -> Iterator[Figure]:
    used = {team: set[str]().union(*history.values()) for team, history in run_data.mixtures.items()}
    # There is nothing to see if the strategy was always one member, or only ever held learners.
    histories = {
        team: history
        for team, history in run_data.mixtures.items()
        if len(history) > 1 and len(used[team]) > 1 and not used[team] <= set(run_data.learners)
    }
    for index, (team, history) in enumerate(list(histories.items())[:MAX_TEAMS]):
        if history in list(histories.values())[:index]:  # the sides of a symmetric game share one mixture
            continue
        members = [name for name in run_data.members if name in used[team]]
        axis, blocks = _blocks(Axis(team, members, members=True))
        weights = blocks @ np.array([[mixture.get(name, 0.0) for mixture in history.values()] for name in members])
        rows, columns = axis._replace(labels=axis.labels[::-1]), Axis("iteration", list(history))
        caption = "The run's strategy at each iteration. Members that never had a weight are left out."
        values = np.where(weights, weights, np.nan)[::-1]
        yield figures.heat_map(f"mixture of {team}", caption, rows, columns, values, "weight")


def _ratings(run_data: RunData, payoffs: Payoffs | None, ledger: Ledger) -> Iterator[Figure]:
    if payoffs is not None:
        ratings, unit = member_ratings.by_payoffs(payoffs, run_data.last_mixtures), "return"
        caption = "Each member against the other teams' last mixtures"
        caption += f", with {CONFIDENCE:.0%} intervals." if payoffs.games.any() else ". The values are exact."
    else:
        teams = {name: member.team for name, member in run_data.members.items()}
        ratings, unit = member_ratings.by_elo(ledger, teams, set(run_data.learners)), "Elo"
        caption = f"From training games, with {CONFIDENCE:.0%} intervals. The team's mean is 0, "
        caption += "and a learner is rated by its latest games."
    for team, members, values, errors in list(ratings)[:MAX_TEAMS]:
        estimates = np.column_stack([values, values - Z * errors, values + Z * errors])
        records = [
            {"name": members[index], "origin": run_data.members[members[index]].origin}
            | dict(zip(("value", "low", "high"), figures.to_json_numbers(estimates[index], 4), strict=True))
            for index in _evenly_spaced(len(members), 2 * MAX_MEMBERS)
        ]
        yield figures.intervals(f"ratings of {team}", caption, records, unit, "origin", team)


def _actions(run_data: RunData) -> Iterator[Figure]:
    for team, (names, counts) in itertools.product(run_data.mixtures, run_data.actions):
        all_members = [name for name, member in run_data.members.items() if member.team == team]
        members = [name for name in all_members if name in counts]
        if not members:
            continue
        members = [members[index] for index in _evenly_spaced(len(members), MAX_MEMBERS)]
        table = np.array([counts[name] for name in members]).T  # [action, member]
        # The names of an action with several parts begin with "[part] ", and each part's shares sum to 1.
        parts = len({name.partition("] ")[0] for name in names}) if names[0].startswith("[") else 1
        shares = parts * table / table.sum(axis=0)
        common = np.sort(np.argsort(-shares.sum(axis=1), kind="stable")[:MAX_ACTIONS])
        caption = "How often each action was taken in training games. A learner's counts are from its last batch."
        if len(members) < min(len(all_members), MAX_MEMBERS):
            caption += " Members that never played are left out."
        if len(common) < len(names):
            caption += f" These are the {MAX_ACTIONS} most common actions."
        title, actions = f"actions of {team}", Axis("action", [names[index] for index in common])
        if len(members) == 1:
            by_action = dict(zip(actions.labels, shares[common, 0], strict=True))
            yield figures.bars(title, caption, by_action, "share", "action")
        else:
            yield figures.heat_map(title, caption, actions, Axis(team, members, members=True), shares[common], "share")


def _blocks(axis: Axis) -> tuple[Axis, Floats]:
    """Split the members into blocks. Return their axis, and `[block, member]`, which is 1 for a block's members."""
    blocks = np.array_split(np.arange(len(axis.labels)), min(len(axis.labels), MAX_CELLS))
    labels = [axis.labels[first] + (f" +{len(rest)}" if rest else "") for first, *rest in blocks]
    return axis._replace(labels=labels), np.eye(len(blocks)).repeat(list(map(len, blocks)), axis=1)


def _evenly_spaced(count: int, limit: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, limit)).round().astype(int).tolist()
