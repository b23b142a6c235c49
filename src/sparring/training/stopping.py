"""A run's counters and its limits: whether one is reached, and how much each job may still train."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from sparring.config.config import Stop
from sparring.methods.jobs import Amount, Training


@dataclasses.dataclass
class Counters:
    """Totals over all resumes. `steps` and `episodes` count training only, and not payoffs or evaluations.

    The fields' names are also their keys in checkpoints, in `summary.json` and in `stop`.
    """

    steps: int = 0
    episodes: int = 0
    iterations: int = 0
    seconds: float = 0.0
    evaluation_steps: int = 0
    evaluation_episodes: int = 0
    # The recovered faults, named as in `RecoveredFault.counter`.
    dropped_episodes: int = 0
    cut_episodes: int = 0
    lost_workers: int = 0
    #: The number of results that have been added to the ledger.
    jobs: int = 0

    def add(self, counts: Mapping[str, int]) -> None:
        for name, count in counts.items():
            setattr(self, name, getattr(self, name) + count)

    def add_training(self, done: Amount) -> None:
        self.add({"steps": int(done.steps), "episodes": int(done.episodes)})

    def summary(self) -> dict[str, Any]:
        return {name: count for name, count in vars(self).items() if name != "jobs"}


def remaining(stop: Stop, counters: Counters, limit: str) -> float:
    return (getattr(stop, limit) or math.inf) - getattr(counters, limit)


def unspent(stop: Stop, counters: Counters) -> Amount:
    return Amount(remaining(stop, counters, "steps"), remaining(stop, counters, "episodes"))


def fraction_done(stop: Stop, counters: Counters) -> float | None:
    """Return the progress towards the nearest limit, or None if the only limit is a score."""
    fractions = [getattr(counters, name) / limit for name, limit in stop.limits().items() if name != "score"]
    return min(1.0, max(fractions)) if fractions else None


def cap_budgets(
    jobs: Sequence[Training], stop: Stop, counters: Counters, batch_steps: int, batches: int
) -> list[Training]:
    """Shorten the jobs to `batches`, and so that together they pass a limit by less than one batch."""
    steps, episodes, _ = unspent(stop, counters)
    if not jobs or min(steps, episodes) <= 0:
        return []
    batch_episodes = batch_steps * (counters.episodes / counters.steps if counters.episodes else 1)
    # Each job may overshoot its share by up to a batch, so the last batches are played by one job alone.
    count = len(jobs) if steps > len(jobs) * batch_steps and episodes > len(jobs) * batch_episodes else 1
    share = Amount(
        (steps - (count - 1) * batch_steps) / count, (episodes - (count - 1) * batch_episodes) / count, batches
    )
    return [dataclasses.replace(job, budget=job.budget.within(share)) for job in jobs[:count]]
