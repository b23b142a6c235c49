"""Synchronous collection: a lane's play alternates with learning. Several workers share a costly environment."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping

from sparring.experience.env_runner import CreditSpec, EnvRunner, RolloutSpec
from sparring.ops import threads
from sparring.policies.contract import Policy
from sparring.policies.lineups import Lineups
from sparring.runtimes.contract import Runtime
from sparring.workers.collector import Batch, Collector, RolloutWorkerHandle, join_batches, split_envs
from sparring.workers.messages import RecoveredFault, Saved
from sparring.workers.rollout_worker import RolloutFragment


class SyncCollector(Collector):
    """Every copy has separate random streams, so the way that they are split between workers affects only the speed."""

    def __init__(
        self, runtime: Runtime, rollout_spec: RolloutSpec, seed: int, num_workers: int, saved: Saved | None
    ) -> None:
        """This process counts as one of the workers, and plays the first share of the copies."""
        local, *remote = split_envs(rollout_spec, num_workers)
        super().__init__(runtime, rollout_spec, seed, remote)
        self._runner = EnvRunner(rollout_spec, local, seed, runtime.should_stop)
        if saved and not remote:
            self._runner.restore(saved)

    def set_policies(self, policies: Mapping[str, Policy], lineups: Lineups, credit_spec: CreditSpec) -> None:
        super().set_policies(policies, lineups, credit_spec)
        self._runner.set_policies(policies, lineups, credit_spec)

    def collect(self, updates: Mapping[str, Policy]) -> Batch | None:
        fragments: dict[RolloutWorkerHandle, RolloutFragment | None] = {}
        self._ask(missing := self._workers, updates)
        # The rollout workers are using the cores that would otherwise be spare.
        with threads.using(1) if self._workers else contextlib.nullcontext():
            local = self._runner.collect(updates)
        while missing:
            self._runtime.wait([handle.requests[0].reply for handle in missing])
            fragments |= {handle: self._take(handle) for handle in missing}
            if missing := [handle for handle in missing if not fragments[handle] and not self._runtime.should_stop()]:
                self._ask(missing, updates)
        remote = [fragment[:2] for fragment in fragments.values() if fragment]
        return join_batches([local, *remote]) if local and len(remote) == len(fragments) else None

    def give_up_when(self, past_deadline: Callable[[], bool]) -> None:
        self._runner.env.give_up_when(past_deadline)

    def drain(self) -> bool:
        return self._runner.env.drain()

    def in_play(self) -> set[str]:
        return super().in_play() | {*self._runner.in_play()}

    def take_faults(self) -> list[RecoveredFault]:
        dropped = self._runner.env.tolerated_failures()
        return [RecoveredFault("dropped_episodes", text) for text in dropped] + super().take_faults()

    def save(self) -> Saved | None:
        return None if self._workers else self._runner.save()

    def close(self) -> None:
        try:
            self._runner.close()
        finally:
            super().close()
