"""Reporting the progress of work that may take minutes before or after a run, such as walking a game's tree."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

#: The seconds before the first line, and between lines.
_SILENCE, _INTERVAL = 2.0, 5.0

_is_shown = ContextVar("progress is shown", default=False)


@contextlib.contextmanager
def shown(is_shown: bool = True) -> Iterator[None]:
    token = _is_shown.set(is_shown)
    try:
        yield
    finally:
        _is_shown.reset(token)


def reporter(activity: str, total: float) -> Callable[[float], None]:
    """Return a function that is told how much of `total` is done, and prints that now and then. It may be a guess."""
    due = time.monotonic() + _SILENCE if _is_shown.get() else float("inf")

    def report(done: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _INTERVAL
            with contextlib.suppress(OSError, ValueError):
                print(f"{activity}: {min(done / total, 0.99):.0%}", file=sys.stderr, flush=True)

    return report
