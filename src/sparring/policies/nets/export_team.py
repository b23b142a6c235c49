"""Centralised policies as a module that can be traced for ONNX."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from sparring.envs.actions import ActionCodec
from sparring.policies.nets.export_actions import distribution, table
from sparring.policies.nets.export_inputs import Rows, scaled, select
from sparring.policies.nets.net import split_weights
from sparring.policies.network_policy import NetworkPolicy


class TeamGroup(nn.Module):
    """The centralised policies that have the same model. A call selects one's weights by index."""

    def __init__(self, policies: Sequence[NetworkPolicy]) -> None:
        super().__init__()
        networks = [policy.networks[0] for policy in policies]
        self.model, self.chooser = networks[0].model, _Chooser(networks[0].model.module())
        self.weights, self.scaling = table([n.weights for n in networks]), table([n.scaling() for n in networks])
        self.settings = table([[0, policy.greedy, policy.epsilon, policy.squash] for policy in policies])

    def forward(self, given: Rows, index: Tensor | None, is_used: Tensor) -> dict[str, Tensor]:
        weights, scaling, settings = select(index, self.weights, self.scaling, self.settings)
        weights, log_std = weights[: self.model.size], weights[self.model.size :]
        named = {f"net.{name}": tensor for name, tensor in split_weights(self.chooser.net, weights).items()}
        arguments = scaled(given.observation, scaling, self.model.clip), given.legal, given.present, log_std, settings
        return torch.func.functional_call(self.chooser, named, arguments) | {"next_memory": given.memory}


class _Chooser(nn.Module):
    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def forward(self, *arguments: Tensor) -> dict[str, Tensor]:
        """An agent's choice may depend on those before it, so the team decides once for each output."""
        return {name: self._decide(name, *arguments) for name in ("action", "sampled_action")}

    def _decide(
        self, name: str, inputs: Tensor, legal: Tensor, present: Tensor, log_std: Tensor, settings: Tensor
    ) -> Tensor:
        layout, actions = self.net.layout, []

        def choose(seat: int, outputs: Tensor) -> Tensor:
            codec, allowed = layout.seats[seat].actions, legal[:, layout.masks[seat]] | ~present[:, seat, None]
            actions.append(distribution(codec, outputs, log_std[layout.log_stds[seat]], allowed, settings)[name])
            return _features(codec, actions[-1])

        self.net.decide(inputs, present, choose)
        return torch.cat(actions, 1)


def _features(codec: ActionCodec, rows: Tensor) -> Tensor:
    """`ActionCodec.features`, for rows that are already clipped."""
    sizes = [end - first for first, end in pairwise(codec.head.edges.tolist())]
    features = [(rows[:, part, None] == torch.arange(size)).float() for part, size in enumerate(sizes)]
    if codec.continuous_size:
        features.append((rows[:, codec.parts :] - torch.tensor(codec.head.centre)) / torch.tensor(codec.head.reach))
    return torch.cat(features, 1)
