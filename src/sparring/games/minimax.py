"""Equilibria of two-team games with a constant sum."""

from __future__ import annotations

from collections.abc import Sequence

import highspy
import numpy as np
from numpy.typing import NDArray

from sparring.games.newton import minimize
from sparring.games.tables import Floats, member_values, normalized, padded, rescaled


def nash(payoffs: Floats, guess: Sequence[Floats] | None = None) -> list[Floats]:
    """An equilibrium of a two-team game with a constant sum, by linear programming.

    Few of a population's members have any weight. So given a `guess`, such as the solution before the
    table last grew, the program is solved over the members that come close to it, and is widened until no
    member outside it would gain (the double oracle of McMahan, Gordon and Blum, 2003).
    """
    matrix = payoffs[0]
    rows, columns = np.ones(matrix.shape[0], bool), np.ones(matrix.shape[1], bool)
    previous = [np.zeros(count) for count in matrix.shape]
    if guess is not None:
        previous = padded(guess, payoffs)
        rows, columns = (_contenders(member_values(payoffs, previous, team), previous[team]) for team in (0, 1))
    while True:
        x, y, submatrix = np.zeros(len(rows)), np.zeros(len(columns)), matrix[np.ix_(rows, columns)]
        x[rows], y[columns] = _minimax(submatrix, previous[0][rows], previous[1][columns])
        previous = [x, y]
        row_values, column_values = matrix[:, y > 0] @ y[y > 0], x[x > 0] @ matrix[x > 0]
        value, tolerance = x @ row_values, 1e-9 * np.ptp(submatrix)
        better_rows = ~rows & (row_values > value + tolerance)
        better_columns = ~columns & (column_values < value - tolerance)
        if not better_rows.any() and not better_columns.any():
            return [x, y]
        rows |= better_rows | _contenders(row_values, x)
        columns |= better_columns | _contenders(-column_values, y)


def _contenders(values: Floats, mixture: Floats) -> NDArray[np.bool_]:
    """Mark the members that have weight in `mixture`, and those with the highest values."""
    chosen = mixture > 0
    chosen[np.argsort(-values, kind="stable")[: 2 * np.count_nonzero(chosen) + 8]] = True
    return chosen


def _minimax(matrix: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Solve a matrix game. Starting from the supports of `x` and `y` saves the simplex method most of its steps."""
    # With every entry positive, the column player's mixture is the largest y with (matrix) y <= 1,
    # rescaled, and the row player's is that program's dual.
    positive = rescaled(matrix).astype(np.float64) + 1
    (rows, columns), status = matrix.shape, highspy.HighsBasisStatus
    starts, indices = np.arange(rows, dtype=np.int32) * columns, np.tile(np.arange(columns, dtype=np.int32), rows)
    for solver in ("simplex", "ipm"):
        program = highspy.Highs()
        program.setOptionValue("output_flag", False)
        program.setOptionValue("presolve", "off")
        program.setOptionValue("simplex_scale_strategy", 0)
        program.setOptionValue("solver", solver)
        program.addVars(columns, np.zeros(columns), np.full(columns, np.inf))
        program.changeColsCost(columns, indices[:columns], -np.ones(columns))
        program.addRows(rows, np.full(rows, -np.inf), np.ones(rows), positive.size, starts, indices, positive.ravel())
        if solver == "simplex" and x.any():
            basis = highspy.HighsBasis()
            basis.col_status = [status.kBasic if weight else status.kLower for weight in y.tolist()]
            basis.row_status = [status.kUpper if weight else status.kBasic for weight in x.tolist()]
            program.setBasis(basis)
        program.run()
        if program.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            solution = program.getSolution()
            return normalized(-np.array(solution.row_dual)), normalized(np.array(solution.col_value))
    raise ArithmeticError(f"the linear program for a Nash equilibrium failed: {program.getModelStatus().name}")


def maxent_nash(payoffs: Floats) -> list[Floats]:
    """The equilibrium with the most entropy. It is unique, and so gives equal members equal weights."""
    matrix = rescaled(payoffs[0])
    x, y = nash(payoffs)
    return [_max_entropy(matrix - (x @ matrix).min()), _max_entropy((matrix @ y).max() - matrix.T)]


def _max_entropy(surplus: Floats) -> Floats:
    """The mixture `x` with the most entropy among those for which `x @ surplus` is nowhere negative.

    It is `softmax(surplus @ duals)`, for the dual variables >= 0 that minimise the softmax's normaliser. Those are
    infinite where a member has no weight, so a log barrier keeps them finite, and its weight is lowered in stages. No
    constraint is violated by more than that weight.
    """

    def mixture_at(duals: Floats) -> tuple[Floats, float]:
        logits = surplus @ duals
        weights = np.exp(np.maximum(logits - logits.max(), -200))
        return weights / weights.sum(), logits.max() + np.log(weights.sum())

    def loss(duals: Floats) -> float:
        return np.inf if duals.min() <= 0 else mixture_at(duals)[1] + barrier * (duals - np.log(duals)).sum()

    def derivatives(duals: Floats) -> tuple[Floats, Floats]:
        mixture, _ = mixture_at(duals)
        mean = mixture @ surplus
        spread = np.sqrt(mixture)[:, None] * (surplus - mean)
        return mean + barrier * (1 - 1 / duals), spread.T @ spread + np.diag(barrier / duals**2)

    duals: Floats = np.ones(surplus.shape[1])
    for barrier in np.logspace(0, -11, 12):
        duals = minimize(loss, derivatives, duals, tolerance=barrier / 1000)
    return normalized(mixture_at(duals)[0], negligible=1e-7)
