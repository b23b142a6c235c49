"""The replay buffer of a learner that searches: positions, each with the search's policy and a target for the value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparring.envs.symmetries import Symmetry
from sparring.experience.search_targets import SearchTargets
from sparring.ops import devices
from sparring.ops.arrays import Floats, Ints
from sparring.policies.network import Network
from sparring.policies.torch_view import ObsBatch
from sparring.replay.ring_buffers import ObsRingBuffer, RingBuffer


class PositionBuffer:
    def __init__(self, network: Network, capacity: int, symmetries: Sequence[Symmetry]) -> None:
        sizes = network.spaces.observations.size, network.spaces.actions.mask_size
        self._rows = ObsRingBuffer(network, capacity)
        self._targets = RingBuffer(devices.zeros((capacity, sizes[1])), devices.zeros(capacity))
        #: [symmetry, column], for the observation and for the actions. The first is the identity.
        self._orders = [
            devices.on_device(np.array([range(size), *(symmetry[part] for symmetry in symmetries)]))
            for part, size in enumerate(sizes)
        ]

    @staticmethod
    def bytes_per_position(network: Network) -> int:
        return 4 * network.spaces.observations.size + 5 * network.spaces.actions.mask_size + 12

    def add(self, batch: SearchTargets) -> None:
        self._rows.write(*batch.rows)
        self._targets.write(batch.policy, batch.value)

    def draw(self, count: int, share: float, at_least: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Draw places among the latest `share` of all positions, or `at_least` so many, and a symmetry for each."""
        written = self._rows.written
        window = min(max(int(share * written), at_least), len(self._rows))
        return (written - 1 - rng.integers(window, size=count)) % len(self._rows), rng.integers(
            len(self._orders[0]), size=count
        )

    def take(self, places: Ints, symmetries: Ints) -> tuple[ObsBatch, Floats, Floats]:
        """Return the images of those positions, with their policies and values."""
        rows, (policy, value) = self._rows.rows.take(places), (c.take(places, axis=0) for c in self._targets.columns)
        if symmetries.any():
            features, actions = (order.take(symmetries, axis=0) for order in self._orders)
            observations = np.take_along_axis(rows.observations, features, axis=1)
            rows = rows._replace(observations=observations, masks=np.take_along_axis(rows.masks, actions, axis=1))
            policy = np.take_along_axis(policy, actions, axis=1)
        return rows, policy, value

    def state(self) -> dict[str, Any]:
        return {"rows": self._rows.state(), "targets": self._targets.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self._rows.restore(state["rows"])
        self._targets.restore(state["targets"])

    def restart(self) -> None:
        self._rows.written = self._targets.written = 0
