"""Data-parallel training. Each replica learns from its share of a minibatch, and all apply the mean gradient."""

from __future__ import annotations

import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sparring.errors import Error
from sparring.lazy import torch
from sparring.ops.arrays import Array
from sparring.ops.devices import to_array, to_tensor

#: A replica that hangs also blocks its job worker, which the driver watches. So gloo's timeout should never fire.
_GLOO_TIMEOUT = datetime.timedelta(days=7)
_RENDEZVOUS_TIMEOUT = datetime.timedelta(minutes=1)


class ReplicaLost(Error):
    """The connection to another replica was lost."""


class Replicas:
    """The replicas of one learner, as one of them sees them. All must call `average` and `gather` in the same order."""

    def __init__(self, rank: int = 0, count: int = 1, rendezvous_file: str = "") -> None:
        """The replicas find each other through a file."""
        self.rank, self.count = rank, count
        self._group = _process_group(rank, count, rendezvous_file) if count > 1 else None
        #: This replica's rows and the number of all rows, inside `share`.
        self._share: tuple[slice, int] | None = None

    @contextmanager
    def share(self, rows: int) -> Iterator[slice]:
        """Give this replica its part of so many rows. If there are too few to go round, each gets them all."""
        if self.count == 1 or rows < self.count:
            yield slice(None)
            return
        self._share = slice(rows * self.rank // self.count, rows * (self.rank + 1) // self.count), rows
        try:
            yield self._share[0]
        finally:
            self._share = None

    def average(self, array: Array) -> Array:
        """Return the mean over the replicas. Inside `share`, each counts as much as its number of rows."""
        if self.count == 1:
            return array
        part, rows = self._share or (slice(0, 1), self.count)
        return self._sum(array * ((part.stop - part.start) / rows))

    def gather(self, array: Array) -> Array:
        """Inside `share`, join all the replicas' parts of `array[row, ...]`."""
        if self._share is None:
            return array
        part, rows = self._share
        whole = np.zeros((rows, *array.shape[1:]), array.dtype, like=array)
        whole[part] = array
        return self._sum(whole)

    def own_rng(self, rng: np.random.Generator) -> np.random.Generator:
        """Return a generator for this replica's noise. The replicas' copies of `rng` stay in step."""
        return rng if self.count == 1 else rng.spawn(self.count)[self.rank]

    def _sum(self, array: Array) -> Array:
        assert self._group
        total = to_tensor(array)
        try:
            self._group.allreduce([total]).wait()
        except RuntimeError as error:
            raise ReplicaLost("a replica of its learner has gone") from error
        return to_array(total)


def _process_group(rank: int, count: int, rendezvous_file: str) -> Any:
    """Make a separate process group on loopback, so that one job worker can hold several replicated learners."""
    distributed: Any = torch.distributed
    gloo, store = distributed.ProcessGroupGloo, distributed.FileStore(rendezvous_file, count)
    options = gloo._Options()
    options._devices, options._timeout = [gloo.create_device(hostname="127.0.0.1")], _RENDEZVOUS_TIMEOUT
    try:
        group = gloo(store, rank, count, options)
    except RuntimeError as error:
        raise ReplicaLost("the replicas of its learner could not connect to each other") from error
    group.set_timeout(_GLOO_TIMEOUT)
    return group
