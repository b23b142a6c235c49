"""Trust region policy optimisation (Schulman et al., 2015), with generalised advantage estimation.

For each batch, it maximises the surrogate objective subject to a limit on the mean KL divergence from the old policy.
Conjugate gradient finds the natural gradient, and a line search finds the step, as in appendix C of the paper.

Departures from the paper: the divergence and the Fisher matrix are estimated from the actions taken, so that any head
works; and that matrix is applied with a finite difference, so that no model needs second derivatives. The line search
accepts any improvement within the region, where the authors' code asks for a share of the predicted improvement. Adam
fits the critic.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from sparring.lazy import torch
from sparring.learners.base.on_policy import OnPolicyLearner
from sparring.learners.modules.action_log_probs import ActionLogProbs
from sparring.learners.modules.policy_updater import OnPolicyOptions, PolicyUpdater
from sparring.learners.modules.trainable_net import WeightMode
from sparring.ops import devices
from sparring.ops.arrays import Floats, Ints
from sparring.ops.devices import is_known, scalar, to_array, to_tensor
from sparring.ops.kernels.fused_ppo import Minibatch
from sparring.options import option
from sparring.policies import placement

#: The length of the finite difference, in weights. A shorter one is lost in float32's rounding.
_FINITE_DIFFERENCE = 1e-2
_LINE_SEARCH_STEPS = 10
_TINY = 1e-20
#: The Fisher matrix is estimated from at most this many decisions.
_FISHER_SAMPLES = 2048


class TRPOOptions(OnPolicyOptions, entropy=0.0, normalize_values=True):
    """`lr`, `epochs`, `minibatches` and `max_grad_norm` apply only to the critic."""

    max_kl: float = option(0.01, "The largest KL divergence of one step of the policy.", rate=True, gt=0)
    cg_steps: int = option(10, "The number of conjugate gradient steps that find its direction.", ge=1)
    damping: float = option(0.1, "What is added to the diagonal of the Fisher matrix.", gt=0)


class TRPOUpdater(PolicyUpdater):
    """Takes one natural-gradient step on `objective` for each batch. It has no minibatch `loss`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.loss is not PolicyUpdater.loss or cls.has_heads():
            raise TypeError(f"{cls.__name__} defines loss or make_heads, which TRPO never uses. Override objective.")

    def objective(
        self, ratio: torch.Tensor, advantages: torch.Tensor, entropy: torch.Tensor, options: TRPOOptions
    ) -> torch.Tensor:
        """Each decision's term of the surrogate objective, whose mean is maximised. All the tensors are `[batch]`."""
        return ratio * advantages + options.entropy * entropy

    def update_policy(
        self, scorer: ActionLogProbs, advantages: Floats, minibatches: Sequence[Minibatch], options: TRPOOptions
    ) -> dict[str, float]:
        if not len(valid := np.flatnonzero(scorer.batch.valid)):
            return {}
        weights, old_weights, grads = self.net.weights, self.net.weights.copy(), self.net.view(WeightMode.ONLINE).grads
        old_log_prob = np.zeros_like(advantages)
        old_log_prob[valid] = scorer.log_probs(valid)

        def evaluate(mode: WeightMode) -> Floats:
            """The mean objective, KL divergence and entropy. Online, it puts the objective's gradient in `grads`."""
            totals, replicas = devices.zeros(3, np.float64), placement.replicas()
            with replicas.share(len(valid)) as part:
                for indices in scorer.chunks(valid[part]):
                    log_prob, entropy = scorer.log_prob_and_entropy(mode, indices)
                    log_ratio = log_prob - to_tensor(old_log_prob[indices])
                    objective = self.objective(log_ratio.exp(), to_tensor(advantages[indices]), entropy, options)
                    sums = torch.stack([objective, log_ratio.expm1() - log_ratio, entropy]).sum(1) / len(valid[part])
                    if mode is WeightMode.ONLINE:
                        sums[0].backward()
                    totals += to_array(sums)
                if mode is WeightMode.ONLINE:
                    grads[:] = replicas.average(grads)
                return replicas.average(totals)

        grads.fill(0)
        (old_objective, _, entropy), gradient = evaluate(WeightMode.ONLINE), grads.copy()
        # Shuffled minibatches give a random subset in which a window's decisions stay together.
        subset = np.unique(np.concatenate([minibatch.samples for minibatch in minibatches])[:_FISHER_SAMPLES])
        fisher_product = self._fisher_product(scorer, subset, options.damping)
        direction = conjugate_gradient(fisher_product, gradient, options.cg_steps)
        curvature = scalar(direction @ fisher_product(direction))
        full_step = scalar(np.sqrt(2 * options.max_kl / np.maximum(curvature, _TINY))) * direction
        # A GPU tries every step and keeps the first that passes, since the host would have to wait to stop early.
        share, step_kl, is_searching = 0.0, 0.0, curvature > 0
        for halvings in range(_LINE_SEARCH_STEPS):
            if is_known(is_searching == 0):
                break
            weights[:] = old_weights + 0.5**halvings * full_step
            objective, kl, _ = evaluate(WeightMode.DETACHED)
            passes = is_searching & (objective > old_objective) & (kl <= options.max_kl)
            share, step_kl = scalar(np.where(passes, 0.5**halvings, share)), scalar(np.where(passes, kl, step_kl))
            is_searching = is_searching & ~passes
        weights[:] = np.where(share > 0, old_weights + share * full_step, old_weights)
        norm = scalar(np.linalg.norm(gradient))
        return {"policy_loss": -old_objective, "entropy": entropy, "gradient_norm": norm, "kl": step_kl}

    def _fisher_product(self, scorer: ActionLogProbs, indices: Ints, damping: float) -> Callable[[Floats], Floats]:
        """Multiplication by the damped Fisher matrix JᵀJ / n, where J is the Jacobian of n log-probabilities."""
        weights, old_weights, grads = self.net.weights, self.net.weights.copy(), self.net.view(WeightMode.ONLINE).grads
        log_prob, _ = scorer.log_prob_and_entropy(WeightMode.ONLINE, indices)

        def log_probs_at(shift: Floats) -> Floats:
            weights[:] = old_weights + shift
            return scorer.log_probs(indices)

        def multiply(vector: Floats) -> Floats:
            step = _FINITE_DIFFERENCE / scalar(np.maximum(np.linalg.norm(vector), _TINY))
            jacobian_product = (log_probs_at(step * vector) - log_probs_at(-step * vector)) / (2 * step * len(indices))
            weights[:], grads[:] = old_weights, 0
            log_prob.backward(to_tensor(jacobian_product), retain_graph=True)
            return grads + damping * vector

        return multiply


def conjugate_gradient(multiply: Callable[[Floats], Floats], target: Floats, steps: int) -> Floats:
    """An approximate solution of `multiply(x) = target`. It stops once the residual is 1e-4 of the target."""
    solution, residual, direction = np.zeros_like(target), target, target
    square = scalar(residual @ residual)
    tolerance = 1e-8 * square
    for _ in range(steps):
        if is_known(square <= tolerance):
            break
        product = multiply(direction)
        curvature = scalar(direction @ product)
        length = (square > tolerance) * square / scalar(np.where(curvature == 0, 1, curvature))
        solution, residual = solution + length * direction, residual - length * product
        square, previous = scalar(residual @ residual), square
        direction = residual + square / scalar(np.maximum(previous, _TINY)) * direction
    return solution


class TRPO(OnPolicyLearner):
    """Trust region policy optimisation: one natural-gradient step for each batch."""

    Options = TRPOOptions
    updater = TRPOUpdater
