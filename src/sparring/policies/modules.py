"""The models as torch modules. Importing this file imports torch."""

from __future__ import annotations

from itertools import pairwise

import torch

from sparring.ops.mlp import RELU, Mlp


class MlpModule(torch.nn.Module):
    def __init__(self, mlp: Mlp) -> None:
        super().__init__()
        self.activation = torch.relu if mlp.activation == RELU else torch.tanh
        for layer, (inputs, outputs) in enumerate(pairwise(mlp.sizes.tolist())):
            self.register_parameter(f"matrix{layer}", torch.nn.Parameter(torch.empty(inputs, outputs)))
            self.register_parameter(f"bias{layer}", torch.nn.Parameter(torch.empty(outputs)))
        parameters = list(self.parameters())
        self.layers = list(zip(parameters[::2], parameters[1::2], strict=True))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        for index, (matrix, bias) in enumerate(self.layers):
            values = torch.addmm(bias, self.activation(values) if index else values, matrix)
        return values
