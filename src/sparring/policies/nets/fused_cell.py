"""A GRU or an LSTM over a whole sequence as one node of torch's graph, computed by the compiled kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparring.ops.arrays import Floats
from sparring.ops.kernels import recurrent

#: Maps inputs `[step, row, unit]`, a memory and the cell's four parameters to the outputs and the last memory.
Unroll = Callable[..., tuple[Tensor, Tensor]]


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, in_torch: Unroll, *arguments: Tensor) -> tuple[Tensor, Tensor]:
        inputs, memory, *parameters = (argument.detach().numpy() for argument in arguments)
        matrices, biases = _by_gate(parameters[:2]), np.reshape(parameters[2:], (2, -1, inputs.shape[2]))
        outputs, memory, context.activations = recurrent.forward(matrices, biases, np.ascontiguousarray(inputs), memory)
        context.save_for_backward(*arguments)
        context.matrices, context.in_torch = matrices, in_torch
        return torch.from_numpy(outputs), torch.from_numpy(memory)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        arguments = context.saved_tensors
        if torch.is_grad_enabled():
            # A second derivative will be taken, so the first must be a graph.
            wanted = [
                argument if argument.requires_grad else argument.detach().requires_grad_() for argument in arguments
            ]
            return None, *torch.autograd.grad(context.in_torch(*wanted), wanted, grads, create_graph=True)
        matrix_grads, bias_grads, *others = recurrent.backward(
            context.matrices, context.activations, *map(Tensor.numpy, grads)
        )
        results = zip((*others, *matrix_grads, *bias_grads), arguments, strict=True)
        return None, *(torch.from_numpy(result).view(argument.shape) for result, argument in results)


def _by_gate(matrices: list[Floats]) -> Floats:
    units = matrices[0].shape[1]
    return np.reshape(matrices, (2, -1, units, units))


def unroll(in_torch: Unroll, inputs: Tensor, memory: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
    """Compute what `in_torch` does. That is called only if a second derivative is needed."""
    return _Node.apply(in_torch, inputs, memory, *parameters)
