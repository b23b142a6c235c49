"""Replay: recent transitions in preallocated rings, with each observation stored once."""

from __future__ import annotations

import bisect
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.contract import Spaces
from sparring.experience.decisions import Decisions
from sparring.ops.arrays import Array, Bools, Floats
from sparring.ops.returns import n_step


class Transitions(NamedTuple):
    observation: Array  # [sample, feature]
    action: Floats  # [sample, size]
    reward: Floats  # [sample]: the discounted sum over the steps taken
    discount: Floats  # [sample]: the weight of the next observation's value; 0 at a termination
    next_observation: Array
    next_mask: Bools


class Replay:
    """Holds up to `capacity` observations, and the transitions between them.

    Positions count from the first ever written, and wrap around the rings.
    """

    def __init__(self, spaces: Spaces, capacity: int) -> None:
        self._capacity = capacity
        self._rings: dict[str, Array] = {
            "observation": np.zeros((capacity, spaces.observations.size), spaces.observations.dtype),
            "mask": np.zeros((capacity, spaces.actions.mask_size), bool),
            "action": np.zeros((capacity, spaces.actions.size), np.float32),
            "reward": np.zeros(capacity, np.float32),
            "discount": np.zeros(capacity, np.float32),
            "seen": np.zeros(capacity, np.int64),
            "landing": np.zeros(capacity, np.int64),
        }
        self.clear()

    @classmethod
    def row_bytes(cls, spaces: Spaces) -> int:
        return sum(ring.nbytes for ring in cls(spaces, 1)._rings.values())

    def clear(self) -> None:
        self._observations = self._transitions = self._oldest = 0

    def __len__(self) -> int:
        return self._transitions - self._oldest

    def add(self, batch: Decisions, gamma: float, steps: int) -> None:
        """Store each decision with up to `steps` rewards. Near the end of the batch it has fewer."""
        reward, landing, discount = n_step(batch.reward, batch.following, batch.chained, gamma, steps)
        landing = np.where(landing < 0, batch.seen, landing)
        first = self._observations
        self._observations = self._write(first, observation=batch.observations, mask=batch.masks)
        # Sorted by the older of their two observations, transitions expire in order.
        order = np.argsort(np.minimum(batch.seen, landing), kind="stable")
        self._transitions = self._write(
            self._transitions,
            action=batch.action[order],
            reward=reward[order],
            discount=discount[order],
            seen=first + batch.seen[order],
            landing=first + landing[order],
        )
        self._forget_overwritten()

    def sample(self, count: int, rng: np.random.Generator) -> Transitions:
        rings = self._rings
        at = rng.integers(self._oldest, self._transitions, count) % self._capacity
        seen, landing = rings["seen"][at] % self._capacity, rings["landing"][at] % self._capacity
        return Transitions(
            rings["observation"][seen],
            rings["action"][at],
            rings["reward"][at],
            rings["discount"][at],
            rings["observation"][landing],
            rings["mask"][landing],
        )

    def _write(self, position: int, **columns: Array) -> int:
        count = len(next(iter(columns.values())))
        at = np.arange(position, position + count)[-self._capacity :] % self._capacity
        for name, values in columns.items():
            self._rings[name][at] = values[-self._capacity :]
        return position + count

    def _forget_overwritten(self) -> None:
        def needs(transition: int) -> int:
            at = transition % self._capacity
            return int(min(self._rings["seen"][at], self._rings["landing"][at]))

        held = range(max(self._oldest, self._transitions - self._capacity), self._transitions)
        self._oldest = held.start + bisect.bisect_left(held, self._observations - self._capacity, key=needs)

    def state(self) -> dict[str, Any]:
        used = max(self._observations, self._transitions)
        rings = {name: ring[:used] for name, ring in self._rings.items()}
        return {"rings": rings, "positions": [self._observations, self._transitions, self._oldest]}

    def restore(self, state: dict[str, Any]) -> None:
        for name, values in state["rings"].items():
            self._rings[name][: len(values)] = values
        self._observations, self._transitions, self._oldest = state["positions"]
