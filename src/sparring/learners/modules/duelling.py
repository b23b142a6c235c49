"""Duelling Q-networks (Wang et al., 2016): Q = V + A - mean(A).

Departure from the paper: V and A share every hidden layer. So they fold into one output layer, and the policy is
an ordinary network. Only the optimiser holds them apart.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparring.learners.modules.optimizer import Optimizer
from sparring.ops.arrays import Floats
from sparring.policies.models import Model


class DuellingAdam(Optimizer):
    """Adam on a copy of the network's weights in which A replaces the output layer, followed by V's weights."""

    def __init__(self, model: Model, weights: Floats) -> None:
        self._folded, self._units = weights, model.output_units()
        super().__init__(np.zeros(len(weights) + len(self._units), np.float32))

    def restart(self) -> None:
        super().restart()
        self.on_weights_changed()

    def on_weights_changed(self) -> None:
        self.weights[:] = np.concatenate([self._folded, self._folded[self._units].mean(axis=1)])

    def step(self, gradient: Floats, lr: float, max_norm: float | None) -> float:
        q_grads = gradient[self._units]
        unfolded = np.concatenate([gradient, q_grads.sum(axis=1)])
        unfolded[self._units] = q_grads - q_grads.mean(axis=1, keepdims=True)
        norm = super().step(unfolded, lr, max_norm)
        self._folded[:], value = self.weights[: len(self._folded)], self.weights[len(self._folded) :]
        advantage = self.weights[self._units]
        self._folded[self._units] = value[:, None] + advantage - advantage.mean(axis=1, keepdims=True)
        return norm

    def state(self) -> dict[str, Any]:
        return super().state() | {"folded": self._folded}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._folded[:] = state["folded"]
