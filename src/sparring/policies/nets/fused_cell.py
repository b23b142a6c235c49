"""A GRU or an LSTM over a whole sequence as one node of torch's graph, computed by the compiled kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparring.ops.kernels import recurrent

#: Maps inputs `[step, row, unit]`, a memory and the cell's four parameters to the outputs and the last memory.
Unroll = Callable[..., tuple[Tensor, Tensor]]


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, in_torch: Unroll, *arguments: Tensor) -> tuple[Tensor, Tensor]:
        inputs, memory, *parameters = (argument.detach().numpy() for argument in arguments)
        inputs, units = np.ascontiguousarray(inputs), inputs.shape[2]
        matrices, biases = np.reshape(parameters[:2], (2, -1, units, units)), np.reshape(parameters[2:], (2, -1, units))
        outputs, memory, records = recurrent.forward(matrices, biases, inputs, memory, any(context.needs_input_grad))
        context.save_for_backward(*arguments)
        context.arrays, context.in_torch = (matrices, inputs, records), in_torch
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
        others = [np.array(grad.numpy(), order="C") for grad in grads]
        matrix_grads, bias_grads = recurrent.backward(*context.arrays, *others)
        results = zip((*others, *matrix_grads, *bias_grads), arguments, strict=True)
        return None, *(torch.from_numpy(result).view(argument.shape) for result, argument in results)


def unroll(in_torch: Unroll, inputs: Tensor, memory: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
    """Compute what `in_torch` does. That is called only if a second derivative is needed."""
    return _Node.apply(in_torch, inputs, memory, *parameters)
