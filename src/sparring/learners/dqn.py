"""Deep Q-learning (Mnih et al., 2015), with double Q-learning (van Hasselt et al., 2016) and n-step returns.

Departures from the papers: Adam replaces RMSProp; illegal actions are left out of exploration and of the
target's max; and play and learning alternate a batch at a time, so the ratio between them is an option.
As in Rainbow, n-step returns are not corrected for having come from an older policy. A network with memory
plays up to each sampled decision from the memory that it had when it acted, as in R2D2.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparring import options
from sparring.envs.contract import Spaces
from sparring.experience.decisions import Decisions
from sparring.experience.replay import Replay, Transitions
from sparring.learners.contract import Supports, mean_report
from sparring.learners.independent import Independent
from sparring.ops.adam import Adam
from sparring.ops.arrays import Floats
from sparring.ops.deferred import torch
from sparring.options import Component, option
from sparring.policies.network import Network
from sparring.policies.policy import NetworkPolicy, share_seats
from sparring.policies.torch_view import TorchView


class Dqn(Independent):
    """Double deep Q-learning with n-step returns: off-policy, for discrete actions."""

    class Options(options.Options):
        lr: float = option(1e-3, "Adam's learning rate.", rate=True, gt=0)
        gamma: float = option(0.99, "The discount for each decision.", ge=0, le=1)
        n_step: int = option(3, "How many rewards a target sums before it bootstraps.", ge=1)
        double: bool = option(True, "Choose the target's action with the online network.")
        batch_size: int = option(128, "Transitions in each update.", ge=1)
        replay_ratio: float = option(32.0, "Transitions trained on for each new one.", gt=0)
        replay_size: int = option(100_000, "Observations that the replay holds.", ge=2, fixed=True)
        warmup: int = option(500, "Transitions gathered before the first update.", ge=0)
        target_every: int = option(100, "Updates between copies to the target network.", ge=1)
        epsilon_start: float = option(1.0, "The chance of a random action at first.", ge=0, le=1)
        epsilon_end: float = option(0.05, "The chance of a random action in the end.", ge=0, le=1)
        epsilon_steps: int = option(20_000, "Steps of this learner from the one to the other.", ge=1)
        max_grad_norm: float | None = option(10.0, "The largest norm of a gradient; null for no limit.", gt=0)

    supports = Supports(discrete=True)

    @classmethod
    def initial_policy(cls, seats: Sequence[Spaces], model: Component, share: bool, seed: int) -> NetworkPolicy:
        return super().initial_policy(seats, model, share, seed).made_greedy()

    @classmethod
    def memory(cls, options: Options, seats: Sequence[Spaces], share: bool) -> int:
        return options.replay_size * sum(Replay.row_bytes(seats[own[0]]) for own in share_seats(seats, share))

    def make_trainer(self, network: Network, rng: np.random.Generator) -> DqnTrainer:
        return DqnTrainer(network, self.options.replay_size)

    def behaviour(self) -> NetworkPolicy:
        start, end = self.options.epsilon_start, self.options.epsilon_end
        epsilon = start + (end - start) * min(1, self.steps / self.options.epsilon_steps)
        return dataclasses.replace(self.policy, epsilon=epsilon)


def q_targets(
    reward: torch.Tensor, discount: torch.Tensor, choosing: torch.Tensor, valuing: torch.Tensor, legal: torch.Tensor
) -> torch.Tensor:
    """`[sample]`: the legal action that `choosing[sample, action]` likes best, at its value in `valuing`."""
    best = choosing.masked_fill(~legal, -torch.inf).argmax(dim=1, keepdim=True)
    return reward + discount * valuing.gather(1, best)[:, 0]


class DqnTrainer:
    def __init__(self, network: Network, replay_size: int) -> None:
        self.network, self.replay_size = network, replay_size
        self.replay = Replay(network.spaces, replay_size, network.model.memory)
        self.window = network.model.options.window if network.model.memory else 1
        self.target_weights = network.weights.copy()
        self.online = TorchView(network.model, network.weights)
        self.target = TorchView(network.model, self.target_weights)
        self.restart()

    def restart(self) -> None:
        """The replay is emptied, since it tells of other opponents."""
        self.optimizer = Adam(self.network.weights)
        self.target_weights[:] = self.network.weights
        self.replay.clear()
        self.updates_due = 0.0

    def learn(self, batch: Decisions, options: Dqn.Options, rng: np.random.Generator) -> Mapping[str, float]:
        self.replay.add(batch, options.gamma, options.n_step, self.window)
        if len(self.replay) < max(1, min(options.warmup, self.replay_size // 4)):
            return {}
        self.updates_due += len(batch) * options.replay_ratio / options.batch_size
        updates, self.updates_due = divmod(self.updates_due, 1)
        scaling = self.network.scaling()
        return mean_report(
            [self._update(self.replay.sample(options.batch_size, rng), scaling, options) for _ in range(int(updates))]
        )

    def _update(self, sample: Transitions, scaling: Floats, options: Dqn.Options) -> Mapping[str, float]:
        rows, count = self.replay.rows, len(sample.seen)
        action, reward, discount = map(torch.from_numpy, (sample.action, sample.reward, sample.discount))
        legal = torch.from_numpy(rows.masks[sample.landing % len(rows.masks)])
        both = self.online.outputs(
            rows, np.concatenate([sample.seen, sample.landing]), np.tile(sample.start, 2), scaling
        )
        with torch.no_grad():
            valuing = self.target.outputs(rows, sample.landing, sample.start, scaling)
            target = q_targets(reward, discount, both[count:] if options.double else valuing, valuing, legal)
        q = both[:count].gather(1, action.long())[:, 0]
        loss = torch.nn.functional.huber_loss(q, target)

        norm = self.optimizer.step(self.online.gradient(loss), options.lr, options.max_grad_norm)
        if self.optimizer.count % options.target_every == 0:
            self.target_weights[:] = self.network.weights
        return {"q_loss": loss.item(), "q": q.mean().item(), "gradient_norm": norm}

    def state(self) -> dict[str, Any]:
        return {
            "optimizer": self.optimizer.state(),
            "target": self.target_weights,
            "replay": self.replay.state(),
            "updates_due": self.updates_due,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.optimizer.restore(state["optimizer"])
        self.target_weights[:] = state["target"]
        self.replay.restore(state["replay"])
        self.updates_due = state["updates_due"]
