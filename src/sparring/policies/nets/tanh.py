"""The kernels' tanh in place of torch's, which on a CPU can cost more than the layer before it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from sparring.ops.kernels.elementary import tanh_in_place
from sparring.policies.nets.fused import kernels_can_read

#: With fewer numbers than this, leaving torch costs more than it saves.
_MIN_SIZE = 4096


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        result = values.clone(memory_format=torch.contiguous_format)
        tanh_in_place(result.numpy().reshape(-1), result.numel())
        context.save_for_backward(result)
        return result

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(*grads, *context.saved_tensors)


def tanh(values: Tensor) -> Tensor:
    return _Compiled.apply(values) if kernels_can_read(values) and values.numel() >= _MIN_SIZE else values.tanh()


class _Tanh(nn.Tanh):
    def forward(self, input: Tensor) -> Tensor:
        return tanh(input)


def with_quick_tanh(module: nn.Module) -> nn.Module:
    for part in module.modules():
        if type(part) is nn.Tanh:
            part.__class__ = _Tanh
    return module
