"""IMPALA (Espeholt et al., 2018): an actor-critic that learns from play by older weights, corrected by V-trace.

The V-trace recursion is `v_trace` in `ops/returns.py`, and the policy's loss is that of `a2c`. Departures from the
paper: the actor and the critic share layers by default only on pictures and boards, Adam replaces RMSProp, advantages
are standardised, and values are normalised where the paper clips rewards. The importance weights are computed once for
each batch, before its updates.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from sparring.learners.a2c import A2CUpdater
from sparring.learners.base.on_policy import OnPolicyLearner, OnPolicyTrainer
from sparring.learners.modules.action_log_probs import ActionLogProbs
from sparring.learners.modules.policy_updater import OnPolicyOptions, PolicyUpdater
from sparring.learners.modules.trainable_net import WeightMode
from sparring.ops.arrays import Bools, Floats, Ints
from sparring.ops.devices import on_device, to_array
from sparring.ops.returns import v_trace
from sparring.options import option


class VTraceOptions(OnPolicyOptions, normalize_values=True):
    max_rho: float = option(1.0, "The limit on ρ, the importance weight of a decision's own TD error.", gt=0)
    max_trace: float = option(1.0, "The limit on c, the importance weight that carries later errors back.", gt=0)


class VTraceTrainer(OnPolicyTrainer):
    def compute_advantages(
        self, scorer: ActionLogProbs, values: Floats, options: VTraceOptions
    ) -> tuple[Floats, Floats]:
        batch, ratio = scorer.batch, on_device(np.ones(len(scorer.batch), np.float32))
        # A decision that has its features was made by the current weights, so its ratio is 1.
        if len(older := np.flatnonzero(batch.valid & ~batch.has_features)):
            log_prob = self._log_probs(scorer, older)
            ratio[older] = np.exp((log_prob - batch.log_prob[older]).clip(max=20))
            # The advantages carry the importance weights, so the loss takes its ratio to the current policy.
            batch.log_prob[older] = log_prob
        rho, trace = ratio.clip(max=options.max_rho), ratio.clip(max=options.max_trace)
        links = batch.obs_index, batch.next_obs_index, batch.continues
        advantages, targets = v_trace(batch.reward, values, *links, rho, trace, options.gamma, options.gae_lambda)
        return center_weighted(advantages, rho, batch.valid), targets

    def _log_probs(self, scorer: ActionLogProbs, indices: Ints) -> Floats:
        """A shared critic has just run the policy on these decisions, though it has not unrolled its memory."""
        if not (critic := self.updater.shared_critic) or scorer.net.model.memory:
            return scorer.log_probs(indices)
        outputs = critic.policy_outputs(scorer.batch.obs_index[indices])
        return to_array(scorer.log_prob_and_entropy(WeightMode.DETACHED, indices, outputs)[0])


def center_weighted(advantages: Floats, rho: Floats, valid: Bools) -> Floats:
    """Subtract from importance-weighted advantages a baseline that carries the same weights. All are `[decision]`.

    An unweighted mean is no baseline for actions of an older policy. It would push the policy further along its last
    steps, until it collapsed.
    """
    return advantages - rho * (advantages[valid].sum() / np.maximum(rho[valid].sum(), 1e-20))


class IMPALA(OnPolicyLearner):
    """An actor-critic with V-trace, whose workers play on while it learns: for costly or uneven environments."""

    # Nothing clips its steps, so at PPO's learning rate one noisy batch can undo a solved game.
    class Options(VTraceOptions, epochs=1, lr=3e-4):
        pass

    lag = 16
    updater: ClassVar[type[PolicyUpdater]] = A2CUpdater
    trainer = VTraceTrainer
    prefers_shared_encoder = True
