"""Counter-based random numbers, which depend on where they are used, and not on the order of the calls.

A seed is a 64-bit number. Each environment copy, episode, step and agent derives its seed from the one
above it, so splitting the copies among workers changes no draw. The mixing function is SplitMix64's
(Steele, Lea and Flood, 2014).
"""

from __future__ import annotations

import hashlib
import math
from typing import Any

import numpy as np

from sparring.ops.arrays import Array, Floats, Ints, Seeds
from sparring.ops.jit import inner_kernel


def named_seed(*path: object) -> int:
    """The seed for a named stream, such as `(run's seed, "learner", name)`."""
    return int.from_bytes(hashlib.blake2b(repr(path).encode(), digest_size=8).digest(), "little")


def seeds_of(seed: int, copies: range) -> Seeds:
    """Derive one seed for each of these environment copies."""
    return np.array([named_seed(seed, env_index) for env_index in copies], np.uint64)


def fold_each(seeds: Seeds, indices: Ints | int) -> Seeds:
    """`fold_in` for arrays, which are broadcast together."""
    return fold_in.__wrapped__(seeds, np.array(indices, ndmin=1).astype(np.uint64))  # type: ignore[attr-defined]


def uniform_each(seeds: Seeds, indices: Ints | int) -> Floats:
    """`uniform` for arrays."""
    return (fold_each(seeds, indices) >> np.uint64(11)) * 2.0**-53


def sample_rows(weights: Array, seeds: Seeds) -> Ints:
    """Draw a column in each row of `weights[row, column]`, in proportion to its weight."""
    cumulative = weights.cumsum(axis=1, dtype=np.float64)
    return (cumulative <= (uniform_each(seeds, -1) * cumulative[:, -1])[:, None]).sum(axis=1)


@inner_kernel
def fold_in(seed: Any, index: Any) -> Any:
    """Derive the seed of stream number `index` from `seed`."""
    z = np.uint64(seed) + (np.uint64(index) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inner_kernel
def uniform(seed: Any, index: Any) -> float:
    """Draw number `index` of a stream, in [0, 1)."""
    return np.int64(fold_in(seed, index) >> np.uint64(11)) * 2.0**-53


@inner_kernel
def normal(seed: Any, index: Any) -> float:
    stream = fold_in(seed, index)
    return math.sqrt(-2 * math.log(1 - uniform(stream, 0))) * math.cos(2 * math.pi * uniform(stream, 1))


@inner_kernel
def pick(cumulative: Floats, first: int, end: int, draw: float) -> int:
    """The index in `[first, end)` whose interval of the cumulative probabilities holds `draw`."""
    count = end - first
    while count > 1:
        half = count // 2
        first += half * (cumulative[first + half - 1] <= draw)
        count -= half
    return first
