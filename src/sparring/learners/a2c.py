"""Advantage actor-critic: the synchronous form of Mnih et al. (2016).

Departures from the paper: Adam replaces RMSProp; the actor and the critic share layers by default only on pictures and
boards; values are normalised; and advantages are generalised and standardised. A batch is far larger than the paper's,
so it is split into several updates, with each decision weighted by its probability ratio. Each is still used once.
"""

from __future__ import annotations

from sparring.lazy import torch
from sparring.learners.base.on_policy import OnPolicyLearner
from sparring.learners.fast_paths import SurrogateTerms
from sparring.learners.losses import policy_gradient_loss
from sparring.learners.modules.batches import PolicyBatch
from sparring.learners.modules.policy_updater import OnPolicyOptions, PolicyUpdater


class A2COptions(OnPolicyOptions, epochs=1, minibatches=8, normalize_values=True):
    pass


class A2CUpdater(PolicyUpdater):
    """The policy gradient, with an entropy bonus."""

    has_kernel = True

    def loss(self, batch: PolicyBatch, options: OnPolicyOptions) -> torch.Tensor:
        ratio = (batch.log_prob - batch.old_log_prob).exp()
        policy_loss = policy_gradient_loss(ratio, batch.advantages)
        batch.log(policy_loss=policy_loss)
        return policy_loss - options.entropy * batch.entropy.mean()

    def kernel_terms(self, options: OnPolicyOptions) -> SurrogateTerms:
        return SurrogateTerms(options.entropy)


class A2C(OnPolicyLearner):
    """Advantage actor-critic: one pass over each batch."""

    Options = A2COptions
    updater = A2CUpdater
    prefers_shared_encoder = True
