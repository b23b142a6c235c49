"""Running statistics that standardise a critic's inputs and its values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from sparring.learners.modules.checkpointable import Checkpointable
from sparring.ops.arrays import Floats, Ints
from sparring.ops.devices import on_device, scalar, variable
from sparring.ops.kernels import mlp
from sparring.policies import normalizer, placement

#: Values drift as a policy improves, so their statistics remember about this many batches.
_BATCHES_REMEMBERED = 100
_MIN_DEVIATION, _MIN_DEVIATION_FROM_ZERO = 0.1, 1e-6
_MAX_HORIZON = 100


class RunningNormalizer(Checkpointable):
    """Brings inputs that declare no bounds, such as a state, to zero mean and unit variance."""

    saved: ClassVar = {"statistics": "statistics"}

    def __init__(self, size: int, clip: float = mlp.CLIP) -> None:
        self.statistics, self._clip = on_device(normalizer.empty(size)), clip

    def update(self, rows: Floats) -> None:
        normalizer.update(self.statistics, rows, np.ones(len(rows), np.int64))

    def __call__(self, rows: Floats) -> Floats:
        centre, scale = normalizer.scaling(self.statistics, np.ones(1, np.float32))
        scaled = rows - centre
        scaled *= scale
        return scaled.clip(-self._clip, self._clip, out=scaled)


class ValueNormalizer(Checkpointable):
    """PopArt (van Hasselt et al., 2016): a network outputs values less their mean, over their standard deviation."""

    saved: ClassVar = {"batches": "batches", "mean": "mean", "variance": "variance", "_min_deviation": "floor"}

    def __init__(self, adapts: bool, starts_at_zero: bool = False) -> None:
        """If the network's outputs start at zero, they have no scale of their own, and values may be of any size."""
        self._adapts, self.batches, self.mean, self.variance = adapts, 0, variable(0.0), variable(1.0)
        self._min_deviation = _MIN_DEVIATION_FROM_ZERO if starts_at_zero else _MIN_DEVIATION

    def restore(self, state: dict[str, Any]) -> None:
        """A checkpoint that has no floor was made with the higher one."""
        super().restore({"floor": _MIN_DEVIATION} | state)

    @property
    def deviation(self) -> float:
        return scalar(np.maximum(self.variance**0.5, self._min_deviation))

    def update(self, targets: Floats, rescale: Callable[[float, float], None] | None = None) -> None:
        """Add one batch to the statistics. `rescale(scale, shift)` changes the outputs, to preserve the values."""
        if self._adapts and targets.size:
            mean, deviation = self.mean, self.deviation
            self.batches = min(self.batches + 1, _BATCHES_REMEMBERED)
            batch_mean, batch_variance = _moments(targets)
            share, shift = 1 / self.batches, batch_mean - mean
            self.variance = self.variance + share * (batch_variance - self.variance + (1 - share) * shift * shift)
            self.mean = mean + share * shift
            # If the first targets are all alike, preserving an untrained network's values would blow up its outputs.
            # The resulting error can kill every ReLU before them.
            preserves = (self.batches > 1) | (self.deviation > self._min_deviation)
            if rescale:
                scale = scalar(np.where(preserves, deviation / self.deviation, 1))
                rescale(scale, preserves * (mean - self.mean) / self.deviation)

    def center_values(
        self, values: Floats, reward: Floats, obs_index: Ints, next_obs_index: Ints, gamma: float
    ) -> Floats:
        """Raise or lower all `values[row, ...]` alike, until their TD errors in this batch have a mean of zero.

        Under a long horizon the common level of the values drifts for hundreds of updates. A critic that is left to
        follow it does so faster in some states than in others, and the actor takes the difference for an advantage.
        Reward centring (Naik et al., 2024) has the same aim.
        """
        if not self._adapts:
            return values
        row_values, continues = values.reshape(len(values), -1).mean(axis=1), next_obs_index >= 0
        error = (reward + gamma * continues * row_values[next_obs_index] - row_values[obs_index]).mean()
        shift = scalar(error / max(1 - gamma * continues.mean(), 1 / _MAX_HORIZON))
        self.mean = self.mean + shift
        return values + shift

    def to_output(self, values: Floats) -> Floats:
        return (values - self.mean) / self.deviation if self._adapts else values

    def to_value(self, outputs: Floats) -> Floats:
        return outputs * self.deviation + self.mean if self._adapts else outputs


def _moments(values: Floats) -> tuple[float, float]:
    """The mean and the variance of all the replicas' values."""
    mean, variance = values.mean(dtype=np.float64), values.var(dtype=np.float64)
    if (replicas := placement.replicas()).count > 1:
        mean, mean_square = replicas.average(np.stack([mean, variance + mean * mean]))
        variance = np.maximum(mean_square - mean * mean, 0)
    return scalar(mean), scalar(variance)
