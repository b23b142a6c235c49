"""Search with hidden information in a game that has a tree: magnetic mirror descent (Sokota et al., 2023).

It takes the step of `search/mirror_descent.py` at every information set at once, with exact values, and once for each
simulation. The strategy is the magnet, so the steps lead to the equilibrium of a game in which each player pays for its
KL divergence from the strategy. A mixture counts as the one policy that plays as it does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparring.envs.teams import Team
from sparring.games.sequence_form import mixed_plan
from sparring.games.sequences import Sequences, sum_by
from sparring.ops.arrays import Array, Bools, Floats
from sparring.ops.sorted_rows import find_rows, sort_distinct
from sparring.policies.lineups import Lineups
from sparring.policies.search_policy import SearchPolicy
from sparring.policies.searcher import as_played
from sparring.policies.table_policy import TablePolicy
from sparring.search.mirror_descent import STEP_SIZE
from sparring.tabular.game import TabularGame

#: The magnet's weight is this divided by the steps, within the bounds. A weaker magnet needs more steps to converge.
_MAGNET_STEPS, _MAGNET_BOUNDS = 40, (0.1, 1.0)
#: The steps visit at most this many endings and sequences in all, which takes some seconds.
_MOST_WORK = 3e8


@dataclass(frozen=True)
class ValueTable:
    """Each action's expected return, by the observation and the mask."""

    views: Array
    values: Floats  # [view, action]

    def __call__(self, observation: Array, mask: Bools) -> Floats:
        (row,) = find_rows(self.views, np.hstack([observation, mask]).astype(np.float32)[None])
        return self.values[row] if row >= 0 else np.full(self.values.shape[1], np.nan)


class TreeSearch:
    """The search of every player. A player's arrays are by the sequences of its own table."""

    def __init__(self, game: TabularGame, strategy: Lineups, simulations: int) -> None:
        assert game.tree and game.evaluator  # noqa: PT018
        self._game, form, self._chance = game, game.evaluator.form, game.tree.chance_reach
        layouts = [game.layout(player) for player in range(len(form.players))]
        self._rows, self._numbers = [x.info_sets for x in layouts], [layout.numbers[0] for layout in layouts]
        self._endings = [numbers[endings] for numbers, endings in zip(self._numbers, form.endings, strict=True)]
        ((_, mixtures),) = game.evaluator.components(strategy, game.policies)
        self._stakes, magnets = {}, {}
        for team, mixture in zip(game.teams, mixtures, strict=True):
            for seat, player in enumerate(team.slots):
                rows, self._stakes[player] = self._rows[player], form.team_stakes(team.slots)
                magnets[player] = rows.behaviour(sum_by(self._numbers[player], mixed_plan(mixture, seat), rows.count))

        size = len(layouts) * form.endings.size + 10 * sum(rows.count for rows in self._rows)
        steps = max(1, min(simulations, int(_MOST_WORK / size)))
        pull, step_size = STEP_SIZE * np.clip(_MAGNET_STEPS / steps, *_MAGNET_BOUNDS), STEP_SIZE / self._deviation()
        self._behaviours = [magnets[player] for player in range(len(layouts))]
        for _ in range(steps):
            for player, (totals, weights) in enumerate(self._values()):
                rows, values = self._rows[player], totals / np.where(weights > 0, weights, 1)
                values -= np.append(np.maximum.reduceat(values, rows.starts[:-1]), 0)[rows.info_set]
                proposal = self._behaviours[player] * magnets[player] ** pull * np.exp((step_size * values).clip(-50))
                self._behaviours[player] = rows.behaviour(proposal ** (1 / (1 + pull)))

    def played_by(self, policy: SearchPolicy, sides: Sequence[Team]) -> tuple[TablePolicy, list[ValueTable]]:
        """Return the policy's table for these sides, and each seat's values."""
        tables, value_tables, values = [], [], self._values()
        for seat, spaces in enumerate(policy.seats):
            layout = self._game.layout(*(players := [team.slots[seat] for team in sides]))
            rows, by_sequence = layout.info_sets, np.zeros((3, layout.info_sets.count))
            for player, numbers in zip(players, layout.numbers, strict=True):
                by_sequence[:, numbers] = np.array([self._behaviours[player], *values[player]])[
                    :, self._numbers[player]
                ]
            at = rows.info_set[1:], rows.actions[1:]
            by_row = np.zeros((4, len(rows.keys), len(spaces.actions.combinations)))
            by_row[:3, *at], by_row[3, *at] = by_sequence[:, 1:], 1
            tables.append(layout.table(np.append(1, as_played(policy, by_row[0], by_row[3])[at])))
            views, view_of = sort_distinct(np.hstack(layout.views_of_rows()))
            np.add.at(sums := np.zeros((len(views), 2, by_row.shape[2])), view_of, by_row[1:3].swapaxes(0, 1))
            value_tables.append(ValueTable(views, sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)))
        return TablePolicy(policy.seats, tuple(tables)), value_tables

    def _values(self) -> list[tuple[Floats, Floats]]:
        """For each player: each sequence's counterfactual value, and the chance that the others' play allows it."""
        reaches, found = self._reaches(self._behaviours), []
        for player, (rows, endings) in enumerate(zip(self._rows, self._endings, strict=True)):
            others = math.prod([*reaches[:player], *reaches[player + 1 :]], start=1.0)
            totals, weights = (
                _with_what_follows(rows, self._behaviours[player], sum_by(endings, others * values, rows.count))
                for values in (self._stakes[player], self._chance)
            )
            found.append((totals, weights))
        return found

    def _reaches(self, behaviours: Sequence[Floats]) -> list[Floats]:
        each = zip(self._rows, behaviours, self._endings, strict=True)
        return [rows.plan(behaviour)[endings] for rows, behaviour, endings in each]

    def _deviation(self) -> float:
        """The standard deviation of the returns under uniform play."""
        uniform = [rows.behaviour(np.zeros(rows.count)) for rows in self._rows]
        reach = math.prod(self._reaches(uniform), start=self._chance)
        returns = np.array(list(self._stakes.values())) / self._chance.clip(1e-300)
        return float(np.sqrt((np.square(returns - (returns @ reach).mean()) @ reach).mean())) or 1.0


def _with_what_follows(rows: Sequences, behaviour: Floats, values: Floats) -> Floats:
    """Add to each sequence's value that of the sequences after it, each weighted by its probability."""
    for level in reversed(rows.levels):
        sequences, owners = rows.sequences_of(level)
        values += sum_by(rows.parents[level][owners], behaviour[sequences] * values[sequences], rows.count)
    return values
