"""Torch's view of flat weights: a module whose parameters, and their gradients, live in arrays on the CPU or a GPU."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sparring.errors import Error
from sparring.lazy import torch
from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.devices import is_on_device, to_tensor
from sparring.ops.kernels import passes
from sparring.policies.models import Model


class ObsBatch(NamedTuple):
    """A network's inputs for a batch of decisions. In a job on a GPU, all but the seats are there."""

    observations: Array  # [row, feature]
    masks: Bools  # [row, choice]
    seat: Ints  # [row]: an index into the network's seats
    memory: Floats  # [row, size]: the agent's memory before this decision

    def take(self, indices: Ints) -> ObsBatch:
        """Indices wrap around, as in a ring buffer."""
        indices = indices % len(self.seat)
        uploaded = np.asarray(indices, like=self.masks)
        return ObsBatch._make(column.take(uploaded if is_on_device(column) else indices, axis=0) for column in self)


class TorchView:
    def __init__(
        self, model: Model, weights: Floats, fused: bool = False, learns: bool = True, precision: str = "float32"
    ) -> None:
        """The module runs on the device that `weights` are on.

        If `fused`, a plain MLP runs in the compiled kernels. Unless it `learns`, its weights get no gradient.
        """
        from sparring.policies.nets import fused as compiled
        from sparring.policies.nets.net import tensors
        from sparring.policies.nets.recurrent_layers import avoid_cudnn

        self.device = to_tensor(weights, "cpu").device
        self.model, self.module = model, model.module().to(self.device, non_blocking=self.device.type != "mps")
        if self.device.type != "cpu":
            avoid_cudnn(self.module)
        # An encoder that reads bytes scales them itself, so that a picture is never held as floats.
        self._reads_bytes = getattr(getattr(self.module, "encoder", None), "reads_bytes", False)
        #: The numbers after the model's weights, which are a policy's log standard deviations.
        self.tail = torch.nn.Parameter(torch.empty(len(weights) - model.size, device=self.device))
        self._compiled = compiled if fused and model.mlp and model.choice and not is_on_device(weights) else None
        # The cache of rounded weights would outlive a change that is made through the flat array.
        rounding = partial(torch.autocast, self.device.type, torch.bfloat16, cache_enabled=False)
        self._rounding: Callable[[], AbstractContextManager[Any]] = rounding if precision == "bfloat16" else nullcontext
        self._tensors = [*tensors(self.module), self.tail]
        self._weights: Floats | None = None
        self._scaling: tuple[Floats, Floats] | None = None
        self.bind(weights)
        #: Backward passes accumulate into this. It stays 0 for the parameters that the user froze.
        self.grads = np.zeros(len(weights) * learns, np.float32, like=weights)
        for tensor, values in self._views(self.grads if learns else weights):
            tensor.grad = values if tensor.requires_grad and learns else None
            tensor.requires_grad_(tensor.requires_grad and learns)

    def bind(self, weights: Floats) -> None:
        """Point the module at another array of weights for the same model, on the same device."""
        if weights is not self._weights:
            self._weights = weights
            for tensor, values in self._views(weights):
                tensor.data = values

    def tensor(self, array: Array) -> torch.Tensor:
        """Return an array as a tensor on the module's device."""
        return to_tensor(array, self.device)

    def step(
        self, rows: ObsBatch, scaling: Floats, steps: int = 1, extra: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the outputs, `[row, output]`, and the next memory. The rows may be `steps` consecutive batches.

        A critic reads `extra[row, feature]` after the memory, and passes a gradient back to it.
        """
        memory = self.tensor(rows.memory[: len(rows.seat) // steps])
        if self._compiled:
            assert self.model.mlp and self._weights is not None  # noqa: PT018
            context = rows.memory if extra is None else np.concatenate([rows.memory, extra.detach().numpy()], axis=1)
            call = self._compiled.Pass(self.model.mlp, self._weights, scaling, rows.observations, context, self.grads)
            return self._compiled.outputs(call, self.tail, extra), memory
        memory = memory if extra is None else torch.cat([memory, extra], 1)
        as_bytes = self._reads_bytes and rows.observations.dtype == np.uint8
        inputs = self.tensor(rows.observations) if as_bytes else self.inputs(rows.observations, scaling)
        with self.model.naming_errors("running", Error), self._rounding():
            outputs, memory = self.module(inputs, self.tensor(rows.seat), memory, steps)
        return outputs.float(), memory.float()

    def outputs(self, rows: ObsBatch, indices: Ints, starts: Ints, scaling: Floats) -> torch.Tensor:
        """Return the outputs for the rows at `indices`. A recurrent model is unrolled to each from its `starts` row."""
        if not self.model.memory:
            if len(rows.seat) * 2 < len(indices):
                # Many decisions share a row, so it is cheaper to evaluate every row once.
                return self.step(rows, scaling)[0][self.tensor(indices)]
            return self.step(rows.take(indices), scaling)[0]
        # A short window is padded with whatever rows follow it, which cannot affect the earlier outputs.
        firsts, window = np.unique(starts, return_inverse=True)
        steps = int((indices - starts).max()) + 1
        outputs, _ = self.step(rows.take((np.arange(steps)[:, None] + firsts).ravel()), scaling, steps)
        return outputs[self.tensor((indices - starts) * len(firsts) + window)]

    def user_distribution(self, features: torch.Tensor, rows: ObsBatch, scaling: Floats) -> Any:
        """Return the distribution that the user's head gives for these features."""
        from sparring.policies.nets.heads import UserDistribution

        inputs, masks = self.inputs(rows.observations, scaling), self.tensor(rows.masks)
        return UserDistribution(self.module.head, self.model.spaces, features, inputs, masks)

    def inputs(self, observations: Array, scaling: Floats) -> torch.Tensor:
        """Return `observations[row, feature]`, scaled as the network reads them."""
        if not is_on_device(self._weights):
            return torch.from_numpy(passes.scaled(self.model.clip, scaling, observations))
        if self._scaling is None or self._scaling[0] is not scaling:
            self._scaling = scaling, np.asarray(scaling, like=self._weights)
        shift, factor = self.tensor(self._scaling[1])
        inputs = (self.tensor(observations) - shift) * factor
        return inputs.clamp(-self.model.clip, self.model.clip) if self.model.clip < np.inf else inputs

    def _views(self, flat: Floats) -> list[tuple[torch.Tensor, torch.Tensor]]:
        parts = self.tensor(flat).split([tensor.numel() for tensor in self._tensors])
        return [(tensor, part.view(tensor.shape)) for tensor, part in zip(self._tensors, parts, strict=True)]
