"""Graph convolutional reinforcement learning (Jiang et al., 2020).

This is Q-learning with attention over neighbours, and a penalty that keeps that attention steady from one step to the
next. Departures from the paper: an agent's neighbours are those in its own observation (the `graph` model), and not its
teammates' hidden features, so that each seat can be played alone. So there is one round of attention, whose scores come
from a dense layer and not from queries and keys. A flat observation is cut into stand-in neighbours. Targets are those
of `dqn`.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from sparring.errors import ConfigError
from sparring.lazy import torch
from sparring.learners.contract import LearnerContext
from sparring.learners.dqn import QLearning, QOptions, QTrainer
from sparring.learners.modules.batches import QBatch
from sparring.learners.modules.trainable_net import WeightMode
from sparring.ops.devices import to_tensor
from sparring.options import option
from sparring.policies.network import Network


def attention_kl(scores: torch.Tensor, next_scores: torch.Tensor, continues: torch.Tensor) -> torch.Tensor:
    """The paper's temporal relation regularisation: the mean KL divergence between attention now and at the next step.

    The scores are log-weights `[batch, neighbour, head]`, which are hugely negative for padding. A neighbour who comes
    or goes is left out, and so is a transition where `continues[batch, 1]` is false.
    """
    counted = (scores > -1e20) & (next_scores > -1e20) & continues[:, :, None]
    now, later = (values.masked_fill(~counted, -1e30).log_softmax(1) for values in (scores, next_scores))
    return (now.exp() * (now - later)).sum(1).mean()


class DGNTrainer(QTrainer):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        #: The attention scores of the latest forward pass in each mode, for each set of neighbours.
        self._scores: dict[WeightMode, dict[int, torch.Tensor]] = {WeightMode.ONLINE: {}, WeightMode.DETACHED: {}}
        for mode in self._scores:
            for number, layers in enumerate(self.nets[0].view(mode).module.encoder.sets):
                layers.attend.register_forward_hook(functools.partial(self._record, mode, number))

    def _record(self, mode: WeightMode, number: int, _module: Any, _inputs: Any, scores: torch.Tensor) -> None:
        self._scores[mode][number] = scores

    def loss(self, batch: QBatch, options: Any) -> torch.Tensor:
        loss, continues = super().loss(batch, options), to_tensor(batch.sample.discount > 0)
        # A double target has already run the online network on the next observations.
        if not options.double:
            self.nets[0].on(WeightMode.DETACHED, batch.sample.next_obs.by_network[0])
        for number, scores in self._scores[WeightMode.ONLINE].items():
            next_scores = self._scores[WeightMode.DETACHED][number]
            loss = loss + options.steadiness * attention_kl(scores, next_scores, continues)
        return loss


class DGN(QLearning):
    """Q-learning with attention over neighbours, for crowds."""

    class Options(QOptions, n_step=1, replay_ratio=4.0):
        steadiness: float = option(0.03, "The weight of the KL divergence of attention between steps.", rate=True, ge=0)

    supports = dataclasses.replace(QLearning.supports, memory=False)
    default_model: ClassVar = {"name": "graph", "activation": "relu"}
    trainer = DGNTrainer

    @classmethod
    def check(cls, options: Any, networks: Sequence[Network], context: LearnerContext, length: int) -> None:
        super().check(options, networks, context, length)
        if (model := networks[0].model_choice) and not model.cls.sets:
            raise ConfigError(
                f"learner 'dgn' needs model=graph, but team '{context.team.name}' has '{model.name}'.\n"
                "Learners that support it: dqn, r2d2."
            )
