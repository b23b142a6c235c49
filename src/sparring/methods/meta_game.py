"""The game between populations: each team's members, their payoff table, and its solution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparring.errors import ConfigError, EnvError, Error, blame, known_name
from sparring.games import solvers
from sparring.games.tables import Floats, is_constant_sum, nash_gap, symmetrize
from sparring.methods.contract import Context, Sides
from sparring.methods.jobs import Evaluation
from sparring.policies.lineups import Mixture
from sparring.population.payoffs import Table
from sparring.references import Reference, is_reference

#: The most that a table may hold: its cells, times its teams.
MAX_PAYOFFS = 50_000_000
_NASH_NEEDS = "method.solver 'nash' needs two learning teams whose returns have a constant sum"


def require_table_fits(sizes: Sequence[int], error: type[Error] = Error) -> None:
    if (cells := math.prod(sizes)) * len(sizes) > MAX_PAYOFFS:
        raise error(
            f"the payoff table of {len(sizes)} teams with up to {max(sizes)} members each has {cells:,} cells, which "
            "is too many to fill. Use fewer teams, method.add=greedy, or longer responses and fewer iterations."
        )


def fit_solver(solver: Any, sides: Sides) -> Any:
    """The solver's recorded name. It stays `auto` where only the table can tell whether the sum is constant."""
    if is_reference(solver) and callable((reference := Reference.of(solver)).load()):
        return reference
    if is_reference(solver) or not isinstance(solver, str):
        raise ConfigError(f"'method.solver' is {solver!r}, but should be a solver's name or a function.")
    solver = known_name("solver", solver, ["auto", *solvers.SOLVERS])
    duel = len(sides.learning) == 2
    # A third team, even a fixed one, takes a share that the other two do not split.
    constant_sum = sides.constant_sum if len(sides.teams) == 2 else None
    if solver == "nash" and (not duel or constant_sum is False):
        problem = "this game's do not" if duel else f"this game has {len(sides.learning)}"
        raise ConfigError(f"{_NASH_NEEDS}, but {problem}. Use method.solver=prd.")
    if solver == "auto" and not (duel and constant_sum is None):
        return "nash" if duel and constant_sum else "prd"
    return solver


class MetaGame:
    def __init__(self, context: Context, symmetric: bool) -> None:
        self._teams, self._fixed = context.sides.teams, context.fixed
        self._symmetric = symmetric
        self._declared = bool(context.sides.constant_sum) and not self._fixed
        self._table = Table(context.ledger, len(self._teams))
        #: For each team, its members, oldest first.
        self.members: list[list[str]] = [list(self._fixed.get(team, ())) for team in self._teams]
        #: For each team, the weights of those members that the table held when it was last solved.
        self.weights: list[Floats] = [np.zeros(0) for _ in self._teams]

    def add(self, team: str, members: Sequence[str]) -> None:
        for name, own in zip(self._teams, self.members, strict=True):
            if self._symmetric or name == team:
                own.extend(members)

    def solved_members(self) -> list[list[str]]:
        return [own[: len(weights)] for own, weights in zip(self.members, self.weights, strict=True)]

    def missing(self, games: int) -> list[Evaluation]:
        """The cells that the table has gained, in blocks: those whose first new member is each team's."""
        require_table_fits([len(own) for own in self.members])
        old, jobs = self.solved_members(), []
        for team, own in enumerate(self.members):
            block = [*old[:team], own[len(old[team]) :], *self.members[team + 1 :]]
            if all(block):
                jobs.append(Evaluation(f"payoffs/{team}/{len(own)}", block, games))
        return jobs

    def mixtures(self) -> list[Mixture]:
        """The last solution. Before there is one, every member is as likely as the next."""
        return [
            self._fixed.get(team)
            or {own[member]: float(weights[member]) for member in np.flatnonzero(weights)}
            or dict.fromkeys(own, 1 / len(own))
            for team, own, weights in zip(self._teams, self.members, self.weights, strict=True)
        ]

    def solve(self, solver: Any) -> float:
        """Solve the table, which must be complete. Returns the NashConv of the solution within it."""
        table = self._table.values(self.members)
        free = [number for number, team in enumerate(self._teams) if team not in self._fixed]
        for number in reversed(range(len(self._teams))):
            if number not in free:
                self.weights[number] = np.array(list(self._fixed[self._teams[number]].values()))
                table = np.tensordot(table, self.weights[number], axes=(number + 1, 0))
        table = table if len(free) == len(table) else table[free]
        table = symmetrize(table) if self._symmetric else table
        mixtures = _mixtures_for(solver, table, [self.weights[number] for number in free], self._declared)
        mixtures = [mixtures[0]] * len(free) if self._symmetric else mixtures
        for number, mixture in zip(free, mixtures, strict=True):
            self.weights[number] = mixture
        return nash_gap(table, mixtures)

    def state(self) -> dict[str, Any]:
        return {"members": self.members, "weights": self.weights}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.members, self.weights = state["members"], state["weights"]


def _mixtures_for(solver: Any, table: Floats, previous: list[Floats], declared_constant: bool) -> list[Floats]:
    if isinstance(solver, Reference):
        return _ask_user(solver, table)
    if solver in ("auto", "nash") and (declared_constant or is_constant_sum(table)):
        return solvers.nash(table, previous if len(previous[0]) else None)
    if solver == "nash":
        raise ConfigError(f"{_NASH_NEEDS}, but this game's do not. Use method.solver=prd.")
    return list(solvers.SOLVERS["prd" if solver == "auto" else solver](table))


def _ask_user(solver: Reference, table: Floats) -> list[Floats]:
    try:
        mixtures = [np.array(mixture, np.float64) for mixture in solver.load()(table.copy())]
    except Exception as error:
        raise EnvError(f"solver '{solver.name}' raised {blame(error)}") from error
    shapes = [(count,) for count in table.shape[1:]]
    if [m.shape for m in mixtures] != shapes or not all(m.min() > -1e-9 and abs(m.sum() - 1) < 1e-4 for m in mixtures):
        raise ConfigError(
            f"solver '{solver.name}' should return one probability vector for each team, of lengths "
            f"{list(table.shape[1:])}, but returned {mixtures!r:.300}."
        )
    return [kept / kept.sum() for kept in (mixture.clip(0) for mixture in mixtures)]
