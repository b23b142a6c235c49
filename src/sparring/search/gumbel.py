"""Search for learning: Gumbel root selection (Danihelka et al., 2022), which improves a policy with few simulations.

Some moves are sampled without replacement, and sequential halving divides the simulations among them. Departures from
the paper: the nodes below the root select by PUCT, and a proof overrides the scores.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from sparring.ops.arrays import Floats, Ints, Seeds
from sparring.ops.seeding import uniform_each
from sparring.search.mcts import Roots, Search
from sparring.search.tree import NONE

#: The paper's m and c_visit.
MAX_CONSIDERED, VISIT_OFFSET = 16, 50


class Improvement(NamedTuple):
    roots: Roots
    #: [game]: the edge to play.
    chosen: Ints
    #: [game, edge]: the improved policy.
    policy: Floats
    #: [game]: the improved policy's value.
    value: Floats


def run(search: Search, simulations: int, value_scale: float, seeds: Seeds) -> Improvement:
    roots = search.roots()
    noise = -np.log(-np.log(uniform_each(seeds[:, None], np.arange(roots.exists.shape[1])).clip(1e-12)))
    schedule = np.array([halving_schedule(count, simulations) for count in roots.exists.sum(axis=1).tolist()])
    for wanted_visits in schedule.T:
        if not len(games := np.flatnonzero(~search.is_proved)):
            break
        logits, _ = _improved_logits(search, roots, value_scale)
        scores = np.where(roots.visits == wanted_visits[:, None], noise + logits, -np.inf)
        search.simulate(games, scores[games].argmax(axis=1))
        roots = search.roots()

    logits, values = _improved_logits(search, roots, value_scale)
    proved = roots.plies != NONE
    best = np.where(proved, roots.value, -np.inf).max(axis=1, keepdims=True)
    is_settled = search.is_proved[:, None]
    loses = proved & ((roots.value < best) | (roots.value <= search.bounds[:, :1]))
    allowed = np.where(is_settled, proved & (roots.value == best), roots.exists & ~loses)
    logits = np.where(allowed, logits, -np.inf)
    policy = np.exp(logits - logits.max(axis=1, keepdims=True))
    policy /= policy.sum(axis=1, keepdims=True)
    visits = np.where(allowed, roots.visits, -1)
    finalists = allowed & (is_settled | (visits == visits.max(axis=1, keepdims=True)))
    chosen = np.where(finalists, noise + logits, -np.inf).argmax(axis=1)
    return Improvement(roots, chosen, policy, (policy * values).sum(axis=1))


def _improved_logits(search: Search, roots: Roots, value_scale: float) -> tuple[Floats, Floats]:
    """Return logits + σ(completed Q), and the completed Q, in which an unvisited move has the paper's mixed value."""
    visited, total = roots.visits > 0, roots.visits.sum(axis=1, keepdims=True)
    weights, values = roots.prior * visited, np.nan_to_num(roots.value)
    mean = (weights * values).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True).clip(1e-12)
    values = np.where(visited, values, (search.estimates[:, None] + total * mean) / (1 + total))
    scale = value_scale * (VISIT_OFFSET + roots.visits.max(axis=1, keepdims=True)) / np.diff(search.bounds)
    return np.where(roots.exists, np.log(roots.prior.clip(1e-30)) + scale * values, -np.inf), values


@functools.cache
def halving_schedule(moves: int, simulations: int) -> tuple[int, ...]:
    """For each simulation, the visits that its move has had so far. The best move with that many is taken."""
    considered, visits, schedule = min(moves, MAX_CONSIDERED, simulations), 0, list[int]()
    phases = max(1, math.ceil(math.log2(considered)))
    while len(schedule) < simulations:
        for _ in range(max(1, simulations // (phases * considered))):
            schedule += [visits] * considered
            visits += 1
        considered = max(considered // 2, min(considered, 2))
    return tuple(schedule[:simulations])
