"""A strategy as one torch module whose inputs and outputs are all tensors, so that it can be traced."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sparring.envs.contract import Spaces
from sparring.policies.nets import onnx_random
from sparring.policies.nets.export_actions import clipped, distribution, table
from sparring.policies.nets.export_inputs import Rows, scaled, select
from sparring.policies.nets.export_team import TeamGroup
from sparring.policies.nets.heads import UserDistribution
from sparring.policies.nets.lookup import TableGroup
from sparring.policies.nets.net import split_weights
from sparring.policies.network import Network
from sparring.policies.network_policy import NetworkPolicy
from sparring.policies.table import Table
from sparring.policies.team_layout import TeamLayout
from sparring.policies.values import joint_model, joint_weights


class ExportEntry(NamedTuple):
    """The network that plays one agent in one member of a mixture."""

    policy: NetworkPolicy
    network: Network
    #: The agent's index among the network's seats, or 0 if the network has no agent id input.
    seat: int
    #: The kind of the network's value, if that is exported.
    value: str | None = None

    @property
    def spaces(self) -> Spaces:
        return self.network.spaces

    @property
    def layout(self) -> Hashable:
        """Entries with the same layout differ only in their weights."""
        return id(self.network.model), self.value

    @property
    def memory(self) -> int:
        return self.network.model.memory


class TableEntry(NamedTuple):
    """The table that plays one agent in one member of a mixture."""

    table: Table
    spaces: Spaces
    greedy: bool

    @property
    def layout(self) -> Hashable:
        arrays = (
            array.tobytes() for array in (self.table.views, self.table.links, self.table.rows) if array is not None
        )
        return hashlib.sha256(b"".join(arrays)).digest(), self.table.is_uniform_elsewhere

    @property
    def memory(self) -> int:
        return int(self.table.links is not None)


Entry = ExportEntry | TableEntry


def _group(entries: Sequence[Any], heads_sample: bool) -> nn.Module:
    if isinstance(entries[0], TableEntry):
        return TableGroup([entry.table for entry in entries], [entry.greedy for entry in entries], entries[0].spaces)
    if entries[0].network.model.is_central:
        return TeamGroup([entry.policy for entry in entries])
    return _ModelGroup(entries, heads_sample)


class _ModelGroup(nn.Module):
    """The entries that have the same model. A call selects one's weights by index, so it runs only one network."""

    def __init__(self, entries: Sequence[ExportEntry], heads_sample: bool) -> None:
        super().__init__()
        networks, self.value = [entry.network for entry in entries], entries[0].value
        self.model = joint_model(networks[0]) if self.value == "head" else networks[0].model
        self.codec = networks[0].spaces.actions
        self.net = _NetWithHead(self.model.module(), self.model.spaces, heads_sample)
        self.weights = table([joint_weights(n) if self.value == "head" else n.weights for n in networks])
        self.critic = networks[0].critic().module() if self.value == "critic" else None
        self.value_weights = table([n.value.weights if self.value and n.value else [0] for n in networks])
        self.scaling = table([entry.network.scaling() for entry in entries])
        self.settings = table([[seat, policy.greedy, policy.epsilon, policy.squash] for policy, _, seat, _ in entries])

    def forward(self, given: Rows, index: Tensor | None, is_used: Tensor) -> dict[str, Tensor]:
        weights, value_weights, scaling, settings = select(
            index, self.weights, self.value_weights, self.scaling, self.settings
        )
        weights, log_std = weights.split([self.model.size, self.codec.continuous_size])
        named = {f"net.{name}": tensor for name, tensor in split_weights(self.net.net, weights).items()}
        inputs, legal, memory = scaled(given.observation, scaling, self.model.clip), given.legal, given.memory
        arguments = inputs, legal, settings[:1].long().expand(inputs.shape[0]), memory[:, : self.model.memory]
        outputs, action, sampled, next_memory = torch.func.functional_call(self.net, named, arguments)
        results = {"next_memory": torch.cat([next_memory, memory[:, self.model.memory :]], 1)}
        if self.value == "head":
            outputs, results["value"] = outputs[:, :-1], outputs[:, -1:]
        elif self.critic:
            critic_inputs = inputs, *arguments[2:]
            results["value"], _ = torch.func.functional_call(
                self.critic, split_weights(self.critic, value_weights), critic_inputs
            )
        elif self.value:
            results["value"] = (
                outputs.masked_fill(~legal, -1e30).amax(1, keepdim=True) * value_weights[0] + value_weights[1]
            )
        if outputs is not None:
            results |= distribution(self.codec, outputs, log_std, legal, settings)
        if sampled is not None:
            results["sampled_action"] = clipped(self.codec, torch.where(settings[1] > 0, action, sampled))
        return results if action is None else results | {"action": clipped(self.codec, action)}


class _NetWithHead(nn.Module):
    """A network and the user's head in one call, so that both see the weights that were swapped in."""

    def __init__(self, net: Any, spaces: Any, head_samples: bool) -> None:
        super().__init__()
        self.net, self.spaces, self.head_samples = net, spaces, head_samples

    def forward(
        self, inputs: Tensor, legal: Tensor, seat: Tensor, memory: Tensor
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None, Tensor]:
        """Return the logits and means, a head's likeliest action, a head's sample, and the memory. Some are None."""
        outputs, memory = self.net(inputs, seat, memory)
        if self.net.head is None:
            return outputs, None, None, memory
        head, codec = UserDistribution(self.net.head, self.spaces, outputs, inputs, legal), self.spaces.actions
        if codec.parts == codec.size == 1:
            return head.logits(), head.choose(True), None, memory
        with onnx_random.SessionDraws():
            sampled = head.choose(False) if self.head_samples else None
        return None, head.choose(True), sampled, memory


class ExportModule(nn.Module):
    def __init__(
        self, entries: Sequence[Sequence[Entry]], weights: Sequence[Sequence[float]], heads_sample: bool = True
    ) -> None:
        """`entries[agent][member]` all have the same spaces. `weights[agent][member]` are their probabilities."""
        super().__init__()
        flat = list(dict.fromkeys(entry for row in entries for entry in row))
        by_layout: dict[Hashable, list[Entry]] = {}
        for entry in flat:
            by_layout.setdefault(entry.layout, []).append(entry)
        groups = list(by_layout.values())
        self.groups = nn.ModuleList(_group(members, heads_sample) for members in groups)
        where = {entry: (group, index) for group, members in enumerate(groups) for index, entry in enumerate(members)}
        self.members = max(map(len, entries))
        padded = [row[min(member, len(row) - 1)] for row in entries for member in range(self.members)]
        self.locations = torch.tensor([where[entry] for entry in padded])  # [agent × member, 2]

        spaces = flat[0].spaces
        widths = {"observation": spaces.observations.size, "legal": spaces.actions.mask_size}
        widths["memory"] = max(entry.memory for entry in flat)
        widths["last_action"] = spaces.actions.size * any(
            isinstance(e, TableEntry) and e.table.needs_actions and e.memory for e in flat
        )
        is_central = isinstance(flat[0], ExportEntry) and flat[0].network.model.is_central
        widths["present"] = len(TeamLayout.of(spaces).seats) if is_central else 0
        #: The width of each input that has a row for each decision. The inputs in `indices` follow those.
        self.widths = {name: width for name, width in widths.items() if width}
        needed = {"agent": any(list(row) != list(entries[0]) for row in entries), "member": self.members > 1}
        self.indices = [name for name, is_needed in needed.items() if is_needed]
        self.weights = table([[*row, *[0] * (self.members - len(row))] for row in weights])
        #: Whether the graph can draw a member, for which it must know whose mixture is meant.
        self.draws = self.members > 1 and ("agent" in self.indices or all(row == weights[0] for row in weights))

    def example(self) -> dict[str, Tensor]:
        rows = {name: torch.ones(3, width) for name, width in self.widths.items()}
        return rows | {name: torch.zeros(1, dtype=torch.int64) for name in self.indices}

    def named_outputs(self, *values: Tensor) -> dict[str, Tensor]:
        inputs = dict(zip([*self.widths, *self.indices], values, strict=True))
        rows = Rows.of(inputs)
        if self.indices:
            agent, member = (inputs.get(name, torch.zeros(1, dtype=torch.int64)) for name in ("agent", "member"))
            if self.draws:
                drawn = onnx_random.categorical(self.weights.index_select(0, agent))[0]
                member = torch.where(member < 0, drawn, member)
            group, index = self.locations.index_select(0, agent * self.members + member).unbind(1)
            by_group = [net(rows, index * (group == n), group == n) for n, net in enumerate(self.groups)]
            shared = [name for name in by_group[0] if all(name in outputs for outputs in by_group)]
            results = {name: torch.stack([x[name] for x in by_group]).index_select(0, group)[0] for name in shared}
            results |= {"next_member": member} if self.draws else {}
        else:
            results = self.groups[0](rows, None, torch.ones(1, dtype=torch.bool))
        if "memory" not in inputs:
            del results["next_memory"]
        order = ["probabilities", "mean", "std", "action", "next_memory", "sampled_action", "next_member", "value"]
        return {name: results[name] for name in order if name in results}

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.named_outputs(*values).values())
