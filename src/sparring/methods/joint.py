"""All teams learn together in one rollout: ordinary single- and multi-agent reinforcement learning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sparring import options
from sparring.methods.contract import Method, Metric, Sides
from sparring.methods.jobs import Amount, Job, JobOutcome, Training
from sparring.policies.lineups import Lineups


class Joint(Method):
    """All teams learn together. An iteration is one batch."""

    class Options(options.Options):
        symmetric: bool = options.option(False, "Train one policy, which plays every side.", fixed=True)

    default_stop = {"steps": 1_000_000}  # noqa: RUF012

    @classmethod
    def fit(cls, options: Any, sides: Sides) -> Any:
        if getattr(options, "symmetric", False):
            sides.require_symmetry()
        return options

    @property
    def learners(self) -> Sequence[str]:
        return self.context.sides.learning[: 1 if getattr(self.options, "symmetric", False) else None]

    def start(self) -> None:
        for team in self.learners:
            self.context.roster.enlist(team, team)

    def plan(self, iterations_left: float) -> Sequence[Job]:
        return [Training("joint", self.learners, self.lineups(), Amount(batches=iterations_left))]

    def commit(self, outcomes: Sequence[JobOutcome]) -> Sequence[Metric]:
        self.iteration += int(sum(outcome.done.batches for outcome in outcomes))
        return []

    def lineups(self) -> Lineups:
        mixtures = {
            team: {team if team in self.learners else self.learners[0]: 1.0} for team in self.context.sides.teams
        }
        return Lineups.independent((mixtures | dict(self.context.fixed)).values())
