"""Adam for a learner's weights, on whichever device they are, with the gradient averaged over its replicas."""

from __future__ import annotations

import numpy as np

from sparring.lazy import torch
from sparring.ops.adam import BETAS, EPSILON, Adam
from sparring.ops.arrays import Floats
from sparring.ops.devices import is_on_device, on_device, scalar, to_tensor
from sparring.policies import placement


class Optimizer(Adam):
    def __init__(self, weights: Floats) -> None:
        """`weights` are changed in place if they are on the current device. Otherwise `self.weights` is a copy."""
        super().__init__(on_device(weights))

    def restart(self) -> None:
        self.moments, self.count = np.zeros((2, len(self.weights)), np.float32, like=self.weights), 0

    def step(self, gradient: Floats, lr: float, max_norm: float | None) -> float:
        gradient = placement.replicas().average(gradient)
        if not is_on_device(self.weights):
            return super().step(gradient, lr, max_norm)
        self.count += 1
        weights, (mean, square), grads = to_tensor(self.weights), to_tensor(self.moments), to_tensor(gradient)
        norm = torch.linalg.vector_norm(grads)
        # The host cannot know whether the gradient is finite. One that is not is given no weight.
        is_finite = norm.isfinite().float()
        grads = (grads * (max_norm / (norm + 1e-6)).clamp(max=1) if max_norm else grads).nan_to_num(0, 0, 0) * is_finite
        mean.lerp_(grads, (1 - BETAS[0]) * is_finite)
        square.lerp_(grads.square(), (1 - BETAS[1]) * is_finite)
        deviation = (square / (1 - BETAS[1] ** self.count)).sqrt_().add_(EPSILON)
        weights.addcdiv_(mean * is_finite, deviation, value=-lr / (1 - BETAS[0] ** self.count))
        return scalar(norm)
