"""Recurrent cores. One maps features `[step, row, width]` and a memory `[row, size]` to new features and a new memory.

An episode begins with a memory of zeros.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from sparring.ops.kernels.recurrent import MAX_UNITS
from sparring.policies.nets import fused_cell
from sparring.policies.nets.fused import kernels_can_read


class _CellCore(nn.Module):
    """One of torch's cells, whose input is added to its output. `cell` holds the parameters, and is never called."""

    cell: nn.RNNCellBase

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        (steps, rows, width), parameters = features.shape, list(self.cell.parameters())
        if (
            kernels_can_read(features)
            and not torch.is_autocast_enabled("cpu")
            and 0 < width <= min(MAX_UNITS, 2 * steps * rows)
        ):
            return fused_cell.unroll(self.step_by_step, features, memory, *parameters)
        unroll = self.step_by_step if features.is_cpu or steps == 1 else self.whole_sequence
        return unroll(features, memory, *parameters)

    def step_by_step(self, features: Tensor, memory: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        hidden = []
        for inputs in features.unbind():
            memory = self._step(inputs, memory, parameters)
            hidden.append(memory[:, : features.shape[2]])
        return features + torch.stack(hidden), memory

    def whole_sequence(self, features: Tensor, memory: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        """The same in one call, which on a GPU is cuDNN's."""
        # cuDNN wants the parameters in a block of memory of their own.
        parts = torch.cat([parameter.flatten() for parameter in parameters]).split([p.numel() for p in parameters])
        packed = [part.view_as(parameter) for part, parameter in zip(parts, parameters, strict=True)]
        # It has a backward pass only with `train`, which changes nothing else when there is no dropout.
        settings = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "bidirectional": False, "batch_first": False}
        states = [state[None].float().contiguous() for state in memory.split(features.shape[2], 1)]
        # Under autocast, cuDNN would compute in float16 whichever type was asked for.
        device, learns = features.device.type, torch.is_grad_enabled()
        with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
            hidden, *states = self._sequence(features.float(), states, params=packed, train=learns, **settings)
        return features + hidden, torch.cat(states, 2)[0]

    def _step(self, inputs: Tensor, memory: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def _sequence(self, features: Tensor, states: list[Tensor], **settings: Any) -> tuple[Tensor, ...]:
        raise NotImplementedError


class GRUCore(_CellCore):
    def __init__(self, width: int, options: Any) -> None:
        super().__init__()
        self.cell, self.size = nn.GRUCell(width, width), width

    def _step(self, inputs: Tensor, memory: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        return torch.gru_cell(inputs, memory, *parameters)

    def _sequence(self, features: Tensor, states: list[Tensor], **settings: Any) -> tuple[Tensor, ...]:
        return torch.gru(features, states[0], **settings)


class LSTMCore(_CellCore):
    def __init__(self, width: int, options: Any) -> None:
        super().__init__()
        self.cell, self.size = nn.LSTMCell(width, width), 2 * width
        with torch.no_grad():
            self.cell.bias_hh[width : 2 * width] += 1  # The forget gate starts open.

    def _step(self, inputs: Tensor, memory: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        return torch.cat(torch.lstm_cell(inputs, memory.chunk(2, dim=1), *parameters), 1)

    def _sequence(self, features: Tensor, states: list[Tensor], **settings: Any) -> tuple[Tensor, ...]:
        return torch.lstm(features, states, **settings)


class _Gate(nn.Module):
    """A GRU-style gate in place of a residual connection. It starts close to the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates, self.candidate = nn.Linear(2 * width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, stream: Tensor, update: Tensor) -> Tensor:
        reset, keep = self.gates(torch.cat([stream, update], 1)).chunk(2, dim=1)
        candidate = self.candidate(torch.cat([reset.sigmoid() * stream, update], 1)).tanh()
        opened = (keep - 2).sigmoid()
        return (1 - opened) * stream + opened * candidate


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, context: int) -> None:
        super().__init__()
        self.heads = math.gcd(heads, width)
        self.positions = nn.Parameter(0.1 * torch.randn(context + 1, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.gates = nn.ModuleList(_Gate(width) for _ in range(2))
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.key, self.value = (
            nn.Parameter(torch.randn(self.heads, width // self.heads, width) / width**0.5) for _ in range(2)
        )
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width), nn.ReLU()
        )

    def forward(self, stream: Tensor, past: Tensor, filled: Tensor) -> tuple[Tensor, Tensor]:
        """`past[rows, context, width]` holds earlier inputs, oldest first. Returns the output and the next `past`."""
        now = self.norms[0](stream)
        inputs = torch.cat([past, now[:, None]], 1)
        query, context = self.query(now).unflatten(1, (self.heads, -1)), inputs + self.positions
        # There is one query, so it is cheaper to project it and the result than every key and value.
        scores = torch.einsum("rhd,hdw->rhw", query, self.key) @ context.transpose(1, 2) / query.shape[-1] ** 0.5
        attended = scores.masked_fill(filled[:, None] < 0.5, -1e30).softmax(-1) @ context
        stream = self.gates[0](stream, self.out(torch.einsum("rhw,hdw->rhd", attended, self.value).flatten(1)).relu())
        return self.gates[1](stream, self.feed_forward(self.norms[1](stream))), inputs[:, 1:]


class TransformerCore(nn.Module):
    """The gated Transformer-XL of Parisotto et al. (2020), with a learned position embedding, not a relative one.

    Its memory is each block's last `context` inputs, and a mask of the positions that are filled.
    """

    def __init__(self, width: int, options: Any) -> None:
        super().__init__()
        self.context, self.size = options.context, options.context * (1 + options.layers * width)
        self.blocks = nn.ModuleList(_Block(width, options.heads, options.context) for _ in range(options.layers))

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        outputs = []
        for inputs in features.unbind():
            output, memory = self._step(inputs, memory)
            outputs.append(output)
        return torch.stack(outputs), memory

    def _step(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        filled = nn.functional.pad(memory[:, : self.context], (0, 1), value=1.0)
        pasts = memory[:, self.context :].unflatten(1, (len(self.blocks), self.context, -1))
        next_memory = [filled[:, 1:]]
        for number, block in enumerate(self.blocks):
            features, past = block(features, pasts[:, number], filled)
            next_memory.append(past.flatten(1))
        return features, torch.cat(next_memory, 1)


CORES = {"gru": GRUCore, "lstm": LSTMCore, "transformer": TransformerCore}
