"""Counterfactual regret minimisation, which solves a game with a table for each agent, and plays no episodes.

The strategy is the average over the iterations. `games/cfr.py` has the variants that sweep the whole tree, and
`tabular/mccfr.py` has the one that samples.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

from sparring import options
from sparring.errors import ConfigError
from sparring.methods.contract import Method, MethodContext, Metric, Sides
from sparring.methods.jobs import Job, JobOutcome, Solving
from sparring.options import option
from sparring.policies.lineups import Lineups
from sparring.tabular.cfr import CFRSolver
from sparring.tabular.game import Solver
from sparring.tabular.mccfr import MCCFRSolver

#: A round adds this share to the iterations so far, so that a curve of NashConv has evenly spaced points in log scale.
GROWTH = 0.15
#: It takes at most about this many seconds.
ROUND_SECONDS = 5
DEFAULT_ITERATIONS, DEFAULT_SAMPLED_ITERATIONS = 2000, 100_000


class CFR(Method):
    """Solve the game by minimising regret at every information set. An iteration updates each agent once."""

    class Options(options.Options):
        variant: Literal["cfr+", "dcfr", "pcfr+", "mccfr"] = option(
            "dcfr", "CFR+, discounted CFR, predictive CFR+, or Monte Carlo CFR, which needs no tree.", fixed=True
        )
        sampling: Literal["external", "outcome"] = option(
            "external",
            "For mccfr: try all of the updated player's actions, or one. Long games need outcome.",
            fixed=True,
        )
        unvisited: Literal["error", "uniform"] = option(
            "error", "For mccfr without a tree: what its table does at an information set that it never met."
        )

    default_stop = {"iterations": DEFAULT_ITERATIONS}  # noqa: RUF012
    learner = "cfr"

    @classmethod
    def fit(cls, options: Options, sides: Sides) -> Options:
        if options.variant == "mccfr" and len(sides.learning) < len(sides.teams):
            raise ConfigError("method.variant=mccfr solves for every team, so none can be fixed. Use another variant.")
        return options

    @classmethod
    def needs_tree(cls, options: Options) -> bool:
        return options.variant != "mccfr"

    @classmethod
    def stop_for(cls, options: Options) -> dict[str, float]:
        return {"iterations": DEFAULT_ITERATIONS if cls.needs_tree(options) else DEFAULT_SAMPLED_ITERATIONS}

    def __init__(self, options: Options, context: MethodContext) -> None:
        super().__init__(options, context)
        self._solver: Solver
        if options.variant == "mccfr":
            seed = int(context.dice("mccfr").integers(2**63))
            self._solver = MCCFRSolver(context.game, seed, options.sampling, options.unvisited == "uniform")
        else:
            self._solver = CFRSolver(context.game, context.fixed, options.variant)

    def start(self) -> None:
        for team in self.context.sides.learning:
            self.context.roster.enlist(team, team)

    def plan(self, iterations_left: float) -> Sequence[Job]:
        iterations = min(math.ceil(GROWTH * self.iteration + 1), ROUND_SECONDS * self._solver.pace, iterations_left)
        return [Solving(self._solver, int(iterations))]

    def commit(self, outcomes: Sequence[JobOutcome]) -> Sequence[Metric]:
        self.iteration += int(sum(outcome.done.batches for outcome in outcomes))
        return []

    def lineups(self) -> Lineups:
        return Lineups.independent(self.context.fixed.get(team, {team: 1.0}) for team in self.context.sides.teams)

    def notes(self) -> list[str]:
        """CFR is proved to reach an equilibrium only between two players whose returns have a constant sum."""
        sides, tree = self.context.sides, self.context.game.tree
        learning = [team for team in self.context.game.teams if team.name in sides.learning]
        agents = sum(len(team.agents) for team in learning)
        is_constant_sum = tree.is_constant_sum if tree else sides.constant_sum
        if agents == 1 or (sides.agents == len(learning) == 2 and is_constant_sum):
            return []
        if agents > len(learning):
            reason = "Partners each minimise their own regret, and cannot agree on a plan in secret"
        else:
            reason = (
                f"There are {sides.agents} players"
                if sides.agents > 2
                else "The returns are not known to have a constant sum"
            )
        return [
            f"{reason}, so CFR is not guaranteed to reach a Nash equilibrium, and an equilibrium would not guarantee "
            "any return against other opponents. Each player's average regret does go to 0, and any NashConv that is "
            "shown is exact."
        ]

    def state(self) -> dict[str, Any]:
        return super().state() | {"solver": self._solver.state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._solver.restore(state["solver"])
