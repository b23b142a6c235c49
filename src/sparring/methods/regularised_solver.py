"""Solving a large payoff table for its logit equilibrium, while the Nash equilibrium would overfit.

The Nash equilibrium of a table uses every weakness of the members that happen to be in it, so the next responses
exploit it easily. The logit equilibrium spreads its weight over all members that do nearly as well, and changes
smoothly as the table grows. Wang and Wellman (2023) regularise the meta-solver for the same reason.

In a game that the population has solved, only the Nash equilibrium is exact. So the latest members are held out to
test it: it is trusted if they gain little against the equilibrium of the earlier ones. They also gain little when the
responses to that equilibrium all fail in the same way, so every other response still trains against the logit one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from sparring.games.logit import logit_equilibrium
from sparring.games.minimax import nash
from sparring.games.tables import Floats, nash_gap, normalized, padded

#: A table is regularised only if each team has more members than this.
FEWEST_MEMBERS = 24
#: Up to this many members, a Nash equilibrium that is trusted is the one with the most entropy.
MOST_FOR_MAXENT = 200
#: The members that are not held out are counted in powers of this, so that their equilibrium is seldom computed.
GROWTH = 1.25
#: A member is left out of a mixture if it has less than this share of the largest weight.
NEGLIGIBLE = 0.01


def temperature_of(table: Floats, scale: float) -> float:
    """Return `scale` times the payoffs' standard deviation, over the square root of the number of members; or 0."""
    members = min(table.shape[1:])
    return scale * float(table[0].std()) / math.sqrt(members) if members > FEWEST_MEMBERS else 0.0


def regularised(table: Floats, temperature: float, previous: Sequence[Floats]) -> list[Floats]:
    solution = logit_equilibrium(table, temperature, padded(previous, table))
    return [normalized(mixture, NEGLIGIBLE) for mixture in solution]


class HeldOutTest:
    def __init__(self) -> None:
        #: The size of the table without its latest members, and that table's Nash equilibrium.
        self._earlier: tuple[list[int], list[Floats]] = [], []

    def gain(self, table: Floats) -> float:
        """Return what about the latest quarter of the members gain against the equilibrium of the others."""
        sizes = [int(GROWTH ** (math.floor(math.log(count, GROWTH)) - 1)) for count in table.shape[1:]]
        if sizes != self._earlier[0]:
            self._earlier = sizes, nash(np.ascontiguousarray(table[:, : sizes[0], : sizes[1]]))
        return nash_gap(table, padded(self._earlier[1], table))
