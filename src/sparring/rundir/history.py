"""What a run records only for its report: its mixtures, its members' actions, and where its time went."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sparring import clock
from sparring.experience.frequencies import Counts
from sparring.ops.arrays import Floats, Ints
from sparring.policies.lineups import Lineups, Mixture

#: Beyond this many iterations, the mixtures of every second iteration are kept, then of every fourth, and so on.
MOST_MIXTURES = 100


class History:
    def __init__(self, bins: Sequence[Sequence[str]] = ()) -> None:
        #: The run's time, by the phase that it was spent in.
        self.seconds = defaultdict[str, float](float)
        #: Each learner's team.
        self.learners: dict[str, str] = {}
        #: For each group of agents, the names of its actions' bins, and each policy's counts in them.
        self.bins, self.actions = bins, [dict[str, Floats]() for _ in bins]
        #: What the final strategy's games against itself showed, in a turn-based game.
        self.balance: dict[str, Any] | None = None
        self._member_indices: dict[str, int] = {}
        #: An iteration, and each team's members and their weights.
        self._mixtures: list[tuple[int, Sequence[tuple[Ints, Floats]]]] = []
        self._stride = 1
        self._latest: tuple[int, Lineups] | None = None

    def timing(self, phase: str) -> contextlib.AbstractContextManager[None]:
        return clock.adding_to(self.seconds, phase)

    def divide_wait(self, waited: float, jobs: Sequence[Mapping[str, float]]) -> None:
        """Divide the seconds that the driver `waited` among the phases of the jobs that ran in parallel."""
        worked = sum(sum(job.values()) for job in jobs)
        for job in jobs:
            for phase, seconds in job.items():
                self.seconds[phase] += seconds * waited / max(waited, worked, 1e-9)

    def count(self, batch: Iterable[Counts], learners: Collection[str]) -> None:
        """Record action counts. A snapshot's counts add up. A learner changes, so only its latest are kept."""
        for group, policies, table in batch:
            totals = self.actions[group]
            for name, counts in zip(policies, table, strict=True):
                totals[name] = counts + (0 if name in learners else totals.get(name, 0))

    def inherit(self, originals: Mapping[str, str]) -> None:
        """Each of these snapshots starts with the counts of the learner that it was frozen from."""
        for totals in self.actions:
            totals |= {snapshot: totals[learner] for snapshot, learner in originals.items() if learner in totals}

    def note(self, iteration: int, lineups: Lineups, teams: int) -> None:
        """Record each team's mixture in the run's current strategy."""
        if (iteration, lineups) == self._latest:
            return
        self._latest, mixtures = (iteration, lineups), []
        for mixture in map(lineups.marginal, range(teams)):
            members = [self._member_indices.setdefault(name, len(self._member_indices)) for name in mixture]
            mixtures.append((np.array(members, np.int32), np.array(list(mixture.values()), np.float32)))
        self._stride *= 2 if len(self._mixtures) > MOST_MIXTURES else 1
        earlier = [entry for entry in self._mixtures if entry[0] < iteration and not entry[0] % self._stride]
        self._mixtures = [*earlier, (iteration, mixtures)]

    def mixtures(self, team: int) -> dict[int, Mixture]:
        """The team's mixture at each recorded iteration, oldest first."""
        names = list(self._member_indices)
        return {
            iteration: {names[member]: float(weight) for member, weight in zip(*mixtures[team], strict=True)}
            for iteration, mixtures in self._mixtures
        }

    def state(self) -> dict[str, Any]:
        return {
            "seconds": dict(self.seconds),
            "learners": list(self.learners.items()),
            "bins": self.bins,
            "actions": [[list(totals), np.array(list(totals.values()), np.float32)] for totals in self.actions],
            "members": list(self._member_indices),
            "mixtures": self._mixtures,
            "stride": self._stride,
            "balance": self.balance,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.seconds.update(state["seconds"])
        self.learners, self.bins = dict(state["learners"]), state["bins"]
        self.actions = [dict(zip(names, table, strict=True)) for names, table in state["actions"]]
        self._member_indices = {name: number for number, name in enumerate(state["members"])}
        self._mixtures, self._stride = state["mixtures"], state["stride"]
        self.balance = state.get("balance")
