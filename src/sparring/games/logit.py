"""The logit quantal response equilibrium of two teams with a constant sum (McKelvey and Palfrey, 1995).

Each team's mixture is the softmax of its members' payoffs against the other's, divided by a temperature. It is the
only Nash equilibrium of the game in which each team also earns its mixture's entropy times that temperature.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy

from sparring.games.tables import Floats, Ints

#: The Hessian covers at most this many members of a team, with at least that weight. The rest follow their payoffs.
_MOST_ACTIVE, _LEAST_ACTIVE = 256, 1e-5
_MOST_STEPS, _TOLERANCE = 50, 1e-3


def logit_equilibrium(table: Floats, temperature: float, guess: Sequence[Floats]) -> list[Floats]:
    """Solve `table[team, row, column]`, starting near `guess`, which has a mixture for each team.

    If that is too far from the solution, it starts from the solution at twice the temperature.
    """
    payoffs = np.asarray(table[0], np.float64)
    mixtures, has_converged = _minimize(payoffs, temperature, guess[0])
    if has_converged or temperature > np.ptp(payoffs):
        return mixtures
    return _minimize(payoffs, temperature, logit_equilibrium(table, 2 * temperature, guess)[0])[0]


def _minimize(payoffs: Floats, temperature: float, guess: Floats) -> tuple[list[Floats], bool]:
    """Newton's method on the first team's log-probabilities, against the second team's softmax response."""

    def loss(logs: Floats) -> float:
        mixture = np.exp(logs)
        return float(scipy.special.logsumexp(-(mixture @ payoffs) / temperature) + mixture @ logs)

    logs = scipy.special.log_softmax(np.log(guess + _LEAST_ACTIVE / 10))
    for _ in range(_MOST_STEPS):
        rows = np.exp(logs)
        columns = scipy.special.softmax(-(rows @ payoffs) / temperature)
        residual = scipy.special.log_softmax(payoffs @ columns / temperature) - logs
        if np.abs(np.exp(logs + residual) - rows).sum() < _TOLERANCE:
            return [rows, columns], True
        step, before = _newton_step(payoffs, temperature, rows, columns, residual), loss(logs)
        tries = (scipy.special.log_softmax(logs + step / 2**halvings) for halvings in range(20))
        if (better := next((tried for tried in tries if loss(tried) < before), None)) is None:
            break
        logs = better
    return [rows, columns], False


def _newton_step(payoffs: Floats, temperature: float, rows: Floats, columns: Floats, residual: Floats) -> Floats:
    """The change of the log-probabilities that would remove `residual` if both softmaxes were linear."""
    used_rows, used_columns = _active(rows), _active(columns)
    x, y = rows[used_rows], columns[used_columns]
    against_used = payoffs[:, used_columns]
    # The payoffs less their means over both mixtures, so that the products below are covariances.
    centred = against_used[used_rows] - x @ against_used[used_rows] / x.sum()
    centred = (centred - (centred @ y)[:, None] / y.sum()) * np.sqrt(y) / temperature
    weighted = centred.T * np.sqrt(x)
    hessian = np.eye(len(y)) + weighted @ weighted.T
    change = np.sqrt(y) * scipy.linalg.cho_solve(
        scipy.linalg.cho_factor(hessian), weighted @ (np.sqrt(x) * residual[used_rows])
    )
    return residual - against_used @ (change - y * change.sum() / y.sum()) / temperature


def _active(mixture: Floats) -> Ints:
    heaviest = np.argsort(-mixture, kind="stable")[:_MOST_ACTIVE]
    return heaviest[mixture[heaviest] > _LEAST_ACTIVE]
