"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantage estimation.

Departures from the paper: the actor and the critic are separate networks, each with its own optimiser and
its own gradient clipping, so the value loss needs no weight, and the two can learn side by side; and advantages
are standardised over the batch.

A network with memory plays each window of decisions from the memory that it had when it acted. Its critic has
no memory of its own, and reads that one.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from sparring import options
from sparring.errors import Error
from sparring.experience.decisions import Decisions
from sparring.learners.contract import Supports
from sparring.learners.critic import Critic
from sparring.learners.independent import Independent
from sparring.ops import fused_ppo, mlp
from sparring.ops.adam import Adam
from sparring.ops.arrays import Floats, Ints
from sparring.ops.deferred import torch
from sparring.ops.distributions import log_prob_and_entropy
from sparring.ops.fused_ppo import Minibatch, Samples
from sparring.ops.returns import advantages
from sparring.ops.threads import side_by_side
from sparring.options import option
from sparring.policies.network import Network
from sparring.policies.torch_view import Rows, TorchView

FIGURES = ("policy_loss", "entropy", "kl", "clipped", "gradient_norm")


class Ppo(Independent):
    """Proximal policy optimisation: on-policy, for discrete and continuous actions."""

    class Options(options.Options):
        lr: float = option(1e-3, "Adam's learning rate.", rate=True, gt=0)
        gamma: float = option(0.99, "The discount for each decision.", ge=0, le=1)
        gae_lambda: float = option(0.95, "How far advantages trust rewards over the critic.", ge=0, le=1)
        entropy: float = option(0.01, "The weight of the entropy bonus.", rate=True, ge=0)
        clip: float = option(0.2, "How far from 1 the probability ratio earns anything.", rate=True, gt=0)
        epochs: int = option(4, "Passes over each batch.", ge=1)
        minibatches: int = option(4, "Updates in each pass.", ge=1)
        max_grad_norm: float | None = option(0.5, "The largest norm of a gradient; null for no limit.", gt=0)
        fused: bool = option(True, "Use the compiled update where the model allows it, and not torch.", fixed=True)

    supports = Supports(discrete=True, continuous=True, compound=True, head=True)

    def make_trainer(self, network: Network, rng: np.random.Generator) -> PpoTrainer:
        return PpoTrainer(network, self.options.fused, rng, self.spec.central_size * self.supports.state)


class PpoTrainer:
    def __init__(self, network: Network, fused: bool, rng: np.random.Generator, state_size: int = 0) -> None:
        self.network, self.critic = network, Critic(network, state_size, rng)
        self.losses = FusedLosses(self) if fused and network.is_plain else TorchLosses(self)
        self.restart()

    def restart(self) -> None:
        """The critic keeps its weights, which are a better guess than random ones."""
        self.optimizers = Adam(self.network.weights), Adam(self.critic.weights)

    def learn(self, batch: Decisions, options: Ppo.Options, rng: np.random.Generator) -> Mapping[str, float]:
        scaling = self.network.scaling()
        values, updates = side_by_side(
            lambda: self.losses.values(batch, self.critic.rows(batch), scaling),
            lambda: self._minibatches(batch, options, rng),
        )
        advantage = advantages(
            batch.reward, values, batch.seen, batch.following, batch.chained, options.gamma, options.gae_lambda
        )
        target = advantage + values[batch.seen]
        if len(chosen := advantage[batch.real]) > 1:
            mean = chosen.sum() / len(chosen)
            advantage = (advantage - mean) / (np.sqrt(np.square(chosen - mean).sum() / len(chosen)) + np.float32(1e-8))
        action = batch.action if self.network.model.has_head else self.network.spaces.actions.standardize(batch.action)
        samples = Samples(
            batch.rows.observations, batch.rows.masks, batch.seen, action, batch.log_prob, advantage, target
        )

        def train_actor() -> Floats:
            totals = np.zeros(len(FIGURES))
            for minibatch, _ in updates:
                if len(minibatch.samples):
                    gradient, figures = self.losses.actor_gradient(samples, minibatch, scaling, options)
                    totals += [*figures, self.optimizers[0].step(gradient, options.lr, options.max_grad_norm)]
            return totals / len(updates)

        def train_critic() -> Floats:
            totals = np.zeros(2)
            for _, minibatch in updates:
                gradient, loss = self.losses.critic_gradient(samples, minibatch, scaling)
                totals += [loss, self.optimizers[1].step(gradient, options.lr, options.max_grad_norm)]
            return totals / len(updates)

        figures = np.concatenate(side_by_side(train_actor, train_critic))
        return dict(zip((*FIGURES, "value_loss", "value_gradient_norm"), figures, strict=True))

    def _minibatches(
        self, batch: Decisions, options: Ppo.Options, rng: np.random.Generator
    ) -> list[tuple[Minibatch, ...]]:
        """For each update, the actor's samples and the critic's."""
        count, parts, all_real = len(batch), min(options.minibatches, len(batch)), batch.real.all()

        def pair(chosen: Ints) -> tuple[Minibatch, Minibatch]:
            every = fused_ppo.group_by_row(batch.seen, len(batch.rows.masks), chosen)
            if all_real:
                return every, every
            return fused_ppo.group_by_row(batch.seen, len(batch.rows.masks), chosen[batch.real[chosen]]), every

        if parts == 1:
            return [pair(np.arange(count))] * options.epochs
        orders = (rng.permutation(count) for _ in range(options.epochs))
        if self.network.model.memory:
            # The decisions of one window stay together.
            starts = window_starts(batch, self.network)
            orders = (
                np.argsort(rng.permutation(len(batch.rows.masks))[starts], kind="stable") for _ in range(options.epochs)
            )
        cuts = list(pairwise(count * part // parts for part in range(parts + 1)))
        return [pair(order[first:end]) for order in orders for first, end in cuts]

    def state(self) -> dict[str, Any]:
        return {"actor": self.optimizers[0].state(), "critic": self.optimizers[1].state(), **self.critic.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.optimizers[0].restore(state["actor"])
        self.optimizers[1].restore(state["critic"])
        self.critic.restore(state)


def window_starts(batch: Decisions, network: Network) -> Ints:
    """[decision]: the row from which a network with memory plays up to it."""
    return batch.seen - batch.ages() % network.model.options.window if network.model.memory else batch.seen


class TorchLosses:
    """PPO's losses, as the paper writes them."""

    def __init__(self, trainer: PpoTrainer) -> None:
        self.edges = trainer.network.spaces.actions.head.edges
        self.network = trainer.network
        self.actor = TorchView(trainer.network.model, trainer.network.weights)
        self.critic = TorchView(trainer.critic.model, trainer.critic.weights)

    def values(self, batch: Decisions, critic_rows: Rows, scaling: Floats) -> Floats:
        """[row]. This comes first: the gradients are then of this batch."""
        self.rows, self.critic_rows, self.starts = batch.rows, critic_rows, window_starts(batch, self.network)
        # In parts, since a batch of images is large as floats.
        parts = np.array_split(np.arange(len(batch.rows.masks)), 1 + batch.rows.observations.size // 2**24)
        with torch.no_grad():
            return torch.cat([self.critic.outputs(critic_rows, at, at, scaling) for at in parts])[:, 0].numpy()

    def actor_gradient(
        self, samples: Samples, batch: Minibatch, scaling: Floats, options: Ppo.Options
    ) -> tuple[Floats, Floats]:
        """The gradient, and all the `FIGURES` but the last."""
        rows = samples.seen[batch.samples]
        action, old_log_prob, advantage = (
            torch.from_numpy(column[batch.samples]) for column in (samples.action, samples.log_prob, samples.advantage)
        )
        outputs = self.actor.outputs(self.rows, rows, self.starts[batch.samples], scaling)
        if self.network.model.has_head:
            with self.network.model.blamed("running", Error):
                distribution = self.actor.user_distribution(outputs, self.rows.take(rows), scaling)
                log_prob, entropy = distribution.log_prob(action), distribution.entropy()
        else:
            masks = torch.from_numpy(samples.masks[rows])
            log_prob, entropy = log_prob_and_entropy(self.edges, outputs, self.actor.tail, masks, action)
        ratio = (log_prob - old_log_prob).exp()
        surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - options.clip, 1 + options.clip) * advantage)
        loss = -surrogate.mean()

        gradient = self.actor.gradient(loss - options.entropy * entropy.mean())
        with torch.no_grad():
            kl = (ratio - 1 - (log_prob - old_log_prob)).mean()
            clipped = ((ratio - 1).abs() > options.clip).float().mean()
            return gradient, torch.stack([loss, entropy.mean(), kl, clipped]).numpy()

    def critic_gradient(self, samples: Samples, batch: Minibatch, scaling: Floats) -> tuple[Floats, float]:
        rows = samples.seen[batch.samples]
        values = self.critic.outputs(self.critic_rows, rows, rows, scaling)[:, 0]
        loss = 0.5 * (values - torch.from_numpy(samples.target[batch.samples])).square().mean()
        return self.critic.gradient(loss), loss.item()


class FusedLosses:
    """The same losses on an MLP, from the compiled kernels."""

    def __init__(self, trainer: PpoTrainer) -> None:
        self.edges = trainer.network.spaces.actions.head.edges
        assert trainer.network.model.mlp and trainer.critic.model.mlp  # noqa: PT018
        self.actor = trainer.network.model.mlp, trainer.network.weights
        self.critic = trainer.critic.model.mlp, trainer.critic.weights

    def values(self, batch: Decisions, critic_rows: Rows, scaling: Floats) -> Floats:
        inputs, _, _, more = critic_rows
        if more.size:
            inputs = np.concatenate([inputs, more], axis=1, dtype=np.float32)
            scaling = np.concatenate([scaling, np.tile(np.array([[0], [1]], np.float32), more.shape[1])], axis=1)
        self.critic_inputs = scaling, inputs
        return mlp.evaluate(*self.critic, scaling, inputs, np.arange(len(inputs))).reshape(-1)

    def actor_gradient(
        self, samples: Samples, batch: Minibatch, scaling: Floats, options: Ppo.Options
    ) -> tuple[Floats, Floats]:
        return fused_ppo.actor_gradient(*self.actor, scaling, self.edges, samples, batch, options.clip, options.entropy)

    def critic_gradient(self, samples: Samples, batch: Minibatch, scaling: Floats) -> tuple[Floats, float]:
        return fused_ppo.critic_gradient(*self.critic, *self.critic_inputs, samples.target, batch)
