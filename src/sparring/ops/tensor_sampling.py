"""Sampling actions on a GPU. It follows the kernels of `distributions.py`, and draws the same random numbers."""

from __future__ import annotations

import math

import numpy as np

from sparring.lazy import torch
from sparring.ops.devices import to_tensor
from sparring.ops.distributions import HALF_LOG_TAU, SQUASHES, ActionLayout
from sparring.ops.tensor_seeding import fold_in, to_normal, to_uniform


def streams_needed(layout: ActionLayout) -> int:
    """An action takes a stream for each categorical part. Continuous values take one each, and one for exploring."""
    return len(layout.edges) - 1 + (len(layout.centre) and 1 + len(layout.centre))


class ActionSampler:
    def __init__(self, layout: ActionLayout, greedy: bool, squash: int) -> None:
        self._greedy, self._squash = greedy, SQUASHES[squash]
        self._parts, self._logits, self._continuous = len(layout.edges) - 1, int(layout.edges[-1]), len(layout.centre)
        choices = np.arange(np.diff(layout.edges).max(initial=0))
        #: [part, choice]: the parts' columns in the outputs. The narrower parts are padded with illegal choices.
        columns = layout.edges[:-1, None] + choices
        self._exists = to_tensor(columns < layout.edges[1:, None])
        self._columns, self._choices = to_tensor(columns.clip(max=self._logits - 1)), to_tensor(choices)
        self._centre, self._reach, self._bounded = map(to_tensor, layout[1:])

    def sample(
        self,
        outputs: torch.Tensor,
        masks: torch.Tensor,
        streams: torch.Tensor,
        log_std: torch.Tensor | None,
        epsilon: torch.Tensor | None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the actions `[..., size]` for `outputs[..., output]`, and their log-probabilities `[...]`.

        `streams[..., stream]` are the seeds of each decision's streams. `log_std` is `[..., continuous]`, and
        `epsilon` is `[..., 1]`, or None if it is 0 everywhere.
        """
        draws = to_uniform(streams[..., : self._parts + 1])
        if log_std is None:
            return self._choose(outputs, masks, draws[..., : self._parts], epsilon)
        explores = None if epsilon is None else draws[..., self._parts :] < epsilon
        seeds = streams[..., self._parts + 1 :][..., : self._continuous]
        values, log_density = self._draw_values(outputs[..., self._logits :], log_std, seeds, explores)
        if not self._parts:
            return values, log_density
        choices, log_prob = self._choose(outputs, masks, draws[..., : self._parts], epsilon)
        return torch.cat([choices, values], -1), log_prob + log_density

    def allows(self, masks: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        """Return `[...]`: whether every choice in `actions[..., size]` exists and is legal."""
        return (self._legal(masks) & (self._choices == actions[..., : self._parts, None])).any(-1).all(-1)

    def _legal(self, masks: torch.Tensor) -> torch.Tensor:
        return masks.unsqueeze(-2) if self._parts == 1 else masks[..., self._columns] & self._exists

    def _choose(
        self, outputs: torch.Tensor, masks: torch.Tensor, draws: torch.Tensor, epsilon: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        logits = outputs[..., None, : self._logits] if self._parts == 1 else outputs[..., self._columns]
        legal = self._legal(masks)
        logits = logits.where(legal, -math.inf)
        probabilities = (self._choices == logits.argmax(-1, True)).float() if self._greedy else logits.softmax(-1)
        if epsilon is not None:
            probabilities = probabilities.lerp(legal / legal.sum(-1, True), epsilon.unsqueeze(-1))
        # The last possible choice that begins at or below the draw is legal, however the sums are rounded.
        reached = (probabilities.cumsum(-1) - probabilities <= draws.unsqueeze(-1)).logical_and(probabilities)
        chosen = (reached * self._choices).amax(-1, True)
        return chosen.squeeze(-1).float(), probabilities.gather(-1, chosen).log().sum((-2, -1))

    def _draw_values(
        self, mean: torch.Tensor, log_std: torch.Tensor, seeds: torch.Tensor, explores: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        streams = fold_in(seeds, 0)
        noise = to_normal(streams)
        density = -0.5 * noise.square() - log_std - HALF_LOG_TAU
        if self._greedy:
            noise, density = (part * (0 if explores is None else explores) for part in (noise, density))
        centre = mean.tanh().where(self._bounded, mean) if self._squash == "mean" else mean
        values = centre + log_std.exp() * noise
        if self._squash == "sample":
            squashed = values.tanh()
            density = (density - (1 - squashed.square() + 1e-12).log()).where(self._bounded, density)
            values = squashed.where(self._bounded, values)
        if explores is not None:
            is_uniform = explores & self._bounded
            values = (2 * to_uniform(streams) - 1).where(is_uniform, values)
            density = density.masked_fill(is_uniform, -math.log(2))
        return (self._centre + self._reach * values).float(), density.sum(-1).float()
