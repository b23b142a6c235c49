"""A rollout worker plays one share of a lane's copies of the environment, a batch at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sparring import clock
from sparring.experience.env_runner import CreditSpec, EnvRunner, RolloutSpec
from sparring.experience.episodes import Episodes
from sparring.experience.trajectory import Trajectory
from sparring.policies.contract import Policy
from sparring.policies.lineups import Lineups
from sparring.runtimes.contract import ShouldStop
from sparring.runtimes.cores import one_thread
from sparring.workers.messages import PolicyDelta


class PolicyAssignment(NamedTuple):
    policy_delta: PolicyDelta
    lineups: Lineups
    credit_spec: CreditSpec


class RolloutFragment(NamedTuple):
    """One rollout worker's share of a batch."""

    trajectory: Trajectory
    episodes: Episodes
    in_play: Sequence[str]
    dropped: Sequence[str]
    #: The seconds spent playing the fragment, and those spent before that waiting for the request.
    seconds: float
    idle_seconds: float
    startup_seconds: float


class RolloutWorker:
    def __init__(self, should_stop: ShouldStop, rollout_spec: RolloutSpec, env_indices: range, seed: int) -> None:
        self._runner = EnvRunner(rollout_spec, env_indices, seed, should_stop)
        self._policies: dict[str, Policy] = {}
        self._idle_since: float | None = None

    def ready(self) -> None:
        """Do nothing. The reply shows that the environments have been made."""

    def play(self, assignment: PolicyAssignment | None, updates: Mapping[str, Policy]) -> RolloutFragment | None:
        """Return a fragment, or None if asked to stop. With no `assignment`, the previous one still holds."""
        began, left_out = clock.now(), clock.left_out()
        with one_thread():
            if assignment:
                self._policies = assignment.policy_delta.added_to(self._policies)
                self._runner.set_policies(self._policies, assignment.lineups, assignment.credit_spec)
            batch = self._runner.collect(updates)
        idle, self._idle_since = began - (self._idle_since or began), clock.now()
        seconds = self._idle_since - began, idle, clock.left_out() - left_out
        dropped = self._runner.env.tolerated_failures()
        return batch and RolloutFragment(*batch, self._runner.in_play(), dropped, *seconds)

    def close(self) -> None:
        self._runner.close()
