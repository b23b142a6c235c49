"""An exact best response to a distribution of line-ups, as a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sparring.games.sequences import sum_by
from sparring.games.team_response import TeamResponse
from sparring.ops.arrays import Floats
from sparring.policies.lineups import Lineups
from sparring.policies.table_policy import TablePolicy
from sparring.tabular.game import TabularGame

#: Among actions that are equally good, the response takes the best against opponents who play at random. They are
#: given this share, which is too small to change any other choice.
TIE_BREAK = 1e-10


def best_response(game: TabularGame, lineups: Lineups, learner: str) -> tuple[TablePolicy, float]:
    """Return the best policy to play wherever the line-ups have `learner`, and its team's expected return.

    A learner that plays several sides has one table for all of them, and knows its side only from what it observes.
    """
    evaluator = game.evaluator
    assert evaluator
    form, sides = evaluator.form, [k for k in range(len(game.teams)) if learner in lineups.marginal(k)]
    stakes, ties = [], []
    for side in sides:
        own, team = lineups.given(side, learner), evaluator.players[side]
        game.require_exact(own, [other for other in range(len(game.teams)) if other != side])
        others, _ = form.reaches(evaluator.players, evaluator.components(own.with_team(side, {}), game.policies))
        stakes.append(lineups.marginal(side)[learner] * form.team_stakes(team) * others[side])
        ties.append(form.team_stakes(team) * _uniform_reach(game, team))

    # For each seat: its table's layout, and its sequence there at each ending, one side after another.
    seats = list(zip(*(evaluator.players[side] for side in sides), strict=True))
    layouts = [game.layout(*players) for players in seats]
    endings = np.array(
        [
            np.concatenate(
                [numbers[form.endings[player]] for player, numbers in zip(players, layout.numbers, strict=True)]
            )
            for players, layout in zip(seats, layouts, strict=True)
        ]
    )
    rows, values = [layout.info_sets for layout in layouts], np.concatenate(stakes) + TIE_BREAK * np.concatenate(ties)
    if len(rows) > 1:
        _, behaviours = TeamResponse(rows, endings).solve(values)
    else:
        behaviours = [rows[0].best_response(sum_by(endings[0], values, rows[0].count))]
    reach = np.prod([sets.plan(b)[ends] for sets, b, ends in zip(rows, behaviours, endings, strict=True)], axis=0)
    tables = tuple(layout.table(behaviour) for layout, behaviour in zip(layouts, behaviours, strict=True))
    return TablePolicy(game.teams[sides[0]].seats, tables, greedy=True), float(np.concatenate(stakes) @ reach)


def _uniform_reach(game: TabularGame, team: Sequence[int]) -> Floats:
    """Return the probability that all the other players reach each ending, if they play uniformly."""
    assert game.evaluator
    form = game.evaluator.form
    others = [player for player in range(len(form.players)) if player not in team]
    plans = [sets.plan(sets.behaviour(np.zeros(sets.count))) for sets in map(form.players.__getitem__, others)]
    return form.mixed_reach(others, [(1.0, plans)])
