"""A whole network: an encoder, perhaps a core with memory, and the outputs or the user's head."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from sparring.ops.kernels.mlp import RELU, MLPShape
from sparring.policies.nets.encoders import orthogonal
from sparring.policies.nets.tanh import tanh


class TorchNet(nn.Module):
    def __init__(self, encoder: Any, core: Any, head: nn.Module | None, outputs: int, gain: float, seats: int) -> None:
        """`seats` is the width of the agent's id. With the user's `head`, the outputs are the features for it."""
        super().__init__()
        self.encoder, self.core, self.seats, self.head = encoder, core, seats, head
        self.out = nn.Identity() if head else orthogonal(nn.Linear(encoder.width, outputs), gain)

    def forward(self, inputs: Tensor, seat: Tensor, memory: Tensor, steps: int = 1) -> tuple[Tensor, Tensor]:
        """`inputs` holds `steps` batches of rows, one after another, and `memory` is from before the first.

        A network with no core reads `memory` as more input. That is how a critic reads the actor's memory.
        """
        extra = (seat[:, None] == torch.arange(self.seats, device=seat.device)).float()
        features = self.encoder(inputs, extra if self.core else torch.cat([extra, memory], 1))
        if self.core:
            features, memory = self.core(features.unflatten(0, (steps, memory.shape[0])), memory)
            features = features.flatten(0, 1)
        return self.out(features), memory


class FlatMLP(nn.Module):
    """The MLP of the compiled kernels, with its parameters in their order and layout."""

    head = None

    def __init__(self, mlp: MLPShape) -> None:
        super().__init__()
        self.activation, self.layers = torch.relu if mlp.activations[0] == RELU else tanh, len(mlp.sizes) - 1
        for layer, (inputs, outputs) in enumerate(pairwise(mlp.sizes.tolist())):
            self.register_parameter(f"matrix{layer}", nn.Parameter(torch.empty(inputs, outputs)))
            self.register_parameter(f"bias{layer}", nn.Parameter(torch.empty(outputs)))
        self.inputs = int(mlp.sizes[0])

    def forward(self, inputs: Tensor, seat: Tensor, memory: Tensor, steps: int = 1) -> tuple[Tensor, Tensor]:
        values = torch.cat([inputs, memory], 1) if self.inputs > inputs.shape[1] else inputs[:, : self.inputs]
        for layer in range(self.layers):
            matrix, bias = getattr(self, f"matrix{layer}"), getattr(self, f"bias{layer}")
            values = torch.addmm(bias, self.activation(values) if layer else values, matrix)
        return values, memory


def named_tensors(module: nn.Module) -> list[tuple[str, Tensor]]:
    """Return the tensors in the flat weights, in their order: buffers, such as batch norm's, and then parameters.

    A buffer with an infinity in it, such as a causal mask, is not saved, and keeps its constructor's value.
    """
    buffers = [(name, b) for name, b in module.named_buffers() if b.is_floating_point() and b.isfinite().all()]
    return [*buffers, *module.named_parameters()]


def split_weights(module: nn.Module, weights: Tensor) -> dict[str, Tensor]:
    """Divide flat `weights[..., size]` among a module's tensors, by their names."""
    shapes = {name: tensor.shape for name, tensor in named_tensors(module)}
    parts = weights.split([shape.numel() for shape in shapes.values()], -1)
    return {name: part.reshape(part.shape[:-1] + shapes[name]) for name, part in zip(shapes, parts, strict=True)}


def tensors(module: nn.Module) -> list[Tensor]:
    return [tensor for _, tensor in named_tensors(module)]
