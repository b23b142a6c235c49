"""Asynchronous collection: rollout workers go on playing while the learners learn.

A batch is made of the fragments that arrive first. No fragment is discarded for its age, since that would favour quick
episodes. Instead, the learners wait for a fragment when they would otherwise get more than `lag` batches ahead of it.
Each fragment is learned from once, so the ratio of updates to samples is fixed.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from sparring.experience.env_runner import RolloutSpec
from sparring.policies.contract import Policy
from sparring.runtimes.contract import Runtime
from sparring.workers.collector import Batch, Collector, RolloutWorkerHandle, join_batches, split_envs
from sparring.workers.rollout_worker import RolloutFragment

#: A worker has at most this many requests: the one that it is playing, and the next.
MAX_REQUESTS = 2


class AsyncCollector(Collector):
    def __init__(self, runtime: Runtime, rollout_spec: RolloutSpec, seed: int, num_workers: int) -> None:
        super().__init__(runtime, rollout_spec, seed, split_envs(rollout_spec, num_workers))
        self._envs, self._lag, self._batches_learned = rollout_spec.envs, rollout_spec.lag, 0
        #: For each fragment since `metrics` was last called: its lag, its seconds, and its worker's idle seconds.
        self._timings: list[tuple[int, float, float]] = []

    def collect(self, updates: Mapping[str, Policy]) -> Batch | None:
        fragments, missing_envs = list[Batch](), self._envs
        while True:
            queue_length = min(MAX_REQUESTS, self._lag)
            underfilled = [handle for handle in self._workers for _ in range(queue_length - len(handle.requests))]
            self._ask(underfilled, updates, self._batches_learned)
            # The batch must include the fragments that are due. Any others may fill the room that they leave.
            due = {handle: count for handle in self._workers if (count := self._count_due(handle))}
            spare_envs = missing_envs - sum(len(handle.env_indices) * count for handle, count in due.items())
            if not (wanted := self._workers if spare_envs > 0 else list(due)):
                self._batches_learned += 1
                return join_batches(fragments)
            self._runtime.wait([handle.requests[0].reply for handle in wanted], first=True)
            done = [handle for handle in wanted if handle.requests[0].reply.done]
            for handle in sorted(done, key=lambda handle: handle.requests[0].batches_learned):
                if handle not in due and spare_envs <= 0:
                    break
                lag = self._batches_learned - handle.requests[0].batches_learned
                if fragment := self._take(handle):
                    fragments.append(self._renumbered(fragment))
                    self._timings.append((lag, fragment.seconds, fragment.idle_seconds))
                    missing_envs -= len(handle.env_indices)
                    spare_envs -= 0 if handle in due else len(handle.env_indices)
                elif self._runtime.should_stop():
                    return None

    def metrics(self) -> dict[str, float]:
        if not self._timings:
            return {}
        (lags, busy, idle), self._timings = np.array(self._timings).T, []
        return {
            "policy_lag": lags.mean(),
            "policy_lag_max": lags.max(),
            "workers_busy": busy.sum() / (busy + idle).sum(),
        }

    def _count_due(self, handle: RolloutWorkerHandle) -> int:
        """Count the worker's requested fragments that would be too old for the next batch."""
        return sum(request.batches_learned + self._lag <= self._batches_learned for request in handle.requests)

    def _renumbered(self, fragment: RolloutFragment) -> Batch:
        """Renumber the fragment's policies as this job does. It may have been requested in an earlier job."""
        trajectory, episodes = fragment[:2]
        if trajectory.policies != (names := list(self._policies)):
            episodes.lineup[...] = trajectory.renumber(names)[episodes.lineup]
        return trajectory, episodes
