"""Counterfactual regret minimisation (Zinkevich et al., 2007) in sequence form, with alternating updates.

The variants differ only in how they discount regrets, how they weight the average strategy, and whether they predict
that the last iteration's regrets will come again.

| variant | paper |
| --- | --- |
| `cfr+` | Tammelin (2014): regrets stay at or above 0, and iteration t has weight t |
| `dcfr` | Brown and Sandholm (2019), with their α = 1.5, β = 0 and γ = 2 |
| `pcfr+` | Farina, Kroer and Sandholm (2021): CFR+ with the prediction, and weight t² |
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring.games.sequences import Sequences, write_behaviour, write_plan
from sparring.games.tables import Floats, Ints
from sparring.ops.jit import inner_kernel


class Variant(NamedTuple):
    #: After iteration t, positive regrets are multiplied by tᵅ / (tᵅ + 1). Infinity leaves them as they are.
    alpha: float
    #: After each iteration, negative regrets are multiplied by this.
    negative: float
    #: Iteration t has the weight t to this power in the average strategy.
    gamma: float
    #: The next strategy counts the last iteration's regrets this many more times.
    prediction: float


VARIANTS = {
    "cfr+": Variant(math.inf, 0.0, 1.0, 0.0),
    "dcfr": Variant(1.5, 0.5, 2.0, 0.0),
    "pcfr+": Variant(math.inf, 0.0, 2.0, 1.0),
}

#: A negative regret that has decayed to this is dropped, since arithmetic on subnormal numbers is slow.
_TINY = 1e-100


class _Player(NamedTuple):
    """One player's view of the game, and what it has learned. Its endings are ordered by its own sequences."""

    parents: Ints  # [information set]
    starts: Ints  # [information set + 1]
    first_ending: Ints  # [sequence + 1]
    stakes: Floats  # [ending]
    others: Ints  # [ending, other player]: where that player's sequence is among all the plans
    regrets: Floats  # [sequence]
    behaviour: Floats  # [sequence]: the current strategy
    average: Floats  # [sequence]: the weighted sum of the plans so far
    plan: Floats  # [sequence]: the current strategy's plan, as a view of all the plans
    values: Floats  # [sequence]: working space


class CFR:
    def __init__(self, players: Sequence[Sequences], endings: Ints, stakes: Floats, variant: Variant) -> None:
        """`endings` and `stakes` are as in `SequenceForm`. Players that do not learn are part of the stakes."""
        self._sequences, self._variant, self.iteration = players, variant, 0
        offsets = np.cumsum([0, *(player.count for player in players)])
        self._plans, self._players = np.empty(offsets[-1]), list[_Player]()
        for index, player in enumerate(players):
            paying = np.flatnonzero(stakes[index])
            order = paying[np.argsort(endings[index, paying], kind="stable")]
            first_ending = np.searchsorted(endings[index, order], np.arange(player.count + 1))
            others = np.delete(endings[:, order] + offsets[:-1, None], index, axis=0).T.astype(np.uint32, order="C")
            regrets, average, values = np.zeros((3, player.count))
            behaviour, plan = player.behaviour(regrets), self._plans[offsets[index] : offsets[index + 1]]
            plan[:] = player.plan(behaviour)
            indices: Any = [array.astype(np.uint64) for array in (player.parents, player.starts, first_ending)]
            parents, starts, first_ending = indices
            game = parents, starts, first_ending, stakes[index, order], others
            self._players.append(_Player(*game, regrets, behaviour, average, plan, values))

    def iterate(self, iterations: int) -> None:
        alpha, negative, gamma, prediction = self._variant
        for _ in range(iterations):
            self.iteration += 1
            positive = 1.0 if alpha == math.inf else 1 / (1 + self.iteration**-alpha)
            for player in self._players:
                _update(*player, self._plans, positive, negative, self.iteration**gamma, prediction)

    def averages(self) -> list[Floats]:
        """Return each player's average strategy, which is the one that converges, as a behaviour strategy."""
        pairs = zip(self._sequences, self._players, strict=True)
        return [sequences.behaviour(player.average) for sequences, player in pairs]

    def state(self) -> dict[str, Any]:
        learned = [[player.regrets, player.behaviour, player.average] for player in self._players]
        return {"iteration": self.iteration, "players": learned}

    def restore(self, state: dict[str, Any]) -> None:
        self.iteration = state["iteration"]
        for sequences, player, learned in zip(self._sequences, self._players, state["players"], strict=True):
            player.regrets[:], player.behaviour[:], player.average[:] = learned
            player.plan[:] = sequences.plan(player.behaviour)


@inner_kernel
def _update(
    parents: Ints,
    starts: Ints,
    first_ending: Ints,
    stakes: Floats,
    others: Ints,
    regrets: Floats,
    behaviour: Floats,
    average: Floats,
    plan: Floats,
    values: Floats,
    plans: Floats,
    positive: float,
    negative: float,
    weight: float,
    prediction: float,
) -> None:
    """Update one player against the others' current plans."""
    # The counterfactual value of ending on each sequence. Unsigned indices spare Numba its test for negative ones.
    for sequence in range(len(values)):
        value, endings = 0.0, range(first_ending[sequence], first_ending[sequence + 1])
        if others.shape[1] == 1:
            for ending in endings:
                value += stakes[ending] * plans[others[ending, 0]]
        else:
            for ending in endings:
                stake = stakes[ending]
                for other in range(others.shape[1]):
                    stake *= plans[others[ending, other]]
                value += stake
        values[sequence] = value

    # From the last decisions to the first. Each sequence's value is replaced by the regret that it is played by.
    for info_set in range(len(parents) - 1, -1, -1):
        first, end, expected = starts[info_set], starts[info_set + 1], 0.0
        for sequence in range(first, end):
            expected += behaviour[sequence] * values[sequence]
        values[parents[info_set]] += expected
        for sequence in range(first, end):
            latest = values[sequence] - expected
            total = regrets[sequence] + latest
            regrets[sequence] = total * (positive if total > 0 else negative * (total < -_TINY))
            values[sequence] = regrets[sequence] + prediction * latest

    write_behaviour(starts, values, behaviour)
    write_plan(parents, starts, behaviour, plan)
    for sequence in range(len(plan)):
        average[sequence] += weight * plan[sequence]
