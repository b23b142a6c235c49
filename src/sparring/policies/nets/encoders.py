"""Encoders, which map flat observations `[row, feature]` to features `[row, width]`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparring.envs.observations import ObservationCodec, is_grid
from sparring.envs.spaces import assemble
from sparring.policies.nets.convolutions import Convolutions, GridLayers
from sparring.policies.nets.wide_linear import WideLinear

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU}
MIX_WIDTH = 64


def orthogonal(layer: Any, gain: float = math.sqrt(2)) -> Any:
    if layer.weight.numel():
        nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def dense(inputs: int, widths: Sequence[int], options: Any) -> tuple[nn.Module, int]:
    """Return fully connected layers, and the width of their output."""
    layers: list[nn.Module] = []
    for width in widths:
        norm = [nn.LayerNorm(width)] if options.layer_norm else []
        linear = WideLinear if inputs * width >= WideLinear.MIN_WEIGHTS else nn.Linear
        layers += [orthogonal(linear(inputs, width)), *norm, ACTIVATIONS[options.activation]()]
        inputs = width
    return nn.Sequential(*layers), inputs


def structured(codec: ObservationCodec, rows: Tensor) -> Any:
    """Reshape flat rows like their space, into a tensor or dicts and tuples of tensors. Discrete parts are one-hot."""
    parts = iter(
        rows[:, span].reshape(-1, *leaf.shape)
        if math.prod(leaf.shape) == span.stop - span.start and not hasattr(leaf, "start")
        else rows[:, span]
        for _, leaf, span in codec.leaves
    )
    return assemble(codec.space, lambda: next(parts))


def _joined(parts: list[Tensor]) -> Tensor:
    """Concatenate the features, without a copy if only one part has any."""
    wide = [part for part in parts if part.shape[1]]
    return wide[0] if len(wide) == 1 else torch.cat(parts, 1)


class Neighbours(nn.Module):
    """Attention from an agent over a set of neighbours, as in graph attention networks (Veličković et al., 2018).

    Each neighbour is a row, and a row of zeros is padding. The result does not depend on their order.
    """

    def __init__(self, size: int, agent_size: int, options: Any, ordered: int = 0) -> None:
        """If `ordered` is not 0, there are that many neighbours, and each gets a learned position embedding."""
        super().__init__()
        self.size, self.width = size, options.hidden[0]
        self.heads = math.gcd(options.heads, self.width)
        self.embed, _ = dense(size + agent_size, [self.width] * 2, options)
        self.positions = nn.Parameter(0.1 * torch.randn(ordered, self.width)) if ordered else None
        self.score = orthogonal(nn.Linear(self.width, self.heads), 0.1)
        self.attend = nn.LogSoftmax(1)

    def forward(self, rows: Tensor, agent: Tensor) -> Tensor:
        nodes = nn.functional.pad(rows, (0, -rows.shape[1] % self.size)).unflatten(1, (-1, self.size))
        messages = self.embed(torch.cat([nodes, agent[:, None].expand(-1, nodes.shape[1], -1)], -1))
        present = (nodes != 0).any(-1, keepdim=True)
        if self.positions is not None:
            messages, present = messages * (1 + self.positions) + self.positions, torch.ones_like(present)
        weights = self.attend(self.score(messages).masked_fill(~present, -1e30)).exp() * present
        return (weights[..., None] * messages.unflatten(-1, (self.heads, -1))).sum(1).flatten(1)


class Encoder(nn.Module):
    """Grids and sets get separate layers, and so may each key of a Dict. Dense layers join the results."""

    def __init__(
        self,
        codec: ObservationCodec,
        options: Any,
        extra: int,
        grids: bool,
        sets: bool,
        grid_layers: Callable[[tuple[int, ...]], GridLayers] | None = None,
    ) -> None:
        """`extra` more features join the first dense layer. `grid_layers` replaces the plain convolutions."""
        super().__init__()
        grid_layers = grid_layers or (lambda shape: Convolutions(shape, options.channels))
        self.grid_spans, self.set_spans = [], []
        self.grids, self.sets, self.keys = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        by_key: dict[Any, list[slice]] = {}
        neighbour_sets = []
        if shape := grids and options.grid:
            self.grids.append(grid_layers(shape))
            self.grid_spans.append(slice(0, codec.size))
        for path, leaf, span in () if shape else codec.leaves:
            if grids and is_grid(leaf):
                self.grids.append(grid_layers(leaf.shape))
                self.grid_spans.append(span)
            elif sets and len(leaf.shape) == 2 and not hasattr(leaf, "start"):
                neighbour_sets.append((span, leaf.shape[1]))
            else:
                by_key.setdefault(path[:1] if options.per_key and codec.has_keys else (), []).append(span)
        self.key_spans = list(by_key.values())
        sizes = [sum(span.stop - span.start for span in spans) for spans in self.key_spans]

        self.splits_vector = sets and not neighbour_sets
        for span, size in neighbour_sets:
            self.sets.append(Neighbours(size, sum(sizes), options))
            self.set_spans.append(span)
        if self.splits_vector:
            # A plain vector is split into neighbours, which only their positions tell apart.
            self.sets.append(Neighbours(options.node_size, 0, options, math.ceil(codec.size / options.node_size)))
            self.set_spans.append(slice(None))

        one_branch = len(sizes) + len(self.grids) + len(self.sets) == 1
        branches = [dense(size, () if one_branch else options.hidden[:1], options) for size in sizes]
        self.keys.extend(layers for layers, _ in branches)
        joined = sum(width for _, width in branches) + sum(part.width for part in (*self.grids, *self.sets))
        widths = options.hidden if one_branch or self.grids else options.hidden[1:] or options.hidden
        self.trunk, self.width = dense(joined + extra, widths, options)
        only_convolves = bool(self.grids and options.channels) and not (sizes or self.sets)
        #: Whether `forward` also takes rows of bytes, which the first convolutions then scale.
        self.reads_bytes = only_convolves and codec.dtype == np.uint8 and not options.normalize

    def forward(self, rows: Tensor, extra: Tensor) -> Tensor:
        vectors = [_joined([rows[:, span] for span in spans]) for spans in self.key_spans]
        agent = rows[:, :0] if self.splits_vector or not self.sets else _joined([rows[:, :0], *vectors])
        parts = [layers(values) for layers, values in zip(self.keys, vectors, strict=True)]
        parts += [layers(rows[:, span]) for layers, span in zip(self.grids, self.grid_spans, strict=True)]
        parts += [layers(rows[:, span], agent) for layers, span in zip(self.sets, self.set_spans, strict=True)]
        return self.trunk(_joined([*parts, extra]))


class UserEncoder(nn.Module):
    def __init__(self, codec: ObservationCodec, module: nn.Module, extra: int) -> None:
        super().__init__()
        self.codec, self.module = codec, module.float().eval()
        # This also gives any lazy layers their shapes.
        with torch.no_grad():
            features = module(structured(codec, torch.zeros(2, codec.size)))
        if not isinstance(features, Tensor) or features.ndim < 2 or len(features) != 2:
            got = f"shape {tuple(features.shape)}" if isinstance(features, Tensor) else f"a {type(features).__name__}"
            raise TypeError(f"for a batch of 2, forward returned {got}, and not a tensor [batch, features]")
        width = features[0].numel()
        # A dense layer combines the user's features with extra inputs, such as an agent's id or the global state.
        self.mix = nn.Sequential(orthogonal(nn.Linear(width + extra, MIX_WIDTH)), nn.Tanh()) if extra else None
        self.width = MIX_WIDTH if extra else width

    def forward(self, rows: Tensor, extra: Tensor) -> Tensor:
        features = self.module(structured(self.codec, rows)).flatten(1).float()
        return self.mix(torch.cat([features, extra], 1)) if self.mix else features
