"""Growing populations by best responses, which fictitious self-play and the variants of PSRO share.

Two options depart from the papers. With `warm_start`, a response starts from the last one with its output layer scaled
down, which keeps the learned features and makes the policy nearly uniform again. With `add`, a response may join the
population as it was trained, made greedy, or in both forms.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal

from sparring.methods.contract import Metric
from sparring.methods.jobs import Amount, Job, Training
from sparring.methods.sided import Budget, InitialOptions, Sided
from sparring.options import option
from sparring.policies.lineups import Lineups


class GrowthOptions(InitialOptions):
    warm_start: float | None = option(
        0.1, "A response starts from the last one with its outputs scaled by this; null starts untrained.", ge=0, le=1
    )
    add: Literal["both", "trained", "greedy"] = option("both", "The form in which a response joins the population.")


class ResponseOptions(GrowthOptions):
    response: Budget = option(Budget(), "Each response's budget: {episodes: N} or {steps: N}; by default 32 batches.")


class Responding(Sided):
    """The base class of methods that train a best response for each population, and then add it to that population.

    Each population has one learner, and one lane, which is the set of environments that it trains in. Both are named
    after it. A subclass writes `add` and `lineups`, and extends `end_period` to advance `iteration`.
    """

    class Options(ResponseOptions):
        pass

    trains_responses = True

    @abstractmethod
    def add(self, population: str, members: Sequence[str]) -> None:
        """Record that these snapshots have joined a population. They are its initial members, or a new response."""

    def opponents(self, learner: str) -> Lineups:
        """Return the line-ups that a learner responds to. By default they are the run's current strategy."""
        return self.lineups()

    def budgets(self) -> dict[str, Amount]:
        """Give each population's lane the budget of one response."""
        return dict.fromkeys(self.populations, self.options.response.amount())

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
