"""The range of values that a learner's rewards allow. It limits targets, and shows when training diverges."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from sparring.learners.modules.checkpointable import Checkpointable
from sparring.ops.arrays import Floats
from sparring.ops.devices import scalar, variable

#: Without a discount, a reward is taken to repeat this many times at most.
_MAX_HORIZON = 1e6
#: Values are averaged over about this many updates, so that an optimiser's noise cancels.
_UPDATES_AVERAGED = 100
#: How far outside the range that average may lie, as a share of the range's width.
_TOLERANCE = 0.25


class ValueRange(Checkpointable):
    """A transition with the reward R and the discount d is worth R / (1 - d) if it repeats for ever.

    No value of any policy lies beyond the most extreme of those, since a value is a weighted mean of them. The range
    also holds zero, where a new network starts.
    """

    saved: ClassVar = {
        "is_known": "is_known",
        "lowest": "lowest",
        "highest": "highest",
        "lowest_bonus": "lowest_bonus",
        "highest_bonus": "highest_bonus",
        "noise": "noise",
        "excess": "excess",
    }

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        #: False until it includes every transition of the replay buffer.
        self.is_known = False
        self.lowest, self.highest = variable(0.0), variable(0.0)
        #: What the entropy bonuses of a soft actor can add to a value.
        self.lowest_bonus, self.highest_bonus = variable(0.0), variable(0.0)
        #: How large a network's outputs may be without training being at fault.
        self.noise = 1.0
        #: The running mean of how far the values lie above the range, or below it if negative.
        self.excess = 0.0

    @property
    def bounds(self) -> tuple[float, float]:
        return self.lowest + self.lowest_bonus, self.highest + self.highest_bonus

    def include(self, reward: Floats, discount: Floats) -> None:
        """Widen the range for some n-step transitions."""
        repeated = reward / np.maximum(1 - discount.astype(np.float64), 1 / _MAX_HORIZON)
        self.lowest = scalar(repeated.min(initial=self.lowest))
        self.highest = scalar(repeated.max(initial=self.highest))
        self.is_known = True

    def include_bonus(self, bonus: Floats, gamma: float) -> None:
        """Widen the range for bonuses that are paid at every step."""
        horizon = 1 / max(1 - gamma, 1 / _MAX_HORIZON)
        self.lowest_bonus = scalar(np.minimum(self.lowest_bonus, scalar(bonus.min()) * horizon))
        self.highest_bonus = scalar(np.maximum(self.highest_bonus, scalar(bonus.max()) * horizon))

    def allow_noise(self, size: float) -> None:
        self.noise = max(self.noise, size)

    def clip(self, targets: Floats, reward: Floats, discount: Floats) -> Floats:
        """The targets, with the value that each bootstraps from brought into the range."""
        low, high = self.bounds
        return np.minimum(np.maximum(targets, reward + discount * low), reward + discount * high)

    def has_diverged(self, value: float, low: float, high: float) -> bool:
        """Record an update's mean value, and say if recent ones are far outside these `bounds`. NaN is ignored."""
        if not math.isfinite(value):
            return False
        self.excess += (value - min(max(value, low), high) - self.excess) / _UPDATES_AVERAGED
        return abs(self.excess) > _TOLERANCE * (high - low) + self.noise
