"""Magnetic mirror descent (Sokota et al., 2023): PPO's step, held near the last policy and drawn towards a magnet.

At each observation, the paper's update maximises E_π[Q] - α KL(π ‖ magnet) - (1 / η) KL(π ‖ π_old). Here:

- E_π[Q] is PPO's clipped surrogate from `losses.py`, and 1 / η is `proximity`. Its advantages come from GAE and are
  standardised in each batch, so all the weights here are in units of the advantages' standard deviation.
- With a uniform magnet, the α term is the entropy bonus, and α is `entropy`. In a two-player zero-sum game with
  `barrier` at 0, the fixed point is an agent quantal response equilibrium. To approach a Nash equilibrium, `entropy`
  and `barrier` fall over the run's budget, together with the learning rate.
- A second magnet trails the policy, and its α is `magnet`. It damps cycles without moving that fixed point.

On a plain MLP a fused kernel computes the gradient of `loss` in place of torch. Tests hold it equal to autograd's.

Departures from the paper: the trailing magnet averages weights, and not log-probabilities. Its term is linearised at
π_old and clipped with the advantages, so its gradient is exact only in a batch's first update. And a log barrier keeps
every action in play, unless the model has the user's own head. Under entropy alone a poor action becomes exponentially
rare, so the opponent's network is never trained on what follows it, and drifts there. On Leduc poker that made NashConv
rise again as the entropy fell.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pydantic

from sparring.lazy import torch
from sparring.learners.base.on_policy import OnPolicyLearner
from sparring.learners.fast_paths import SurrogateTerms
from sparring.learners.losses import clipped_fraction, clipped_surrogate_loss
from sparring.learners.modules.action_log_probs import ActionLogProbs
from sparring.learners.modules.batches import PolicyBatch
from sparring.learners.modules.policy_updater import PolicyUpdater
from sparring.learners.modules.trainable_net import WeightMode
from sparring.learners.ppo import PPOOptions
from sparring.ops.arrays import Floats
from sparring.ops.devices import scalar
from sparring.ops.kernels.fused_ppo import Minibatch
from sparring.options import Schedule, option

#: By default the magnet averages the weights over about this latest share of the training so far.
MAGNET_WINDOW = 0.2


class MMDOptions(
    PPOOptions,
    lr=Schedule(start=3e-3, end=5e-5),
    critic_lr=2e-3,
    entropy=Schedule(start=0.05, end=0.005, shape="geometric"),
    gae_lambda=0.8,
    epochs=2,
    minibatches=2,
):
    proximity: float = option(1.0, "The weight of the KL divergence from the policy that acted.", rate=True, ge=0)
    magnet: float = option(0.2, "The weight of the KL divergence from the trailing magnet.", rate=True, ge=0)
    magnet_rate: float | None = option(
        None,
        "How far the magnet moves to the policy in each batch; null to trail by a fifth of the training so far.",
        rate=True,
        ge=0,
        le=1,
    )
    barrier: float = option(
        Schedule(start=0.01, end=0.001, shape="geometric"),
        "The weight of the sum of the legal choices' log-probabilities.",
        rate=True,
        ge=0,
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _anneal_together(cls, values: Any) -> Any:
        """A learning rate that does not fall damps no cycles, so the regularisation stays high to do that."""
        is_constant = isinstance(values, dict) and isinstance(values.get("lr"), int | float)
        return {"entropy": 0.05, "barrier": 0.003, "magnet": 0.5} | values if is_constant else values


def proximity_penalty(ratio: torch.Tensor, log_ratio: torch.Tensor) -> torch.Tensor:
    """KL(π ‖ π_old) - 1, estimated from actions that π_old took. Both tensors are `[batch]`.

    The divergence is the mean of r log r. The mean of r is 1, so subtracting it only lowers the gradient's variance.
    """
    return (ratio * log_ratio - ratio).mean()


def log_barrier(choice_log_probs: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """The mean of -Σ log π(a) over the legal choices, which is least for uniform play. Both are `[batch, choice]`."""
    return -choice_log_probs.masked_fill(~masks, 0).sum(-1).mean()


class MMDUpdater(PolicyUpdater):
    """The trailing magnet is the network's target weights."""

    has_kernel = True

    def improve(
        self, scorer: ActionLogProbs, advantages: Floats, minibatches: Sequence[Minibatch], options: MMDOptions
    ) -> dict[str, float]:
        """The gradient of KL(π ‖ magnet) is the policy gradient of log π - log magnet, so it joins the advantages."""
        log_ratios, valid = np.zeros_like(advantages), np.flatnonzero(scorer.batch.valid)
        if options.magnet and len(valid):
            log_ratios[valid] = scorer.batch.log_prob[valid] - scorer.log_probs(valid, WeightMode.TARGET)
        metrics = super().improve(scorer, advantages - np.float32(options.magnet) * log_ratios, minibatches, options)
        batches = max(1, self.net.optimizer.count / (options.epochs * options.minibatches))
        rate = 1 / (1 + MAGNET_WINDOW * batches) if options.magnet_rate is None else options.magnet_rate
        self.net.polyak_update(rate)
        return metrics | {"magnet_kl": scalar(log_ratios.sum() / max(1, len(valid)))}

    def loss(self, batch: PolicyBatch, options: MMDOptions) -> torch.Tensor:
        log_ratio = batch.log_prob - batch.old_log_prob
        ratio = log_ratio.exp()
        policy_loss = clipped_surrogate_loss(ratio, batch.advantages, options.clip)
        batch.log(policy_loss=policy_loss, clipped=clipped_fraction(ratio, options.clip))
        loss = policy_loss + options.proximity * proximity_penalty(ratio, log_ratio)
        # The user's own head does not give the probability of every choice.
        if options.barrier and not self.net.model.has_head:
            loss = loss + options.barrier * log_barrier(batch.choice_log_probs, batch.masks)
        return loss - options.entropy * batch.entropy.mean()

    def kernel_terms(self, options: MMDOptions) -> SurrogateTerms:
        return SurrogateTerms(options.entropy, options.clip, options.proximity, options.barrier)


class MMD(OnPolicyLearner):
    """Magnetic mirror descent: on-policy self-play that converges in games of imperfect information."""

    Options = MMDOptions
    updater = MMDUpdater
    default_model: ClassVar = {"activation": "relu"}
    self_play_defaults: ClassVar = {}
