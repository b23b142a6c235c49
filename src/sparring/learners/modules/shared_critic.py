"""A state-value critic that shares the policy's encoder: a head on the policy network's features.

The policy's updater adds `loss` to its own, so that one forward and one backward pass serve both. The head is linear.
With a global state it is an MLP, which reads the state beside the features, so the policy never depends on the state.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from sparring.experience.decisions import Decisions
from sparring.lazy import torch
from sparring.learners.losses import value_loss
from sparring.learners.modules.action_log_probs import ActionLogProbs
from sparring.learners.modules.auxiliary_heads import outputs_and_features
from sparring.learners.modules.trainable_net import TrainableMLP, TrainableNet, WeightMode, chunks
from sparring.learners.modules.value_critic import ValueCritic
from sparring.ops import devices
from sparring.ops.arrays import Floats, Ints
from sparring.ops.devices import to_array, to_tensor
from sparring.ops.kernels.fused_ppo import Minibatch
from sparring.policies.features import feature_size
from sparring.policies.torch_view import ObsBatch

_CENTRAL_HIDDEN = (64, 64)


class SharedCritic(ValueCritic):
    """For each batch, call `rows`, `values` and `fit`, and then update the policy."""

    saved: ClassVar = {"_policy_net": None}
    net: TrainableMLP

    def __init__(self, policy_net: TrainableNet, state_size: int, normalize: bool, rng: np.random.Generator) -> None:
        sizes = [feature_size(policy_net.model) + state_size, *(_CENTRAL_HIDDEN if state_size else ()), 1]
        # A last layer of zeros has no scale of its own, so the first updates are alike for rewards of any size.
        super().__init__(TrainableMLP(sizes, rng, fused=False, activation="tanh", gain=0.0), normalize)
        self._policy_net = policy_net

    def rows(self, batch: Decisions, states: Floats | None) -> ObsBatch:
        """The head's inputs. The policy's network is run only on the rows whose features it did not record."""
        net, count = self._policy_net, len(batch.rows.seat)
        features, missing = devices.zeros((count, feature_size(net.model))), np.ones(count, bool)
        if batch.features is not None and batch.has_features.any():
            recorded = batch.obs_index[batch.has_features]
            features[recorded], missing[recorded] = batch.features[batch.has_features, : features.shape[1]], False
        outputs = []
        for chunk in chunks(np.flatnonzero(missing), batch.rows.observations.shape[1]) if missing.any() else ():
            rows = batch.rows.take(chunk)
            result, computed = outputs_and_features(net, WeightMode.DETACHED, partial(net, WeightMode.DETACHED, rows))
            features[chunk] = to_array(computed)
            outputs.append(result)
        self._outputs, self._output_index = outputs, np.cumsum(missing) - 1
        self._states = features[:, :0] if states is None else states
        return TrainableMLP.rows(features if states is None else np.concatenate([features, states], axis=1))

    def policy_outputs(self, rows: Ints) -> torch.Tensor:
        """The policy's outputs at some of the rows that `rows` ran it on."""
        return torch.cat(self._outputs)[to_tensor(self._output_index[rows])]

    def fit(self, obs_index: Ints, targets: Floats, minibatches: Sequence[Minibatch], options: Any) -> dict[str, float]:
        """Set the targets. The steps towards them are taken with the policy's."""
        self.value_normalizer.update(targets, self.net.rescale)
        self._targets = self.value_normalizer.to_output(targets)
        return {}

    def loss(self, scorer: ActionLogProbs, samples: Ints, features: torch.Tensor) -> torch.Tensor:
        """The value loss of a policy's minibatch, whose features are given, and of the placeholders that go with it."""
        if len(placeholders := _placeholders_with(scorer.batch, samples)):
            forward = partial(scorer.outputs, WeightMode.ONLINE, placeholders)
            features = torch.cat([features, outputs_and_features(self._policy_net, WeightMode.ONLINE, forward)[1]])
            samples = np.concatenate([samples, placeholders])
        inputs = torch.cat([features, to_tensor(self._states[scorer.batch.obs_index[samples]])], 1)
        return value_loss(self.net.apply(WeightMode.ONLINE, inputs)[:, 0], to_tensor(self._targets[samples]))

    def step(self, options: Any) -> float:
        """Apply the head's gradient from the latest backward pass, and return its norm."""
        gradient = self.net.view(WeightMode.ONLINE).grads
        return self.net.optimizer.step(gradient, options.critic_learning_rate, options.max_grad_norm)


def _placeholders_with(batch: Decisions, samples: Ints) -> Ints:
    """A placeholder has a value but is in no policy's minibatch. So each goes with one valid decision, evenly."""
    valid, placeholders = np.flatnonzero(batch.valid), np.flatnonzero(~batch.valid)
    return placeholders[np.isin(valid[np.linspace(0, len(valid) - 1, len(placeholders), dtype=int)], samples)]
