"""What the user's game may declare for search, as attributes of its rules or of its environment."""

from __future__ import annotations

import dataclasses
import numbers
from typing import Any

from sparring.envs.contract import EnvSpec
from sparring.envs.symmetries import symmetries_of
from sparring.errors import EnvError


def with_declarations(spec: EnvSpec, game: Any) -> EnvSpec:
    """Symmetries that cannot be read are refused only by a learner that uses them, since the name may mean something
    else in a game that was not written for Sparring.
    """
    most = getattr(game, "max_utility", None)
    spec = dataclasses.replace(
        spec,
        perfect_information=getattr(game, "perfect_information", False) is True,
        max_return=float(most) if isinstance(most, numbers.Real) else None,
    )
    if (declared := getattr(game, "symmetries", None)) is None:
        return spec
    try:
        if len(spec.groups) > 1:
            raise EnvError("symmetries need all the agents to have the same spaces.")
        seat = spec.groups[0].spaces
        return dataclasses.replace(spec, symmetries=symmetries_of(declared, seat.observations, seat.actions))
    except EnvError as error:
        return dataclasses.replace(spec, symmetries_fault=str(error))
