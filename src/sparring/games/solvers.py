"""Meta-solvers: from a payoff table `[team, *members]` to one probability vector for each team."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import highspy
import numpy as np

from sparring.games.tables import Floats, member_values

Solver = Callable[[Floats], Sequence[Floats]]


def uniform(payoffs: Floats) -> list[Floats]:
    return [np.full(count, 1 / count) for count in payoffs.shape[1:]]


def nash(payoffs: Floats, guess: Sequence[Floats] | None = None) -> list[Floats]:
    """An equilibrium of a two-team game with a constant sum, by linear programming.

    Few of a population's members have any weight. So given a `guess`, such as the solution before the
    table last grew, the program is solved over the members that come close to it, and is widened until no
    member outside it would gain (the double oracle of McMahan, Gordon and Blum, 2003).
    """
    matrix = payoffs[0]
    rows, columns = np.ones(matrix.shape[0], bool), np.ones(matrix.shape[1], bool)
    old = [np.zeros(count) for count in matrix.shape]
    if guess is not None:
        old = [np.pad(mixture, (0, count - len(mixture))) for mixture, count in zip(guess, matrix.shape, strict=True)]
        rows, columns = (_contenders(member_values(payoffs, old, team), old[team]) for team in (0, 1))
    while True:
        x, y, part = np.zeros(len(rows)), np.zeros(len(columns)), matrix[np.ix_(rows, columns)]
        x[rows], y[columns] = _minimax(part, old[0][rows], old[1][columns])
        old = [x, y]
        row_values, column_values = matrix[:, y > 0] @ y[y > 0], x[x > 0] @ matrix[x > 0]
        value, tolerance = x @ row_values, 1e-9 * np.ptp(part)
        better_rows = ~rows & (row_values > value + tolerance)
        better_columns = ~columns & (column_values < value - tolerance)
        if not better_rows.any() and not better_columns.any():
            return [x, y]
        rows |= better_rows | _contenders(row_values, x)
        columns |= better_columns | _contenders(-column_values, y)


def _contenders(values: Floats, mixture: Floats) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    chosen = mixture > 0
    chosen[np.argsort(-values, kind="stable")[: 2 * np.count_nonzero(chosen) + 8]] = True
    return chosen


def _minimax(matrix: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The simplex method starts from the supports of `x` and `y`, which saves most of its steps."""
    # With every entry positive, the column player's mixture is the largest y with (matrix) y <= 1,
    # rescaled, and the row player's is that program's dual.
    positive = (matrix - matrix.min()) / max(np.ptp(matrix), 1e-300) + 1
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
            return _normalized(-np.array(solution.row_dual)), _normalized(np.array(solution.col_value))
    raise ArithmeticError(f"the linear program for a Nash equilibrium failed: {program.getModelStatus().name}")


def _normalized(weights: Floats) -> Floats:
    kept = np.where(weights > 1e-10 * weights.max(), weights, 0)
    return kept / kept.sum()


def prd(payoffs: Floats, steps: int = 2000, exploration: float = 1e-4) -> list[Floats]:
    """Projected replicator dynamics (Lanctot et al., 2017), averaged over the second half of the path.

    Each mixture keeps `exploration` of uniform play, so that no member dies out. The paper takes many
    tiny Euler steps. Here a step uses the payoffs one step ahead, which is stable at a far larger size.
    """
    spreads = [max(float(np.ptp(table)), 1e-300) for table in payoffs]
    scaled = np.stack([(table - table.min()) / spread for table, spread in zip(payoffs, spreads, strict=True)])

    def advance(mixtures: list[Floats], judged_at: list[Floats]) -> list[Floats]:
        moved = []
        for team, mixture in enumerate(mixtures):
            grown = mixture * np.exp(member_values(scaled, judged_at, team))
            floor = exploration / len(mixture)
            spare = np.maximum(grown / grown.sum() - floor, 0)
            moved.append(floor + spare * ((1 - exploration) / spare.sum()))
        return moved

    mixtures = uniform(payoffs)
    totals = [np.zeros_like(mixture) for mixture in mixtures]
    for step in range(steps):
        mixtures = advance(mixtures, advance(mixtures, mixtures))
        if step >= steps // 2:
            totals = [total + mixture for total, mixture in zip(totals, mixtures, strict=True)]
    return [total / total.sum() for total in totals]


SOLVERS: dict[str, Solver] = {"nash": nash, "prd": prd, "uniform": uniform}
