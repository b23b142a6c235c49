"""Random network distillation (Burda et al., 2019): a bonus for observations that are still hard to predict.

Departures from the paper: the bonus joins the reward, so it shares its critic and discount, and ends with the
episode; it is divided by the standard deviation of single bonuses, and not of their returns; and both networks are
MLPs. A replay buffer keeps the bonus that a step had when it was played.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from sparring.experience.decisions import ObsIndices
from sparring.learners.modules.checkpointable import Checkpointable
from sparring.learners.modules.normalizers import RunningNormalizer, ValueNormalizer
from sparring.learners.modules.trainable_net import TrainableMLP, WeightMode, gradient_step
from sparring.ops import devices
from sparring.ops.arrays import Floats
from sparring.ops.devices import to_array, to_tensor
from sparring.ops.downsample import shrunk, shrunk_size
from sparring.policies.network import Network

_UPDATES, _BATCH_SIZE, _LEARNING_RATE = 8, 256, 1e-3
_WIDTH, _FEATURES, _CLIP = 64, 32, 5.0


class RND(Checkpointable):
    saved: ClassVar = {
        "input_normalizer": "standardizer",
        "value_normalizer": "scale",
        "random_net": "random",
        "predictor": "predictor",
    }

    def __init__(self, network: Network, rng: np.random.Generator, fused: bool) -> None:
        size = shrunk_size(network.spaces.observations.size)
        self.input_normalizer, self.value_normalizer = RunningNormalizer(size, _CLIP), ValueNormalizer(adapts=True)
        self.random_net = TrainableMLP([size, _WIDTH, _FEATURES], rng, fused)
        self.predictor = TrainableMLP([size, _WIDTH, _WIDTH, _FEATURES], rng, fused, gain=0.1)

    def bonus(self, observed: ObsIndices, rng: np.random.Generator) -> Floats:
        """`[step, agent]`: how novel the observation after each step was. The predictor then trains on them."""
        bonus, has_next = devices.zeros(observed.next_obs_index.shape), observed.next_obs_index >= 0
        if not has_next.any():
            return bonus
        inputs = shrunk(observed.rows.observations)[observed.next_obs_index[has_next]]
        self.input_normalizer.update(inputs)
        inputs = self.input_normalizer(inputs)
        features = self.random_net.apply(WeightMode.DETACHED, inputs)
        errors = to_array((self.predictor.apply(WeightMode.DETACHED, inputs) - features).square().sum(1))
        self.value_normalizer.update(errors)
        bonus[has_next] = errors / self.value_normalizer.deviation
        for indices in rng.integers(len(inputs), size=(_UPDATES, _BATCH_SIZE)):
            predicted = self.predictor.apply(WeightMode.ONLINE, inputs[indices])
            loss = (predicted - features[to_tensor(indices)]).square().mean()
            gradient_step(loss, [self.predictor], _LEARNING_RATE, None)
        return bonus
