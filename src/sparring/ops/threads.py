"""Lets a learner use a second core, if its worker has one to spare. Kernels and torch release the GIL."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

First = TypeVar("First")
Second = TypeVar("Second")

_spare: ContextVar[ThreadPoolExecutor | None] = ContextVar("spare", default=None)


@contextmanager
def using(cores: int) -> Iterator[None]:
    with ThreadPoolExecutor(1) as pool:
        token = _spare.set(pool if cores > 1 else None)
        try:
            yield
        finally:
            _spare.reset(token)


def side_by_side(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """Call both, at once if there is a spare core. Neither may write what the other reads, or results would vary."""
    if (pool := _spare.get()) is None:
        return first(), second()
    # While the spare core is taken, a call from within `first` must not wait for it.
    pending, token = pool.submit(second), _spare.set(None)
    try:
        return first(), pending.result()
    finally:
        _spare.reset(token)
        wait([pending])
