"""The model `table`, for learners that take gradient steps. A solver's table is in `table.py`."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pydantic

from sparring import clock
from sparring.errors import EnvError
from sparring.ops.arrays import Array
from sparring.ops.sorted_rows import find_rows, sort_distinct
from sparring.policies.models import Model, SharedOptions


class TableModel(Model):
    """One row for each information set of a small game, or with a learner that plays, for each observation."""

    class Options(SharedOptions):
        @pydantic.field_validator("normalize", "agent_id", "head")
        @classmethod
        def _only_for_networks(cls, value: Any) -> Any:
            if value:
                raise ValueError("should be left out, since it does not apply to a table")
            return value

    needs_tree = True

    @cached_property
    def observations(self) -> Array:
        """The observations that have a row, in order. Until the tree has been walked, there is one blank row."""
        size, given = self.spaces.observations.size, self.choice.data if self.choice else None
        return sort_distinct(np.zeros((1, size)) if given is None else given[:, :size])[0]

    def module(self, gain: float = 1.0, seed: int = 0) -> Any:
        with clock.starting_up():
            from sparring.policies.nets.lookup import TableNet

            return TableNet(self.observations * self.spaces.observations.scaling[1], self.io.outputs)

    def require_known(self, observations: Array) -> None:
        if (unknown := find_rows(self.observations, observations) < 0).any():
            shown = " ".join(repr(self.spaces.observations.decode(observations[unknown][0])).split())
            raise EnvError(f"the table has no row for the observation {shown:.200}. It may be for another game.")

    def _has_plain_layers(self) -> bool:
        return False
