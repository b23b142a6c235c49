"""The distribution that the user's head gives, adapted to flat action rows."""

from __future__ import annotations

from typing import Any

import torch
from gymnasium.spaces import MultiBinary
from torch import Tensor

from sparring.envs.contract import Spaces
from sparring.envs.spaces import assemble, value_at
from sparring.ops.devices import to_tensor
from sparring.policies.nets.encoders import structured


class UserDistribution:
    def __init__(self, head: Any, spaces: Spaces, features: Tensor, inputs: Tensor, masks: Tensor) -> None:
        self._codec, self._rows, self._device = spaces.actions, features.shape[0], features.device
        self._distribution = head(features, structured(spaces.observations, inputs), masks if masks.shape[1] else None)

    def choose(self, greedy: bool) -> Tensor:
        """Return action rows, `[row, size]`."""
        action = _value(self._distribution.mode) if greedy else self._distribution.sample()
        columns = []
        for leaf in sorted(self._codec.leaves, key=lambda leaf: leaf.span.start):
            values = value_at(action, leaf.path).reshape(self._rows, leaf.span.stop - leaf.span.start).float()
            columns.append(values if leaf.lowest is None else values - to_tensor(leaf.lowest, values.device))
        return torch.cat(columns, 1)

    def log_prob(self, rows: Tensor) -> Tensor:
        def leaf_value(leaf: Any) -> Tensor:
            values = rows[:, leaf.span]
            if leaf.lowest is not None and not isinstance(leaf.space, MultiBinary):
                values = values.long() + to_tensor(leaf.lowest, values.device)
            return values.reshape(self._rows, *leaf.space.shape)

        values = map(leaf_value, self._codec.leaves)
        return self._total(self._distribution.log_prob(assemble(self._codec.space, lambda: next(values))))

    def entropy(self) -> Tensor:
        return self._total(_value(self._distribution.entropy))

    def logits(self) -> Tensor:
        """Return `[row, choice]`. The action must have exactly one part, which is discrete."""
        choices = torch.arange(self._codec.mask_size, dtype=torch.float32, device=self._device)
        return torch.stack([self.log_prob(choice.expand(self._rows, 1)) for choice in choices], 1)

    def _total(self, values: Tensor) -> Tensor:
        """Sum over an action's parts, since a distribution may give a value for each."""
        return values.reshape(self._rows, -1).sum(1)


def _value(member: Any) -> Any:
    return member() if callable(member) else member
