"""QMIX (Rashid et al., 2018): a team's value is a monotonic mix of its agents' values, which depends on the state.

The mixing network is below. The target and the loss are those of `dqn.py`, on the mixed value: each agent picks its own
greedy action, and target copies of the agents' networks and of the mixer value that joint action.

Departures from the paper:

- Adam and a Huber loss are used, γ is 0.95, and values are learned in PopArt's units. Target networks are copied every
  100 updates, and the fall of ε follows the budget.
- Targets use double Q-learning, as in the authors' code, and are clipped to the range that the rewards allow.
- The replay buffer samples 3-step transitions, or short sequences for a recurrent model, and not whole episodes. Such
  targets count exploratory actions, so a game that punishes those needs n_step=1.
- One hypernetwork with one hidden layer gives all the mixing weights and biases. An absent agent's value counts as 0.
- An agent does not see its last action. The paper's GRU and agent ids are options of the model, and are off by default.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from sparring.experience.agent_set import AgentSet
from sparring.experience.joint import JointSteps
from sparring.experience.joint_obs import JointObsBatch
from sparring.lazy import torch
from sparring.learners.dqn import QLearning
from sparring.learners.modules.central_input import CentralInput
from sparring.learners.modules.mixer import Mixer
from sparring.learners.modules.trainable_net import TrainableMLP, TrainableNet, WeightMode
from sparring.learners.vdn import TeamQOptions
from sparring.ops.devices import to_tensor
from sparring.options import Options, option

_HYPERNETWORK_WIDTH = 64


class MixerOptions(Options):
    mixer_width: int = option(32, "The width of the mixing network's hidden layer.", ge=1, le=4096, fixed=True)


def monotonic_mix(
    utilities: torch.Tensor, w1: torch.Tensor, b1: torch.Tensor, w2: torch.Tensor, b2: torch.Tensor
) -> torch.Tensor:
    """Q_tot = |w2| · elu(|w1|ᵀ Q + b1) + b2, as `[batch, 1]`. No weight is negative, so ∂Q_tot / ∂Q_a ≥ 0.

    That is the constraint in equation 5 of the paper, and the network is its figure 2.
    `utilities` is `[batch, agent]`, `w1` is `[batch, agent, width]`, `b1` and `w2` are `[batch, width]`, and `b2` is
    `[batch, 1]`.
    """
    hidden = torch.nn.functional.elu((utilities[:, :, None] * w1.abs()).sum(1) + b1)
    return (hidden * w2.abs()).sum(1, keepdim=True) + b2


class QMixer(Mixer):
    """A hypernetwork turns the global state, or else all observations, into the weights of `monotonic_mix`."""

    saved: ClassVar = {"central_input": "overview", "hypernetwork": "hypernetwork"}

    def __init__(self, agent_set: AgentSet, width: int, rng: np.random.Generator, fused: bool) -> None:
        self.central_input, self._width = CentralInput(agent_set), width
        self._sizes = [agent_set.agents * width, width, width, 1]  # of w1, b1, w2 and b2
        layers = [self.central_input.size, _HYPERNETWORK_WIDTH, sum(self._sizes)]
        self.hypernetwork = TrainableMLP(layers, rng, fused, gain=0.3)

    def __call__(self, mode: WeightMode, utilities: torch.Tensor, joint_obs: JointObsBatch) -> torch.Tensor:
        w1, b1, w2, b2 = self.hypernetwork.apply(mode, self.central_input(joint_obs)).split(self._sizes, dim=1)
        utilities = utilities * to_tensor(joint_obs.present)
        return monotonic_mix(utilities, w1.unflatten(1, (-1, self._width)), b1, w2, b2)

    def on_batch(self, steps: JointSteps) -> None:
        self.central_input.on_batch(steps)

    def rescale(self, scale: float, shift: float, utility_nets: Sequence[TrainableNet]) -> None:
        self.hypernetwork.rescale(scale, 0, slice(-1 - self._width, -1))  # w2
        self.hypernetwork.rescale(scale, shift, slice(-1, None))  # b2


class QMIX(QLearning):
    """Q-learning for a team, whose value is a monotonic mix of its agents'."""

    class Options(MixerOptions, TeamQOptions):
        pass

    supports = dataclasses.replace(QLearning.supports, state=True, joint=True, pools=True)

    def make_mixer(self, agent_set: AgentSet, rng: np.random.Generator) -> Mixer:
        return QMixer(agent_set, self.options.mixer_width, rng, self.options.fused)
