"""Tables in torch: the model `table`, which has a weight for each observation and output, and the export of a table."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from sparring.envs.contract import Spaces
from sparring.ops.arrays import Array
from sparring.ops.sorted_rows import find_rows
from sparring.policies.nets import onnx_random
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
        self.observations, self.out = observations, nn.Linear(len(observations), outputs)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)

    def forward(self, inputs: Tensor, seat: Tensor, memory: Tensor, steps: int = 1) -> tuple[Tensor, Tensor]:
        if torch.compiler.is_compiling():
            rows = search(torch.from_numpy(self.observations), inputs)
            return TABLE_GAIN * self.out.weight.T.index_select(0, rows) + self.out.bias, memory
        # Learners pad their batches with blank observations, which have no row. Acting refuses such an observation.
        rows = torch.from_numpy(find_rows(self.observations, inputs.cpu().numpy())).to(inputs.device)
        return TABLE_GAIN * self.out.weight.T[rows] * (rows >= 0)[:, None] + self.out.bias, memory


class TableGroup(nn.Module):
    """The tables of an export that have the same rows. A call selects one's probabilities by its index."""

    def __init__(self, tables: list[Table], greedy: list[bool], spaces: Spaces) -> None:
        super().__init__()
        self.table, self.codec = tables[0], spaces.actions
        self.probabilities = torch.stack([torch.tensor(table.probabilities) for table in tables]).flatten(0, 1)
        self.greedy, self.combinations = torch.tensor(greedy), torch.from_numpy(self.codec.combinations)

    def forward(
        self,
        observation: Tensor,
        legal: Tensor,
        memory: Tensor,
        last_action: Tensor,
        index: Tensor | None,
        is_used: Tensor,
    ) -> dict[str, Tensor]:
        """An observation that has no row is an error only if this group `is_used`."""
        table, size = self.table, len(self.table.probabilities)
        index = torch.zeros(1, dtype=torch.int64) if index is None else index
        has_masks = table.views.shape[1] > observation.shape[1]
        rows = search(
            torch.tensor(table.views), torch.cat([observation, legal.float()], 1) if has_masks else observation
        )
        next_memory = memory
        if table.links is not None and table.rows is not None:
            actions = self._numbers(last_action) * (memory[:, 0] > 0) if table.needs_actions else torch.zeros_like(rows)
            links = search(torch.tensor(table.links), torch.stack([memory[:, 0].long(), actions, rows], 1))
            rows = torch.cat([torch.tensor(table.rows).long(), torch.tensor([size])]).index_select(0, links)
            next_memory = torch.cat([torch.where(rows < size, rows + 1, -1).float()[:, None], memory[:, 1:]], 1)
        is_known = rows < size
        weights = self.probabilities.index_select(0, torch.where(is_known, index * size + rows, 0))
        if not table.is_uniform_elsewhere:
            weights = weights + refuse(is_used & ~is_known)[:, None]
        allowed = legal.float()[:, self.combinations].amin(2)
        weights = torch.where(is_known[:, None], weights, 1.0) * allowed
        best = weights.argmax(1)
        weights = torch.where(
            self.greedy.index_select(0, index), (best[:, None] == torch.arange(allowed.shape[1])).float(), weights
        )
        joint = weights / weights.sum(1, keepdim=True)
        choices = torch.from_numpy(self.codec.combination_rows(slice(None)))
        return {
            "probabilities": joint
            @ torch.from_numpy(self.codec.marginals(torch.eye(allowed.shape[1]).numpy())).float(),
            "action": choices.index_select(0, best),
            "sampled_action": choices.index_select(0, onnx_random.categorical(joint)[:, 0]),
            "next_memory": next_memory,
        }

    def _numbers(self, actions: Tensor) -> Tensor:
        """Return the index of each action row among the combinations."""
        edges, numbers = self.codec.head.edges.tolist(), torch.zeros_like(actions[:, 0], dtype=torch.int64)
        for part in range(self.codec.parts):
            numbers = numbers * (edges[part + 1] - edges[part]) + actions[:, part].long()
        return numbers
