"""The inputs of an exported graph, and how they pick and feed one of its networks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor


class Rows(NamedTuple):
    """The inputs that have a row for each decision. One that the graph does not take has no columns."""

    observation: Tensor
    legal: Tensor
    memory: Tensor
    last_action: Tensor
    present: Tensor

    @classmethod
    def of(cls, inputs: Mapping[str, Tensor]) -> Rows:
        rows = cls(*(inputs.get(name, inputs["observation"][:, :0]) for name in cls._fields))
        return rows._replace(legal=rows.legal > 0.5, present=rows.present > 0.5)


def select(index: Tensor | None, *tables: Tensor) -> list[Tensor]:
    """Return the row `index` of each table, or its only row if the graph has no choice."""
    return [table[0] if index is None else table.index_select(0, index)[0] for table in tables]


def scaled(observation: Tensor, scaling: Tensor, clip: float) -> Tensor:
    """`scaling[2, size]` holds the shift and the factor of a network's inputs."""
    inputs = (observation - scaling[0]) * scaling[1]
    return inputs.clamp(-clip, clip) if np.isfinite(clip) else inputs
