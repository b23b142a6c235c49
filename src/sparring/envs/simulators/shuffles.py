"""Drawing only those positions of a shuffle that the game reads.

A deck of 52 cards has too many orders to list, but a game may read only the top three. The other positions then hold
placeholders, and any use of one is noticed. That position is drawn from then on, and the walk starts again. So a walk
that finishes has shown that the order of the rest never matters.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparring.envs.simulators.draws import Draws, Kind, Refusal, deciding, in_turn

#: Once this many positions of a shuffle have been read, all of them are drawn.
_MOST_READS = 64
_BINARY = "add sub mul truediv floordiv mod divmod pow and or xor lshift rshift"
_OTHERS = "eq ne lt le gt ge hash bool int float index round neg abs invert str repr format len iter getitem contains"


class PartialShuffler:
    """A `Shuffler` that draws only the positions that the game is known to read."""

    def __init__(self) -> None:
        self._reads: dict[Kind, set[int]] = {}
        #: Whether an array of numbers was shuffled in place, which cannot hold placeholders, and whether any was made.
        self.met_array = self.has_hidden = False

    def __call__(self, draws: Draws, items: Sequence[Any], count: int, holds_objects: bool) -> list[Any]:
        reads = sorted(self._reads.get(kind := (len(items), count), ()))
        self.met_array |= not holds_objects and count == len(items)
        if not holds_objects or len(reads) >= _MOST_READS:
            return in_turn(draws, items, count)
        self.has_hidden |= len(reads) < count
        drawn, rest = draws.deal(items, len(reads))
        order = dict(zip(reads, drawn, strict=True))
        unread = (position for position in range(count) if position not in reads)
        order |= {position: Unread(kind, position, rest, index) for index, position in enumerate(unread)}
        return [order[position] for position in range(count)]

    def add_read(self, kind: Kind, position: int) -> bool:
        """Draw this position from now on. Return False if it was drawn already."""
        is_new = position not in self._reads.setdefault(kind, set())
        self._reads[kind].add(position)
        return is_new


class Unread:
    """The placeholder for an item of a shuffle. It can be moved and copied, and anything else counts as reading it."""

    __slots__ = ("_index", "_kind", "_position", "_rest")

    def __init__(self, kind: Kind, position: int, rest: list[Any], index: int) -> None:
        """`rest` holds the items that were not drawn, and `index` picks an arbitrary one of them for this position."""
        self._kind, self._position, self._rest, self._index = kind, position, rest, index

    def __reduce__(self) -> tuple[Any, ...]:
        return Unread, (self._kind, self._position, self._rest, self._index)

    def __deepcopy__(self, memo: Any) -> Unread:
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this."""
        return _read(self) if deciding.get() else Unread

    def __getattr__(self, name: str) -> Any:
        if deciding.get():
            _read(self)
        raise AttributeError(name)


def _read(unread: Unread, *_: Any) -> Any:
    # A library may swallow the exception, so the read is recorded too.
    if draws := deciding.get():
        draws.reads.append((unread._kind, unread._position))
    raise Refusal("it reads an item of a shuffle that was not drawn")


for _name in (*_BINARY.split(), *(f"r{name}" for name in _BINARY.split()), *_OTHERS.split()):
    setattr(Unread, f"__{_name}__", _read)


class PartlyRead(np.ndarray):
    """A permutation with placeholders. Taking less than half of it, such as a hand, reads that as an ordinary array."""

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if type(part) is not PartlyRead or not (deciding.get() and 0 < 2 * part.size < self.size):
            return part
        for item in part.flat:
            if type(item) is Unread:
                _read(item)
        return np.array(part.tolist())


def as_array(items: Sequence[Any], dtype: Any) -> Any:
    """Return the one-dimensional array of these items, of which some may be placeholders."""
    if all(type(item) is not Unread for item in items):
        return np.fromiter(items, dtype, len(items))
    return np.fromiter(items, object, len(items)).view(PartlyRead)


def any_item(unread: Unread) -> Any:
    """Return an item that the placeholder may stand for. No two of one shuffle give the same."""
    return unread._rest[unread._index]


def without_placeholders(items: Sequence[Any]) -> list[Any]:
    """Return the items in an arbitrary order. A shuffle's placeholders are replaced only if all of them are here."""
    counts = Counter(id(item._rest) for item in items if type(item) is Unread)
    return [
        any_item(item) if type(item) is Unread and counts[id(item._rest)] == len(item._rest) else item for item in items
    ]
