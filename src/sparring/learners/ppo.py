"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantage estimation.

Departures from the paper: the actor and the critic are separate networks, each with its own optimiser and
its own gradient clipping, so the value loss needs no weight; and advantages are standardised over the batch.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from sparring import options
from sparring.experience.decisions import Decisions
from sparring.learners.contract import Supports
from sparring.learners.independent import Independent
from sparring.ops import fused_ppo, mlp
from sparring.ops.adam import Adam
from sparring.ops.arrays import Array, Floats
from sparring.ops.deferred import torch
from sparring.ops.distributions import log_prob_and_entropy
from sparring.ops.fused_ppo import Minibatch, Samples
from sparring.ops.returns import advantages
from sparring.options import option
from sparring.policies.policy import Network
from sparring.policies.torch_view import TorchView

FIGURES = ("policy_loss", "entropy", "kl", "clipped", "value_loss")


class Ppo(Independent):
    """Proximal policy optimisation: on-policy, for discrete and continuous actions."""

    class Options(options.Options):
        lr: float = option(1e-3, "Adam's learning rate.", gt=0)
        gamma: float = option(0.99, "The discount for each decision.", ge=0, le=1)
        gae_lambda: float = option(0.95, "How far advantages trust rewards over the critic.", ge=0, le=1)
        entropy: float = option(0.01, "The weight of the entropy bonus.", ge=0)
        clip: float = option(0.2, "How far from 1 the probability ratio earns anything.", gt=0)
        epochs: int = option(4, "Passes over each batch.", ge=1)
        minibatches: int = option(4, "Updates in each pass.", ge=1)
        max_grad_norm: float | None = option(0.5, "The largest norm of a gradient; null for no limit.", gt=0)
        fused: bool = option(True, "Use the compiled update where the model allows it, and not torch.", fixed=True)

    supports = Supports(discrete=True, continuous=True, compound=True)

    def make_trainer(self, network: Network, rng: np.random.Generator) -> PpoTrainer:
        return PpoTrainer(network, self.options.fused, rng)


class PpoTrainer:
    def __init__(self, network: Network, fused: bool, rng: np.random.Generator) -> None:
        assert network.model_choice
        self.network = network
        self.critic = network.model_choice.cls(network.model_choice.options, network.spaces.observations, 1)
        self.critic_weights = self.critic.initial_weights(1.0, rng)
        self.losses = FusedLosses(self) if fused else TorchLosses(self)
        self.restart()

    def restart(self) -> None:
        """The critic keeps its weights, which are a better guess than random ones."""
        self.optimizers = Adam(self.network.weights), Adam(self.critic_weights)

    def learn(self, batch: Decisions, options: Ppo.Options, rng: np.random.Generator) -> Mapping[str, float]:
        scaling = self.network.scaling()
        values = self.losses.values(batch.observations, scaling)
        advantage = advantages(
            batch.reward, values, batch.seen, batch.following, batch.chained, options.gamma, options.gae_lambda
        )
        target = advantage + values[batch.seen]
        if len(batch) > 1:
            advantage -= advantage.sum() / len(batch)
            advantage /= np.sqrt(np.square(advantage).sum() / len(batch)) + np.float32(1e-8)
        action = self.network.spaces.actions.standardize(batch.action)
        samples = Samples(batch.observations, batch.masks, batch.seen, action, batch.log_prob, advantage, target)

        totals, norms = np.zeros(len(FIGURES)), 0.0
        updates = self._minibatches(samples, options, rng)
        for minibatch in updates:
            gradients, figures = self.losses.gradients(samples, minibatch, scaling, options)
            for optimizer, gradient in zip(self.optimizers, gradients, strict=True):
                norms += optimizer.step(gradient, options.lr, options.max_grad_norm)
            totals += figures
        return dict(zip(FIGURES, totals / len(updates), strict=True)) | {"gradient_norm": norms / (2 * len(updates))}

    @staticmethod
    def _minibatches(samples: Samples, options: Ppo.Options, rng: np.random.Generator) -> list[Minibatch]:
        count, rows = len(samples.seen), len(samples.observations)
        parts = min(options.minibatches, count)
        if parts == 1:
            return [fused_ppo.group_by_row(samples.seen, rows, np.arange(count))] * options.epochs
        orders = (rng.permutation(count) for _ in range(options.epochs))
        cuts = list(pairwise(count * part // parts for part in range(parts + 1)))
        return [fused_ppo.group_by_row(samples.seen, rows, order[first:end]) for order in orders for first, end in cuts]

    def state(self) -> dict[str, Any]:
        return {"actor": self.optimizers[0].state(), "critic": self.optimizers[1].state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.optimizers[0].restore(state["actor"])
        self.optimizers[1].restore(state["critic"])


class TorchLosses:
    """PPO's losses, as the paper writes them."""

    def __init__(self, trainer: PpoTrainer) -> None:
        self.edges = trainer.network.spaces.actions.head.edges
        self.actor = TorchView(trainer.network.model, trainer.network.weights)
        self.critic = TorchView(trainer.critic, trainer.critic_weights)

    def values(self, observations: Array, scaling: Floats) -> Floats:
        with torch.no_grad():
            return self.critic(observations, scaling)[:, 0].numpy()

    def gradients(
        self, samples: Samples, batch: Minibatch, scaling: Floats, options: Ppo.Options
    ) -> tuple[tuple[Floats, Floats], Floats]:
        """The actor's and the critic's gradient on a minibatch, and the `FIGURES`."""
        rows = samples.seen[batch.samples]
        observations, masks = samples.observations[rows], torch.from_numpy(samples.masks[rows])
        action, old_log_prob, advantage, target = (
            torch.from_numpy(column[batch.samples])
            for column in (samples.action, samples.log_prob, samples.advantage, samples.target)
        )

        outputs = self.actor(observations, scaling)
        log_prob, entropy = log_prob_and_entropy(self.edges, outputs, self.actor.tail, masks, action)
        ratio = (log_prob - old_log_prob).exp()
        surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - options.clip, 1 + options.clip) * advantage)
        policy_loss = -surrogate.mean()
        value_loss = 0.5 * (self.critic(observations, scaling)[:, 0] - target).square().mean()

        gradients = (
            self.actor.gradient(policy_loss - options.entropy * entropy.mean()),
            self.critic.gradient(value_loss),
        )
        with torch.no_grad():
            kl = (ratio - 1 - (log_prob - old_log_prob)).mean()
            clipped = ((ratio - 1).abs() > options.clip).float().mean()
            return gradients, torch.stack([policy_loss, entropy.mean(), kl, clipped, value_loss]).numpy()


class FusedLosses:
    """The same losses on an MLP, from the compiled kernels."""

    def __init__(self, trainer: PpoTrainer) -> None:
        self.edges = trainer.network.spaces.actions.head.edges
        self.actor = trainer.network.model.mlp, trainer.network.weights
        self.critic = trainer.critic.mlp, trainer.critic_weights

    def values(self, observations: Array, scaling: Floats) -> Floats:
        return mlp.evaluate(*self.critic, scaling, observations, np.arange(len(observations))).reshape(-1)

    def gradients(
        self, samples: Samples, batch: Minibatch, scaling: Floats, options: Ppo.Options
    ) -> tuple[tuple[Floats, Floats], Floats]:
        actor, figures = fused_ppo.actor_gradient(
            *self.actor, scaling, self.edges, samples, batch, options.clip, options.entropy
        )
        critic, value_loss = fused_ppo.critic_gradient(*self.critic, scaling, samples, batch)
        return (actor, critic), np.array([*figures.tolist(), value_loss])
