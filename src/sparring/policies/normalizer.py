"""Running statistics of observations: `[3, features]`, holding the count, the mean and the variance."""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Array, Floats, Ints


def empty(features: int) -> Floats:
    return np.zeros((3, features))


def update(statistics: Floats, observations: Array, counts: Ints) -> None:
    """Take in `observations[rows, features]`, each seen `counts[row]` times (Chan, Golub and LeVeque, 1979)."""
    count, mean, variance = statistics
    added = counts.sum()
    new_mean = np.einsum("r,rf->f", counts / added, observations)
    new_variance = np.einsum("r,rf->f", counts / added, (observations - new_mean) ** 2)
    share, shift = added / (count + added), new_mean - mean
    variance += share * (new_variance - variance) + share * (1 - share) * shift**2
    mean += share * shift
    count += added


def scaling(statistics: Floats, scale: Floats) -> Floats:
    """`[2, features]`: what to subtract, and then multiply by. Before any data, that is 0 and `scale`."""
    count, mean, variance = statistics
    return np.stack([mean, np.where(count > 0, 1 / np.sqrt(variance + 1e-8), scale)]).astype(np.float32)
