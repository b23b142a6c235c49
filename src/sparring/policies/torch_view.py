"""Torch's view of flat weights: a module whose parameters, and their gradients, live in NumPy arrays."""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Array, Floats
from sparring.ops.deferred import torch
from sparring.policies.models import MlpModel


class TorchView:
    def __init__(self, model: MlpModel, weights: Floats) -> None:
        self._clip = model.mlp.clip
        self._module = model.module()
        #: Whatever follows the model's own weights: a policy's log standard deviations.
        self.tail = torch.nn.Parameter(torch.empty(len(weights) - model.size))
        self._gradient = np.zeros_like(weights)
        at = 0
        for parameter in (*self._module.parameters(), self.tail):
            span = slice(at, at := at + parameter.numel())
            parameter.data = torch.from_numpy(weights[span]).view(parameter.shape)
            parameter.grad = torch.from_numpy(self._gradient[span]).view(parameter.shape)

    def __call__(self, observations: Array, scaling: Floats) -> torch.Tensor:
        """The outputs `[rows, outputs]` for raw `observations[rows, features]`."""
        inputs = (observations - scaling[0]) * scaling[1]
        if np.isfinite(self._clip):
            inputs.clip(-self._clip, self._clip, out=inputs)
        return self._module(torch.from_numpy(inputs))

    def gradient(self, loss: torch.Tensor) -> Floats:
        """The flat gradient of `loss`, valid until the next call."""
        self._gradient.fill(0)
        loss.backward()
        return self._gradient
