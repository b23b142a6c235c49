"""Neural fictitious self-play (Heinrich and Silver, 2016).

Each team has a best response, which the run's learner trains, and an average policy, which learns by supervision from a
reservoir buffer of the response's decisions (`learners/average.py`). An opponent plays its team's response with
probability `anticipation`, and otherwise its average policy.

There are two departures from the paper, which uses only Q-learners. In every episode at least one side is a response,
because on-policy learners cannot learn from the average policy's games. And a response that samples its actions has its
outputs scaled down after each period, because a policy that has become deterministic cannot follow a moving opponent.
"""

from __future__ import annotations

from collections.abc import Sequence

from sparring.methods.contract import Metric
from sparring.methods.jobs import Amount, Job, Training
from sparring.methods.sided import PeriodOptions, Sided
from sparring.options import option
from sparring.policies.lineups import Lineups

LANE = "nfsp"


class NFSP(Sided):
    """Learn a best response, and a network that imitates its average. An iteration is one period."""

    class Options(PeriodOptions):
        anticipation: float = option(0.1, "The probability that an opponent plays its best response.", ge=0, le=1)
        warm_start: float = option(0.1, "A response's outputs are scaled by this after each period.", ge=0, le=1)
        reservoir: int = option(200_000, "How many decisions the reservoir buffer holds.", ge=1, fixed=True)
        average_lr: float = option(1e-3, "The learning rate of the average policy.", rate=True, gt=0)
        average_updates: int = option(4, "Updates of the average policy for each batch.", ge=1)
        average_batch_size: int = option(512, "Decisions in each update of the average policy.", ge=1, le=2**20)

    def start(self) -> None:
        for population in self.populations:
            self.context.roster.enlist(population, population)
            self.context.roster.enlist_average_learner(_average(population), population)
        self.retune(self.options)

    def retune(self, options: Options) -> None:
        super().retune(options)
        tuning = {name: options.serialize()[f"average_{name}"] for name in ("lr", "updates", "batch_size")}
        for population in self.populations:
            self.context.roster.retune(_average(population), tuning | {"reservoir": options.reservoir})

    def plan(self, iterations_left: float) -> Sequence[Job]:
        share, averages = self.options.anticipation, [_average(population) for population in self.populations]
        others = self.drawing({name: {name: share, _average(name): 1 - share} for name in self.populations})
        lineups = Lineups.blend([self.facing(response, others) for response in self.populations])
        learners = [*self.populations, *averages]
        return [Training(LANE, learners, lineups, self.remaining_budgets()[LANE], team_reward=True)]

    def budgets(self) -> dict[str, Amount]:
        return {LANE: self.options.period.amount()}

    def budget_of(self, learner: str, run_steps: float) -> Amount:
        return Amount(run_steps).within(self.options.period.amount() if self._is_restarted(learner) else Amount())

    def end_period(self) -> list[Metric]:
        self.iteration += 1
        for response in filter(self._is_restarted, self.populations):
            self.context.roster.warm_start(response, response, self.options.warm_start)
        return []

    def _is_restarted(self, learner: str) -> bool:
        is_sampling_response = learner in self.populations and not self.context.roster.policies[learner].greedy
        return is_sampling_response and self.options.warm_start < 1

    def lineups(self) -> Lineups:
        return self.drawing({population: {_average(population): 1.0} for population in self.populations})


def _average(population: str) -> str:
    return f"{population}/average"
