"""A scratch copy of a Python environment, into which the state of any game in progress can be loaded."""

from __future__ import annotations

import random
import types
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from sparring.envs.adapters.env_adapter import EnvAdapter
from sparring.envs.contract import EnvSpec
from sparring.envs.rng_state import rngs_in
from sparring.envs.simulators.copier import Copier, Uncopyable
from sparring.envs.simulators.inspection import ATOMS, places_in, require_self_contained
from sparring.envs.user_objects import layers_of

_PLAIN = ATOMS | {dict, list, tuple, set, np.ndarray}


class ScratchGame(Copier):
    """It has objects of the same classes as `live` and its wrappers. No constructor is called, and nothing is closed.

    A saved state holds no generator. Each of the game's is replaced by the one of its kind in `rngs`, so the live
    game's future draws cannot be read.
    """

    def __init__(self, live: Any, adapter: type[EnvAdapter], spec: EnvSpec) -> None:
        require_self_contained(places := places_in(live))
        shared = [place.value for place in places if place.is_shared and type(place.value) not in ATOMS]
        self._own_rngs = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]
        #: Every generator that the game may draw from. Those in classes and modules belong to the user's program too.
        self.rngs = [*self._own_rngs, random, np.random, *rngs_in(shared)]
        self._layers: list[Any] = [object.__new__(type(layer)) for layer in layers_of(live)]
        self.adapter = object.__new__(adapter)
        #: During `load`, the numbers of the live game's objects.
        self._live: dict[int, int] = {}
        super().__init__([*self._layers, self.adapter], [spec, *shared])
        self.load(live)
        adapter.__init__(self.adapter, self._layers[0], spec)
        self._share(id(self.adapter.mask_method), self.adapter.mask_method)

    def load(self, live: Any) -> None:
        """Take on the state of a game, which is not changed."""
        layers = list(layers_of(live))
        self._live = {id(layer): number for number, layer in enumerate(layers)}
        try:
            saved = self.save([*layers, self.adapter])
        finally:
            self._live = {}
        self.restore(saved)
        for layer in self._layers:
            if vars(layer).get("render_mode") == "human":
                layer.render_mode = None

    def _number_of(self, value: Any) -> int | None:
        if type(value) in _PLAIN or id(value) in self._numbers:
            return None if type(value) in ATOMS else self._numbers.get(id(value))
        if id(value) in self._live:
            return self._live[id(value)]
        for rng in self._own_rngs:
            if isinstance(value, type(rng)):
                return self._share(id(rng), rng)
        if isinstance(value, gymnasium.Space) or type(value).__module__.startswith("pygame"):
            return self._share_alike((type(value), repr(value)), value)
        if type(value) is types.FunctionType and value.__closure__:
            return self._number_of_closure(value)
        return super()._number_of(value)

    def _share_alike(self, key: Any, value: Any) -> int:
        """Refer to the first value with this key, in place of all that have it."""
        number = self._share(key, value)
        self._numbers[id(self._shared[number])] = number
        return number

    def _number_of_closure(self, function: Any) -> int:
        """A function that closes over the live game is made anew, to close over this one."""
        held: Sequence[Any] = [cell.cell_contents for cell in function.__closure__]
        parts = [
            (item,) if type(item) in ATOMS else None if item is function else self._number_of(item) for item in held
        ]
        if None in parts:
            raise Uncopyable(f"the function {function.__qualname__} closes over a part of its state")
        cells = tuple(types.CellType(self._shared[part] if isinstance(part, int) else part[0]) for part in parts)  # type: ignore[index]
        rebuilt = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
        return self._share_alike((function.__code__, *parts), rebuilt)
