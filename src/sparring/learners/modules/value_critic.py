"""A state-value critic, fitted to returns by squared error."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from sparring.lazy import torch
from sparring.learners import fast_paths
from sparring.learners.losses import value_loss
from sparring.learners.modules.checkpointable import Checkpointable
from sparring.learners.modules.normalizers import ValueNormalizer
from sparring.learners.modules.trainable_net import TrainableNet, WeightMode, chunks, gradients_of
from sparring.learners.options import CriticOptions
from sparring.ops.arrays import Floats, Ints
from sparring.ops.kernels import fused_ppo, mlp
from sparring.ops.kernels.fused_ppo import Minibatch
from sparring.policies.torch_view import ObsBatch


class ValueCritic(Checkpointable):
    saved: ClassVar[Mapping[str, str | None]] = {"net": "function", "value_normalizer": "scale"}
    has_kernel = True

    def __init__(self, net: TrainableNet, normalize: bool) -> None:
        self.net, self.value_normalizer = net, ValueNormalizer(normalize)
        self._fused_mlp = net.model.mlp if fast_paths.can_fuse([self], [net]) else None

    def values(self, rows: ObsBatch) -> Floats:
        """`[row]`. Call this first, since the indices given to `fit` and `gradient` refer to these rows."""
        self._rows, self._inputs, self._scaling = rows, rows.observations, self.net.scaling()
        indices = np.arange(len(rows.seat))
        if not self._fused_mlp:
            parts = chunks(indices, rows.observations.shape[1])
            outputs = torch.cat([self.net(WeightMode.DETACHED, rows.take(chunk)) for chunk in parts]).numpy()
            return self.value_normalizer.to_value(outputs[:, 0])
        if width := rows.memory.shape[1]:
            self._inputs = np.concatenate([rows.observations, rows.memory], axis=1, dtype=np.float32)
            self._scaling = np.concatenate([self._scaling, np.tile(np.array([[0], [1]], np.float32), width)], axis=1)
        outputs = mlp.evaluate(self._fused_mlp, self.net.weights, self._scaling, self._inputs, indices)
        return self.value_normalizer.to_value(outputs.reshape(-1))

    def fit(
        self, obs_index: Ints, targets: Floats, minibatches: Sequence[Minibatch], options: CriticOptions
    ) -> dict[str, float]:
        """Move the value of row `obs_index[sample]` towards `targets[sample]`, with one step for each minibatch."""
        self.value_normalizer.update(targets, self.net.rescale)
        targets, totals = self.value_normalizer.to_output(targets), np.zeros(2)
        for minibatch in minibatches:
            gradient, loss = self.gradient(obs_index, targets, minibatch)
            totals += [loss, self.net.optimizer.step(gradient, options.critic_learning_rate, options.max_grad_norm)]
        return dict(zip(("value_loss", "value_gradient_norm"), totals / len(minibatches), strict=True))

    def gradient(self, obs_index: Ints, targets: Floats, minibatch: Minibatch) -> tuple[Floats, float]:
        if shape := self._fused_mlp:
            return fused_ppo.critic_gradient(shape, self.net.weights, self._scaling, self._inputs, targets, minibatch)
        values = self.net(WeightMode.ONLINE, self._rows.take(obs_index[minibatch.samples]))[:, 0]
        loss = value_loss(values, torch.from_numpy(targets[minibatch.samples]))
        return gradients_of(loss, [self.net])[0], loss.item()
