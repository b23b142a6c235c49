"""A method's `solver` option: checking it against the game, and solving a payoff table with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparring.errors import ConfigError, EnvError, describe_exception, known_name
from sparring.games import solvers
from sparring.games.tables import Floats, is_constant_sum
from sparring.methods.contract import Sides
from sparring.references import Reference, is_reference

#: This solver gives the same mixtures as `nash`. It changes whom PSRO's responses train against.
RECTIFIED = "rectified_nash"
_NEED_CONSTANT_SUM = (*solvers.CONSTANT_SUM, RECTIFIED)
SOLVER_HELP = f"{', '.join(solvers.SOLVERS)}, or your own. auto is nash for two teams with a constant sum, else prd."


def fit_solver(solver: Any, sides: Sides, extra_names: Sequence[str] = ()) -> Any:
    """Return the solver to record in the config. It stays `auto` if only the table can show a constant sum."""
    if is_reference(solver) and callable((reference := Reference.of(solver)).load()):
        return reference
    if is_reference(solver) or not isinstance(solver, str):
        raise ConfigError(f"'method.solver' is {solver!r}, but should be a solver's name or a function.")
    try:
        solver = known_name("solver", solver, ["auto", *solvers.SOLVERS, *extra_names])
    except ConfigError as error:
        raise ConfigError(f"{error} Name your own as file.py:function.") from None
    two_learn = len(sides.learning) == 2
    # With a third team, even a fixed one, the returns of the two that learn need not have a constant sum.
    constant_sum = sides.constant_sum if len(sides.teams) == 2 else None
    if solver in _NEED_CONSTANT_SUM and (not two_learn or constant_sum is False):
        raise _not_constant_sum(solver, "this game's do not" if two_learn else f"this game has {len(sides.learning)}")
    if solver == "auto" and not (two_learn and constant_sum is None):
        return "nash" if two_learn and constant_sum else "prd"
    return solver


def require_solvable(solver: Any, sizes: Sequence[int]) -> None:
    # `nash` has no size limit here, and `auto` may turn out to be `nash`.
    limited = isinstance(solver, str) and solver not in ("auto", "nash", RECTIFIED)
    if limited and (reason := solvers.refusal(solver, sizes)):
        raise ConfigError(f"{reason}. Go on with another method.solver, or start again with longer responses.")


def solve_table(solver: Any, table: Floats, previous: Sequence[Floats], declared_constant_sum: bool) -> list[Floats]:
    """Return a probability vector for each team of `table[team, *members]`.

    `previous` is the solution of the table before it grew. Its vectors are empty if there was none.
    """
    if isinstance(solver, Reference):
        return _call_user_solver(solver, table)
    constant_sum = has_constant_sum(table, declared_constant_sum)
    if solver in _NEED_CONSTANT_SUM and not constant_sum:
        raise _not_constant_sum(solver, "this game's do not")
    if solver == "auto":
        solver = "nash" if constant_sum else "prd"
    if solver in ("nash", RECTIFIED):
        # It starts from the support of the last solution, so the table's size hardly matters.
        return solvers.nash(table, previous if len(previous[0]) else None)
    return list(solvers.SOLVERS[solver](table))


def has_constant_sum(table: Floats, is_declared: bool) -> bool:
    return len(table) == 2 and (is_declared or is_constant_sum(table))


def _not_constant_sum(solver: str, problem: str) -> ConfigError:
    return ConfigError(
        f"method.solver '{solver}' needs two learning teams whose returns have a constant sum, but {problem}. "
        "Use method.solver=prd."
    )


def _call_user_solver(solver: Reference, table: Floats) -> list[Floats]:
    try:
        mixtures = [np.array(mixture, np.float64) for mixture in solver.load()(table.copy())]
    except Exception as error:
        raise EnvError(f"solver '{solver.name}' raised {describe_exception(error)}") from error
    shapes = [(count,) for count in table.shape[1:]]
    if [m.shape for m in mixtures] != shapes or not all(m.min() > -1e-9 and abs(m.sum() - 1) < 1e-4 for m in mixtures):
        raise ConfigError(
            f"solver '{solver.name}' should return one probability vector for each team, of lengths "
            f"{list(table.shape[1:])}, but returned {mixtures!r:.300}."
        )
    clipped = [mixture.clip(0) for mixture in mixtures]
    return [mixture / mixture.sum() for mixture in clipped]
