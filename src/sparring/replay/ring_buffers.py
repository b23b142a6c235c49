"""Preallocated arrays that keep the latest of what is written to them."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparring.envs.observations import is_image
from sparring.ops import devices
from sparring.ops.arrays import Array, Floats, Ints
from sparring.policies.network import Network
from sparring.policies.torch_view import ObsBatch


class RingBuffer:
    """Columns of equal length. Entries are numbered from the first that was ever written, and wrap around."""

    def __init__(self, *columns: Array) -> None:
        self.columns, self.written = columns, 0

    def write(self, *columns: Array) -> None:
        count, capacity = len(columns[0]), len(self.columns[0])
        at = np.arange(self.written, self.written + count)[-capacity:] % capacity
        for ring, values in zip(self.columns, columns, strict=True):
            ring[at] = values[-capacity:]
        self.written += count

    def state(self) -> dict[str, Any]:
        return {"written": self.written, "columns": [column[: self.written] for column in self.columns]}

    def restore(self, state: dict[str, Any]) -> None:
        self.written = state["written"]
        for column, values in zip(self.columns, state["columns"], strict=True):
            devices.load(column, values)


class ObsRingBuffer(RingBuffer):
    """A network's observation rows. Pixels are stored as bytes, even in an observation whose other parts are floats."""

    def __init__(self, network: Network, capacity: int) -> None:
        self._is_pixel = np.zeros(network.spaces.observations.size, bool)
        for _, leaf, span in network.spaces.observations.leaves:
            self._is_pixel[span] = is_image(leaf)
        self._pixels = devices.zeros((capacity, np.count_nonzero(self._is_pixel)), np.uint8)
        self._floats = devices.zeros((capacity, np.count_nonzero(~self._is_pixel)))
        observations: Any = self._pixels if self._pixels.size else self._floats
        if self._pixels.size and self._floats.size:
            # Readers only call `take` on the observations, so this object can stand in for a mixed array.
            observations = self
        masks = devices.on_device(np.ones((capacity, network.spaces.actions.mask_size), bool))
        self.rows: ObsBatch = network.rows(observations, masks, memory=devices.zeros((capacity, network.model.memory)))
        super().__init__(self._pixels, self._floats, *self.rows[1:])

    def __len__(self) -> int:
        return len(self._pixels)

    def write(self, *columns: Array) -> None:
        observations, *rest = columns
        super().write(observations[:, self._is_pixel], observations[:, ~self._is_pixel], *rest)

    def take(self, at: Ints, axis: int) -> Floats:
        joined = np.empty((len(at), len(self._is_pixel)), np.float32, like=self._floats)
        joined[:, self._is_pixel] = self._pixels.take(at, axis)
        joined[:, ~self._is_pixel] = self._floats.take(at, axis)
        return joined
