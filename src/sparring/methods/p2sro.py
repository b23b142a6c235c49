"""Pipeline PSRO (McAleer et al., 2020).

Each team has `streams` learners, in levels above its frozen members. Each trains against the solution of the game
among all that lie below it, frozen or not. When the lowest stops improving it is frozen, and a new level opens on top.

Departures from the paper: the levels are solved again between periods, and not while they train; and where there are
several populations, their lowest levels are frozen together, once each has stopped improving.
"""

from __future__ import annotations

from typing import Any

from sparring.methods.contract import MethodContext, Metric, Sides
from sparring.methods.jobs import Amount, EpisodeSum
from sparring.methods.meta_game import SolverOptions
from sparring.methods.meta_solvers import fit_solver
from sparring.methods.psro import PSROBase
from sparring.methods.responding import GrowthOptions
from sparring.methods.sided import Budget
from sparring.options import option
from sparring.policies.lineups import Lineups

DEFAULT_PERIOD_BATCHES = 8


class P2SRO(PSROBase):
    """Train a pipeline of responses, each against those below it. An iteration ends when the lowest is frozen."""

    class Options(GrowthOptions, SolverOptions):
        streams: int = option(3, "How many learners each team trains at once.", ge=1, le=1024, fixed=True)
        period: Budget = option(Budget(), "Each learner's training between solutions; by default 8 batches.")
        threshold: float = option(0.01, "The lowest level is frozen once a period adds no more return than this.", ge=0)
        patience: int = option(8, "The most periods that a learner spends at the lowest level.", ge=1)

    @classmethod
    def fit(cls, options: Options, sides: Sides) -> Options:
        period = options.period.or_default(sides, DEFAULT_PERIOD_BATCHES)
        options = super().fit(options, sides)
        return options.model_copy(update={"solver": fit_solver(options.solver, sides), "period": period})

    @classmethod
    def learners_for_each_team(cls, options: Options) -> int:
        return options.streams

    def __init__(self, options: Options, context: MethodContext) -> None:
        super().__init__(options, context)
        #: The learners of each level, the lowest first: one for each population.
        self.levels = [[f"{name}/{stream}" for name in self.populations] for stream in range(options.streams)]
        #: The line-ups that each level above the lowest responds to.
        self.targets: list[Lineups] = []
        #: `[period, population]`: the mean returns of the lowest level's learners since they became the lowest.
        self.lowest_returns: list[list[float | None]] = []

    def start(self) -> None:
        for index, population in enumerate(self.populations):
            for level in self.levels:
                self.context.roster.enlist(level[index], population)
            self.add(population, self.initial_members(population))
        self._add_live_members()

    def budgets(self) -> dict[str, Amount]:
        return {learner: self.options.period.amount() for level in self.levels for learner in level}

    def budget_of(self, learner: str, run_steps: float) -> Amount:
        # A learner spends at least two periods at each level.
        return self.options.period.amount(2 * self.options.streams)

    def opponents(self, learner: str) -> Lineups:
        level = next(index for index, learners in enumerate(self.levels) if learner in learners)
        return self.targets[level - 1] if level else self.lineups()

    def end_period(self) -> list[Metric]:
        lowest, metrics = self.levels[0], []
        self.lowest_returns.append([self.period.returns.get(learner, EpisodeSum()).mean for learner in lowest])
        all_stalled = all(map(self._has_stalled, zip(*self.lowest_returns, strict=True)))
        if all_stalled or len(self.lowest_returns) >= self.options.patience:
            for learner, highest in zip(lowest, self.levels[-1], strict=True):
                self.add_response(learner)
                self.start_response(learner, previous=highest)
            metrics.append(Metric("periods_as_lowest", len(self.lowest_returns)))
            self.levels, self.lowest_returns = [*self.levels[1:], lowest], []
        self._add_live_members()
        return metrics

    def solve(self) -> list[Metric]:
        self.targets = []
        for levels_below in range(1, len(self.levels)):
            solution = self.meta_game.solution(self.options.solver, self.meta_game.table(levels_below))
            self.targets.append(Lineups.independent(self.meta_game.mixtures(solution)))
        if self.meta_game.solved_members() == self.meta_game.members:
            # Nothing was frozen. The lowest level keeps its opponents, so that its returns can be compared.
            self.meta_game.remove_live_members()
            return []
        return super().solve()

    def _has_stalled(self, returns: tuple[float | None, ...]) -> bool:
        known = [mean for mean in returns if mean is not None]
        return any(known[k] <= max(known[:k]) + self.options.threshold for k in range(1, len(known)))

    def _add_live_members(self) -> None:
        # Nobody trains against the highest level, so it needs no payoffs.
        for index, population in enumerate(self.populations):
            self.meta_game.add(population, [level[index] for level in self.levels[:-1]], live=True)

    def state(self) -> dict[str, Any]:
        targets = [target.serialize() for target in self.targets]
        return super().state() | {"levels": self.levels, "targets": targets, "history": self.lowest_returns}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.levels, self.lowest_returns = state["levels"], state["history"]
        self.targets = [Lineups.deserialize(target) for target in state["targets"]]
