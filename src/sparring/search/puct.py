"""Search for play: simulations by PUCT from the root, and then the most visited move that no proof rules out."""

from __future__ import annotations

import numpy as np

from sparring.ops.arrays import Bools, Floats
from sparring.search.game import Scale
from sparring.search.mcts import Roots, Search
from sparring.search.tree import NONE

#: The highest known return, once proved, is given up only for an estimate that beats it by this share of the range.
_MARGIN = 0.1


def run(search: Search, simulations: int) -> Roots:
    """Simulate until each root has that many visits, or is proved. The visits of a subtree that was reused count.

    If there are simulations to spare, every move is tried once first. So a win in one move is never passed over.
    """
    roots = search.roots()
    left, moves = simulations - roots.visits.sum(axis=1), roots.exists.sum(axis=1)
    untried = roots.exists & (roots.visits == 0) & (2 * moves <= simulations)[:, None]
    while len(games := np.flatnonzero((left > 0) & (untried.any(axis=1) | ~search.is_proved))):
        first = np.where(untried[games].any(axis=1), untried[games].argmax(axis=1), NONE)
        search.simulate(games, first)
        untried[games, first.clip(0)] = False
        left[games] -= 1
    return search.roots()


def candidates(roots: Roots, scale: Scale) -> Bools:
    """Return `[game, edge]`: the moves that proofs leave to choose from.

    The best proved move is taken if it wins, or is as good as the most visited of the others. Otherwise it is dropped.
    """
    proved, rows = roots.plies != NONE, np.arange(len(roots.plies))
    best = np.where(proved, roots.value, -np.inf).max(axis=1, keepdims=True)
    unproved, wins = roots.exists & ~proved, best >= np.float32(min(scale.win, scale.high))
    rival = roots.value[rows, np.where(unproved, roots.visits + roots.prior, -1).argmax(axis=1)][:, None]
    is_beaten = (best < np.float32(scale.win)) & (rival > best + _MARGIN * (scale.high - scale.low))
    # A move that has not been tried is preferred to any proof but that of a win.
    takes_proof = np.where(wins, ~is_beaten, proved.any(axis=1, keepdims=True) & (best >= rival))
    takes_proof |= ~unproved.any(axis=1, keepdims=True)
    speed = np.where(proved & (roots.value == best), np.where(wins, -roots.plies, roots.plies), -np.inf)
    return np.where(takes_proof, speed == speed.max(axis=1, keepdims=True), unproved)


def policy(roots: Roots, scale: Scale, temperature: float) -> Floats:
    """Return `[game, edge]`: each candidate's visits to the power 1 / `temperature`, normalised. At 0 only the best."""
    # The prior breaks ties.
    counts = np.where(candidates(roots, scale), roots.visits + 1e-3 * roots.prior.astype(np.float64), 0)
    counts /= counts.max(axis=1, keepdims=True)
    weights = counts ** (1 / temperature) if temperature else 1.0 * (counts == 1)
    return weights / weights.sum(axis=1, keepdims=True)
