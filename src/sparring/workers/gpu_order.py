"""Which of the visible GPUs a run takes first. Worker processes inherit the choice through an environment variable."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

_VARIABLE = "SPARRING_FIRST_GPU"


def gpus_in_order(count: int, learner_index: int) -> list[int]:
    """Return the `count` visible GPUs in the order in which a run's learner with this index should try them."""
    first = int(os.environ.get(_VARIABLE, 0)) + learner_index
    return [(first + offset) % count for offset in range(count)]


@contextlib.contextmanager
def starting_from(first: int) -> Iterator[None]:
    """Make the runs in this block begin with that GPU, counted round the visible ones.

    CUDA_VISIBLE_DEVICES is left alone, so a device that the user names, such as `cuda:1`, keeps its meaning.
    """
    os.environ[_VARIABLE] = str(first)
    try:
        yield
    finally:
        os.environ.pop(_VARIABLE, None)
