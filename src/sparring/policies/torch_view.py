"""Torch's view of flat weights: a module whose parameters, and their gradients, live in NumPy arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sparring.errors import Error
from sparring.lazy import torch
from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.kernels.passes import scaled
from sparring.policies.models import Model
from sparring.policies.placement import CPU, Placement


class ObsBatch(NamedTuple):
    """A network's inputs for a batch of decisions."""

    observations: Array  # [row, feature]
    masks: Bools  # [row, choice]
    seat: Ints  # [row]: an index into the network's seats
    memory: Floats  # [row, size]: the agent's memory before this decision

    def take(self, indices: Ints) -> ObsBatch:
        """Indices wrap around, as in a ring buffer."""
        indices = indices % len(self.seat)
        return ObsBatch._make(column.take(indices, axis=0) for column in self)


class TorchView:
    def __init__(
        self, model: Model, weights: Floats, fused: bool = False, learns: bool = True, placement: Placement = CPU
    ) -> None:
        """If `fused`, a plain MLP runs in the compiled kernels. Unless it `learns`, its weights get no gradient."""
        self.model, self.module, self._placement = model, model.module(), placement
        self._pass: Any = None
        # An encoder that reads bytes scales them itself, so that a picture is never held as floats.
        self._reads_bytes = getattr(getattr(self.module, "encoder", None), "reads_bytes", False)
        #: The numbers after the model's weights, which are a policy's log standard deviations.
        self.tail = torch.nn.Parameter(torch.empty(len(weights) - model.size))
        from sparring.policies.nets import fused as compiled
        from sparring.policies.nets.net import tensors

        self._compiled = compiled if fused and model.mlp and model.choice else None
        self._tensors = [*tensors(self.module), self.tail]
        self._weights: Floats | None = None
        self.bind(weights)
        #: Backward passes accumulate into this. It stays 0 for the parameters that the user froze.
        self.grads = np.zeros(len(weights) * learns, np.float32)
        for tensor, values in self._views(self.grads if learns else weights):
            tensor.grad = values if tensor.requires_grad and learns else None
            tensor.requires_grad_(tensor.requires_grad and learns)

    def bind(self, weights: Floats) -> None:
        """Point the module at another array of weights for the same model."""
        if weights is not self._weights:
            self._weights = weights
            for tensor, values in self._views(weights):
                tensor.data = values

    def step(
        self, rows: ObsBatch, scaling: Floats, steps: int = 1, extra: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the outputs, `[row, output]`, and the next memory. The rows may be `steps` consecutive batches.

        A critic reads `extra[row, feature]` after the memory, and passes a gradient back to it.
        """
        memory = torch.from_numpy(rows.memory[: len(rows.seat) // steps])
        if self._compiled:
            assert self.model.mlp and self._weights is not None  # noqa: PT018
            inputs = rows.memory if extra is None else np.concatenate([rows.memory, extra.detach().numpy()], axis=1)
            call = self._compiled.Pass(self.model.mlp, self._weights, scaling, rows.observations, inputs, self.grads)
            return self._compiled.outputs(call, self.tail, extra), memory
        memory = memory if extra is None else torch.cat([memory, extra], 1)
        with self.model.naming_errors("running", Error):
            if self._placement != CPU and len(memory):
                return self._step_on_device(rows, scaling, memory, steps)
            self._pass = None
            inputs = torch.from_numpy(rows.observations) if self._reads_bytes else self._inputs(rows, scaling)
            return self.module(inputs, torch.from_numpy(rows.seat), memory, steps)

    def to_cpu(self, rows: torch.Tensor) -> torch.Tensor:
        """Gather a tensor that a hook captured inside the module from all replicas, and move it to the CPU."""
        return self._pass.gather(rows) if self._pass else rows

    def outputs(self, rows: ObsBatch, indices: Ints, starts: Ints, scaling: Floats) -> torch.Tensor:
        """Return the outputs for the rows at `indices`. A recurrent model is unrolled to each from its `starts` row."""
        if not self.model.memory:
            if len(rows.seat) * 2 < len(indices):
                # Many decisions share a row, so it is cheaper to evaluate every row once.
                return self.step(rows, scaling)[0][torch.from_numpy(indices)]
            return self.step(rows.take(indices), scaling)[0]
        # A short window is padded with whatever rows follow it, which cannot affect the earlier outputs.
        firsts, window = np.unique(starts, return_inverse=True)
        steps = int((indices - starts).max()) + 1
        outputs, _ = self.step(rows.take((np.arange(steps)[:, None] + firsts).ravel()), scaling, steps)
        return outputs[torch.from_numpy((indices - starts) * len(firsts) + window)]

    def user_distribution(self, features: torch.Tensor, rows: ObsBatch, scaling: Floats) -> Any:
        """Return the distribution that the user's head gives for these features."""
        from sparring.policies.nets.heads import UserDistribution

        masks = torch.from_numpy(rows.masks)
        return UserDistribution(self.module.head, self.model.spaces, features, self._inputs(rows, scaling), masks)

    def _step_on_device(
        self, rows: ObsBatch, scaling: Floats, memory: torch.Tensor, steps: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Observations are scaled on the device, because scaling makes an image four times as large."""
        from sparring.policies.nets.device_forward import DeviceForward

        self._pass = forward = DeviceForward(self._placement, len(memory))
        observations, seat = (forward.scatter(torch.from_numpy(column)) for column in (rows.observations, rows.seat))
        device_memory = forward.scatter(memory)
        shift, factor = torch.tensor(scaling, device=observations.device)
        inputs = ((observations.float() - shift) * factor).clamp(-self.model.clip, self.model.clip)
        outputs, next_memory = forward.run(self.module, inputs, seat, device_memory, steps)
        return forward.gather(outputs), forward.gather(next_memory) if self.model.memory else memory

    def _inputs(self, rows: ObsBatch, scaling: Floats) -> torch.Tensor:
        return torch.from_numpy(scaled(self.model.clip, scaling, rows.observations))

    def _views(self, flat: Floats) -> list[tuple[torch.Tensor, torch.Tensor]]:
        parts = torch.from_numpy(flat).split([tensor.numel() for tensor in self._tensors])
        return [(tensor, part.view(tensor.shape)) for tensor, part in zip(self._tensors, parts, strict=True)]
