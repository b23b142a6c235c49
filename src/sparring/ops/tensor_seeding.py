"""The counter-based random numbers of `seeding.py`, for whole tensors of seeds. They give the same bits.

Torch has no arithmetic on uint64, so a seed is an int64 with the same bits. Its sums and products wrap alike.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from sparring.lazy import torch
from sparring.ops.device_array import upload

#: A uniform draw is a whole number of this many bits, divided by two to that power.
DRAW_BITS = 53
_INCREMENT, _FIRST_FACTOR, _SECOND_FACTOR = (
    np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64).view(np.int64).tolist()
)


def fold_in(seeds: torch.Tensor, index: torch.Tensor | int) -> torch.Tensor:
    """Derive the seeds of stream number `index`."""
    offset = (index + 1) * _INCREMENT
    return _mix(seeds + ((offset + 2**63) % 2**64 - 2**63 if isinstance(offset, int) else offset))


def split(seeds: torch.Tensor, count: int) -> torch.Tensor:
    """Derive `[..., count]`: the seeds of the first `count` streams of each seed."""
    return _mix(seeds.unsqueeze(-1) + _offsets(count, seeds.device))


def top_bits(streams: torch.Tensor, bits: int = DRAW_BITS) -> torch.Tensor:
    # A signed shift fills in copies of the sign, which the mask clears.
    return (streams >> (64 - bits)) & (2**bits - 1)


def to_uniform(streams: torch.Tensor) -> torch.Tensor:
    """Return the draws in [0, 1) that streams stand for: `uniform(seed, index)` for `fold_in(seed, index)`."""
    # Apple's GPUs have no float64.
    bits, dtype = (24, torch.float32) if streams.is_mps else (DRAW_BITS, torch.float64)
    return top_bits(streams, bits).to(dtype) * 2.0**-bits


def to_normal(streams: torch.Tensor) -> torch.Tensor:
    """Return the standard normal draws that streams stand for: `normal(seed, index)` for `fold_in(seed, index)`."""
    radius, angle = to_uniform(split(streams, 2)).unbind(-1)
    return (-2 * (1 - radius).log()).sqrt() * (2 * math.pi * angle).cos()


@functools.cache
def _offsets(count: int, device: torch.device) -> torch.Tensor:
    return upload(np.arange(1, count + 1) * _INCREMENT, device)


def _mix(z: torch.Tensor) -> torch.Tensor:
    z = (z ^ top_bits(z, 64 - 30)) * _FIRST_FACTOR
    z = (z ^ top_bits(z, 64 - 27)) * _SECOND_FACTOR
    return z ^ top_bits(z, 64 - 31)
