"""Finding the random generators that a user's game may draw from, and saving and restoring their states."""

from __future__ import annotations

import contextlib
import functools
import pickle
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np


def rngs_in(values: Iterable[Any]) -> list[Any]:
    kinds = random.Random, np.random.RandomState, np.random.Generator
    return [value for value in values if isinstance(value, kinds) and not isinstance(value, random.SystemRandom)]


def snapshot(rng: Any) -> Callable[[], object]:
    """Return a function that restores the present state of a generator, or of `random`, `numpy.random` or `torch`."""
    if isinstance(rng, np.random.Generator):
        return functools.partial(setattr, rng.bit_generator, "state", rng.bit_generator.state)
    if hasattr(rng, "getstate"):
        return functools.partial(rng.setstate, rng.getstate())
    if hasattr(rng, "get_state"):
        return functools.partial(rng.set_state, rng.get_state())
    return functools.partial(rng.set_rng_state, rng.get_rng_state())


def position(rng: Any) -> Any:
    """Return a value that changes whenever the generator, or `random` or `numpy.random`, is drawn from."""
    if isinstance(rng, np.random.Generator):
        return pickle.dumps(rng.bit_generator.state)
    if hasattr(rng, "getstate"):
        return rng.getstate()
    _, keys, *rest = rng.get_state()
    return keys.tobytes(), *rest


def reseed(rngs: Iterable[Any], draw: Callable[[], float]) -> None:
    """Seed each generator from a uniform `draw`."""
    for rng in rngs:
        seed = int(draw() * 2**32)
        if isinstance(rng, np.random.Generator):
            rng.bit_generator.state = type(rng.bit_generator)(seed).state
        else:
            rng.seed(seed)


@contextlib.contextmanager
def preserved(rngs: Iterable[Any]) -> Iterator[None]:
    """Undo whatever the block draws from these generators."""
    with contextlib.ExitStack() as stack:
        for rng in rngs:
            stack.callback(snapshot(rng))
        yield
