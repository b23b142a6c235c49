"""Stand-ins for NumPy's and Python's random generators, which ask the `Draws` in force for each outcome.

They are subclasses of the real generators, and behave as those do where no draws are in force. So other threads, and
any object that keeps one after the walk, still get random numbers.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import math
import pickle
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from sparring.envs.simulators.draws import REAL_NUMBERS, Refusal, Uniform, current, deciding
from sparring.envs.simulators.shuffles import PartlyRead, as_array, without_placeholders

SEEDS_ITSELF = (
    "it seeds a generator itself during an episode or a reset. Seed it only with the seed that reset is given, and "
    "leave it as it is when that is None"
)


def switch(real: Callable[..., Any], stand_in: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that is `stand_in` while draws are in force, and otherwise `real`."""

    @functools.wraps(real)
    def switched(*arguments: Any, **options: Any) -> Any:
        return (stand_in if deciding.get() else real)(*arguments, **options)

    return switched


def refusing(reason: str) -> Callable[..., Any]:
    def refuse(*_: Any, **__: Any) -> None:
        raise Refusal(reason)

    return refuse


def require_unseeded(seed: Any = None, *_: Any, **named: Any) -> None:
    """Draws from a seed that the game chose are not independent of its other draws."""
    if any(value is not None for value in (seed, *named.values())):
        raise Refusal(SEEDS_ITSELF)


def _filled(draw: Callable[..., Any], size: Any, dtype: Any, *parameters: Any) -> Any:
    """Call `draw` for each element of an array of that size, with the parameters broadcast as NumPy does."""
    shape = np.broadcast_shapes(*map(np.shape, parameters)) if size is None else size
    out = np.empty(shape, dtype)
    columns = [np.broadcast_to(parameter, out.shape) for parameter in parameters]
    for index in np.ndindex(out.shape):
        out[index] = draw(*(column[index].item() for column in columns))
    return out[()] if size is None and not out.ndim else out


def _integers(low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False) -> Any:
    low, high = (0, low) if high is None else (low, high)
    return _filled(
        lambda first, end: int(first) + current().choose(int(end - first) + endpoint), size, dtype, low, high
    )


def _randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    drawn = _integers(low, high, size, dtype)
    return drawn if np.ndim(drawn) or dtype is not int else int(drawn)


def _uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return _filled(lambda first, end: Uniform() * (end - first) + first, size, object, low, high)


def _random(size: Any = None, dtype: Any = None) -> Any:
    return _uniform(size=size)


def _binomial(n: Any, p: Any, size: Any = None) -> Any:
    def draw(trials: int, chance: float) -> int:
        weights = [math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in range(trials + 1)]
        return current().choose_weighted(weights)

    return _filled(draw, size, np.int64, n, p)


def _choice(a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0, shuffle: bool = True) -> Any:
    values, count = np.asarray(a), 1 if size is None else int(np.prod(size))
    population = values.shape[axis] if values.ndim else int(values)
    if p is None:
        draws = current()
        indices = (
            [draws.choose(population) for _ in range(count)] if replace else draws.sample(range(population), count)
        )
    else:
        weights, indices = np.array(p, np.float64).tolist(), []
        for _ in range(count):
            indices.append(current().choose_weighted(weights))
            weights[indices[-1]] *= replace
    chosen = indices[0] if size is None else np.array(indices, np.int64).reshape(size)
    return values.take(chosen, axis) if values.ndim else chosen


def _shuffle(x: Any, axis: int = 0) -> None:
    if isinstance(x, np.ndarray):
        x = np.moveaxis(x, axis, 0)
        items = _shuffled(list(np.array(x)), holds_objects=x.dtype == object and x.ndim == 1)
    else:
        items = _shuffled(list(x), holds_objects=isinstance(x, list | collections.deque))
    for position, item in enumerate(items):
        x[position] = item


def _shuffled(items: list[Any], holds_objects: bool) -> list[Any]:
    """The items are first put in order. A deck that is shuffled anew for each episode then forgets the last one."""
    items = without_placeholders(items)
    for key in (None, pickle.dumps):
        with contextlib.suppress(TypeError, ValueError, AttributeError, pickle.PicklingError):
            items = sorted(items, key=key)
            break
    return current().sample(items, len(items), holds_objects)


def _permutation(x: Any, axis: int = 0) -> Any:
    if isinstance(x, list | PartlyRead):
        x = without_placeholders(list(x))
    if (values := np.array(x) if np.ndim(x) else np.arange(x)).ndim == 1:
        return as_array(_shuffled(list(values), holds_objects=True), values.dtype)
    _shuffle(values, axis)
    return values


def _sample(population: Any, k: int, *, counts: Any = None) -> list[Any]:
    if counts is not None:
        population = [item for item, count in zip(population, counts, strict=True) for _ in range(count)]
    return current().sample(without_placeholders(list(population)), k, holds_objects=True)


_NUMPY = {
    "choice": _choice,
    "shuffle": _shuffle,
    "permutation": _permutation,
    "random": _random,
    "uniform": _uniform,
    "binomial": _binomial,
}
_LEGACY = _NUMPY | {
    "randint": _randint,
    "random_sample": _random,
    "rand": lambda *shape: _random(shape or None),
    "seed": require_unseeded,
}
#: Python's `randrange`, `randint`, `choice`, `choices` and `uniform` are written with `_randbelow` and `random`.
_PYTHON = {
    "_randbelow": lambda count: current().choose(count),
    "getrandbits": lambda bits: current().choose(2**bits),
    "random": Uniform,
    "shuffle": _shuffle,
    "sample": _sample,
    "seed": require_unseeded,
} | dict.fromkeys(("randrange", "randint", "choice", "choices", "uniform"))


def _with_methods(stand_ins: dict[str, Any]) -> Callable[[type], Any]:
    """Give a subclass these methods while draws are in force, and make all the other public ones refuse."""

    def method(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda _, *arguments, **options: function(*arguments, **options)

    def decorate(cls: type) -> type:
        real = cls.__mro__[1]
        for name in {*stand_ins, *(name for name in dir(real) if not name.startswith("_"))}:
            reason = f"it calls {name}(), whose outcomes cannot be listed"
            is_real = any(word in name for word in ("normal", "gauss", "variate", "randn", "exponential", "beta"))
            function = stand_ins.get(name, refusing(REAL_NUMBERS.format(f"{name}()") if is_real else reason))
            if function and callable(getattr(real, name)):
                setattr(cls, name, switch(getattr(real, name), method(function)))
        return cls

    return decorate


@_with_methods(_NUMPY | {"integers": _integers})
class GeneratorStandIn(np.random.Generator):
    pass


@_with_methods(_LEGACY)
class RandomStateStandIn(np.random.RandomState):
    def __init__(self, seed: Any = None) -> None:
        if deciding.get():
            require_unseeded(seed)
        super().__init__(np.random.MT19937(0) if deciding.get() else seed)


@_with_methods(_PYTHON)
class RandomStandIn(random.Random):
    pass


#: One stand-in for each kind of generator. While draws are in force, all generators of a kind are alike.
STAND_INS: dict[type, Any] = {
    np.random.Generator: GeneratorStandIn(np.random.PCG64()),
    np.random.RandomState: RandomStateStandIn(),
    random.Random: RandomStandIn(),
}


def stand_in_for(value: Any) -> Any:
    """Return the stand-in for a generator, or None if `value` is no generator."""
    return next((stand_in for kind, stand_in in STAND_INS.items() if isinstance(value, kind)), None)
