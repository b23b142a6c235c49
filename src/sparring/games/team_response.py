"""A team's best response, in which all of its players may change, and each sees only its own information sets.

The problem is NP-hard (Celli and Gatti, 2018). So every pure plan of all the players but one is enumerated, and the
last player's best response to each is computed. The player with the most plans is the one that is left out.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sparring.games.sequences import Sequences, add_best_values, sum_by
from sparring.games.tables import Floats, Ints
from sparring.ops.jit import inner_kernel

#: Plans are tried in parts of about this many operations, so that Ctrl-C is noticed between them.
_PART = 10**8


class TeamResponse:
    def __init__(self, players: Sequence[Sequences], endings: Ints) -> None:
        """`endings[player, ending]` holds each of the team's players' sequence at each terminal history."""
        plans = [_count_plans(player)[0][0] for player in players]
        self._last = int(np.argmax(plans))
        self._responder, others = players[self._last], [k for k in range(len(players)) if k != self._last]
        self._others, self._numbers = Sequences.joined([players[k] for k in others])
        self._plans = math.prod(float(plans[k]) for k in others)
        # Terminal histories that differ only in what happened outside the team are merged.
        columns = [number[endings[k]] for k, number in zip(others, self._numbers, strict=True)]
        self._endings, self._merged = np.unique(
            np.array([endings[self._last], *columns]).T, return_inverse=True, axis=0
        )
        self._plan_cost = self._endings.size + self._others.count + self._responder.count
        #: About how many operations a response takes.
        self.cost = self._plans * self._plan_cost

    def solve(self, stakes: Floats) -> tuple[float, list[Floats]]:
        """Return the best value and each player's behaviour strategy, where an ending is worth `stakes[ending]`."""
        others, responder, counts = self._others, self._responder, _count_plans(self._others)
        stakes = sum_by(self._merged.ravel(), stakes, len(self._endings))
        behaviour, plan, values = np.zeros(others.count), np.zeros(others.count), np.zeros(responder.count)
        game = others.parents, others.starts, *counts, responder.parents, responder.starts, self._endings, stakes
        step, total = 1 + _PART // self._plan_cost, int(self._plans)
        parts = (
            _search(first, min(first + step, total), *game, behaviour, plan, values) for first in range(0, total, step)
        )
        value, best = max(parts, key=lambda found: found[0])

        _search(best, best + 1, *game, behaviour, plan, values)
        reach = (plan[self._endings[:, 1:]] >= 0).all(axis=1)
        behaviours = [behaviour[number] for number in self._numbers]
        response = responder.best_response(sum_by(self._endings[:, 0], stakes * reach, responder.count))
        return value, [*behaviours[: self._last], response, *behaviours[self._last :]]


def _count_plans(player: Sequences) -> tuple[Floats, Floats]:
    """Return how many pure plans go on from each sequence, and from each information set."""
    counts = np.ones(player.count), np.zeros(len(player.counts))
    _write_plan_counts(player.parents, player.starts, *counts)
    return counts


@inner_kernel
def _write_plan_counts(parents: Ints, starts: Ints, by_sequence: Floats, by_info_set: Floats) -> None:
    for info_set in range(len(parents) - 1, -1, -1):
        for sequence in range(starts[info_set], starts[info_set + 1]):
            by_info_set[info_set] += by_sequence[sequence]
        by_sequence[parents[info_set]] *= by_info_set[info_set]


@inner_kernel
def _decode(
    number: int, parents: Ints, starts: Ints, by_sequence: Floats, by_info_set: Floats, behaviour: Floats, plan: Floats
) -> None:
    """Write the pure plan with this number. `plan` is negative for the sequences that it does not follow.

    Each followed sequence holds the number of the plan below it, which is split among its information sets like digits.
    """
    plan[0] = number
    for info_set in range(len(parents)):
        first, end, parent = starts[info_set], starts[info_set + 1], parents[info_set]
        for sequence in range(first, end):
            behaviour[sequence], plan[sequence] = 0, -1
        chosen = first
        if plan[parent] >= 0:
            digit, plan[parent] = plan[parent] % by_info_set[info_set], plan[parent] // by_info_set[info_set]
            while digit >= by_sequence[chosen]:
                digit -= by_sequence[chosen]
                chosen += 1
            plan[chosen] = digit
        behaviour[chosen] = 1


@inner_kernel
def _search(
    first: int,
    end: int,
    parents: Ints,
    starts: Ints,
    by_sequence: Floats,
    by_info_set: Floats,
    responder_parents: Ints,
    responder_starts: Ints,
    endings: Ints,
    stakes: Floats,
    behaviour: Floats,
    plan: Floats,
    values: Floats,
) -> tuple[float, int]:
    """Return the best value over the plans with numbers in `[first, end)`, and the number of the plan that gets it."""
    best_value, best = -np.inf, first
    for number in range(first, end):
        _decode(number, parents, starts, by_sequence, by_info_set, behaviour, plan)
        for sequence in range(len(values)):
            values[sequence] = 0
        for ending in range(len(stakes)):
            stake = stakes[ending]
            for column in range(1, endings.shape[1]):
                stake *= plan[endings[ending, column]] >= 0
            values[endings[ending, 0]] += stake
        add_best_values(responder_parents, responder_starts, values)
        if values[0] > best_value:
            best_value, best = values[0], number
    return best_value, best
