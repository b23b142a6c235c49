"""Replay: recent transitions in preallocated rings, with each observation stored once."""

from __future__ import annotations

import bisect
from typing import Any, NamedTuple

import numpy as np

from sparring.envs.contract import Spaces
from sparring.experience.decisions import Decisions
from sparring.ops.arrays import Array, Floats, Ints
from sparring.ops.returns import n_step
from sparring.policies.torch_view import Rows


class Transitions(NamedTuple):
    """Each is `[sample]`. Positions index `Replay.rows`, modulo its length."""

    start: Ints  # where a network with memory begins to play, in order to reach `seen`
    seen: Ints
    landing: Ints  # the observation to bootstrap from
    action: Floats  # [sample, size]
    reward: Floats  # the discounted sum over the steps taken
    discount: Floats  # the weight of the value at `landing`; 0 at a termination


class Replay:
    """Holds up to `capacity` observations, and the transitions between them.

    Positions count from the first ever written, and wrap around the rings.
    """

    def __init__(self, spaces: Spaces, capacity: int, memory: int = 0) -> None:
        self._capacity = capacity
        self.rows = Rows(
            np.zeros((capacity, spaces.observations.size), spaces.observations.dtype),
            np.zeros((capacity, spaces.actions.mask_size), bool),
            np.zeros(capacity, np.int64),
            np.zeros((capacity, memory), np.float32),
        )
        start, seen, landing = np.zeros((3, capacity), np.int64)
        reward, discount = np.zeros((2, capacity), np.float32)
        self._kept = Transitions(
            start, seen, landing, np.zeros((capacity, spaces.actions.size), np.float32), reward, discount
        )
        self._rings: dict[str, Array] = self.rows._asdict() | self._kept._asdict()
        self.clear()

    @classmethod
    def row_bytes(cls, spaces: Spaces) -> int:
        return sum(ring.nbytes for ring in cls(spaces, 1)._rings.values())

    def clear(self) -> None:
        self._observations = self._transitions = self._oldest = 0

    def __len__(self) -> int:
        return self._transitions - self._oldest

    def add(self, batch: Decisions, gamma: float, steps: int, window: int = 1) -> None:
        """Store each decision with up to `steps` rewards, and a start up to `window - 1` decisions before it.

        Near the edges of the batch it has fewer of each.
        """
        reward, landing, discount = n_step(batch.reward, batch.following, batch.chained, gamma, steps)
        landing = np.where(landing < 0, batch.seen, landing)
        start, first = batch.seen - np.minimum(batch.ages(), window - 1), self._observations
        added = Transitions(first + start, first + batch.seen, first + landing, batch.action, reward, discount)
        self._observations = self._write(first, **batch.rows._asdict())
        # Sorted by the oldest observation that they need, transitions expire in order.
        order = np.argsort(np.minimum(start, landing), kind="stable")
        self._transitions = self._write(
            self._transitions, **{name: own[order] for name, own in added._asdict().items()}
        )
        self._forget_overwritten()

    def sample(self, count: int, rng: np.random.Generator) -> Transitions:
        at = rng.integers(self._oldest, self._transitions, count) % self._capacity
        return Transitions._make(column[at] for column in self._kept)

    def _write(self, position: int, **columns: Array) -> int:
        count = len(next(iter(columns.values())))
        at = np.arange(position, position + count)[-self._capacity :] % self._capacity
        for name, values in columns.items():
            self._rings[name][at] = values[-self._capacity :]
        return position + count

    def _forget_overwritten(self) -> None:
        def needs(transition: int) -> int:
            at = transition % self._capacity
            return int(min(self._kept.start[at], self._kept.landing[at]))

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
