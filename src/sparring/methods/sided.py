"""What the methods with opponents share: their populations, and the periods of training between decisions."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import pydantic

from sparring.errors import ConfigError, unknown
from sparring.methods.contract import Method, MethodContext, Metric, Sides
from sparring.methods.jobs import NOTHING, Amount, EpisodeSum, JobOutcome, Training, accumulate
from sparring.options import Options, option
from sparring.policies.lineups import Lineups, Mixture

DEFAULT_BATCHES = 32


class Budget(Options):
    """A length of training, which ends at the first limit reached. A bare number counts episodes."""

    episodes: int | None = option(None, "Training episodes.", ge=1)
    steps: int | None = option(None, "Training steps.", ge=1)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _episodes_by_default(cls, value: Any) -> Any:
        return {"episodes": value} if type(value) in (int, float) else value

    def or_default(self, sides: Sides, batches: int = DEFAULT_BATCHES) -> Budget:
        """Return this budget, or the steps of that many batches if it has no limit."""
        return self if self.episodes or self.steps else Budget(steps=batches * sides.batch_steps)

    def amount(self, share: float = 1.0) -> Amount:
        return Amount((self.steps or math.inf) * share, (self.episodes or math.inf) * share)


class Period:
    """What has been trained since the method last made a decision."""

    def __init__(self, state: Mapping[str, Any] | None = None) -> None:
        self._done = {lane: Amount(*done) for lane, done in state["done"]} if state else {}
        #: The sums of `JobOutcome.returns` and `JobOutcome.scores`, by learner.
        self.returns = {name: EpisodeSum(*total) for name, total in state["returns"]} if state else {}
        self.scores = {name: EpisodeSum(*total) for name, total in state["scores"]} if state else {}

    @property
    def batches(self) -> int:
        return int(sum(done.batches for done in self._done.values()))

    @property
    def episodes(self) -> int:
        return int(sum(done.episodes for done in self._done.values()))

    def add_result(self, outcomes: Sequence[JobOutcome]) -> None:
        for job, done, returns, scores in outcomes:
            if isinstance(job, Training):
                self._done[job.lane] = self._done.get(job.lane, NOTHING).plus(done)
            accumulate(self.returns, returns)
            accumulate(self.scores, scores)

    def unspent(self, budgets: Mapping[str, Amount]) -> dict[str, Amount]:
        remaining = {lane: budget.minus(self._done.get(lane, NOTHING)) for lane, budget in budgets.items()}
        return {lane: budget for lane, budget in remaining.items() if not budget.spent}

    def state(self) -> dict[str, Any]:
        return {
            "done": list(self._done.items()),
            "returns": list(self.returns.items()),
            "scores": list(self.scores.items()),
        }


class SymmetryOptions(Options):
    symmetric: bool = option(False, "Keep one population, whose members play every side.", fixed=True)


class InitialOptions(SymmetryOptions):
    initial: Any = option(("random",), "The first members: a list of strategies, or {team: strategies}.", fixed=True)


class PeriodOptions(SymmetryOptions):
    period: Budget = option(Budget(), "The length of an iteration: {episodes: N} or {steps: N}; by default 32 batches.")


class ArchiveOptions(PeriodOptions, InitialOptions):
    opponents: int = option(32, "The most snapshots that one job draws from a mixture. Fewer is faster.", ge=1)


class Sided(Method):
    """The base class of methods that keep populations, and that train for a period between their decisions.

    Each learning team has a population, which is named after it. With `symmetric` there is only the first team's, and
    it plays every side. A subclass writes `start`, `plan`, `budgets`, `end_period` and `lineups`.
    """

    class Options(PeriodOptions, InitialOptions):
        pass

    default_stop = {"iterations": 30}  # noqa: RUF012
    #: Whether a game with one team is refused.
    needs_opponents: ClassVar[bool] = True
    needs_whole_rounds = True

    @classmethod
    def fit(cls, options: Any, sides: Sides) -> Any:
        """Check `symmetric` and `initial` against the game, and give each empty budget its default."""
        if cls.needs_opponents:
            sides.require_opponents()
        if options.symmetric:
            sides.require_symmetry()
        if isinstance(getattr(options, "initial", None), dict):
            for team in options.initial:
                if options.symmetric and team != sides.teams[0]:
                    raise ConfigError("with method.symmetric there is one population, so 'method.initial' is a list.")
                if team not in sides.learning:
                    raise unknown("learning team in method.initial:", team, sides.learning)
        budgets = {name: value.or_default(sides) for name, value in options if isinstance(value, Budget)}
        return options.model_copy(update=budgets)

    def __init__(self, options: Any, context: MethodContext) -> None:
        super().__init__(options, context)
        teams = context.sides.teams
        #: The names of the populations.
        self.populations = context.sides.learning[:1] if options.symmetric else context.sides.learning
        #: For each side, the population that plays it, or the name of the fixed team.
        self.side_populations = [teams[0]] * len(teams) if options.symmetric else list(teams)
        #: What has been trained in this period, with each learner's `returns` and `scores`.
        self.period = Period()

    @abstractmethod
    def budgets(self) -> dict[str, Amount]:
        """Return how much each lane trains in one period, such as `{"main": self.options.period.amount()}`."""

    @abstractmethod
    def end_period(self) -> list[Metric]:
        """Make the method's decisions and return metrics. It is called once every lane has spent its budget."""

    def remaining_budgets(self) -> dict[str, Amount]:
        """Return what is left of this period's budget, for each lane that has some left."""
        budgets = self.budgets()
        # If the user has lowered the budgets below what is done, one more batch is trained to end the period.
        return self.period.unspent(budgets) or {next(iter(budgets)): Amount(batches=1)}

    def commit(self, outcomes: Sequence[JobOutcome]) -> Sequence[Metric]:
        """Add the outcomes to the period. If that completes it, call `end_period` and begin the next."""
        self.period.add_result(outcomes)
        if self.period.unspent(self.budgets()):
            return []
        metrics, self.period = self.end_period(), Period()
        return metrics

    def initial_members(self, population: str) -> list[str]:
        """Add the members that `initial` gives a population to the snapshots, and return their names."""
        initial = self.options.initial
        named = initial.get(population, "random") if isinstance(initial, dict) else initial
        if not (strategies := named if isinstance(named, list | tuple) else [named]):
            raise ConfigError(f"'method.initial' leaves team '{population}' with no member. Name one, such as random.")
        return [member for strategy in strategies for member in self.context.admit(strategy, population)]

    def rivals(self, population: str) -> Sequence[str]:
        """Return the populations that this one plays against."""
        return [other for other in self.populations if other != population or self.options.symmetric]

    def drawing(self, mixtures: Mapping[str, Mixture]) -> Lineups:
        """Return the line-ups in which each side draws from its population's mixture. A fixed team keeps its policy."""
        fixed = self.context.fixed
        return Lineups.independent(fixed.get(name) or mixtures.get(name, {}) for name in self.side_populations)

    def facing(self, learner: str, others: Lineups) -> Lineups:
        """Return the line-ups in which a learner plays one of its population's sides, and `others` play the rest."""
        population = self.context.roster.teams[learner]
        sides = [side for side, name in enumerate(self.side_populations) if name == population]
        return Lineups.blend([others.with_team(side, {learner: 1.0}) for side in sides])

    def state(self) -> dict[str, Any]:
        return super().state() | {"period": self.period.state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.period = Period(state["period"])
