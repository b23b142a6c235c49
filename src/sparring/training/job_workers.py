"""The driver's job workers, and the placement of lanes on them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sparring import clock
from sparring.methods.jobs import Training
from sparring.runtimes.contract import Call, Runtime
from sparring.workers.job_worker import JobWorker


@dataclass(eq=False)
class JobWorkerHandle:
    """What the driver knows of one job worker."""

    number: int
    worker: int
    #: How many GPUs it has, which may be a fraction.
    gpus: float
    #: The load of each of its lanes, which is the budget of the lane's first job.
    lanes: dict[str, float] = field(default_factory=dict)
    #: The learners that it has made, and their lanes.
    learners: dict[str, str] = field(default_factory=dict)
    #: How many of the population's snapshots each learner that reads them has been sent.
    snapshots_sent: dict[str, int] = field(default_factory=dict)
    #: The snapshots that it holds for each lane, and under None for evaluations.
    held: dict[str | None, set[str]] = field(default_factory=dict)


class JobWorkerSet:
    def __init__(self, runtime: Runtime, *worker_arguments: Any) -> None:
        self._runtime, self._worker_arguments = runtime, worker_arguments
        self.all: list[JobWorkerHandle] = []
        self._starting: list[JobWorkerHandle] = []

    def of_lane(self, job: Training, gpus: float) -> JobWorkerHandle:
        """Return the worker of a job's lane. A new lane gets a free worker if possible, and else the least loaded."""
        for handle in self.all:
            if job.lane in handle.lanes:
                return handle
        eligible = [handle for handle in self.all if handle.gpus or not gpus]
        # Workers keep the shares that they started with, and only equal ones are sure to fit on the GPUs together.
        gpus = eligible[0].gpus if gpus and eligible else gpus
        if not eligible or (all(handle.lanes for handle in eligible) and len(eligible) < self._capacity(gpus)):
            eligible = [self._start(gpus)]
        handle = min(eligible, key=lambda handle: sum(handle.lanes.values()))
        load = min(job.budget.steps, job.budget.episodes)
        handle.lanes[job.lane] = load if load < math.inf else 1
        return handle

    def for_matches(self, sets: int) -> Sequence[JobWorkerHandle]:
        count = min(sets, self._runtime.capacity)
        while len(self.all) < count:
            self._start(0)
        return self.all[:count]

    def crowded(self) -> list[tuple[JobWorkerHandle, str]]:
        """Return the lanes that share a worker, and could each have a separate one now that there is more room."""
        moving: list[tuple[JobWorkerHandle, str]] = []
        for handle in self.all:
            for lane in list(handle.lanes)[1:]:
                busy = sum(1 for other in self.all if other.lanes and (other.gpus or not handle.gpus))
                if busy + len(moving) < self._capacity(handle.gpus):
                    moving.append((handle, lane))
        return moving

    def wait_until_ready(self) -> None:
        if self._starting:
            with clock.starting_up():
                self._runtime.gather([Call(handle.worker, "ready") for handle in self._starting])
            self._starting = []

    def _capacity(self, gpus: float) -> int:
        """Return how many job workers with that many GPUs there is room for."""
        if not gpus:
            return self._runtime.capacity
        total = self._runtime.gpus
        return min(self._runtime.capacity, int(total // gpus if gpus >= 1 else total * int(1 / gpus)))

    def _start(self, gpus: float) -> JobWorkerHandle:
        taken = {handle.number for handle in self.all}
        number = next(number for number in itertools.count() if number not in taken)
        with clock.starting_up():
            worker = self._runtime.spawn(JobWorker, number, *self._worker_arguments, gpus=gpus)
        handle = JobWorkerHandle(number, worker, gpus)
        self.all.append(handle)
        self._starting.append(handle)
        return handle
