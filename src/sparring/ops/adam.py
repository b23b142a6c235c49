"""Adam (Kingma and Ba, 2015) on a flat array, with the gradient clipped by its norm."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparring.ops.arrays import Floats
from sparring.ops.jit import inner_kernel
from sparring.ops.kernels.simd import pointer

BETAS = (0.9, 0.999)
EPSILON = 1e-5
#: With this many running sums, the norm's loop is vectorised without reordering the terms of any.
_SUMS = 16
_F: Any = np.float32


class Adam:
    def __init__(self, weights: Floats) -> None:
        self.weights = weights
        self.restart()

    def restart(self) -> None:
        self.moments = np.zeros((2, len(self.weights)), np.float32)
        self.count = 0

    def on_weights_changed(self) -> None:
        """Call this after changing the weights. It matters only to an optimiser that holds them in another form."""

    def step(self, gradient: Floats, lr: float, max_norm: float | None) -> float:
        """Update the weights in place, and return the gradient's norm. A gradient that is not finite is skipped."""
        self.count += 1
        if math.isfinite(norm := _norm(gradient, np.zeros(_SUMS))):
            scale = min(1.0, (max_norm or math.inf) / (norm + 1e-6))
            rate, correction = lr / (1 - BETAS[0] ** self.count), 1 / (1 - BETAS[1] ** self.count)
            _step(self.weights, gradient, self.moments, scale, float(rate), float(correction))
        return norm

    def state(self) -> dict[str, Any]:
        return {"weights": self.weights, "moments": self.moments, "count": self.count}

    def restore(self, state: dict[str, Any]) -> None:
        self.weights[...], self.moments[...], self.count = state["weights"], state["moments"], state["count"]


@inner_kernel
def _norm(gradient: Floats, sums: Floats) -> float:
    squares, whole, total = pointer(sums, 0), len(gradient) - len(gradient) % _SUMS, 0.0
    for first in range(0, whole, _SUMS):
        values = pointer(gradient, first)
        for lane in range(_SUMS):
            squares[lane] += np.float64(values[lane]) * values[lane]
    for index in range(whole, len(gradient)):
        squares[0] += np.float64(gradient[index]) * gradient[index]
    for square in sums:
        total += square
    return math.sqrt(total)


@inner_kernel
def _step(weights: Floats, gradient: Floats, moments: Floats, scale: float, rate: float, correction: float) -> None:
    values, grads = pointer(weights, 0), pointer(gradient, 0)
    mean, square = pointer(moments, 0), pointer(moments, len(weights))
    for index in range(len(weights)):
        grad = grads[index] * _F(scale)
        first = mean[index] + _F(1 - BETAS[0]) * (grad - mean[index])
        second = square[index] + _F(1 - BETAS[1]) * (grad * grad - square[index])
        # The moments of an unused weight decay into subnormal numbers, which are very slow.
        mean[index] = first = first if abs(first) > _F(1e-30) else _F(0)
        square[index] = second = second if second > _F(1e-30) else _F(0)
        values[index] -= _F(rate) * first / (np.sqrt(second * _F(correction)) + _F(EPSILON))
