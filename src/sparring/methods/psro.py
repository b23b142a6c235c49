"""Policy-space response oracles (Lanctot et al., 2017).

Each team has a population, and a mixture over it that the paper calls its meta-strategy. One iteration has three steps:

1. For each team, train an approximate best response to the other teams' mixtures, and add it to the population.
2. Fill the new cells of the payoff table.
3. Solve the table for the next mixtures.

A run begins at step 2, with the initial members. `responding.py` has the training jobs of step 1, `meta_game.py` has
the table, and `meta_solvers.py` calls the solver. The base class in `sided.py` adds the initial members, builds the
line-ups from which each episode draws its opponents, and calls `Responding.end_period` once the budgets are spent.

Departures from the paper:

- Only the solver `prd` keeps a share of uniform play in the mixtures. Two teams with a constant sum use `nash`.
- In a large table `nash` is regularised, as `regularised_solver.py` describes (`temperature`).
- A response learns from its team's mean reward, and starts from the last response's features (`warm_start`).
- A response that samples its actions joins as two members, one as it is and one made greedy (`add`).
- With `symmetric`, all teams share one population, and the payoffs are averaged over the sides.

With the solver `rectified_nash` (Balduzzi et al., 2019), a response starts from a member of the equilibrium, and trains
against those in it that this member beats or ties. One member is drawn for each iteration, where that paper trains all
of them. `warm_start` applies to that member, so only `warm_start=1` continues from it unchanged, as the paper does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparring.errors import ConfigError
from sparring.games.tables import Floats, nash_gap
from sparring.methods.contract import MethodContext, Metric, Sides
from sparring.methods.jobs import Job, JobOutcome
from sparring.methods.meta_game import MetaGame, SolverOptions, require_table_fits
from sparring.methods.meta_solvers import RECTIFIED, SOLVER_HELP, fit_solver
from sparring.methods.regularised_solver import MOST_FOR_MAXENT, HeldOutTest, regularised, temperature_of
from sparring.methods.responding import Responding, ResponseOptions, square_root_batches
from sparring.methods.sided import DEFAULT_BATCHES
from sparring.options import option
from sparring.policies.lineups import Lineups, Mixture, normalized

#: A table of exact payoffs between two teams costs little until it holds the responses of this many iterations.
CHEAP_ITERATIONS = 500
#: A response with fewer steps than this for each of the game's observations gains from being longer.
STEPS_PER_OBSERVATION = 6


class PSROBase(Responding):
    """The loop that PSRO, Pipeline PSRO and Joint PSRO share."""

    @classmethod
    def fit(cls, options: Any, sides: Sides) -> Any:
        options = super().fit(options, sides)
        members_after_one_iteration = 3 if options.add == "both" else 2
        require_table_fits([members_after_one_iteration] * len(sides.learning), ConfigError)
        return options

    def __init__(self, options: Any, context: MethodContext) -> None:
        super().__init__(options, context)
        self.meta_game = MetaGame(context, options.symmetric)

    def plan(self, iterations_left: float) -> Sequence[Job]:
        # Step 2. Training waits while the table has empty cells.
        if evaluations := self.meta_game.missing_payoffs(self.options.games):
            return evaluations
        # Step 1. Each learner trains against `opponents`, which are the solved mixtures.
        return super().plan(iterations_left)

    def commit(self, outcomes: Sequence[JobOutcome]) -> Sequence[Metric]:
        # Step 3, once the last empty cell has been filled.
        if self.meta_game.add_result(outcomes):
            if self.meta_game.has_grown():
                self.iteration += 1
            return self.solve()
        # The end of step 1. Responses that have spent their budgets are frozen, and passed to `add`.
        return super().commit(outcomes)

    def add(self, population: str, members: Sequence[str]) -> None:
        self.meta_game.add(population, members)

    def solve(self) -> list[Metric]:
        return self.meta_game.solve(self.options.solver)

    def lineups(self) -> Lineups:
        return Lineups.independent(self.meta_game.mixtures())

    def members(self) -> Sequence[Sequence[str]]:
        return self.meta_game.solved_members()

    def require_room(self) -> None:
        self.meta_game.require_room(self.options.solver)

    def state(self) -> dict[str, Any]:
        return super().state() | {"game": self.meta_game.state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.meta_game.restore(state["game"])


class PSRO(PSROBase):
    """Grow populations of best responses to their equilibrium. An iteration adds one response for each team."""

    class Options(ResponseOptions, SolverOptions):
        solver: Any = option("auto", f"{RECTIFIED}, {SOLVER_HELP}")
        temperature: float | None = option(
            None,
            "How much nash is regularised in a large table. By default 1, or 0 with a named solver or nothing hidden.",
            ge=0,
            le=100,
        )

    @classmethod
    def fit(cls, options: Options, sides: Sides) -> Options:
        options = super().fit(options, sides)
        solver, temperature = fit_solver(options.solver, sides, [RECTIFIED]), options.temperature
        if temperature is None:
            # Where nothing is hidden, a few members make up an exact equilibrium, and regularising delays finding them.
            temperature = float(str(options.solver).lower() == "auto" and not sides.perfect_information)
        return options.model_copy(update={"solver": solver, "temperature": temperature})

    @classmethod
    def _response_batches(cls, sides: Sides, run_steps: float, symmetric: bool) -> int:
        """In a small game, more members lower NashConv faster than longer responses do."""
        usual = super()._response_batches(sides, run_steps, symmetric)
        if sides.observations is None or len(sides.teams) > 2:
            return usual
        for_game = math.ceil(STEPS_PER_OBSERVATION * sides.observations / sides.batch_steps)
        for_table = square_root_batches(sides, run_steps, symmetric, CHEAP_ITERATIONS)
        return min(usual, max(DEFAULT_BATCHES, for_game, for_table))

    def __init__(self, options: Options, context: MethodContext) -> None:
        super().__init__(options, context)
        self._held_out = HeldOutTest()
        #: The mixtures that this iteration's responses train against, if they are regularised.
        self._targets: list[Floats] | None = None

    def opponents(self, learner: str) -> Lineups:
        if self.options.solver == RECTIFIED:
            _, opponents = self._rectified_matchup(learner)
            return self.drawing(dict.fromkeys(self.rivals(learner), opponents))
        return Lineups.independent(self.meta_game.mixtures(self._targets))

    def solve(self) -> list[Metric]:
        game, solver, table = self.meta_game, self.options.solver, self.meta_game.table()
        temperature = temperature_of(table, self.options.temperature) if game.solves_for_nash(solver, table) else 0
        overfits, self._targets = temperature and self._held_out.gain(table) > temperature, None
        if overfits or (temperature and self.iteration % 2):
            self._targets = game.shared(regularised(table, temperature, game.last_solution()))
        if temperature and max(table.shape) <= MOST_FOR_MAXENT:
            solver = "maxent_nash"
        solution = self._targets if overfits and self._targets else game.solution(solver, table)
        metrics = game.set_solution(solution, nash_gap(table, solution))
        if self.options.solver == RECTIFIED:
            for learner in self.populations:
                member, _ = self._rectified_matchup(learner)
                self.context.roster.restart_from(learner, member)
                self.start_response(learner, previous=learner)
        return metrics

    def state(self) -> dict[str, Any]:
        return super().state() | {"targets": self._targets}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._targets = state.get("targets")

    def _rectified_matchup(self, learner: str) -> tuple[str, Mixture]:
        """Draw the member of the equilibrium that the response starts from, and return it with its opponents."""
        side = self.populations.index(learner)
        team, rival = self.meta_game.learning_teams[side], self.meta_game.learning_teams[1 - side]
        weights, rival_weights = self.meta_game.weights[team], self.meta_game.weights[rival]
        payoffs = np.moveaxis(self.meta_game.table()[side], side, 0)  # [member, rival member]
        rng = self.context.dice("rectified", learner, self.iteration)
        member = rng.choice(len(weights), p=weights / weights.sum())
        # The game need not be symmetric, so a tie is a payoff equal to the game's value, up to rounding.
        value = payoffs[member] @ rival_weights
        beats_or_ties = payoffs[member] >= value - 1e-6 * np.ptp(payoffs) - 1e-12
        opponents = dict(zip(self.meta_game.members[rival], (rival_weights * beats_or_ties).tolist(), strict=True))
        return self.meta_game.members[team][member], normalized(opponents)
