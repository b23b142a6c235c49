"""Putting the stand-in generators wherever a game may find a generator, and guarding its other ways to chance."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sparring.envs.simulators.draws import ADVICE, Refusal
from sparring.envs.simulators.generators import STAND_INS, require_unseeded, stand_in_for, switch
from sparring.envs.simulators.guards import OutsideReads, Replacement, guards
from sparring.envs.simulators.inspection import Place
from sparring.errors import NoTree

_CACHE: Any = type(functools.cache(bool))


@contextlib.contextmanager
def intercepting(places: Sequence[Place], reads: OutsideReads) -> Iterator[None]:
    """Within the block, a game with these `places` asks the `Draws` in force for its chance, or raises `NoTree`.

    `reads` is updated. What the game prints is dropped.
    """
    before = _real_generators()
    # A function's cache may hold what it has read from a file.
    reads.settings |= any(map(_is_filled_cache, places))
    with contextlib.ExitStack() as undo:
        replaced = {}
        for holder, name, stand_in in _replacements(reads):
            replaced[id(original := getattr(holder, name))] = stand_in
            undo.callback(setattr, holder, name, original)
            setattr(holder, name, stand_in)
        for _, value, assign, _ in places:
            if assign and (stand_in := replaced.get(id(value)) or _stand_in_at(value)):
                undo.callback(assign, value)
                assign(stand_in)
        undo.enter_context(contextlib.redirect_stdout(undo.enter_context(open(os.devnull, "w"))))  # noqa: PTH123
        try:
            yield
        except Refusal as refusal:
            raise NoTree(str(refusal)) from None
    for name, state in _real_generators().items():
        if before.get(name, state) != state:
            raise NoTree(f"it draws from {name}. {ADVICE}")


def _real_generators() -> dict[str, Any]:
    """Return the states of the global generators, which a library may reach without going through a stand-in."""
    torch = sys.modules.get("torch")
    return {
        "NumPy's global generator through a library": pickle.dumps(np.random.get_state()),  # noqa: NPY002
        "Python's global generator through a library": random.getstate(),
    } | ({"torch's generator": torch.get_rng_state().numpy().tobytes()} if torch else {})


def _is_filled_cache(place: Place) -> bool:
    """PettingZoo advises a cache for the spaces, which the game's spec covers."""
    return type(place.value) is _CACHE and place.value.cache_info().currsize > 0 and not place.name.endswith("_space")


def _stand_in_at(value: Any) -> Any:
    """Return the stand-in for a generator or for a method of one, or None."""
    if isinstance(value, random.SystemRandom):
        return None
    if callable(value) and (owner := stand_in_for(getattr(value, "__self__", None))):
        return getattr(owner, value.__name__)
    return stand_in_for(value)


def _replacements(reads: OutsideReads) -> Iterator[Replacement]:
    """Yield the attributes of the libraries to replace."""
    for holder, name, stand_in in [*_generators(), *guards(reads)]:
        yield holder, name, switch(getattr(holder, name), stand_in)
    yield np.random, "RandomState", type(STAND_INS[np.random.RandomState])
    yield random, "Random", type(STAND_INS[random.Random])


def _generators() -> Iterator[Replacement]:
    for module, kind in ((random, random.Random), (np.random, np.random.RandomState)):
        for name in module.__all__:
            if callable(method := getattr(STAND_INS[kind], name, None)):
                yield module, name, method

    def default_rng(seed: Any = None) -> Any:
        require_unseeded(None if stand_in_for(seed) else seed)
        return STAND_INS[np.random.Generator]

    yield np.random, "default_rng", default_rng
    for seeding in filter(None, map(sys.modules.get, ("gymnasium.utils.seeding", "gym.utils.seeding"))):
        yield seeding, "np_random", lambda seed=None: (default_rng(seed), 0)
