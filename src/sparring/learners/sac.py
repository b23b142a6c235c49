"""Soft actor-critic, with a learned temperature (Haarnoja et al., 2018).

The target, the actor's loss and the temperature's update are below. Each critic minimises the squared error from that
target. A discrete choice is valued by its exact mean, as in Christodoulou (2019).

Departures from the papers: the Gaussian's standard deviation does not depend on the observation; targets have n steps,
of which only the last adds its entropy; and a discrete choice aims at a share of its greatest entropy that is far below
that paper's 0.98. As in the authors' first code, a small penalty keeps the actor's outputs from saturating. Early play
mixes in uniform actions.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np

from sparring.envs.contract import Spaces
from sparring.experience.agent_set import AgentSet
from sparring.experience.joint_obs import JointObsBatch
from sparring.lazy import torch
from sparring.learners.base.actor_critic import ActorCritic, ActorCriticOptions, ActorCriticTrainer
from sparring.learners.losses import td_target
from sparring.learners.modules.batches import ActorBatch
from sparring.learners.modules.optimizer import Optimizer
from sparring.learners.modules.trainable_net import WeightMode
from sparring.ops.arrays import Floats
from sparring.ops.devices import to_tensor
from sparring.ops.distributions import HALF_LOG_TAU, SQUASHES
from sparring.options import Component, option
from sparring.policies.network_policy import NetworkPolicy
from sparring.replay.replay_buffer import Transitions

_LOG_TEMPERATURE_RANGE = (-20.0, 10.0)


class SACOptions(ActorCriticOptions, critics=2, epsilon_end=0.0):
    entropy: float = option(0.1, "The temperature, or its first value if it is tuned.", rate=True, gt=0)
    tune_entropy: bool = option(True, "Tune the temperature, so that the entropy meets its target.", fixed=True)
    target_entropy: float = option(-1.0, "The target entropy of each continuous action, where its bounds are ±1.")
    target_share: float = option(0.3, "The target entropy of a discrete choice, as a share of its most.", ge=0, lt=1)


def squashed_gaussian(
    mean: torch.Tensor, log_std: torch.Tensor, noise: torch.Tensor, bounded: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """A reparameterised sample `[..., size]` and its log-density `[...]`, as in appendix C of the paper.

    `noise` is standard normal. A tanh is applied where `bounded[size]` is true.
    """
    sample = mean + log_std.exp() * noise
    # This is log(1 - tanh²), in a form that stays finite.
    log_jacobian = 2 * (math.log(2) - sample - torch.nn.functional.softplus(-2 * sample))
    log_density = -0.5 * noise.square() - log_std - HALF_LOG_TAU - log_jacobian * bounded
    return torch.where(bounded, sample.tanh(), sample), log_density.sum(-1)


class SACTrainer(ActorCriticTrainer):
    """The target, the actor's loss and the temperature of SAC."""

    saved: ClassVar = {"temperature_optimizer": "tuner"}
    soft, has_kernel = True, True

    def __init__(self, learner: ActorCritic, agent_set: AgentSet, rng: np.random.Generator) -> None:
        super().__init__(learner, agent_set, rng)
        #: Its weights are each network's log temperature, less the log of the option `entropy`.
        self.temperature_optimizer = Optimizer(np.zeros(len(agent_set.networks), np.float32))

    def target(self, sample: Transitions, options: SACOptions, rng: np.random.Generator) -> Floats:
        """R + γⁿ (min Q_target(s', a') + α H), where a' is drawn from the actor and H is its entropy at s'."""
        next_q, entropy = self.next_q(sample.next_obs, options, rng)
        bonus = self.temperatures(options) * entropy * sample.next_obs.present
        self.value_range.include_bonus(bonus, options.gamma)
        return td_target(sample.reward, sample.discount, next_q + bonus)

    def actor_loss(self, batch: ActorBatch, options: SACOptions) -> torch.Tensor:
        """The mean of -(min Q(s, a) + α H), where a is drawn from the actor, with the penalty on outputs."""
        temperatures = to_tensor(self.temperatures(options) / self.value_normalizer.deviation)
        soft_values = batch.q.amin(0) + batch.entropy * temperatures
        return ((options.output_penalty * batch.output_squares - soft_values) * batch.weights).sum()

    def update_temperatures(self, entropy: Floats, joint_obs: JointObsBatch, options: SACOptions) -> dict[str, float]:
        """Take a step on log α · (H - target entropy), for each network."""
        entropies, targets = np.zeros((2, len(self.nets)), np.float32, like=entropy)
        for number, (network, span) in enumerate(zip(self.agent_set.networks, self.agent_set.spans, strict=True)):
            if count := np.count_nonzero(present := joint_obs.present[:, span]):
                codec, masks = network.spaces.actions, joint_obs.by_network[number].rows.masks
                # An absent agent has one legal choice in each part, and so adds nothing.
                legal = [masks[:, slice(*part)].sum(axis=1, dtype=np.float64) for part in pairwise(codec.head.edges)]
                discrete_target = options.target_share * sum(np.log(choices).sum() for choices in legal) / count
                targets[number] = discrete_target + options.target_entropy * codec.continuous_size
                entropies[number] = np.vdot(entropy[:, span], present) / count
        if options.tune_entropy:
            optimizer = self.temperature_optimizer
            optimizer.step(entropies - targets, options.lr, None)
            optimizer.weights.clip(*_LOG_TEMPERATURE_RANGE, out=optimizer.weights)
        temperature = self.temperatures(options).sum() / self.agent_set.agents
        return {"entropy": entropies.sum() / len(entropies), "temperature": temperature}

    def temperatures(self, options: SACOptions) -> Floats:
        return (options.entropy * np.exp(self.temperature_optimizer.weights)).repeat(self.agent_set.sizes)

    def continuous_actions(
        self, number: int, mode: WeightMode, mean: torch.Tensor, noise: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        bounded = to_tensor(self.agent_set.networks[number].spaces.actions.head.bounded)
        return squashed_gaussian(mean, self.nets[number].view(mode).tail, noise, bounded)

    def noise(self, mode: WeightMode, shape: tuple[int, ...], options: SACOptions, rng: np.random.Generator) -> Floats:
        return rng.standard_normal(shape, np.float32)

    def restart(self) -> None:
        super().restart()
        self.temperature_optimizer.weights[:] = 0


class SAC(ActorCritic):
    """Soft actor-critic: a stochastic actor that maximises its entropy as well as its return."""

    class Options(SACOptions, replay_size=None):
        pass

    trainer = SACTrainer

    @classmethod
    def initial_policy(cls, seats: Sequence[Spaces], model: Component, share: bool, seed: int) -> NetworkPolicy:
        return dataclasses.replace(super().initial_policy(seats, model, share, seed), squash=SQUASHES.index("sample"))
