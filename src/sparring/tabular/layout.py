"""The rows of a table, and making tables from behaviour strategies."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from sparring.envs.contract import Spaces
from sparring.envs.trees.info_sets import InfoSets, merge_by_views
from sparring.ops.arrays import Array, Bools, Floats, Ints
from sparring.ops.sorted_rows import sort_distinct
from sparring.policies.table import Table


class TableLayout:
    """A table has a row for each sequence of observations and actions, of any of the players that it serves.

    A game may tell information sets apart by more than its observations show. Those share a row.
    """

    def __init__(
        self, spaces: Spaces, players: Sequence[InfoSets], views: Callable[[Ints], tuple[Array, Bools]]
    ) -> None:
        """`views(keys)` returns the observations and the masks that have those keys."""
        keys, index = np.unique(np.concatenate([player.keys for player in players]), return_inverse=True)
        observations, masks = views(keys)
        self._views, view_of = sort_distinct(observations)
        if len(self._views) < len(keys):
            self._views, view_of = sort_distinct(np.hstack([observations, masks]))
        self._views_of, self._key_of_view = views, keys[np.unique(view_of, return_index=True)[1]]
        by_player = np.split(view_of[index], np.cumsum([len(player.keys) for player in players[:-1]]))
        #: The rows, and for each player `[sequence]`: its number among the rows' sequences.
        self.info_sets, self.numbers = merge_by_views(players, by_player)
        self._num_actions, rows = len(spaces.actions.combinations), self.info_sets

        places, actions = rows.info_set[rows.parents] + 1, rows.actions[rows.parents]
        self._needs_actions = len(np.unique(places.astype(np.int64) * len(self._views) + rows.keys)) < len(places)
        links = np.column_stack([places, actions * self._needs_actions, rows.keys]).astype(np.int32)
        self._rows = np.lexsort(links.T[::-1]).astype(np.int32)
        self._links = links[self._rows]

    def views_of_rows(self) -> tuple[Array, Bools]:
        """Return the observation and the mask of each row."""
        return self._views_of(self._key_of_view[self.info_sets.keys])

    @property
    def can_remember(self) -> bool:
        """Whether some rows have the same observation."""
        return len(self.info_sets.keys) > len(self._views)

    def without_memory(self, behaviour: Floats) -> Floats:
        """Average the rows that have the same observation, each weighted by its own player's chance of reaching it."""
        rows = self.info_sets
        choices = np.append(0, 1 + rows.keys[rows.info_set[1:]].astype(np.int64) * self._num_actions + rows.actions[1:])
        return rows.behaviour(np.bincount(choices, rows.plan(behaviour))[choices])

    def table(self, behaviour: Floats, is_uniform_elsewhere: bool = False) -> Table:
        """Return the table that plays `behaviour[sequence]`. It has no memory if it needs none."""
        rows = self.info_sets
        probabilities = np.zeros((len(rows.keys), self._num_actions), np.float32)
        probabilities[rows.info_set[1:], rows.actions[1:]] = behaviour[1:]
        by_view = np.zeros((len(self._views), self._num_actions), np.float32)
        by_view[rows.keys] = probabilities
        if np.array_equal(by_view[rows.keys], probabilities):
            return Table(self._views, by_view, is_uniform_elsewhere=is_uniform_elsewhere)
        return Table(self._views, probabilities, self._links, self._rows, self._needs_actions, is_uniform_elsewhere)
