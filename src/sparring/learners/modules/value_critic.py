"""A state-value critic, fitted to returns by squared error."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from sparring.lazy import torch
from sparring.learners import fast_paths
from sparring.learners.contract import mean_metrics
from sparring.learners.losses import value_loss
from sparring.learners.modules.checkpointable import Checkpointable
from sparring.learners.modules.minibatches import shares
from sparring.learners.modules.normalizers import ValueNormalizer
from sparring.learners.modules.trainable_net import TrainableNet, WeightMode, chunks, gradients_of
from sparring.learners.options import CriticOptions
from sparring.ops.arrays import Floats, Ints
from sparring.ops.devices import scalar, to_array, to_tensor
from sparring.ops.kernels import fused_ppo, mlp
from sparring.ops.kernels.fused_ppo import Minibatch
from sparring.policies.torch_view import ObsBatch


class ValueCritic(Checkpointable):
    saved: ClassVar[Mapping[str, str | None]] = {"net": "function", "value_normalizer": "scale"}
    has_kernel = True

    def __init__(self, net: TrainableNet, normalize: bool) -> None:
        self.net, self.value_normalizer = net, ValueNormalizer(normalize, starts_at_zero=True)
        if normalize:
            net.rescale(0, 0)
        self._fused_mlp = net.model.mlp if fast_paths.can_fuse([self], [net]) else None

    def values(self, rows: ObsBatch) -> Floats:
        """`[row]`. Call this first, since the indices given to `fit` and `gradient` refer to these rows."""
        self._rows, self._scaling = rows, self.net.scaling()
        indices = np.arange(len(rows.seat))
        if not self._fused_mlp:
            parts = chunks(indices, rows.observations.shape[1])
            outputs = to_array(torch.cat([self.net(WeightMode.DETACHED, rows.take(chunk)) for chunk in parts]))
            return self.value_normalizer.to_value(outputs[:, 0])
        outputs, _ = mlp.forward(
            self._fused_mlp, self.net.weights, self._scaling, rows.observations, indices, rows.memory
        )
        return self.value_normalizer.to_value(outputs.reshape(-1))

    def fit(
        self, obs_index: Ints, targets: Floats, minibatches: Sequence[Minibatch], options: CriticOptions
    ) -> dict[str, float]:
        """Move the value of row `obs_index[sample]` towards `targets[sample]`, with one step for each minibatch."""
        self.value_normalizer.update(targets, self.net.rescale)
        targets, all_metrics = self.value_normalizer.to_output(targets), []
        for minibatch in shares(minibatches, obs_index):
            gradient, loss = self.gradient(obs_index, targets, minibatch)
            norm = self.net.optimizer.step(gradient, options.critic_learning_rate, options.max_grad_norm)
            all_metrics.append({"value_loss": loss, "value_gradient_norm": norm})
        return mean_metrics(all_metrics)

    def gradient(self, obs_index: Ints, targets: Floats, minibatch: Minibatch) -> tuple[Floats, float]:
        if shape := self._fused_mlp:
            observations, _, _, memory = self._rows
            weights = self.net.weights
            return fused_ppo.critic_gradient(shape, weights, self._scaling, observations, targets, minibatch, memory)
        values = self.net(WeightMode.ONLINE, self._rows.take(obs_index[minibatch.samples]))[:, 0]
        loss = value_loss(values, to_tensor(targets[minibatch.samples]))
        return gradients_of(loss, [self.net])[0], scalar(loss)
