"""The collectors of a job worker's lanes, each sized to the number of workers that its lane may use."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable

from sparring import clock
from sparring.envs import checker
from sparring.experience.env_runner import RolloutSpec
from sparring.runtimes.contract import Runtime
from sparring.workers.async_collector import AsyncCollector
from sparring.workers.collector import Collector
from sparring.workers.messages import LaneRequest
from sparring.workers.sync_collector import SyncCollector

#: Rollout workers are worth their overhead when both a batch and a single step take longer than these.
COSTLY_BATCH_SECONDS = 0.02
COSTLY_STEP_SECONDS = 1e-4
#: Resizing loses the open episodes, so it waits until the number of workers has changed by this fraction.
RESIZE_THRESHOLD = 0.2


class CollectorCache:
    def __init__(self, rollout_spec: RolloutSpec, make_runtime: Callable[[], Runtime]) -> None:
        self._rollout_spec, self._make_runtime = rollout_spec, make_runtime
        #: For each lane: its collector, and the number of rollout workers that the collector has.
        self._collectors: dict[str, tuple[Collector, int]] = {}
        self._costly: bool | None = None

    def get(self, lane: str, request: LaneRequest) -> Collector:
        rollout_spec = dataclasses.replace(self._rollout_spec, first_env=request.first_env)
        with clock.starting_up():
            rollout_workers = self._count_rollout_workers(rollout_spec, request.workers)
            _, current = self._collectors.get(lane, (None, rollout_workers))
            if abs(rollout_workers - current) > RESIZE_THRESHOLD * current:
                self.release(lane)
            if lane not in self._collectors:
                with contextlib.ExitStack() as undo:
                    runtime = undo.enter_context(contextlib.closing(self._make_runtime()))
                    # A slow rollout worker must be given up here before the driver gives up this job worker.
                    runtime.stop_seconds /= 2
                    collector = (
                        AsyncCollector(runtime, rollout_spec, request.seed, rollout_workers)
                        if rollout_spec.lag and rollout_workers
                        else SyncCollector(runtime, rollout_spec, request.seed, rollout_workers + 1, request.saved)
                    )
                    self._collectors[lane] = collector, rollout_workers
                    undo.pop_all()
                collector.wait_until_ready()
        return self._collectors[lane][0]

    def release(self, lane: str) -> None:
        self._collectors.pop(lane)[0].close()

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            for lane in self._collectors:
                closing.callback(self.release, lane)

    def _count_rollout_workers(self, rollout_spec: RolloutSpec, workers: int) -> int:
        """An asynchronous job worker plays no share and mostly waits, so it does not count as one of the `workers`."""
        num_shares = min(workers, len(rollout_spec.shard_edges()) - 1)
        if rollout_spec.lag and workers > 1:
            return num_shares
        return num_shares - 1 if num_shares > 1 and self._is_costly(rollout_spec) else 0

    def _is_costly(self, spec: RolloutSpec) -> bool:
        if self._costly is None and spec.source.engine == "python" and not spec.searches:
            step = checker.step_seconds(spec.source, spec.time_limit, spec.first_env, spec.failures)
            self._costly = step > COSTLY_STEP_SECONDS and step * spec.envs * spec.length > COSTLY_BATCH_SECONDS
        return spec.searches or bool(self._costly)
