"""Proximal policy optimisation (Schulman et al., 2017).

The policy's objective is below, and its clipped term is in `losses.py`. For each batch, `base/on_policy.py` computes
the advantages with `gae` and fits the critic, and `modules/policy_updater.py` runs the epochs of Adam on minibatches.
On a plain MLP a fused kernel computes the gradient of this loss in place of torch. Tests hold it equal to autograd's,
and `fused=false` turns it off.

Departures from the authors' code: values are not clipped, and advantages are standardised over the whole batch. On
pictures and boards the policy and the critic share an encoder, as theirs do on Atari, but the values are normalised and
the rewards are not clipped. The entropy bonus is 0.01, and higher in self-play at a turn-based game.
"""

from __future__ import annotations

from sparring.lazy import torch
from sparring.learners.base.on_policy import OnPolicyLearner
from sparring.learners.fast_paths import SurrogateTerms
from sparring.learners.losses import clipped_fraction, clipped_surrogate_loss
from sparring.learners.modules.batches import PolicyBatch
from sparring.learners.modules.policy_updater import OnPolicyOptions, PolicyUpdater
from sparring.options import option


class PPOOptions(OnPolicyOptions):
    clip: float = option(0.2, "How far from 1 the probability ratio may move before it is clipped.", rate=True, gt=0)


class PPOUpdater(PolicyUpdater):
    """The clipped surrogate objective, with an entropy bonus."""

    has_kernel = True

    def loss(self, batch: PolicyBatch, options: PPOOptions) -> torch.Tensor:
        """Equation 9 of the paper, without its value term, which is added for a critic that shares the encoder."""
        ratio = (batch.log_prob - batch.old_log_prob).exp()
        policy_loss = clipped_surrogate_loss(ratio, batch.advantages, options.clip)
        batch.log(policy_loss=policy_loss, clipped=clipped_fraction(ratio, options.clip))
        return policy_loss - options.entropy * batch.entropy.mean()

    def kernel_terms(self, options: PPOOptions) -> SurrogateTerms:
        return SurrogateTerms(options.entropy, options.clip)


class PPO(OnPolicyLearner):
    """Proximal policy optimisation: on-policy, for any actions."""

    Options = PPOOptions
    updater = PPOUpdater
    prefers_shared_encoder = True
