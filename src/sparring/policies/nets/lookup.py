"""Tables in torch: the model `table`, which has a weight for each observation and output, and the export of a table."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from sparring.envs.contract import Spaces
from sparring.ops.arrays import Array
from sparring.ops.sorted_rows import find_rows
from sparring.policies.nets import onnx_random
from sparring.policies.nets.export_inputs import Rows
from sparring.policies.table import Table

#: Adam moves a weight by about its learning rate at each step. A table's weight counts this many times, so that the
#: rates that suit a network suit a table too.
TABLE_GAIN = 30.0


def search(table: Tensor, rows: Tensor) -> Tensor:
    """Find each of `rows` in a sorted table, as `find_rows` does, with operators that ONNX has.

    A row that is not there gets the index `len(table)`.
    """
    index = torch.zeros_like(rows[:, 0], dtype=torch.int64)
    for bit in reversed(range((len(table) - 1).bit_length())):
        candidate = (index + 2**bit).clamp(max=len(table) - 1)
        entry = table.index_select(0, candidate).to(rows.dtype)
        column = (entry != rows).float().argmax(1, keepdim=True)
        index = torch.where(entry.gather(1, column)[:, 0] <= rows.gather(1, column)[:, 0], candidate, index)
    differences = (table.index_select(0, index).to(rows.dtype) != rows).float().sum(1)
    return torch.where(differences == 0, index, len(table))


def refuse(is_faulty: Tensor) -> Tensor:
    """Return zeros. In an exported graph, a row that `is_faulty` is an index out of range, which is an error."""
    return torch.zeros(1).index_select(0, is_faulty.long() * torch.compiler.is_compiling())


class TableNet(nn.Module):
    """A linear layer over the one-hot row of the observation, of which only that row's weights are read."""

    core = head = None

    def __init__(self, observations: Array, outputs: int) -> None:
        """`observations` are sorted, and scaled as a network's inputs are."""
        super().__init__()
        self.observations, self.out = torch.from_numpy(observations), nn.Linear(len(observations), outputs)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, inputs: Tensor, seat: Tensor, memory: Tensor, steps: int = 1) -> tuple[Tensor, Tensor]:
        if torch.compiler.is_compiling():
            rows = search(self.observations, inputs)
            return TABLE_GAIN * self.out.weight.T.index_select(0, rows) + self.out.bias, memory
        # Learners pad their batches with blank observations, which have no row. Acting refuses such an observation.
        rows = torch.from_numpy(find_rows(self.observations.numpy(), inputs.cpu().numpy())).to(inputs.device)
        return TABLE_GAIN * self.out.weight.T[rows] * (rows >= 0)[:, None] + self.out.bias, memory


class TableGroup(nn.Module):
    """The tables of an export that have the same rows. A call selects one's probabilities by its index."""

    def __init__(self, tables: list[Table], greedy: list[bool], spaces: Spaces) -> None:
        super().__init__()
        self.table, codec = tables[0], spaces.actions
        self.size, self.edges = len(self.table.probabilities), codec.head.edges.tolist()
        self.views, self.greedy = torch.tensor(self.table.views), torch.tensor(greedy)
        self.probabilities = torch.cat([torch.tensor(table.probabilities) for table in tables])
        if self.table.links is not None and self.table.rows is not None:
            # The row `size` stands for none.
            self.links, self.rows = torch.tensor(self.table.links), torch.tensor([*self.table.rows.tolist(), self.size])
        self.combinations = torch.tensor(codec.combinations)
        self.choices = torch.tensor(codec.combination_rows(slice(None)))
        self.marginals = torch.tensor(codec.marginals(np.eye(len(self.choices)))).float()

    def forward(self, given: Rows, index: Tensor | None, is_used: Tensor) -> dict[str, Tensor]:
        """An observation that has no row is an error only if this group `is_used`."""
        observation, legal, memory, last_action, _ = given
        index = torch.zeros(1, dtype=torch.int64) if index is None else index
        has_masks = self.views.shape[1] > observation.shape[1]
        rows = search(self.views, torch.cat([observation, legal.float()], 1) if has_masks else observation)
        if self.table.links is not None:
            places = memory[:, 0].long()
            actions = self._numbers(last_action) * (places > 0) if self.table.needs_actions else torch.zeros_like(rows)
            rows = self.rows.index_select(0, search(self.links, torch.stack([places, actions, rows], 1)))
            memory = torch.cat([torch.where(rows < self.size, rows + 1, -1).float()[:, None], memory[:, 1:]], 1)
        is_known = rows < self.size
        weights = self.probabilities.index_select(0, torch.where(is_known, index * self.size + rows, 0))
        weights = torch.where(is_known[:, None], weights, 1.0) * legal.float()[:, self.combinations].amin(2)
        if not self.table.is_uniform_elsewhere:
            weights = weights + refuse(is_used & ~is_known)[:, None]
        best = weights.argmax(1)
        likeliest = (best[:, None] == torch.arange(len(self.choices))).float()
        joint = torch.where(self.greedy.index_select(0, index), likeliest, weights / weights.sum(1, keepdim=True))
        return {
            "probabilities": joint @ self.marginals,
            "action": self.choices.index_select(0, best),
            "sampled_action": self.choices.index_select(0, onnx_random.categorical(joint)[:, 0]),
            "next_memory": memory,
        }

    def _numbers(self, actions: Tensor) -> Tensor:
        """Return the index of each action row among the combinations."""
        numbers = torch.zeros_like(actions[:, 0], dtype=torch.int64)
        for part, (first, end) in enumerate(pairwise(self.edges)):
            numbers = numbers * (end - first) + actions[:, part].long()
        return numbers
