"""Placing a round's jobs on hosts, and sending each host what it does not have yet."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sparring.experience.rollout import Arena
from sparring.learners.contract import Stage
from sparring.methods.jobs import Training
from sparring.methods.roster import Roster
from sparring.ops import clock
from sparring.ops.arrays import Floats
from sparring.ops.dice import seed_of
from sparring.options import Component
from sparring.population.snapshots import Snapshots
from sparring.run.host import Host
from sparring.run.messages import LaneSetup, LearnerOrder, MatchSet, Played, Shipment, TrainingResult
from sparring.runtimes.contract import Call, Runtime


class Dispatcher:
    def __init__(
        self,
        runtime: Runtime,
        runtime_choice: Component,
        arena: Arena,
        seed: int,
        roster: Roster,
        snapshots: Snapshots,
        learner_of: Callable[[str], Component],
        stage_of: Callable[[str], Stage],
    ) -> None:
        self._runtime, self._seed, self._roster, self._snapshots = runtime, seed, roster, snapshots
        self._host_arguments = arena, seed, runtime_choice, runtime.quiet
        self._learner_of, self._stage_of, self._envs = learner_of, stage_of, arena.envs
        self._hosts: list[int] = []
        self._host_of: dict[str, int] = {}  # for each lane
        self._placed: dict[str, int] = {}  # the host of each learner that has been made
        self._loads = [0.0] * runtime.capacity  # for each host, the budgets that its lanes opened with
        self._held: dict[tuple[int, str | None], set[str]] = {}  # for each host and lane
        self._in_play: dict[str, Sequence[str]] = {}  # for each lane
        self._batches: dict[str, float] = {}  # for each lane, over all resumes
        #: From a checkpoint or a copy, and not yet sent to a host.
        self._saved: dict[str, dict[str, Any]] = {"learners": {}, "lanes": {}}

    def run(
        self, trainings: Sequence[Training], sets: Sequence[MatchSet], seconds: float, medians: Floats | None = None
    ) -> tuple[list[TrainingResult], list[Played | None]]:
        """Run everything side by side, for at most `seconds`."""
        setups = {job.lane: self._open(job, len(trainings)) for job in trainings}
        sharing = min(len(sets), self._runtime.capacity)
        self._start_hosts(max([sharing, *(host + 1 for host in self._host_of.values())]))

        # Jobs on one host take turns, so they share the time.
        hosts = [self._host_of[job.lane] for job in trainings]
        calls = [
            self._training_call(job, setups[job.lane], medians, seconds / hosts.count(host))
            for job, host in zip(trainings, hosts, strict=True)
        ]
        for host in range(sharing):
            own = sets[host::sharing]
            names = dict.fromkeys(name for matches in own for name in matches.lineups.names())
            # Each learner has a block of copy indices for its lane, and each host's evaluations come after them.
            first_copy = (len(self._roster.teams) + host) * self._envs
            calls.append(
                Call(self._hosts[host], "evaluate", (own, self._ship(host, None, list(names)), first_copy, seconds))
            )
        results = self._wait(calls)

        trained, evaluated = results[: len(trainings)], results[len(trainings) :]
        for job, result in zip(trainings, trained, strict=True):
            self._in_play[job.lane] = result.in_play
            self._batches[job.lane] = self._batches.get(job.lane, 0) + result.done.batches
        played = itertools.chain(
            *itertools.zip_longest(*(result.played for result in evaluated)), itertools.repeat(None)
        )
        return trained, list(itertools.islice(played, len(sets)))

    def copy(self, learner: str, original: str) -> None:
        """Have a learner made anew before its next job, with all that another now holds."""
        state = self._saved["learners"].get(original)
        if original in self._placed:
            (state,) = self._runtime.submit([Call(self._hosts[self._placed[original]], "save_learner", (original,))])()
        self._saved["learners"][learner] = copy.deepcopy(state)
        self._placed.pop(learner, None)

    def state(self) -> dict[str, Any]:
        hosts = [*self._runtime.submit([Call(host, "save") for host in self._hosts])(), self._saved]
        state = {kind: {name: own for host in hosts for name, own in host[kind].items()} for kind in self._saved}
        state |= {"in_play": self._in_play, "batches": self._batches}
        return {kind: list(own.items()) for kind, own in state.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._saved = {kind: dict(state[kind]) for kind in self._saved}
        self._batches = dict(state["batches"])
        # Where a lane's episodes could not be saved, they are lost.
        self._in_play = {lane: names for lane, names in state["in_play"] if self._saved["lanes"].get(lane)}

    def _open(self, job: Training, lanes_at_once: int) -> LaneSetup | None:
        if (lane := job.lane) in self._host_of:
            return None
        self._host_of[lane] = host = self._loads.index(min(self._loads))
        self._loads[host] += size if (size := min(job.budget.steps, job.budget.episodes)) < math.inf else 1
        workers = max(1, self._runtime.capacity // lanes_at_once)
        # The count keeps a lane whose episodes were lost from playing its first ones again.
        seed = seed_of(self._seed, "lane", lane, self._batches.get(lane, 0))
        first_copy = list(self._roster.teams).index(job.learners[0]) * self._envs
        return LaneSetup(seed, workers, first_copy, self._saved["lanes"].pop(lane, None))

    def _start_hosts(self, count: int) -> None:
        if count > len(self._hosts):
            with clock.starting_up():
                new = [self._runtime.spawn(Host, *self._host_arguments) for _ in range(count - len(self._hosts))]
                self._hosts += new
                self._runtime.submit([Call(host, "ready") for host in new])()

    def _training_call(self, job: Training, setup: LaneSetup | None, medians: Floats | None, seconds: float) -> Call:
        roster, host, orders = self._roster, self._host_of[job.lane], {}
        for name in job.learners:
            restart = name in roster.restarting
            policy = roster.policies[name] if restart or name not in self._placed else None
            saved, stage = (
                self._saved["learners"].pop(name, None),
                None if name in self._placed else self._stage_of(name),
            )
            orders[name] = LearnerOrder(
                self._learner_of(name), policy, restart, saved, stage, roster.leaders.get(name, name)
            )
            self._placed[name] = host
        names = dict.fromkeys([*job.lineups.names(), *sorted(self._in_play.get(job.lane, ()))])
        shipment = self._ship(host, job.lane, [name for name in names if name not in job.learners])
        return Call(self._hosts[host], "train", (job, shipment, orders, setup, medians, seconds))

    def _ship(self, host: int, lane: str | None, names: Sequence[str]) -> Shipment:
        held, live = self._held.get((host, lane), set()), self._roster.policies
        self._held[host, lane] = set(names) - set(live)
        return Shipment(names, {name: live.get(name) or self._snapshots[name] for name in names if name not in held})

    def _wait(self, calls: Sequence[Call]) -> list[Any]:
        before = clock.left_out()
        results = self._runtime.submit(calls)()
        # Start-up work in a worker stops the run's clock, as it does by itself in this process.
        startup: dict[int, float] = {}
        for call, result in zip(calls, results, strict=True):
            startup[call.worker] = startup.get(call.worker, 0) + result.startup_seconds
        clock.leave_out(max(0, max(startup.values(), default=0) - (clock.left_out() - before)))
        return results
