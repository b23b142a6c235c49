"""The user's extra heads on a policy network's features, for auxiliary losses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from sparring.envs.contract import Spaces
from sparring.errors import ConfigError
from sparring.lazy import torch
from sparring.learners.modules.checkpointable import Checkpointable
from sparring.learners.modules.optimizer import Optimizer
from sparring.learners.modules.trainable_net import TrainableNet, WeightMode
from sparring.ops import devices
from sparring.ops.devices import to_tensor
from sparring.policies.features import appending_features, feature_size, split_features


class HeadsMixin:
    """Lets an updater or a trainer declare auxiliary heads."""

    def make_heads(self, feature_size: int, spaces: Spaces, options: Any) -> Mapping[str, torch.nn.Module]:
        """Override this to return torch modules by name, which `loss` then finds in `batch.heads`.

        It is called for each network. `feature_size` is the width of `batch.features`, and `spaces` are those of the
        network's agents. The heads are seeded, trained with the learner's `lr`, checkpointed and resumed.
        """
        return {}

    @classmethod
    def has_heads(cls) -> bool:
        return cls.make_heads is not HeadsMixin.make_heads


class AuxiliaryHeads(Checkpointable):
    """One network's heads. Like the models, they stay in evaluation mode."""

    # The modules' tensors are views of the optimiser's flat weights, which it saves.
    saved: ClassVar = {"optimizer": "optimizer", "modules": None, "_net": None}

    def __init__(self, owner: HeadsMixin, net: TrainableNet, options: Any, rng: np.random.Generator) -> None:
        # The compiled kernels do not expose a hidden layer.
        self._net, net.fused = net, False
        if net.model.mlp and len(net.model.mlp.sizes) < 3:
            raise ConfigError("the learner's heads read the policy's last hidden layer, but 'model.hidden' is empty.")
        size = feature_size(net.model)
        with torch.random.fork_rng(devices=[]):
            # A spawned generator leaves `rng` as it was, so adding heads does not change the critic's first weights.
            torch.default_generator.manual_seed(int(rng.spawn(1)[0].integers(2**62)))
            self.modules = torch.nn.ModuleDict(owner.make_heads(size, net.model.spaces, options)).eval()
        self.modules.to(devices.current())
        if devices.current() != devices.CPU:
            from sparring.policies.nets.recurrent_layers import avoid_cudnn

            avoid_cudnn(self.modules)
        tensors = [*self.modules.parameters(), *filter(torch.is_floating_point, self.modules.buffers())]
        sizes = [tensor.numel() for tensor in tensors]
        weights, self._grads = devices.zeros((2, sum(sizes)))
        self.optimizer = Optimizer(weights)
        parts = zip(tensors, to_tensor(weights).split(sizes), to_tensor(self._grads).split(sizes), strict=True)
        for tensor, values, grads in parts:
            tensor.data = values.view(tensor.shape).copy_(tensor.detach())
            tensor.grad = grads.view(tensor.shape)

    def outputs_and_features(self, forward: Callable[[], torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """Begin an update: run `forward`, an online pass of the network, and also return its features."""
        self._grads.fill(0)
        return outputs_and_features(self._net, WeightMode.ONLINE, forward)

    def step(self, lr: float, max_norm: float | None) -> float:
        """Apply the gradient of the latest backward pass, and return its norm."""
        return self.optimizer.step(self._grads, lr, max_norm)


def outputs_and_features(
    net: TrainableNet, mode: WeightMode, forward: Callable[[], torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Run `forward`, a pass of `net` with those weights, and return its outputs and its last layer's input."""
    with appending_features(net.view(mode).module):
        return split_features(net.model, forward())
