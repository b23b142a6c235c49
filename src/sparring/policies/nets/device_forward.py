"""Running a module on a device or across replicas, while its weights and their gradients stay on the CPU.

Replicas hold the same weights and the same rows. Each runs its share of the rows, and all receive every output, so all
compute the same loss. In the backward pass each has the gradient of its share, and those are summed.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from sparring.errors import Error
from sparring.policies.nets.net import named_tensors
from sparring.policies.placement import Placement


class ReplicaLost(Error):
    """The connection to another replica was lost."""


def _all_reduce(values: Tensor, group: Any) -> Tensor:
    total = values.clone(memory_format=torch.contiguous_format)
    try:
        group.allreduce([total]).wait()
    except RuntimeError as error:
        raise ReplicaLost("a replica of its learner has gone") from error
    return total


class _Replicated(torch.autograd.Function):
    """Marks a tensor that every replica has, but uses for its share of the rows only. Its gradients are summed."""

    @staticmethod
    def forward(context: Any, values: Tensor, group: Any) -> Tensor:
        context.group = group
        return values.view_as(values)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return _all_reduce(grads[0], context.group), None


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, group: Any) -> Tensor:
        return _all_reduce(values, group)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return grads[0], None


class DeviceForward:
    """One pass of a module over `columns` sequences of rows."""

    def __init__(self, placement: Placement, columns: int) -> None:
        self._device, self._columns = placement.device, columns
        group = self._group = placement.group if placement.group and columns >= placement.group.size() else None
        rank, size = (group.rank(), group.size()) if group else (0, 1)
        self._first, self._end = columns * rank // size, columns * (rank + 1) // size

    def scatter(self, rows: Tensor) -> Tensor:
        """Move this replica's share of `rows[step × column, ...]` to the device."""
        if self._group:
            rows = _Replicated.apply(rows, self._group).unflatten(0, (-1, self._columns))
            rows = rows[:, self._first : self._end].flatten(0, 1)
        return rows.to(self._device)

    def gather(self, rows: Tensor) -> Tensor:
        """Gather all replicas' shares on the CPU."""
        if not self._group:
            return rows.cpu()
        share = rows.cpu().unflatten(0, (-1, self._end - self._first))
        padding = [0, 0] * (share.ndim - 2) + [self._first, self._columns - self._end]
        return _Sum.apply(nn.functional.pad(share, padding), self._group).flatten(0, 1)

    def run(self, module: nn.Module, *arguments: Any) -> Any:
        """Call the module on the device. The weights are sent as one tensor, and so are their gradients."""
        weights, moved = named_tensors(module), dict[str, Tensor]()
        for learns in (True, False):
            if chosen := [(name, tensor) for name, tensor in weights if tensor.requires_grad == learns]:
                flat = torch.cat([tensor.reshape(-1) for _, tensor in chosen])
                flat = (_Replicated.apply(flat, self._group) if self._group else flat).to(self._device)
                parts = flat.split([tensor.numel() for _, tensor in chosen])
                moved |= {name: part.view(tensor.shape) for (name, tensor), part in zip(chosen, parts, strict=True)}
        moved |= {name: tensor.to(self._device) for name, tensor in module.named_buffers() if name not in moved}
        # Modules stay in evaluation mode, where cuDNN's recurrent layers have no backward pass. Torch's own do.
        is_recurrent = any(isinstance(part, nn.RNNBase) for part in module.modules())
        with torch.backends.cudnn.flags(enabled=False) if is_recurrent else nullcontext():
            return torch.func.functional_call(module, moved, arguments)
