"""The source of a lane's batches. It tracks its rollout workers' open requests, and replaces any that is lost."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from sparring import clock
from sparring.errors import Error
from sparring.experience.env_runner import CreditSpec, RolloutSpec
from sparring.experience.episodes import Episodes
from sparring.experience.trajectory import Trajectory
from sparring.ops.seeding import named_seed
from sparring.policies.contract import Policy
from sparring.policies.lineups import Lineups
from sparring.runtimes.contract import MAX_ATTEMPTS, Call, Reply, Runtime
from sparring.workers.messages import PolicyDelta, RecoveredFault, Saved
from sparring.workers.rollout_worker import PolicyAssignment, RolloutFragment, RolloutWorker

Batch = tuple[Trajectory, Episodes]


class Request(NamedTuple):
    reply: Reply
    #: How many batches had been learned from when its weights were sent.
    batches_learned: int
    #: The policies that the worker may draw for new episodes.
    names: Sequence[str]
    asked_at: float


@dataclass(eq=False)
class RolloutWorkerHandle:
    env_indices: range
    worker: int
    #: How many times in a row the worker of these copies has been lost.
    failed_attempts: int = 0
    requests: deque[Request] = field(default_factory=deque)
    #: The policies that the worker has been sent, and whether it has this job's line-ups.
    sent_policies: Mapping[str, Policy] = field(default_factory=dict)
    has_assignment: bool = False
    in_play: Sequence[str] = ()


def split_envs(rollout_spec: RolloutSpec, count: int) -> list[range]:
    """Split the copies of the environment into `count` ranges, each made of whole shards."""
    edges = rollout_spec.shard_edges().tolist()
    return [range(*ends) for ends in pairwise(edges[(len(edges) - 1) * n // count] for n in range(count + 1))]


def join_batches(fragments: Sequence[Batch]) -> Batch:
    trajectories, episodes = zip(*fragments, strict=True)
    return Trajectory.join(trajectories), Episodes.join(episodes, by_time=True)


class Collector(ABC):
    def __init__(self, runtime: Runtime, rollout_spec: RolloutSpec, seed: int, shares: Sequence[range]) -> None:
        """Start a rollout worker for each of the `shares` of the environment's copies."""
        self._runtime, self._rollout_spec, self._seed = runtime, rollout_spec, seed
        self._workers = [self._spawn(env_indices) for env_indices in shares]
        self._faults: list[RecoveredFault] = []
        self._starting = runtime.submit([Call(handle.worker, "ready") for handle in self._workers])

    @abstractmethod
    def collect(self, updates: Mapping[str, Policy]) -> Batch | None:
        """Play the next batch with the learners' newest weights. Return None if asked to stop."""

    def wait_until_ready(self) -> None:
        self._runtime.wait(self._starting)

    def set_policies(self, policies: Mapping[str, Policy], lineups: Lineups, credit_spec: CreditSpec) -> None:
        self._policies, self._lineups, self._credit_spec, self._names = policies, lineups, credit_spec, lineups.names()
        self._job_began = clock.now()
        for handle in self._workers:
            handle.has_assignment = False

    def in_play(self) -> set[str]:
        """Return the policies in open episodes, and those that the open requests may yet draw."""
        asked = (name for handle in self._workers for request in handle.requests for name in request.names)
        return {*asked, *(name for handle in self._workers for name in handle.in_play)}

    def give_up_when(self, past_deadline: Callable[[], bool]) -> None:  # noqa: B027
        """See `Env.give_up_when`."""

    def drain(self) -> bool:
        """See `Env.drain`."""
        return False

    def metrics(self) -> dict[str, float]:
        """Return the metrics of asynchronous training, over the batches since the last call."""
        return {"policy_lag": 0.0, "policy_lag_max": 0.0}

    def take_faults(self) -> list[RecoveredFault]:
        faults, self._faults = self._faults, []
        return faults

    def save(self) -> Saved | None:
        """Return the open episodes, or None if they cannot be saved."""
        return None

    def close(self) -> None:
        self._runtime.close()

    def _ask(
        self, handles: Sequence[RolloutWorkerHandle], updates: Mapping[str, Policy], batches_learned: int = 0
    ) -> None:
        calls = [Call(handle.worker, "play", (self._assignment(handle, updates), updates)) for handle in handles]
        for handle, reply in zip(handles, self._runtime.submit(calls), strict=True):
            handle.requests.append(Request(reply, batches_learned, self._names, clock.now()))

    def _take(self, handle: RolloutWorkerHandle) -> RolloutFragment | None:
        """Return the reply to the worker's oldest request.

        The result is None if the worker was asked to stop, or if it was lost. A lost worker is replaced, and the caller
        must ask again.
        """
        reply, *_, asked_at = handle.requests.popleft()
        if reply.lost and not self._runtime.should_stop():
            self._replace(handle, str(reply.lost))
        if fragment := reply.value:
            # Workers start up in parallel, so no more time is left out than this job has waited for this one.
            waited = clock.now() - max(asked_at, self._job_began) - fragment.seconds
            clock.leave_out(max(0, min(fragment.startup_seconds, waited)))
            handle.failed_attempts, handle.in_play = 0, fragment.in_play
            self._faults += [RecoveredFault("dropped_episodes", text) for text in fragment.dropped]
        return fragment

    def _assignment(self, handle: RolloutWorkerHandle, updates: Mapping[str, Policy]) -> PolicyAssignment | None:
        if handle.has_assignment:
            return None
        policies = {**self._policies, **updates}
        new = {
            name: policy
            for name, policy in policies.items()
            if name in updates or handle.sent_policies.get(name) is not policy
        }
        handle.sent_policies, handle.has_assignment = policies, True
        return PolicyAssignment(PolicyDelta(list(policies), new), self._lineups, self._credit_spec)

    def _replace(self, handle: RolloutWorkerHandle, reason: str) -> None:
        if handle.failed_attempts + 1 >= MAX_ATTEMPTS:
            raise Error(f"one batch lost its rollout worker {MAX_ATTEMPTS} times. The last time, {reason}.")
        self._faults.append(RecoveredFault("lost_workers", f"{reason}. Another plays its share of the batch again."))
        # With the same seed, the new worker would repeat the lost one's first episodes.
        self._seed = named_seed(self._seed, "again")
        vars(handle).update(vars(self._spawn(handle.env_indices)), failed_attempts=handle.failed_attempts + 1)

    def _spawn(self, env_indices: range) -> RolloutWorkerHandle:
        worker = self._runtime.spawn(RolloutWorker, self._rollout_spec, env_indices, self._seed)
        return RolloutWorkerHandle(env_indices, worker)
