"""Answering an evaluation: exactly where the tree can, and otherwise by sets of matches to play."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

import numpy as np

from sparring.methods.jobs import Evaluation
from sparring.ops.dice import seed_of
from sparring.policies.lineups import Lineups
from sparring.policies.policy import Policy
from sparring.population.judge import Judge
from sparring.population.ledger import Rows
from sparring.run.hosts.messages import MatchSet, Played

#: The episodes that each copy plays in a set. With fewer, more of the play is waiting for the last to end.
EPISODES_FOR_EACH_COPY = 16


def answer(
    job: Evaluation, policies: Mapping[str, Policy], judge: Judge | None, envs: int, seed: int
) -> tuple[list[Played], list[MatchSet]]:
    """The exact rows, and the sets that make up the rest. The sets do not depend on the number of workers."""
    known = [judge.judgeable(team, own, policies) if judge else [] for team, own in enumerate(job.members)]
    exact = []
    if judge and all(known):
        ends = np.cumsum([len(own) for own in known])
        numbers = [np.arange(end - len(own), end) for own, end in zip(known, ends, strict=True)]
        exact = [Played(list(itertools.chain(*known)), Rows.of_table(numbers, judge.payoffs(known, policies)), 0)]
    if math.prod(map(len, known)) == math.prod(map(len, job.members)):
        return exact, []

    judged = [set(own) for own in known]
    cells = [cell for cell in itertools.product(*job.members) if not all(map(set.__contains__, judged, cell))]
    count = min(len(cells), math.ceil(len(cells) * job.games / (envs * EPISODES_FOR_EACH_COPY)))
    cuts = itertools.pairwise(len(cells) * number // count for number in range(count + 1))
    return exact, [
        MatchSet(Lineups.of(cells[first:end]), job.games, seed_of(seed, job.name, first)) for first, end in cuts
    ]
