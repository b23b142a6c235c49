"""A tabular strategy for one agent: a row of probabilities for each of its information sets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sparring.envs.contract import Spaces
from sparring.errors import ConfigError, EnvError
from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.sorted_rows import find_rows


@dataclass(frozen=True, eq=False)
class Table:
    """If the observation determines the row, `links` is None, and the rows are those of `views`.

    Otherwise the player keeps its place as memory: its last row plus 1, or 0 before its first decision. A row is then
    found from the place, the last action and the view. The action counts as 0 unless the table `needs_actions`.
    """

    #: [view, column], sorted: the distinct observations, with their masks appended if some differ only in those.
    views: Array
    #: [row, action]. An action with several parts is an index into `ActionCodec.combinations`.
    probabilities: Floats
    #: [link, 3], sorted: a place, an action and a view. `rows[link]` is the row that they lead to.
    links: Ints | None = None
    rows: Ints | None = None
    needs_actions: bool = False
    #: Whether it plays uniformly where it has no row, which is otherwise an error.
    is_uniform_elsewhere: bool = False

    def advance(
        self, spaces: Spaces, observations: Array, masks: Bools, places: Array, last_actions: Ints
    ) -> tuple[Floats, Ints]:
        """Return the probabilities `[decision, action]`, and the places after these decisions."""
        has_masks = self.views.shape[1] > observations.shape[1]
        rows = find_rows(self.views, np.hstack([observations, masks]) if has_masks else observations)
        if self.links is not None and self.rows is not None:
            links = np.column_stack([places, last_actions * self.needs_actions, rows]).astype(np.int32)
            rows = np.where((found := find_rows(self.links, links)) < 0, -1, self.rows[found])
        legal = spaces.actions.legal_combinations(masks)
        weights = (
            np.where(rows[:, None] < 0, self.is_uniform_elsewhere, self.probabilities[rows].astype(np.float64)) * legal
        )
        if not (totals := weights.sum(axis=1, keepdims=True)).all():
            first = int(totals.argmin())
            raise self._unknown(spaces.observations.decode(observations[first]), rows[first] >= 0, has_masks)
        # A player that has left the table stays outside it.
        return weights / totals, np.where(rows < 0, -1, rows + 1)

    def serialize(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def deserialize(cls, spaces: Spaces, data: dict[str, Any]) -> Table:
        table, size = cls(**data), spaces.observations.size
        rows = np.arange(len(table.views)) if table.rows is None else table.rows
        # The kernels check no bounds, so sizes are checked here.
        fits = table.views.shape[1:] in ((size,), (size + spaces.actions.mask_size,))
        fits &= table.probabilities.shape == (len(rows), len(spaces.actions.combinations))
        if not (fits and (table.links is None or table.links.shape == (len(rows), 3))):
            raise ConfigError("the table in this strategy file does not fit the spaces that it describes.")
        return table

    def _unknown(self, observation: Any, is_known: bool, has_masks: bool) -> EnvError:
        shown = " ".join(repr(observation).split())[:200]
        if is_known:
            return EnvError(f"at the observation {shown}, the mask allows none of the actions that the table plays.")
        hints = [
            "It may be for another game or seat, or be from mccfr and never have come here (see method.unvisited)."
        ]
        hints += ["Its rows depend on the legal actions too, so give the mask."] * has_masks
        if self.links is not None:
            hints.append("Its player follows the episode: make a new one for each, and let it make every move.")
        return EnvError(f"the table has no row for the observation {shown}. {' '.join(hints)}")
