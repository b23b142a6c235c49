"""A prediction of the other teams' next actions, for a critic that sees their actions.

A learner holds no other team's policy, which may be a bot or a mixture. So it infers one from the latest batch, as in
section 4.2 of Lowe et al. (2017). Departure from the paper: it predicts their mean action, from the state.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from sparring.experience.agent_set import AgentSet
from sparring.experience.joint import JointSteps
from sparring.experience.joint_obs import JointObsBatch
from sparring.learners.modules.central_input import CentralInput
from sparring.learners.modules.checkpointable import Checkpointable
from sparring.learners.modules.trainable_net import TrainableMLP, WeightMode, gradient_step
from sparring.ops.arrays import Floats
from sparring.ops.devices import to_array, to_tensor

_WIDTH, _UPDATES, _BATCH_SIZE, _LEARNING_RATE = 64, 16, 256, 3e-3


class OpponentModel(Checkpointable):
    """Predicts the other teams' actions with an MLP. If the critic sees no other team, `net` is None."""

    saved: ClassVar = {"central_input": "overview", "net": "model"}
    central_input: CentralInput | None = None
    net: TrainableMLP | None = None

    def __init__(self, agent_set: AgentSet, rng: np.random.Generator, fused: bool) -> None:
        if agent_set.others_size:
            self.central_input = CentralInput(agent_set)
            sizes = [self.central_input.size, _WIDTH, _WIDTH, agent_set.others_size]
            self.net = TrainableMLP(sizes, rng, fused, gain=0.1)

    def learn(self, steps: JointSteps, rng: np.random.Generator) -> None:
        if self.net and self.central_input:
            self.central_input.on_batch(steps)
            inputs = self.central_input(steps.joint_obs(slice(None)))
            for indices in rng.integers(len(steps), size=(_UPDATES, _BATCH_SIZE)):
                errors = self.net.apply(WeightMode.ONLINE, inputs[indices]) - to_tensor(steps.others[indices])
                gradient_step(errors.square().mean(), [self.net], _LEARNING_RATE, None)

    def predict(self, joint_obs: JointObsBatch) -> Floats:
        """`[position, feature]`."""
        if self.net and self.central_input:
            return to_array(self.net.apply(WeightMode.DETACHED, self.central_input(joint_obs)))
        return np.zeros((len(joint_obs.present), 0), np.float32)
