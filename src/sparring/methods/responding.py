"""Growing populations by best responses, which fictitious self-play and the variants of PSRO share.

Two options depart from the papers. With `warm_start`, a response starts from the last one with its output layer scaled
down, which keeps the learned features and makes the policy nearly uniform again. With `add`, a response may join the
population as it was trained, made greedy, or in both forms.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

from sparring.methods.contract import Metric, Sides
from sparring.methods.jobs import Amount, Job, Training
from sparring.methods.sided import DEFAULT_BATCHES, Budget, InitialOptions, Sided
from sparring.options import option
from sparring.policies.lineups import Lineups


class GrowthOptions(InitialOptions):
    warm_start: float | None = option(
        0.1, "A response starts from the last one with its outputs scaled by this; null starts untrained.", ge=0, le=1
    )
    add: Literal["both", "trained", "greedy"] = option("both", "The form in which a response joins the population.")


class ResponseOptions(GrowthOptions):
    response: Budget = option(
        Budget(), "Each response's budget: {episodes: N} or {steps: N}. By default it follows stop."
    )


def square_root_batches(sides: Sides, run_steps: float, symmetric: bool, iterations: float) -> int:
    """A response's length, if it and the number of responses both grow as the square root of the run's budget.

    A run that has room for `iterations` responses of the usual length gets that length.
    """
    populations = 1 if symmetric else len(sides.learning)
    usual_steps = iterations * populations * DEFAULT_BATCHES * sides.batch_steps
    return math.ceil(DEFAULT_BATCHES * math.sqrt(run_steps / usual_steps))


class Responding(Sided):
    """The base class of methods that train a best response for each population, and then add it to that population.

    Each population has one learner, and one lane, which is the set of environments that it trains in. Both are named
    after it. A subclass writes `add` and `lineups`, and extends `end_period` to advance `iteration`.
    """

    class Options(ResponseOptions):
        pass

    trains_responses = True

    @classmethod
    def fit(cls, options: Any, sides: Sides) -> Any:
        fitted = super().fit(options, sides)
        if getattr(options, "response", None) != Budget() or (steps := sides.budget_steps) is None:
            return fitted
        batches = cls._response_batches(sides, steps, options.symmetric) if math.isfinite(steps) else DEFAULT_BATCHES
        return fitted.model_copy(update={"response": Budget().or_default(sides, batches)})

    @classmethod
    def _response_batches(cls, sides: Sides, run_steps: float, symmetric: bool) -> int:
        return square_root_batches(sides, run_steps, symmetric, Sided.default_stop["iterations"])

    @abstractmethod
    def add(self, population: str, members: Sequence[str]) -> None:
        """Record that these snapshots have joined a population. They are its initial members, or a new response."""

    def opponents(self, learner: str) -> Lineups:
        """Return the line-ups that a learner responds to. By default they are the run's current strategy."""
        return self.lineups()

    def budgets(self) -> dict[str, Amount]:
        """Give each population's lane the budget of one response."""
        return dict.fromkeys(self.populations, self.options.response.or_default(self.context.sides).amount())

    def budget_of(self, learner: str, run_steps: float) -> Amount:
        """A learner's schedules begin again with each response."""
        return self.budgets()[learner]

    def start(self) -> None:
        """Give each population its learner and its initial members."""
        for population in self.populations:
            self.context.roster.enlist(population, population)
            self.add(population, self.initial_members(population))

    def plan(self, iterations_left: float) -> Sequence[Job]:
        """Train each learner against its `opponents`, for what is left of its budget."""
        return [
            Training(learner, [learner], self.facing(learner, self.opponents(learner)), budget, team_reward=True)
            for learner, budget in self.remaining_budgets().items()
        ]

    def end_period(self) -> list[Metric]:
        """Add each trained response to its population, and start the next response."""
        for learner in self.populations:
            self.add_response(learner)
            self.start_response(learner, previous=learner)
        return []

    def add_response(self, learner: str) -> None:
        """Freeze a learner into its population, in the forms that the option `add` names."""
        roster = self.context.roster
        # The two forms of a Q-learner's policy are the same, since it is already greedy.
        form = "trained" if roster.policies[learner].greedy else self.options.add
        greedy_flags = {"both": (False, True), "trained": (False,), "greedy": (True,)}[form]
        self.add(roster.teams[learner], [roster.freeze(learner, self.iteration + 1, greedy) for greedy in greedy_flags])

    def start_response(self, learner: str, previous: str) -> None:
        """Restart a learner from the scaled weights of the learner `previous`, or untrained without `warm_start`."""
        roster = self.context.roster
        if self.options.warm_start is None:
            roster.reset(learner)
        else:
            roster.warm_start(learner, previous, self.options.warm_start)
