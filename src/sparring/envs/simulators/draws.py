"""Deciding the random draws that a game makes in one step, so that all their outcomes can be tried in turn.

The step is run once for each outcome. Each run follows a script of choices, takes the first choice of any further
draw, and so learns how many choices that draw has. Probabilistic programming languages enumerate in the same way.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from random import Random
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")
#: `shuffler(draws, items, count, holds_objects)` returns `count` of the items, in random order. The last argument says
#: whether the game's container can hold any object.
Shuffler = Callable[["Draws", Sequence[Any], int, bool], list[Any]]
#: A kind of shuffle: how many items there are, and how many of them are drawn.
Kind = tuple[int, int]

#: A step whose outcomes are being listed may make this many draws. One that makes more is taken to draw in a loop.
MAX_DRAWS = 200
ADVICE = "Draw only from a NumPy or `random` generator, with integers, choice, shuffle or random() < p"
REAL_NUMBERS = "it draws real numbers ({}). Draw whole numbers, or only compare the draw, as in rng.random() < 0.3"


class Refusal(BaseException):
    """The game did something that a tree cannot hold. It is no `Exception`, so that the game's code cannot catch it."""


def in_turn(draws: Draws, items: Sequence[Any], count: int, holds_objects: bool = False) -> list[Any]:
    """The shuffler that tells every order apart."""
    return draws.deal(items, count)[0]


class Draws:
    """The draws of one run of a step. Once the `script` is used up, they come from `rng`, or are first choices."""

    def __init__(self, script: Sequence[int] = (), rng: Random | None = None, shuffler: Shuffler = in_turn) -> None:
        self._script, self._rng, self._shuffler = script, rng, shuffler
        #: The choice that each draw made, and how many it had.
        self.choices: list[int] = []
        self.counts: list[int] = []
        self.probability = 1.0
        #: The positions of shuffles that the game has read, although they were not drawn.
        self.reads: list[tuple[Kind, int]] = []
        self._uncounted: Random | None = None

    def choose(self, count: int) -> int:
        """Draw a number below `count`, each with the same probability."""
        if count < 1:
            raise ValueError("there is nothing to choose from")
        if count == 1:
            return 0
        self.probability *= 1 / count
        return self._next(count, lambda rng: rng.randrange(count))

    def choose_weighted(self, weights: Sequence[float]) -> int:
        """Draw an index in proportion to its weight."""
        possible = [index for index, weight in enumerate(weights) if weight > 0]
        if len(possible) == 1:
            return possible[0]
        kept = [weights[index] for index in possible]
        choice = self._next(len(kept), lambda rng: rng.choices(range(len(kept)), kept)[0])
        self.probability *= kept[choice] / sum(kept)
        return possible[choice]

    def sample(self, items: Sequence[Any], count: int, holds_objects: bool = False) -> list[Any]:
        """Draw `count` of the items without replacement, with the shuffler."""
        if not 0 <= count <= len(items):
            raise ValueError(f"cannot draw {count} of {len(items)} without replacement")
        return self._shuffler(self, items, count, holds_objects)

    def deal(self, items: Sequence[Any], count: int) -> tuple[list[Any], list[Any]]:
        """Draw `count` items one by one, and return them and the rest. Items that are alike are one outcome."""
        alike: dict[Any, list[Any]] = {}
        for item in items:
            is_value = issubclass(type(item), int | str | np.integer)
            alike.setdefault((type(item), item) if is_value else id(item), []).append(item)
        piles, drawn, are_distinct = list(alike.values()), [], len(alike) == len(items)
        for _ in range(count):
            index = self.choose(len(piles)) if are_distinct else self.choose_weighted([*map(len, piles)])
            drawn.append(piles[index].pop())
            if not piles[index]:
                del piles[index]
        return drawn, [item for pile in piles for item in pile]

    def uncounted(self) -> Random:
        """Return a generator whose draws are not recorded as choices. Its seed is the choices before the first call."""
        self._uncounted = self._uncounted or Random(repr(self.choices))
        return self._uncounted

    def run(self, function: Callable[[], Result]) -> Result:
        """Call `function`, with these draws in place of those of the stand-in generators."""
        token = deciding.set(self)
        try:
            return function()
        finally:
            deciding.reset(token)

    def _next(self, count: int, sample: Callable[[Random], int]) -> int:
        position = len(self.choices)
        if position < len(self._script):
            if (choice := self._script[position]) >= count:
                raise Refusal("the same moves and draws led to other draws, so it takes chance from elsewhere")
        else:
            choice = sample(self._rng) if self._rng else 0
        if position >= MAX_DRAWS and not self._rng:
            raise Refusal(
                "it draws again until it gets an outcome that it accepts, so a step has endless histories. Choose "
                "among the acceptable outcomes instead"
            )
        self.choices.append(choice)
        self.counts.append(count)
        return choice


class NoDraws(Draws):
    """The draws of code that should make none."""

    def __init__(self, reason: str) -> None:
        super().__init__()
        self._reason = reason

    def _next(self, count: int, sample: Callable[[Random], int]) -> int:
        raise Refusal(self._reason)


#: The draws that are in force in this thread, if any.
deciding: ContextVar[Draws | None] = ContextVar("deciding", default=None)


def current() -> Draws:
    draws = deciding.get()
    assert draws
    return draws


def every_outcome(run: Callable[[Draws], Result], shuffler: Shuffler) -> Iterator[tuple[float, Result]]:
    """Call `run` once for each way that its draws can fall, and yield the probability of each with the result."""
    script: list[int] = []
    while True:
        result = run(draws := Draws(script, shuffler=shuffler))
        yield draws.probability, result
        script = list(draws.choices)
        while script and script[-1] + 1 == draws.counts[len(script) - 1]:
            script.pop()
        if not script:
            return
        script[-1] += 1


class Uniform:
    """`offset + scale * u`, for a uniform draw `u` from [0, 1) that is decided only as far as the game looks at it.

    Comparing it with a number is a draw with two outcomes, and rounding it is a draw of a whole number.
    """

    # NumPy's numbers then leave their operators to this class.
    __array_ufunc__ = None

    def __init__(self, offset: float = 0.0, scale: float = 1.0, interval: list[float] | None = None) -> None:
        #: What is known of `u`. All the values that are computed from one draw share the list.
        self._interval = interval or [0.0, 1.0]
        self._offset, self._scale = offset, scale

    def __lt__(self, other: Any) -> Any:
        return self._compare(other, below=True)

    def __gt__(self, other: Any) -> Any:
        return self._compare(other, below=False)

    # Equality has probability 0.
    __le__, __ge__ = __lt__, __gt__

    def __add__(self, other: Any) -> Uniform:
        return Uniform(self._offset + float(other), self._scale, self._interval)

    def __mul__(self, other: Any) -> Uniform | float:
        return Uniform(self._offset * float(other), self._scale * float(other), self._interval) if other else 0.0

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Uniform:
        return self + -float(other)

    def __rsub__(self, other: Any) -> Uniform | float:
        return -self + other

    def __neg__(self) -> Uniform | float:
        return self * -1

    def __truediv__(self, other: Any) -> Uniform | float:
        return self * (1 / other)

    def __floor__(self) -> int:
        low, high = sorted(self._offset + self._scale * end for end in self._interval)
        if high - low > 2**20:
            raise Refusal(REAL_NUMBERS.format("one is rounded to very many values"))
        wholes = range(math.floor(low), math.ceil(high))
        whole = wholes[current().choose_weighted([min(high, k + 1) - max(low, k) for k in wholes])]
        first, end = sorted((k - self._offset) / self._scale for k in (whole, whole + 1))
        self._interval[:] = max(first, self._interval[0]), min(end, self._interval[1])
        return whole

    def __int__(self) -> int:
        return (whole := math.floor(self)) + (whole < 0)

    def __round__(self, digits: int | None = None) -> float:
        return (
            math.floor(self + 0.5)
            if digits is None
            else round(math.floor(self * 10**digits + 0.5) / 10**digits, digits)
        )

    def __float__(self) -> float:
        raise Refusal(REAL_NUMBERS.format("it computes with a uniform draw"))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return float(self)

    def _compare(self, other: Any, below: bool) -> Any:
        if isinstance(other, np.ndarray):
            return np.array([self._compare(number, below) for number in other.flat]).reshape(other.shape)
        if isinstance(other, Uniform):
            raise Refusal(REAL_NUMBERS.format("it compares two uniform draws"))
        low, high = self._interval
        cut = min(max((float(other) - self._offset) / self._scale, low), high)
        is_low = current().choose_weighted([cut - low, high - cut]) == 0
        self._interval[:] = (low, cut) if is_low else (cut, high)
        return (is_low == (self._scale > 0)) == below
