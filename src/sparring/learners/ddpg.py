"""Deep deterministic policy gradient (Lillicrap et al., 2016, algorithm 1).

The target and the actor's loss are below. The critic minimises the squared error from that target.

Departures from the paper: exploration adds Gaussian noise and some uniform actions; there is no batch normalisation or
weight decay; targets have n steps; and a small penalty on the actor's outputs keeps them from saturating. For a
discrete choice, the actor explores with its softmax and maximises the critic's mean value under it, and the finished
policy takes the likeliest choice.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from sparring.envs.contract import Spaces
from sparring.lazy import torch
from sparring.learners.base.actor_critic import ActorCritic, ActorCriticOptions, ActorCriticTrainer
from sparring.learners.losses import td_target
from sparring.learners.modules.batches import ActorBatch
from sparring.learners.modules.trainable_net import WeightMode
from sparring.ops.arrays import Floats
from sparring.ops.devices import to_tensor
from sparring.ops.distributions import SQUASHES
from sparring.options import Component, option
from sparring.policies.network_policy import NetworkPolicy
from sparring.replay.replay_buffer import Transitions


class DDPGOptions(ActorCriticOptions):
    noise: float = option(0.1, "The standard deviation of exploration noise, where bounds are ±1.", rate=True, gt=0)
    target_noise: float = option(
        0.0,
        "The standard deviation of the noise on a target's action, which is clipped at 2.5 times it.",
        rate=True,
        ge=0,
    )


class DDPGTrainer(ActorCriticTrainer):
    """The target and the actor's loss of DDPG and TD3."""

    soft, has_kernel = False, True

    def target(self, sample: Transitions, options: DDPGOptions, rng: np.random.Generator) -> Floats:
        """R + γⁿ Q_target(s', μ_target(s')). With several critics, as in TD3, the lowest value is taken."""
        next_q, _ = self.next_q(sample.next_obs, options, rng)
        return td_target(sample.reward, sample.discount, next_q)

    def actor_loss(self, batch: ActorBatch, options: DDPGOptions) -> torch.Tensor:
        """The mean of -Q(s, μ(s)) by the first critic, with the penalty on outputs."""
        return ((options.output_penalty * batch.output_squares - batch.q[0]) * batch.weights).sum()

    def continuous_actions(
        self, number: int, mode: WeightMode, mean: torch.Tensor, noise: torch.Tensor
    ) -> tuple[torch.Tensor, float]:
        bounded = to_tensor(self.agent_set.networks[number].spaces.actions.head.bounded)
        return torch.where(bounded, (mean.tanh() + noise).clamp(-1, 1), mean + noise), 0.0

    def noise(self, mode: WeightMode, shape: tuple[int, ...], options: DDPGOptions, rng: np.random.Generator) -> Floats:
        """TD3's target policy smoothing. An actor that is being trained gets no noise."""
        if mode is WeightMode.TARGET and options.target_noise:
            return options.target_noise * rng.standard_normal(shape, np.float32).clip(-2.5, 2.5)
        return np.zeros(shape, np.float32)


class DDPG(ActorCritic):
    """A deterministic actor that maximises a learned value of actions."""

    # A small replay buffer soon holds only good play. The critic then forgets how to recover, and the actor relapses.
    class Options(DDPGOptions, replay_size=None):
        pass

    trainer = DDPGTrainer

    @classmethod
    def initial_policy(cls, seats: Sequence[Spaces], model: Component, share: bool, seed: int) -> NetworkPolicy:
        policy = super().initial_policy(seats, model, share, seed)
        return dataclasses.replace(policy, greedy=True, squash=SQUASHES.index("mean"))

    def behaviour(self) -> NetworkPolicy:
        policy = super().behaviour().copy()
        for network in policy.networks:
            network.weights[network.model.size :] = math.log(max(self.options.at(self.steps).noise, 1e-6))
        return dataclasses.replace(policy, greedy=False)
