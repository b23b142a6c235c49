"""A clock that stands still during start-up work, such as compiling a kernel or importing torch.

That work happens on first use, in the middle of a round. A run's `seconds` leave it out, so that a time
limit buys the same training on a cold cache as on a warm one.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_depth = 0
_left_out = 0.0


def now() -> float:
    return time.monotonic() - _left_out


def left_out() -> float:
    """The seconds of start-up work that this process has done so far."""
    return _left_out


def leave_out(seconds: float) -> None:
    """Discount time spent waiting for another process's start-up work."""
    global _left_out
    _left_out += seconds


@contextmanager
def starting_up() -> Iterator[None]:
    global _depth
    began = time.monotonic()
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        if _depth == 0:
            leave_out(time.monotonic() - began)
