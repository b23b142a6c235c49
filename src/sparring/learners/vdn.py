"""Value-decomposition networks (Sunehag et al., 2018): a team's value is the sum of its agents' values.

The target and the loss are those of `dqn.py`, on that sum. Departures from the paper: n-step double Q-learning replaces
its forward-view traces; agents exchange no information; and memory, duelling and agents' ids are options.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from sparring.experience.agent_set import AgentSet
from sparring.experience.joint_obs import JointObsBatch
from sparring.lazy import torch
from sparring.learners.dqn import QLearning, QOptions
from sparring.learners.modules.mixer import Mixer
from sparring.learners.modules.trainable_net import TrainableNet, WeightMode
from sparring.ops.devices import to_tensor


class TeamQOptions(QOptions, gamma=0.95, normalize_values=True, batch_size=256, replay_ratio=16.0):
    #: With less exploration, a team keeps to the first plan that it agrees on.
    fewest_epsilon_steps = 20_000


class VDNMixer(Mixer):
    def __init__(self, agents: int) -> None:
        self._agents = agents

    def __call__(self, mode: WeightMode, utilities: torch.Tensor, joint_obs: JointObsBatch) -> torch.Tensor:
        return (utilities * to_tensor(joint_obs.present)).sum(1, keepdim=True)

    def rescale(self, scale: float, shift: float, utility_nets: Sequence[TrainableNet]) -> None:
        """Each agent takes an equal share of the shift, which is exact wherever they all act."""
        super().rescale(scale, shift / self._agents, utility_nets)


class VDN(QLearning):
    """Q-learning for a team, whose value is the sum of its agents'."""

    Options = TeamQOptions
    supports = dataclasses.replace(QLearning.supports, joint=True, pools=True)

    def make_mixer(self, agent_set: AgentSet, rng: np.random.Generator) -> Mixer:
        return VDNMixer(agent_set.agents)
