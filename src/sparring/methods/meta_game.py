"""The meta-game between populations: each team's members, their payoff table, and its solution."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparring.errors import Error
from sparring.games.tables import Floats, by_member, nash_gap, symmetrize
from sparring.methods.contract import MethodContext, Metric
from sparring.methods.jobs import Evaluation, JobOutcome
from sparring.methods.meta_solvers import SOLVER_HELP, has_constant_sum, require_solvable, solve_table
from sparring.options import Options, option
from sparring.policies.lineups import Lineups, Mixture, evenly
from sparring.population.payoffs import PayoffTable

#: The most payoffs that a table may hold. It has one for each team in each cell.
MAX_PAYOFFS = 50_000_000


class TableOptions(Options):
    games: int = option(100, "Episodes for each cell of the payoff table, where it is simulated.", ge=1)


class SolverOptions(TableOptions):
    solver: Any = option("auto", SOLVER_HELP)


def require_table_fits(sizes: Sequence[int], error: type[Error] = Error, max_cells: float = math.inf) -> None:
    if (cells := math.prod(sizes)) * len(sizes) > MAX_PAYOFFS or cells > max_cells:
        raise error(
            f"the payoff table of {len(sizes)} teams with up to {max(sizes)} members each has {cells:,} cells, which "
            "is too many to fill. Use fewer teams, method.add=greedy, or longer responses and fewer iterations; or a "
            "method that keeps no table, such as fsp or self_play."
        )


class MetaGame:
    """A method calls `add`, plans the `missing_payoffs` until `add_result` returns True, and then calls `solve`."""

    def __init__(self, context: MethodContext, symmetric: bool) -> None:
        self._teams, self._fixed, self._ledger = context.sides.teams, context.fixed, context.ledger
        self._symmetric = symmetric
        self._declared_constant_sum = bool(context.sides.constant_sum) and not self._fixed
        self._table = PayoffTable(context.ledger, len(self._teams))
        #: The indices of the teams that learn.
        self.learning_teams = [index for index, team in enumerate(self._teams) if team not in self._fixed]
        #: For each team, its members, oldest first.
        self.members: list[list[str]] = [list(self._fixed.get(team, ())) for team in self._teams]
        #: For each team, the last solution's weights of the members that the table held then.
        self.weights: list[Floats] = [np.zeros(0) for _ in self._teams]
        #: For each team, learners that follow its members in the table until it is next solved. P2SRO adds them.
        self.live_members: list[list[str]] = [[] for _ in self._teams]
        #: The ledger's length when the live members were added. Their earlier matches were played with older weights.
        self._live_since = 0
        #: The names of the evaluations that have been committed since the table was last solved.
        self._evaluated: list[str] = []
        #: How many members have left the table.
        self._dropped = 0

    def add(self, team: str, names: Sequence[str], live: bool = False) -> None:
        for name, members in zip(self._teams, self.live_members if live else self.members, strict=True):
            if self._symmetric or name == team:
                members.extend(names)
        if live:
            self._live_since = len(self._ledger)

    def keep_only(self, size: int) -> None:
        """Drop members from a solved table, down to `size` for each team, but none that is in a mixture or is newest.

        The first to go is the one whose payoffs are closest to those of another, so that the rest are diverse.
        """
        table = self.table()
        for index, team in enumerate(self.learning_teams):
            axis = 0 if self._symmetric else index
            members, weights, payoffs = self.members[team], self.weights[team], by_member(table[axis], axis)
            distances = np.square(payoffs[:, None] - payoffs).sum(axis=2) + np.diag(np.full(len(payoffs), np.inf))
            is_kept = np.ones(len(members), bool)
            while is_kept.sum() > size and len(unused := np.flatnonzero((is_kept & (weights == 0))[:-1])):
                is_kept[unused[distances[unused][:, is_kept].min(axis=1).argmin()]] = False
            self.members[team], self.weights[team] = list(itertools.compress(members, is_kept)), weights[is_kept]
            self._dropped += len(members) - int(is_kept.sum())
        self._table = PayoffTable(self._ledger, len(self._teams))

    def missing_payoffs(self, games: int) -> list[Evaluation]:
        """Return jobs that cover each new cell once. A cell goes to the first team whose member in it is new."""
        solved, everyone, jobs = self.solved_members(), self._with_live_members(), []
        suffix = f"/{self._live_since}" if any(self.live_members) else ""
        for team, members in enumerate(everyone):
            block = [*solved[:team], members[len(solved[team]) :], *everyone[team + 1 :]]
            name = f"payoffs/{team}/{len(members) + self._dropped}{suffix}"
            if all(block) and name not in self._evaluated:
                jobs.append(Evaluation(name, block, games))
        return jobs

    def add_result(self, outcomes: Sequence[JobOutcome]) -> bool:
        """Record the finished evaluations, and return whether they have completed the table."""
        self._evaluated += [outcome.job.name for outcome in outcomes if isinstance(outcome.job, Evaluation)]
        return bool(self._evaluated) and not self.missing_payoffs(1)

    def table(self, live_count: int = 0) -> Floats:
        """Return the payoffs `[team, *members]` of the learning teams, with that many live members of each.

        Fixed teams are averaged out by their mixtures. Every cell must have been filled.
        """
        if live_count:
            live_members = [names[:live_count] for names in self.live_members]
            table = self._table.with_live_members(self.members, live_members, self._live_since)
        else:
            table = self._table.values(self.members)
        for index, team in reversed(list(enumerate(self._teams))):
            if team in self._fixed:
                table = np.tensordot(table, list(self._fixed[team].values()), axes=(index + 1, 0))
        if self._fixed:
            table = table[self.learning_teams]
        return symmetrize(table) if self._symmetric else table

    def solve(self, solver: Any) -> list[Metric]:
        table = self.table()
        solution = self.solution(solver, table)
        return self.set_solution(solution, nash_gap(table, solution))

    def solution(self, solver: Any, table: Floats) -> list[Floats]:
        """Return a probability vector for each learning team, and change nothing."""
        return self.shared(solve_table(solver, table, self.last_solution(), self._declared_constant_sum))

    def last_solution(self) -> list[Floats]:
        return [self.weights[index] for index in self.learning_teams]

    def shared(self, solution: list[Floats]) -> list[Floats]:
        """Give every side of a symmetric game the first one's mixture."""
        return [solution[0]] * len(self.learning_teams) if self._symmetric else solution

    def solves_for_nash(self, solver: Any, table: Floats) -> bool:
        return solver in ("auto", "nash") and has_constant_sum(table, self._declared_constant_sum)

    def set_solution(self, solution: Sequence[Floats], gap: float) -> list[Metric]:
        self.weights = self._with_fixed_teams(solution)
        self.remove_live_members()
        metrics = [Metric("meta_gap", gap)]
        for team, members, mixture in zip(self._teams, self.members, self.mixtures(), strict=True):
            metrics += [Metric("members", len(members), team), Metric("support", len(mixture), team)]
        return metrics

    def mixtures(self, solution: Sequence[Floats] | None = None) -> list[Mixture]:
        """Return each team's mixture under `solution`, or under the last one. Before the first, they are uniform."""
        all_weights = self.weights if solution is None else self._with_fixed_teams(solution)
        mixtures = []
        for team, members, weights in zip(self._teams, self._with_live_members(), all_weights, strict=True):
            support = {members[index]: float(weights[index]) for index in np.flatnonzero(weights)}
            mixtures.append(self._fixed.get(team) or support or evenly(members))
        return mixtures

    def correlated_lineups(self, joint: Floats) -> Lineups:
        """Turn a distribution over the cells of `table`, `[*members]`, into line-ups of all teams."""
        lineups = Lineups.joint([self.members[index] for index in self.learning_teams], joint)
        fixed = [([self._teams.index(team)], Lineups.independent([mixture])) for team, mixture in self._fixed.items()]
        return Lineups.product([(self.learning_teams, lineups), *fixed])

    def solved_members(self) -> list[list[str]]:
        """Return each team's members as of the last solution."""
        return [members[: len(weights)] for members, weights in zip(self.members, self.weights, strict=True)]

    def has_grown(self) -> bool:
        """Whether the table has been solved before, and has gained members since."""
        solved = self.solved_members()
        return all(solved) and solved != self.members

    def remove_live_members(self) -> None:
        self._evaluated, self.live_members = [], [[] for _ in self._teams]

    def require_room(self, solver: Any = None, max_cells: float = math.inf) -> None:
        """Refuse a table that has grown too large to fill, or to solve."""
        sizes = [len(members) for members in self._with_live_members()]
        learning_sizes = [sizes[index] for index in self.learning_teams]
        require_table_fits(sizes)
        require_table_fits(learning_sizes, max_cells=max_cells)
        require_solvable(solver, learning_sizes)

    def state(self) -> dict[str, Any]:
        progress = {"guests": self.live_members, "since": self._live_since, "evaluated": self._evaluated}
        return {"members": self.members, "weights": self.weights, "dropped": self._dropped, **progress}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.members, self.weights, self.live_members = state["members"], state["weights"], state["guests"]
        self._live_since, self._evaluated, self._dropped = state["since"], state["evaluated"], state.get("dropped", 0)

    def _with_live_members(self) -> list[list[str]]:
        return [members + live for members, live in zip(self.members, self.live_members, strict=True)]

    def _with_fixed_teams(self, solution: Sequence[Floats]) -> list[Floats]:
        learning, fixed = iter(solution), self._fixed
        return [np.array(list(fixed[team].values())) if team in fixed else next(learning) for team in self._teams]
