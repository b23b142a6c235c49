"""A second core for a learner, where its worker has one to spare. Kernels and torch release the interpreter."""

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
    """Both results. Neither call may write what the other reads, so the results are the same on any cores."""
    if (pool := _spare.get()) is None:
        return first(), second()
    pending = pool.submit(second)
    try:
        return first(), pending.result()
    finally:
        wait([pending])
