"""A plain MLP as one node of torch's graph. On small batches, torch's layers cost more than their arithmetic."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparring.ops.arrays import Array, Floats
from sparring.ops.kernels.mlp import MLPShape
from sparring.ops.kernels.passes import backward_pass, forward_pass


def kernels_can_read(values: Tensor) -> bool:
    """Whether this is an ordinary float32 tensor on the CPU, and no exporter or tracer is following it."""
    is_traced = torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()
    if is_traced or torch._C._is_torch_function_mode_enabled():
        return False
    return type(values) is Tensor and values.is_cpu and values.dtype == torch.float32


class Pass(NamedTuple):
    mlp: MLPShape
    weights: Floats
    scaling: Floats
    observations: Array
    #: [row, feature]: the inputs that follow the observation. They end with the node's `extra`.
    extra_inputs: Floats
    #: The backward pass accumulates into this. It is empty if the weights get no gradient.
    gradient: Floats


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, call: Pass, parameter: Tensor, extra: Tensor | None) -> Tensor:
        outputs, context.activations = forward_pass(*call[:5], True)
        context.call = call
        context.extra_width = extra.shape[1] if extra is not None and extra.requires_grad else 0
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[None, None, Tensor | None]:
        call, output_grads = context.call, np.ascontiguousarray(grads[0].numpy())
        extra_grads = backward_pass(
            call.mlp, call.weights, context.activations, output_grads, call.gradient, context.extra_width
        )
        return None, None, torch.from_numpy(extra_grads) if context.extra_width else None


def outputs(call: Pass, parameter: Tensor, extra: Tensor | None) -> Tensor:
    """`parameter` stands for the weights in the graph, and needs a gradient if they do."""
    if torch.is_grad_enabled() and (parameter.requires_grad or (extra is not None and extra.requires_grad)):
        return _Node.apply(call, parameter, extra)
    return torch.from_numpy(forward_pass(*call[:5], False)[0])
